"""The TOML settings: typed sections, each key declared with its default and its help."""

from .loading import SYSTEM_FILE, load_settings
from .model import Settings
from .rendering import render_settings
from .watching import Root

__all__ = ["SYSTEM_FILE", "Root", "Settings", "load_settings", "render_settings"]
