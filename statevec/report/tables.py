"""The page's tables, which have a probe to a column."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from statevec.analysis.findings import (
    HARMS,
    HELPS,
    MAY_HARM,
    MAY_HELP,
    UNCLEAR,
    Measure,
    Row,
    finding,
    measure_of,
    worst_and_best,
)
from statevec.report.content import Content
from statevec.report.phrasing import (
    curve_remark,
    digits_of,
    firmness,
    interval,
    joined,
    number,
    overlap_remarks,
    probability,
)
from statevec.report.pivot import pivot

T = TypeVar("T")
Cell = tuple[str, str]
"""A main text and a fainter part."""
Labels = tuple[Cell, ...]
"""The cells that name a row."""

MOST_ROWS = 300
_MOST_COLUMNS = 9


@dataclass(frozen=True)
class PageTable:
    """A table of the page. Its first `labels` columns hold words; `rest` counts the rows left out."""

    header: list[Cell]
    rows: list[list[Cell]]
    title: str = ""
    labels: int = 1
    rest: int = 0
    shades: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """`better` or `worse`, by row and column."""


def evenly(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Bands of nearly one length, so that no item is left over on its own."""
    length = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + length] for start in range(0, len(items), length)]


def heading(content: Content, measure: Measure) -> Cell:
    """A measure's name at the head of a column, with its details, unit and direction."""
    name, details = content.measure_parts(measure)
    unit = "" if content.unit(measure) == "points" else content.unit(measure)
    return name, joined(details, unit, "" if content.higher_is_better(measure) else "lower is better")


def tables_by_probe(
    content: Content,
    header: Sequence[str],
    lines: Mapping[Labels, Mapping[Measure, Cell]],
    title: str = "",
    most_rows: int | None = MOST_ROWS,
    shades: Mapping[tuple[Labels, Measure], str] | None = None,
) -> list[PageTable]:
    """The lines' cells under the measures that they have, in as many tables as the page's width asks for."""
    present = {measure for line in lines.values() for measure in line}
    bands = evenly([measure for measure in content.measures if measure in present], _MOST_COLUMNS)
    tables = []
    for part, band in enumerate(bands, 1):
        own = [labels for labels, line in lines.items() if not line.keys().isdisjoint(band)]
        shown = own[:most_rows]
        shaded = {
            (row, column): shade
            for row, labels in enumerate(shown)
            for column, measure in enumerate(band, len(header))
            if (shade := (shades or {}).get((labels, measure)))
        }
        tables.append(
            PageTable(
                [*((label, "") for label in header), *(heading(content, measure) for measure in band)],
                [[*labels, *(lines[labels].get(measure, ("", "")) for measure in band)] for labels in shown],
                joined(title, f"part {part} of {len(bands)}" * (len(bands) > 1)),
                len(header),
                len(own) - len(shown),
                shaded,
            )
        )
    return tables


def interval_tables(
    content: Content,
    rows: Sequence[Row],
    header: Sequence[str],
    labels: Callable[[Row], Labels],
    most_rows: int | None = None,
) -> list[PageTable]:
    """Each row's estimate, with its stars, its interval and its test."""
    cells, level = pivot(rows, labels, measure_of), content.test_column
    lines = {
        name: {measure: _cell(row, level) for measure, row in own.items()} for name, own in cells.items()
    }
    marks = {(name, measure): mark_of(row) for name, own in cells.items() for measure, row in own.items()}
    shades = {at: mark for at, mark in marks.items() if mark in ("better", "worse")}
    return tables_by_probe(content, header, lines, most_rows=most_rows, shades=shades)


def mark_of(row: Row) -> str:
    """How a figure or a table marks a change: by the same finding that the decision's sentences have."""
    if "finding" not in row and "stars" not in row:
        worst, best = worst_and_best(row)
        return (
            "better" if worst > 0 else "worse" if best < 0 else "not tested" if math.isinf(best) else UNCLEAR
        )
    marks = {
        HELPS: "better",
        HARMS: "worse",
        MAY_HELP: "may be better",
        MAY_HARM: "may be worse",
        UNCLEAR: UNCLEAR,
    }
    return marks.get(row.get("finding") or finding(row), "not tested")


def _cell(row: Row, level: str) -> Cell:
    test = "" if row.get(level) is None else f"{level} = {probability(row[level])}"
    remarks = ["" if row["ci_low"] is None else interval(row), test, firmness(row), curve_remark(row)]
    remarks += ["spill-over" * bool(row.get("spill_over")), *overlap_remarks(row, digits_of(row))]
    estimate = number(row["estimate"], digits_of(row), signed=True)
    return estimate + "*" * row.get("stars", 0), "\n".join(filter(None, remarks))
