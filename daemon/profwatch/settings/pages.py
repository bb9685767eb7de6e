"""The web pages."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from .fields import setting
from .values import path, text


def viewer(value: object) -> str | Path:
    if re.fullmatch(r"https?://[^\s/?#]+\S*", given := text(value)):
        return given
    if not (folder := path(given)).is_absolute():
        raise ValueError("write an http:// or https:// URL, or the absolute path of a directory")
    return folder


@dataclass(frozen=True)
class Pages:
    perfetto: str | Path = setting(
        "https://ui.perfetto.dev",
        viewer,
        "Where Open in Perfetto leads: a URL, or the directory of a local copy of Perfetto's UI.",
    )
