"""Rows of cells, from a text file or a worksheet, into a table: find the header, and check every row."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from statevec.common.errors import InputError
from statevec.common.notes import first_few, listing
from statevec.common.packed import stored
from statevec.data.tables.headers import names_of_two_rows
from statevec.data.tables.table import Table, check_row_count
from statevec.study.sources import Layout

SAMPLE_ROWS = 200


class GridRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.strip()]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that holds something."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1].strip():
            extent -= 1
        return extent


def split_header(
    rows: Sequence[GridRow], layout: Layout
) -> tuple[Sequence[GridRow], GridRow | None, Sequence[GridRow]]:
    """What stands above the header, the header, and what is below it. `rows` has no empty row."""
    if layout.columns:
        return [], GridRow(0, list(layout.columns)), rows
    if layout.header_row:
        start = next((i for i, row in enumerate(rows) if row.line == layout.header_row), None)
    else:
        start = _first_that_is_no_title(rows[:SAMPLE_ROWS]) if rows else None
    return (rows, None, []) if start is None else (rows[:start], rows[start], rows[start + 1 :])


def _first_that_is_no_title(rows: Sequence[GridRow]) -> int:
    extents = Counter(row.extent for row in rows)
    extent = max(extents, key=lambda value: (extents[value], value))
    used = sorted({index for row in rows for index in row.filled})
    if len(used) < 2 or extent <= used[0] + 1:
        return next((i for i, row in enumerate(rows) if not row.cells[0].startswith("# ")), 0)
    start = 0
    for index, row in enumerate(rows[:-1]):
        # A lone name over the second of two columns is a header: pandas leaves its index unnamed.
        alone = len(row.filled) == 1 and (len(used) > 2 or row.filled[0] == used[0])
        narrow = row.extent < extent
        remark = row.cells[0].startswith("#") and row.extent != extent
        if (alone or remark) and start == index:
            start += 1
        elif not narrow:
            break
        elif rows[index + 1].line > row.line + 1 and rows[index + 1].extent >= extent:
            return index + 1
    return start


def first_misfit(header: GridRow, body: Sequence[GridRow]) -> GridRow | None:
    """The first row that has too few or too many cells."""
    return next((row for row in body if not fits(row, header)), None)


def fits(row: GridRow, header: GridRow) -> bool:
    return len(row.cells) == len(header.cells) or row.extent <= header.extent <= len(row.cells)


def to_table(source: str, rows: Sequence[GridRow], layout: Layout, separator: str | None = None) -> Table:
    unit = "line" if separator else "row"
    above, header, body = split_header(rows, layout)
    check_row_count(source, len(body))
    if header is None:
        wrong = f"nothing at {unit} {layout.header_row}; correct `header_row`" if rows else "no rows"
        raise InputError(f"{source} has {wrong}")

    notes = []
    if above and not layout.header_row:
        notes.append(
            f"{source}: the header is {unit} {header.line}; what stands above it was taken for a title "
            "and not read (`header_row` sets this)"
        )
    if body and body[0].line == header.line + 1 and not (layout.header_row or layout.columns):
        below = [row.cells for row in body[1:SAMPLE_ROWS]]
        if joined := names_of_two_rows(header.cells, body[0].cells, below):
            notes.append(
                f"{source}: {unit}s {header.line} and {body[0].line} were read as one header, with the "
                f"columns {listing(filter(None, joined))} (`header_row` sets this)"
            )
            header, body = GridRow(body[0].line, joined), body[1:]
    if misfit := first_misfit(header, body):
        raise InputError(_misfit_message(f"{source}, {unit} {misfit.line}", misfit, header, separator))
    if repeats := [row.line for row in body if row.cells == header.cells]:
        places = first_few(map(str, repeats), most=5)
        notes.append(f"{source}: the header is repeated, and was left out, at {unit} {places}")
        body = stored(row for row in body if row.cells != header.cells)

    names = {
        index: cell.strip() or f"column {index + 1}"
        for index, cell in enumerate(header.cells)
        if cell.strip() or any(index < len(row.cells) and row.cells[index].strip() for row in body)
    }
    width = len(header.cells)
    cells = stored(
        row.cells
        if len(row.cells) == len(names) == width
        else [row.cells[index] if index < len(row.cells) else "" for index in names]
        for row in body
    )
    lines = [row.line for row in body]
    header_line = header.line or None
    return Table(
        source,
        tuple(names.values()),
        cells,
        lines,
        unit,
        header_line,
        separator,
        layout.decimal,
        tuple(notes),
    )


def _misfit_message(place: str, row: GridRow, header: GridRow, separator: str | None) -> str:
    names = f"the header (line {header.line})" if header.line else "`columns`"
    problem = f"{place} has {len(row.cells)} fields where {names} has {header.extent}"
    if separator is None:
        return problem
    return (
        f"{problem}; put double quotes around a text that holds {separator!r} or a line break, "
        "or set `separator`, `quoting` or `header_row`"
    )
