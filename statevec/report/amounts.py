"""The report's tables on amounts and on order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from statevec.analysis.plateaus import curves_of
from statevec.report.content import Content, Row, measure_of, setting_of
from statevec.report.drawing import evenly
from statevec.report.phrasing import decimals, firmness, joined, number
from statevec.report.scores import MOST_COLUMNS, MOST_ROWS, Cell, PageTable, heading


def curve_tables(content: Content) -> list[PageTable]:
    """A table for each dataset that has effects at several amounts, with the smallest amount first."""
    by_labels = defaultdict(list)
    for row in content.effects:
        by_labels[row["datasets"], row["reference"]].append(row)
    tables = []
    for curve in curves_of(content.results, content.all_effects.contrasts):
        rows = [row for point in curve for row in by_labels[point.datasets, point.reference]]
        (name,) = curve[0].parts[0].datasets
        tables += _tables(content, rows, "Added", name)
    return tables


def order_tables(content: Content) -> list[PageTable]:
    """Each state with stages against its references."""
    return _tables(content, content.orders, "State", "", with_reference=True)


def _tables(
    content: Content, rows: Sequence[Row], label: str, title: str, with_reference: bool = False
) -> list[PageTable]:
    lines: dict[tuple[Cell, ...], dict[object, Row]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: content.settings.index(setting_of(row))):
        labels = [(row["datasets"], content.setting_name(setting_of(row)))]
        labels += [(row["reference"], row["comparison"])] if with_reference else []
        lines[tuple(labels)][measure_of(row)] = row
    present = {measure_of(row) for row in rows}
    bands = (
        evenly([measure for measure in content.measures if measure in present], MOST_COLUMNS) if rows else []
    )
    tables = []
    for part, band in enumerate(bands, 1):
        digits = {m: _digits(line[m] for line in lines.values() if m in line) for m in band}
        body = [
            [*labels, *(_cell(line[m], digits[m]) if m in line else ("", "") for m in band)]
            for labels, line in lines.items()
        ]
        header = [(label, ""), *[("Less", "")] * with_reference, *(heading(content, m) for m in band)]
        named = joined(title, f"part {part} of {len(bands)}" * (len(bands) > 1))
        tables.append(PageTable(header, body[:MOST_ROWS], named, 1 + with_reference, len(body[MOST_ROWS:])))
    return tables


def _digits(rows: Iterable[Row]) -> int:
    return decimals((row[name] or 0 for row in rows for name in ("estimate", "ci_low", "ci_high")), 100)


def _cell(row: Row, digits: int) -> Cell:
    half = "" if row["ci_low"] is None else f"±{number((row['ci_high'] - row['ci_low']) / 2, digits)}"
    return number(row["estimate"], digits, signed=True) + "*" * row["stars"], joined(
        half, row.get("curve") or "", firmness(row)
    )
