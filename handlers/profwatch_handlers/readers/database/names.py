"""Turns the numbers in a database's rows into the texts that they stand for."""

from __future__ import annotations

from ...problems import DAMAGED
from .snapshot import REMEDY
from .staging import Staging

UNKNOWN = "'(unknown)'"


def prepare(tables: Staging) -> None:
    """Keep `strings`, with each text also as JSON, so that it is escaped once and not per event."""
    if not tables.has("STRING_IDS") and any(map(tables.has, ("TASK", "CANN_API", "PYTORCH_API"))):
        tables.report(DAMAGED, f"It has no STRING_IDS, so nothing in it has a name. {REMEDY}")
    tables.keep(
        "strings", f"SELECT id, value, to_json(value)::VARCHAR AS json FROM {tables['STRING_IDS']}"
    )


def lookups(**columns: str) -> str:
    """Joins that give each alias the `value` and `json` of the string that a column names."""
    return " ".join(f"LEFT JOIN strings {as_} ON {as_}.id = {id_}" for as_, id_ in columns.items())


def enum(tables: Staging, table: str, alias: str, column: str) -> str:
    """Like `lookups`. The earliest databases lack some enumerations, and use strings instead."""
    if not tables.defines(table) and tables.defines("ENUM_MEMORY"):
        return lookups(**{alias: column})
    names = f"SELECT id, name AS value, to_json(name)::VARCHAR AS json FROM {tables[table]}"
    return f"LEFT JOIN ({names}) {alias} ON {alias}.id = {column}"


def known(alias: str) -> str:
    return f"nullif(nullif({alias}.value, 'N/A'), '')"


def memory_word(tables: Staging, alias: str, column: str) -> str:
    """Words such as `read` and `allocate`, for which the earliest databases have a table."""
    if not tables.has("ENUM_MEMORY"):
        return lookups(**{alias: column})
    words = tables["ENUM_MEMORY"]
    either = f"SELECT id, name AS value FROM {words} UNION ALL "
    either += f"SELECT id, value FROM strings ANTI JOIN {words} USING (id)"
    return f"LEFT JOIN ({either}) {alias} ON {alias}.id = {column}"
