"""One module for each command, named after it, with a click command called `command`.

`--help` imports them all, so whatever is slow to import is imported inside the function.
"""
