"""The command that prints the generated answers which a dataset changed."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from statevec.cli.options import results_argument, where_option
from statevec.common.notes import visible

if TYPE_CHECKING:
    from polars import DataFrame

    from statevec.analysis.results import Results
    from statevec.analysis.selection import Where

_LABEL_WIDTH = 14


@click.command(epilog="RESULTS is a results folder or its URI, with a probe of kind generation.")
@results_argument
@click.argument("datasets")
@click.option(
    "--reference", metavar="SET", help="The state that DATASETS is added to; by default none, or the base."
)
@click.option(
    "--turned",
    type=click.Choice(["wrong", "right", "any"]),
    default="wrong",
    show_default=True,
    help="Which items to print. `any` includes those that did not change.",
)
@click.option(
    "--items", type=click.IntRange(0), default=10, show_default=True, help="How many of each probe, as text."
)
@where_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "csv", "json"]),
    default="text",
    help="csv and json have every item, with a row for each seed and sample.",
)
def answers(
    results: "Results",
    datasets: str,
    reference: str | None,
    turned: str,
    items: int,
    where: "Where",
    format_name: str,
) -> None:
    """Print the generated answers that DATASETS turned from right to wrong, before and after."""
    import polars as pl

    from statevec.analysis.answers import PLACE, answers
    from statevec.report.formats import format_table

    rows = answers(results, datasets, reference=reference, turned="any", where=where)
    chosen = pl.lit(True) if turned == "any" else pl.col("turned") == turned
    if format_name != "text":
        rows = rows.filter(chosen)
        rows = rows.with_columns(pl.col("expected").list.join(" | ")) if format_name == "csv" else rows
        click.echo(format_table(rows, format_name), nl=False, color=True)
        return
    varying = [name for name in ("model", "variant", "step", "metric") if rows[name].n_unique() > 1]
    for panel in rows.partition_by(PLACE):
        each_item = panel.filter(chosen).partition_by("item")
        click.echo(click.style(_heading(panel, varying), bold=True))
        for item in each_item[:items]:
            click.echo("\n" + "\n".join(_item(item)))
        if more := len(each_item[items:]):
            click.echo(f"\n... and {more:,} more; --items prints them.")
        click.echo()


def _heading(panel: "DataFrame", varying: Sequence[str]) -> str:
    first = panel.row(0, named=True)
    name = ", ".join([first["probe"], *(f"{each} {first[each]}" for each in varying)])
    wrong, right = (panel.filter(turned=way)["item"].n_unique() for way in ("wrong", "right"))
    seeds = f", in at least one of {first['runs']} seeds" * (first["runs"] > 1)
    return visible(
        f"{name}: from {first['reference']}, {first['datasets']} turned {wrong:,} of "
        f"{panel['item'].n_unique():,} items wrong and {right:,} right{seeds}."
    )


def _item(item: "DataFrame") -> Iterator[str]:
    """A question and what was written for it. Seeds that wrote the same share a line."""
    first = item.row(0, named=True)
    yield from _field("question", first["question"])
    if first["expected"]:
        yield from _field("right answer", " | ".join(first["expected"]))
    for side in ("before", "after"):
        for same in item.partition_by(side):
            row, seeds = same.row(0, named=True), same["seed"].unique(maintain_order=True)
            outcome, reason = row[f"outcome_{side}"], row[f"reason_{side}"]
            words: dict[float | None, str] = {None: "no verdict"} | (
                {0: "wrong", 1: "right"} if reason is None else {}
            )
            remarks = [words.get(outcome) or f"{outcome:.2f}", *["cut off"] * row[f"cut_off_{side}"]]
            remarks += [f"seed {', '.join(map(str, seeds))}"] * (len(seeds) < row["runs"])
            samples = ", ".join(map(str, same["sample"].unique().sort()))
            remarks += [f"sample {samples}"] * (item["sample"].n_unique() > 1)
            yield from _field(side, f"[{'; '.join(remarks)}] {row[side].strip()}")
            if reason is not None:
                yield from _field("  judge", reason)


def _field(label: str, text: str) -> Iterator[str]:
    """A label and its text, indented so that no line of a model's can pass for a label."""
    for index, line in enumerate(text.strip().split("\n")):
        yield f"  {'' if index else label:<{_LABEL_WIDTH}}{visible(line)}".rstrip()
