"""What the charts of a page or an HTML file need beyond a report's model, by the model's keys."""

from __future__ import annotations

from ..catalog import Catalog, Row, Target, stored_results
from ..errors import ProfwatchError

_MOST_STEPS, _MOST_CELLS, _MOST_SHAPES = 1000, 50_000, 10
_LARGEST_MESH = 8
#: Memory over time is read rank by rank, so a larger job leaves it to its profiles.
MOST_MEMORY_RANKS = 16

# As in the report's mean step: a step lasts at least as long as its device works, and its parts
# are trimmed so that they add up to it.
_STEPS = """
    SELECT step, duration_ns, computing_ns, exposed_communication_ns, free_ns,
           max(0, min(coalesce(preparing, 0), rest - free_ns)) AS preparing_ns,
           max(0, coalesce(rest - free_ns - coalesce(preparing, 0), duration_ns)) AS other_ns
    FROM (SELECT *, max(0, min(free, rest)) AS free_ns FROM (
        SELECT step, avg(whole_ns) AS duration_ns, avg(computing_ns) AS computing_ns,
               avg(exposed_communication_ns) AS exposed_communication_ns, avg(free_ns) AS free,
               avg(coalesce(preparing_ns, 0) + coalesce(data_aug_ns, 0)) AS preparing,
               avg(whole_ns) - avg(computing_ns) - avg(exposed_communication_ns) AS rest
        FROM (SELECT *, max(0, coalesce(data_aug_ns, 0)) + max(coalesce(duration_ns, 0),
                     coalesce(computing_ns + exposed_communication_ns, 0)) AS whole_ns FROM steps)
        WHERE profile_id IN ({members}) GROUP BY step))
    ORDER BY step LIMIT :most"""
_COUNTS = "SELECT rank, count(*) AS steps FROM job_steps WHERE job_id = :id GROUP BY rank"
# `notify` rows also see peers that were not profiled, but in a ring only the neighbour who passes
# a delay on. So a rank's rows of the preferred method are used, and failing those the others.
_WAITS = f"""
    SELECT rank, waited_for, sum(wait_ns) / coalesce(steps, 1) AS wait_ns
    FROM job_waits LEFT JOIN ({_COUNTS}) USING (rank)
    WHERE job_id = :id AND (method = :method) =
          (rank IN (SELECT rank FROM job_waits WHERE job_id = :id AND method = :method))
    GROUP BY rank, waited_for ORDER BY 3 DESC LIMIT :most"""
_LINKS = """
    SELECT src_rank, dst_rank, transport, sum(bytes) AS bytes,
           round(total(bytes) / sum(transit_ns), 3) AS bandwidth_gb_s
    FROM job_links WHERE job_id = :id AND src_rank <> dst_rank AND transit_ns > 0
    GROUP BY src_rank, dst_rank, transport ORDER BY 4 DESC LIMIT :most"""
_CAUSED = f"""
    SELECT rank, caused_ns / coalesce(steps, 1) AS caused_ns
    FROM job_ranks LEFT JOIN ({_COUNTS}) USING (rank) WHERE job_id = :id"""


def catalog_charts(catalog: Catalog, target: Target) -> Row:
    """Times are for one step. SQLite does the adding up, so the daemon may call this."""
    asked = {"id": (target.job or target.profiles[0])["id"], "most": _MOST_CELLS}
    asked["method"] = "notify" if len(target.profiles) <= _LARGEST_MESH else "elapsed"
    members = "SELECT id FROM profiles WHERE job_id = :id" if target.job else ":id"
    steps = catalog.rows(_STEPS.format(members=members), asked | {"most": _MOST_STEPS})
    queries = {"waits": _WAITS, "links": _LINKS, "caused": _CAUSED} if target.job else {}
    return {"steps": steps, **{key: catalog.rows(sql, asked) for key, sql in queries.items()}}


def file_charts(catalog: Catalog, target: Target) -> Row:
    """Adds what a page would fetch later, and loads DuckDB for it. Pruned tables are left out."""
    from profwatch_handlers.reports.material import totals
    from profwatch_handlers.summaries.operators import operators

    from .memory import memory_over_time

    charts = catalog_charts(catalog, target)
    try:
        results = stored_results(catalog, target)
    except ProfwatchError:
        return charts

    def kept(table: str) -> bool:
        return all(file.exists() for result in results for file in result.files(table))

    if kept("memory") and len(results) <= MOST_MEMORY_RANKS:
        charts["memory_over_time"] = memory_over_time(results, 400)
    if kept("op_shapes"):
        by_type: dict[str, list[Row]] = {}
        rows = operators(results, by="shape")
        for row in totals(rows, ("op_type", "input_shapes"), ("count", "total_ns")):
            by_type.setdefault(row["op_type"], []).append(row)
        charts["shapes"] = [row for each in by_type.values() for row in each[:_MOST_SHAPES]]
    return charts
