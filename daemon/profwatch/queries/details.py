"""All that the catalog holds on one profile."""

from __future__ import annotations

from ..catalog import PUBLIC_COLUMNS, Catalog, Row

#: Each table, and the order in which people want its rows.
_TABLES = {
    "findings": "lost_ns IS NULL, lost_ns DESC",
    "steps": "device, step",
    "op_stats": "total_ns DESC",
    "api_stats": "total_ns DESC",
    "comm_stats": "total_ns DESC",
    "memory_stats": "peak_reserved_bytes DESC",
    "problems": "CASE severity WHEN 'error' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END",
    "files": "path",
    "artifacts": "kind",
}
_BOOKKEEPING = ("profile_id", "job_id", "later_round")


def profile_table(catalog: Catalog, profile_id: int, table: str) -> list[Row]:
    query = f"SELECT * FROM {table} WHERE profile_id = ? ORDER BY {_TABLES[table]}, rowid"
    rows = catalog.rows(query, [profile_id])
    return [{name: v for name, v in row.items() if name not in _BOOKKEEPING} for row in rows]


def profile_details(catalog: Catalog, profile: Row) -> Row:
    """The profile's public columns, its artifacts' paths, and a list for each of its tables."""
    tables = {table: profile_table(catalog, profile["id"], table) for table in _TABLES}
    paths = {artifact["kind"]: artifact["path"] for artifact in tables["artifacts"]}
    return {
        **{name: profile[name] for name in PUBLIC_COLUMNS},
        "timeline_path": paths.get("timeline"),
        "summary_path": paths.get("summary"),
        **tables,
    }
