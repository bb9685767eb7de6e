"""`/api/profiles`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ..catalog import PUBLIC_COLUMNS, STATUSES, open_catalog
from ..errors import UsageError

_FILTERS = ("status", "result", "kind", "origin", "root", "host", "rank", "job_id", "present")
_PAGE, _LARGEST_PAGE = 1000, 10_000
#: The largest whole number that JavaScript holds exactly.
_EXACT = 2**53


def for_http(value: Any) -> Any:
    """Absolute nanoseconds, and any other number that JavaScript would round, become strings."""
    if isinstance(value, Mapping):
        return {
            name: str(item)
            if name in ("started_ns", "ended_ns", "start_ns") and item is not None
            else for_http(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [for_http(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= _EXACT else value


def json_response(value: Any, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(for_http(value)), headers=headers, media_type="application/json")


def list_profiles(request: Request) -> Response:
    """An array in the order of ids. A `Link` header leads to the next page, if there is one."""
    asked = request.query_params
    if asked.get("status", "done") not in STATUSES:
        raise UsageError(f"status must be one of {', '.join(STATUSES)}.")
    limit = min(_number(asked, "limit", _PAGE) or 1, _LARGEST_PAGE)
    filters = [name for name in _FILTERS if name in asked]
    condition = "".join(f" AND {name} = ?" for name in filters)
    with open_catalog(request.app.state.service.state) as catalog:
        rows = catalog.rows(
            f"SELECT {', '.join(PUBLIC_COLUMNS)} FROM profiles "
            f"WHERE id > ?{condition} ORDER BY id LIMIT ?",
            [_number(asked, "after", 0), *(asked[name] for name in filters), limit + 1],
        )
    headers = {}
    if len(rows) > limit:
        rows.pop()
        following = request.url.include_query_params(after=rows[-1]["id"])
        headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    for row in rows:
        row.update(labels=json.loads(row["labels"]), metadata=json.loads(row["metadata"]))
    return json_response(rows, headers)


def _number(asked: Mapping[str, str], name: str, default: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := asked.get(name, str(default))):
        raise UsageError(f"{name} must be a whole number.")
    return int(text)
