"""`plan`, `run` and `status`."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import click

from statevec.cli.options import format_option, print_sections

_STUDY = "STUDY is a study file, or `demo`."
_MOST_LINES = 20


def _study_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Callable[[Any], Any]] = [
        click.argument("study"),
        click.option("--out", metavar="DIR", help="The results folder or its URI. By default results/NAME."),
        click.option(
            "--data-dir", metavar="DIR", envvar="STATEVEC_DATA", help="Built-in data, in place of downloads."
        ),
        click.option(
            "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key, as train.epochs=1."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command(epilog=_STUDY)
@_study_options
@click.option("--no-time", is_flag=True, help="Skip the short timed sample behind the estimate of time.")
def plan(study: str, out: str | None, data_dir: str | None, overrides: Sequence[str], no_time: bool) -> None:
    """Check a study, and show what running it would take."""
    from statevec.planning.estimate import disk_needed, time_needed
    from statevec.running import look_ahead

    outlook = look_ahead(study, out, data_dir, overrides)
    planned, work = outlook.plan, outlook.work
    states = list(dict.fromkeys(row.datasets for row in planned.rows))
    shown = ", ".join(states[:50]) + (", ..." if len(states) > 50 else "")
    trained = sum(bool(run.datasets) for run in planned.runs.values())
    lines = {
        "Study": planned.about.name,
        "Results": outlook.location.uri,
        "Models": ", ".join(dict.fromkeys(row.model for row in planned.rows)),
        "Variants": "; ".join(planned.about.variants),
        "States": f"{len(states):,}: {shown}",
        "Runs": f"{trained:,} fine-tunes, and {len(planned.runs) - trained:,} probed without training",
        "Stored": f"{work.stored:,} scores",
        "To do": f"{len(work.trainings):,} runs to train, {work.probings:,} probes to score",
    }
    if work.runs:
        size = f"{disk_needed(work, outlook.prepared) / 1e9:,.2f} GB"
        lines["Disk"] = f"about {size}" + (
            "" if planned.keep_checkpoints else " written, each dropped once probed"
        )
    _echo([f"{name:<9} {text}" for name, text in lines.items()])
    _echo([f"warning: {line}" for line in (*outlook.warnings, *outlook.upkeep)])
    if work.runs and not no_time:
        needed = time_needed(planned, work, outlook.prepared)
        wall, training, probing = (
            timedelta(seconds=round(seconds)) for seconds in (needed.wall, needed.training, needed.probing)
        )
        in_turn = f"one at a time, {training} of training and {probing} of probing"
        _echo([f"{'Time':<9} about {wall} on {needed.machine}; {in_turn}"])


@click.command(epilog=_STUDY)
@_study_options
@click.option("--address", help="Join a Ray cluster from one of its nodes: `auto`, or HOST:PORT.")
@click.option("--no-training", is_flag=True, help="Only probe the checkpoints that are stored.")
def run(
    study: str,
    out: str | None,
    data_dir: str | None,
    overrides: Sequence[str],
    address: str | None,
    no_training: bool,
) -> None:
    """Train and probe whatever a study's results still lack."""
    from statevec.cli.summary import print_summary
    from statevec.errors import InputError
    from statevec.running import RunsFailed, carry_out, look_ahead
    from statevec.sweep.signals import stopping_on_sigterm

    try:
        with stopping_on_sigterm():
            outlook = look_ahead(study, out, data_dir, overrides)
            failures = carry_out(outlook, address, training=not no_training)
    except KeyboardInterrupt:
        click.echo(
            "\nStopped. All that was finished is stored; run the same command again to go on.", err=True
        )
        raise
    try:
        print_summary(outlook.location.uri)
    except InputError:
        if not failures:  # With failures there may be nothing to summarise, and they are the news.
            raise
    if failures:
        more = [f"... and {len(failures) - _MOST_LINES:,} more"] if len(failures) > _MOST_LINES else []
        ending = "`statevec status` lists them, and running the same command again tries them again."
        raise RunsFailed("\n".join([*failures[:_MOST_LINES], *more, ending]))


@click.command(
    epilog="RESULTS is a results folder or its URI. The exit status is 1 unless every run is done."
)
@click.argument("results")
@click.option("--all", "everything", is_flag=True, help="List the runs that are done too.")
@click.option(
    "--checkpoints", is_flag=True, help="List the stored checkpoints' folders in place of the runs."
)
@format_option
def status(results: str, everything: bool, checkpoints: bool, format_name: str) -> None:
    """Show done, missing and failed runs, each failure with its cause."""
    import polars as pl

    from statevec.store.reader import open_results

    stored = open_results(results)
    statuses = stored.statuses()
    counts = Counter(each.status for each in statuses)
    columns = {"model": pl.String, "variant": pl.String, "datasets": pl.String, "seed": pl.Int64}
    if checkpoints:
        rows, last = stored.checkpoints(), {"step": pl.String, "path": pl.String}
    else:
        listed = [each for each in statuses if everything or format_name != "table" or each.status != "done"]
        rows, last = (
            [(each.run, each.status, each.cause) for each in listed],
            {"status": pl.String, "cause": pl.String},
        )
    table = [(run.model, run.variant, run.datasets, run.seed, *rest) for run, *rest in rows]
    summary = ", ".join(f"{counts[name]:,} {name}" for name in ("done", "missing", "failed"))
    click.echo(f"{len(statuses):,} runs: {summary}", err=format_name != "table")
    if table or format_name != "table":
        print_sections([(pl.DataFrame(table, columns | last, orient="row"), "")], format_name)
    if counts["done"] < len(statuses):
        click.get_current_context().exit(1)


def _echo(lines: Sequence[str]) -> None:
    from statevec.report.formats.grid import visible

    for line in lines:
        click.echo(visible(line))
