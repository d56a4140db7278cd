"""The command that reads the results of lm-evaluation-harness."""

from pathlib import Path

import click

from statevec.cli.options import print_sections, printed_notes, read_option, read_settings
from statevec.errors import InputError


@click.command("import")
@click.argument("sources", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), help="A new CSV file. By default, standard output.")
@read_option
def import_scores(sources: tuple[str, ...], out: Path | None, read: tuple[str, ...]) -> None:
    """Turn lm-evaluation-harness results into a state table.

    \b
    Each source says which state its files are of:
      'evals/{datasets}/seed{seed}'  a pattern; also {model}, {variant}, {step} and *
      none=evals/base                one state
      runs.csv                       a table with path, datasets, and any of the others
    """
    from statevec.importers.harness import import_scores
    from statevec.report.formats import format_table

    with printed_notes():
        scores = import_scores(sources, read=read_settings(read))
    if out is None:
        print_sections([(scores, "")], "csv")
        return
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out {out} is written as CSV; give it a name that ends in .csv")
    try:
        with out.open("x", encoding="utf-8", newline="") as file:
            file.write(format_table(scores, "csv"))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another --out") from None
    click.echo(f"Wrote {len(scores):,} scores to {out}", err=True)
