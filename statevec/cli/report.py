"""`statevec report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statevec.cli.options import (
    RESULTS_HELP,
    across_option,
    base_option,
    correction_option,
    drop_option,
    improve_option,
    method_option,
    pairs,
    printed_notes,
    protect_option,
    read_option,
    read_settings,
)
from statevec.cli.summary import print_decision
from statevec.common.errors import InputError
from statevec.common.output_files import check_replaceable, written_whole

if TYPE_CHECKING:
    from statevec.analysis.across import Across


def _scope(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, list[str]]:
    wanted = pairs(texts, "--where", "step=epoch:1")
    return {column: [value for key, value in wanted if key == column] for column, _ in wanted}


scope_option = click.option(
    "--where",
    multiple=True,
    callback=_scope,
    metavar="COLUMN=VALUE",
    help="Keep only this model, variant, step, probe, layer, metric or seed. Repeat it for more.",
)


@click.command(epilog=RESULTS_HELP)
@click.argument("results")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write, or - for standard output.",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also save each figure in this folder.",
)
@click.option(
    "--figure-format",
    "formats",
    type=click.Choice(["svg", "pdf", "png"]),
    multiple=True,
    help="The format of --figures; svg by default. Repeat it for more.",
)
@click.option(
    "--probes",
    nargs=2,
    metavar="ACROSS UP",
    help="The axes of the arrows and parallelograms, as PROBE or PROBE/METRIC.",
)
@improve_option
@protect_option
@base_option
@scope_option
@method_option
@correction_option
@click.option(
    "--data-dir", envvar="STATEVEC_DATA", type=click.Path(path_type=Path), help="Built-in data, for `paper`."
)
@read_option
@drop_option
@across_option
def report(
    results: str,
    out: Path,
    figures: Path | None,
    formats: Sequence[str],
    probes: Sequence[str] | None,
    data_dir: Path | None,
    read: Sequence[str],
    drop: Sequence[str],
    where: dict[str, list[str]],
    across: "Across",
    base: str | None,
    **options: Any,
) -> None:
    """Print the decision, and write it with its evidence as one HTML file that opens offline."""
    from statevec.analysis.across import with_replicates
    from statevec.analysis.opening import load_results
    from statevec.common.notes import collected_notes
    from statevec.report.content import Content
    from statevec.report.figures.output import save_figures
    from statevec.report.page import Report, is_report

    if formats and not figures:
        raise InputError("--figure-format needs a folder to write to; add --figures FOLDER")
    check_replaceable(out, is_report, "a report of statevec")
    # What reading the table had to say belongs in the page, for a reader who never saw the terminal.
    with collected_notes() as notes:
        loaded = load_results(results, data_dir=data_dir, read=read_settings(read), drop=drop, where=where)
        scope = with_replicates(loaded.with_base(base), where, across)
    made = Report(Content(*scope, **options), probes or ())
    page = made.html(notes).encode()
    if str(out) == "-":
        click.echo(page, nl=False)
    else:
        with written_whole(out) as (draft,):
            draft.write_bytes(page)
        click.echo(f"Wrote {out}", err=True)
    if figures:
        with printed_notes():
            saved = save_figures(made.figures(), figures, formats or ["svg"])
        click.echo(f"Wrote {len(saved)} files of figures in {figures}", err=True)
    if str(out) != "-":
        print_decision(made.decision)
