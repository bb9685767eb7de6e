from __future__ import annotations

import dataclasses

import click

from ...errors import ProfwatchError
from ..options import Context, with_context, with_format
from ..output import human_size, print_rows


@click.command()
@click.option("-n", "--dry-run", is_flag=True, help="Show what would go, and change nothing.")
@click.option("--max-size", metavar="SIZE", help="In place of retention.max_size; or off.")
@click.option("--timeline-age", metavar="AGE", help="In place of retention.timeline_age; or off.")
@click.option("--events-age", metavar="AGE", help="In place of retention.events_age; or off.")
@with_context
@with_format
def command(context: Context, dry_run: bool, format: str, **limits: str | None) -> None:
    """Delete stored timelines, then events, that are over the budget.

    Summaries, pinned profiles and the profiles' own files always stay.

    \b
      profwatch prune --dry-run --max-size 10GB
      profwatch prune --timeline-age 0       every stored timeline
    """
    from ...retention import ledger
    from ...retention.plan import COLUMNS, described, plan
    from ...service.client import perform

    settings = context.load({f"retention.{name}": value for name, value in limits.items()})
    budget = dataclasses.replace(settings.retention, min_age=0.0)
    with context.catalog() as catalog:
        if dry_run:
            ledger.rehearse(catalog)
            rows = [described(catalog, item) for item in plan(catalog, budget)]
            left, refused = ledger.total(catalog) - sum(row["bytes"] for row in rows), []
    if not dry_run:
        answer = perform(settings, "prune", vars(budget), needs_workers=False)
        rows, left, refused = answer["pruned"], answer["left"], answer["refused"]
    if format == "table":
        shown = [
            row
            | {"size": human_size(row["bytes"]), "restorable": "yes" if row["restorable"] else "no"}
            for row in rows
        ]
        print_rows(shown, format, ("target", "kind", "size", "reason", "restorable", "path"))
    else:
        print_rows(rows, format, COLUMNS)
    freed = human_size(sum(row["bytes"] for row in rows)) if rows else "nothing"
    said = f"{'Would prune' if dry_run else 'Pruned'} {freed}, leaving {human_size(left)}."
    if budget.max_size is not None and left > budget.max_size:
        said += " That is over the budget: the rest is summaries, pinned or in use."
    click.echo(said, err=True)
    if refused:
        raise ProfwatchError(f"{refused[0]}. Check its owner and its disk.")
