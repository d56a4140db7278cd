"""The command that says whether a drop is only harder to decode."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from statevec.cli.options import Section, correction_option, legend_of, own_method_option, table_command

if TYPE_CHECKING:
    from polars import DataFrame

    from statevec.analysis.results import Results
    from statevec.analysis.selection import Where

_VERDICTS = (
    "Harder to decode: a stronger probe, or more data, wins back over half of the drop. Not recovered: no "
    "probe that was tried does so, which does not show that the information is gone."
)
_EVIDENCE = (
    "The evidence on each drop. The first three numbers are its size in points: under the ordinary probe on "
    "an eighth of its data, on all of it, and under the strongest probe. > marks a lower bound."
)


@table_command
@click.argument("first", required=False)
@click.argument("second", required=False)
@click.option(
    "--by",
    type=click.Choice(["variant", "step", "model", "layer"]),
    help="What FIRST and SECOND are, where their names leave it open.",
)
@click.option("--reference", metavar="SET", help="The state before the drop; by default none, or the base.")
@correction_option
@own_method_option
def decodability(results: "Results", where: "Where", **options: Any) -> list[Section]:
    """Say of each drop whether a stronger probe, or more data, wins it back.

    Each state is set against the reference. With FIRST and SECOND, two variants, steps, models or layers,
    each state under SECOND is set against itself under FIRST. Needs a probe with `decodability: true`.
    """
    from statevec.analysis.decodability import decodability
    from statevec.analysis.recovery import NO_DROP
    from statevec.report.formats import FOR_PROGRAMS

    rows = decodability(results, where=where, **options)
    sections = [(rows, f"{legend_of(rows, correction=options['correction'])} {_VERDICTS}")]
    drops = rows.filter(rows["verdict"] != NO_DROP)
    if len(drops) and click.get_current_context().params["format_name"] not in FOR_PROGRAMS:
        sections.append((_evidence(drops), _EVIDENCE))
    return sections


def _evidence(drops: "DataFrame") -> "DataFrame":
    import polars as pl

    measures = {
        "presence_p": ".2g",
        "compression": ".2f",
        "selectivity": "z.1f",
        "surplus_length": ",.0f",
        "examples_needed": ",.0f",
    }
    return drops.select(
        *("datasets", "probe", "model", "variant", "step", "layer", "verdict"),
        an_eighth=pl.col("small_sample").round(2),
        ordinary=pl.col("estimate").round(2),
        strongest=pl.col("strongest").round(2),
        **{
            name: pl.Series(
                [_both_sides(row, name, form) for row in drops.iter_rows(named=True)], dtype=pl.String
            )
            for name, form in measures.items()
        },
    )


def _both_sides(row: Mapping[str, Any], name: str, form: str) -> str | None:
    sides = (f"{name}_before", f"{name}_after")
    if any(row[side] is None for side in sides):
        return None
    return " to ".join(
        (">" if row.get(f"{side}_is_bound") else "") + format(row[side], form) for side in sides
    )
