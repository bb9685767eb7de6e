"""The profwatch service: when and where profiles are parsed, and how results are reached."""

__version__ = "0.1.0"
