"""`statevec status`."""

from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING

import click

from statevec.cli.options import format_option, print_sections
from statevec.common.notes import visible

if TYPE_CHECKING:
    from statevec.results.store.heartbeat import Heartbeat


@click.command(epilog="The exit status is 1 until all is done and has ended.")
@click.argument("results")
@click.option("--all", "everything", is_flag=True, help="List the runs that are done too.")
@click.option(
    "--checkpoints", is_flag=True, help="List the stored checkpoints' folders in place of the runs."
)
@format_option
def status(results: str, everything: bool, checkpoints: bool, format_name: str) -> None:
    """Show what is done, running, missing or failed, and the time left.

    RESULTS is a results folder or its URI. A study file stands for its folder, results/NAME.
    """
    import polars as pl

    from statevec.results.store.folder import plan_names, results_named
    from statevec.results.store.heartbeat import heartbeats
    from statevec.results.store.location import Location
    from statevec.results.store.reader import open_results

    results = results_named(results)
    location, aside = Location.at(results), format_name != "table"
    beat = max(heartbeats(location).values(), key=lambda each: each.written, default=None)
    if beat and not plan_names(location):
        click.echo(_activity(beat), err=aside)
        click.get_current_context().exit(1)
    stored, is_running = open_results(results), bool(beat and beat.is_alive)
    statuses = [
        (each.run, "running" if is_running and each.status == "missing" else each.status, each.cause)
        for each in stored.statuses()
    ]
    counts = Counter(state for _, state, _ in statuses)
    columns = {"model": pl.String, "variant": pl.String, "datasets": pl.String, "seed": pl.Int64}
    if checkpoints:
        rows, last = stored.checkpoints(), {"step": pl.String, "path": pl.String}
    else:
        rows = [each for each in statuses if everything or aside or each[1] != "done"]
        last = {"status": pl.String, "cause": pl.String}
    table = [(run.model, run.variant, run.datasets, run.seed, *rest) for run, *rest in rows]
    summary = [f"{counts[name]:,} {name}" for name in ("done", "missing", "failed")]
    summary[1:1] = [f"{counts['running']:,} running or queued"] * is_running
    # A search's budget counts only what is trained.
    initial = ", the untrained model included" * bool(stored.about.search)
    click.echo(f"{len(statuses):,} runs{initial}: {', '.join(summary)}", err=aside)
    if beat:
        click.echo(_activity(beat), err=aside)
    elif stored.about.search and not stored.about.search.stopped:
        click.echo("note: the search has not finished; `statevec run` goes on with it", err=True)
    if left_out := stored.left_out():
        click.echo(f"note: {visible(left_out)}", err=True)
    if table or aside:
        print_sections([(pl.DataFrame(table, columns | last, orient="row"), "")], format_name)
    if is_running or counts["done"] < len(statuses):
        click.get_current_context().exit(1)


def _activity(beat: "Heartbeat") -> str:
    """A line on a living run, or on one that was killed."""
    if not beat.is_alive:
        when = f"{datetime.fromtimestamp(beat.written).astimezone():%Y-%m-%d %H:%M %Z}"
        return f"Not running: a run was last heard from at {when}. `statevec run` goes on with it."
    unknown = " The time left is not known yet." if beat.seconds_left is None else ""
    return f"Running: {visible(beat.doing)}.{unknown}"
