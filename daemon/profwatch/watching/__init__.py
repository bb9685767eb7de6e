"""Finds profiles under roots and decides when they have settled. Reads; never writes anything.

Each root has a thread that does all of its file access, so a root that hangs holds up no other.
What it learns goes to the catalog's writer as the messages in `news`.
"""
