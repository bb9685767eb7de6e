"""One package for each family of formats. Its `__init__` lists them and imports no reader."""
