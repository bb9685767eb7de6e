"""Run in a checkout: writes the files that are generated from the settings' declarations."""

from pathlib import Path

from .rendering import render_settings, render_table

page = Path("docs/settings.md")
page.write_text(page.read_text().partition("| Key | Default |")[0] + render_table())
Path("config/profwatch.toml").write_text(render_settings())
