"""The raw part of a real capture, and the vendor's own results beside it."""

import csv
import json
import re
import shutil
import sqlite3
from decimal import Decimal

from support.needs import corpus, corpus_copy

_PARSER_OUTPUT = (
    r"sqlite|.*\.complete|mindstudio_profiler_.*|msprof_.*\.db.*|ASCEND_PROFILER_OUTPUT|logs"
)


def profile_of(case):
    [profile] = [path for path in corpus(case).iterdir() if path.is_dir()]
    return profile


def stripped(case, tmp_path):
    """A copy of the case's profile as it was before the vendor's parser ran."""
    profile = corpus_copy(case, tmp_path / case) / profile_of(case).name
    for path in list(profile.rglob("*")):
        if re.fullmatch(_PARSER_OUTPUT, path.name) and path.exists():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return profile


def ns(microseconds):
    return int((Decimal(str(microseconds).strip()) * 1000).to_integral_value())


def table(profile, pattern):
    """The rows of the vendor's CSV files of one name; N/A is None."""
    rows = []
    for path in sorted(profile.rglob(pattern)):
        with path.open(newline="") as file:
            rows += csv.DictReader(file)
    return [{k: None if v.strip() in ("N/A", "") else v.strip() for k, v in r.items()} for r in rows]


def trace(profile):
    [path] = [*profile.rglob("msprof_[0-9]*.json"), *profile.rglob("trace_view.json")]
    return json.loads(path.read_text(), parse_float=Decimal)


def database(profile):
    [path] = profile.glob("msprof_*.db")
    return sqlite3.connect(f"file:{path}?immutable=1", uri=True)


def dicts(parsed, query):
    cursor = parsed.db.execute(query)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
