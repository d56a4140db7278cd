"""CSV and TSV: which separator, and whether quotes enclose fields or are part of the text."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, dropwhile, islice
from pathlib import Path

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import stored
from statevec.common.progress import with_progress
from statevec.data.tables.grid import SAMPLE_ROWS, GridRow, fits, split_header, to_table
from statevec.data.tables.headers import is_no_title, is_one_column, is_usual_name
from statevec.data.tables.table import MAX_ROW_CHARACTERS, MAX_ROWS, Table
from statevec.data.tables.text import MAX_LINES, read_blocks, read_lines
from statevec.study.sources import Layout

SEPARATORS = ("\t", ",", ";")
_BLOCKS_LOOKED_AT = 16


def read_delimited(path: Path, layout: Layout) -> Table:
    # Only a quoted text makes a row of several lines.
    is_quoted = any('"' in block for block in islice(read_blocks(path, layout.encoding), _BLOCKS_LOOKED_AT))
    lines = read_lines(path, layout.encoding, MAX_LINES if is_quoted else MAX_ROWS + SAMPLE_ROWS)
    separator = layout.separator
    if declared := re.fullmatch(r'"?sep=([^"])"?[ ,;\t]*', lines[0]):
        separator, lines = separator or declared[1], stored(chain([""], lines[1:]))
    if separator or not _is_one_column(path, lines, layout):
        return _read_with(path, lines, layout, separator or _find_separator(path, lines, layout))
    table = _read_with(path, lines, layout, _absent_separator(lines))
    note = (
        f"{path}: it was read as one column, {quote(table.header[0])}, of texts with commas or semicolons; "
        "if that line is a title above a table, set `separator`"
    )
    return table if is_no_title(table.header[0]) else replace(table, notes=(*table.notes, note))


def _is_one_column(path: Path, lines: Sequence[str], layout: Layout) -> bool:
    """Whether a lone name stands right above texts that would otherwise pass for a header and its rows."""
    top = [*dropwhile(lambda line: not line.strip(), lines[:SAMPLE_ROWS]), "", ""]
    name, below = top[0], top[1:]
    if layout.header_row or layout.columns or set(name) & set(SEPARATORS) or name.startswith("#"):
        return False
    mark = max(SEPARATORS, key=lambda mark: sum(mark in line for line in below))
    marked = [line for line in below if mark in line]
    if mark == "\t" or not below[0].strip() or any(line.startswith('"') for line in marked):
        return False
    if is_one_column(name, below, mark):
        return True
    if is_no_title(name) and not any(map(is_usual_name, marked[0].split(mark))):
        raise InputError(
            f"{path}: {quote(name)} could be a title, the only column, or a header that lacks a name; "
            "add the name, or set `header_row` for a title, or `separator: tab` for one column"
        )
    return False


def _absent_separator(lines: Sequence[str]) -> str:
    """A separator for one column, whose commas are text whether or not they are quoted."""
    return next((mark for mark in (",", ";") if not any(mark in line for line in lines)), "\t")


def _read_with(path: Path, lines: Sequence[str], layout: Layout, separator: str) -> Table:
    if layout.quoting is not None or not any('"' in line for line in lines):
        return _read(path, lines, layout, separator, bool(layout.quoting))
    if separator == "\t":
        return _read_tabs(path, lines, layout)
    table = _read(path, lines, layout, separator, quoting=True)
    if doubt := _doubt_about_merged_rows(table, separator):
        return replace(table, notes=(*table.notes, f"{doubt}. They were read as one text, as CSV has it"))
    return table


def _read_tabs(path: Path, lines: Sequence[str], layout: Layout) -> Table:
    """TSV has no standard: spreadsheets quote its fields, and most scripts do not."""
    plain = None
    with suppress(InputError):
        plain = _read(path, lines, layout, "\t", quoting=False)
    if plain is None or any(name.startswith('"') for name in plain.header):
        return _read(path, lines, layout, "\t", quoting=True)
    try:
        quoted = _read(path, lines, layout, "\t", quoting=True)
    except InputError:
        return plain
    if len(quoted) != len(plain):
        raise InputError(_doubt(quoted.place(_first_difference(quoted, plain))))
    if quoted.rows == plain.rows:
        return plain
    cells = [cell.strip() for row in plain.rows for cell in row if '"' in cell]
    if not all(cell.startswith('"') for cell in cells):
        return plain  # A program that quotes would have enclosed those cells too.
    if any('""' in cell for cell in cells):
        return quoted
    place = quoted.place(_first_difference(quoted, plain))
    note = f"{place}: quotes around a whole field were removed; `quoting: false` keeps them"
    return replace(quoted, notes=(*quoted.notes, note))


def _first_difference(quoted: Table, plain: Table) -> int:
    pairs = enumerate(zip(quoted.rows, plain.rows, strict=False))
    differing = [row for row, (first, second) in pairs if first != second]
    return next((row for row in differing if "\n" in "".join(quoted.rows[row])), min(differing, default=0))


def _doubt_about_merged_rows(table: Table, separator: str) -> str | None:
    """Two stray quotes join the rows between them into one that still has the right number of fields."""
    spanning = [row for row, cells in enumerate(table.rows) if any("\n" in cell for cell in cells)]
    widths = {
        line.count(separator) + 1 for row in spanning for line in separator.join(table.rows[row]).split("\n")
    }
    return _doubt(table.place(spanning[0])) if widths == {len(table.header)} != {1} else None


def _doubt(place: str) -> str:
    return (
        f"{place}: a double quote opens a text that runs over several lines, but each of those lines could "
        "be a row; set `quoting: false` if they are rows, or `quoting: true` if they are one text"
    )


def _find_separator(path: Path, lines: Sequence[str], layout: Layout) -> str:
    """The separator under which most of the first rows have the header's fields."""
    support = {
        separator: max(_support(path, lines, layout, separator, quoting) for quoting in (True, False))
        for separator in SEPARATORS
    }
    best = [separator for separator in SEPARATORS if support[separator] == max(support.values())]
    if not support[best[0]][0]:
        return _absent_separator(lines)
    if len(best) > 1 and best[0] != "\t":
        raise InputError(f"{path}: its fields could be separated by any of {listing(best)}; set `separator`")
    return best[0]


def _support(
    path: Path, lines: Sequence[str], layout: Layout, separator: str, quoting: bool
) -> tuple[int, bool]:
    """How many of the first lines lie in rows that fit a header of several columns, and whether all do."""
    top = lines[: SAMPLE_ROWS + (layout.header_row or 0)]
    rows: list[GridRow] = []
    with suppress(InputError):
        rows.extend(_rows(path, top, separator, quoting))
    _, header, body = split_header(rows, layout)
    # Without quoting, the commas inside one quoted column would look like separators.
    if header is None or len(header.cells) < 2 or (not quoting and separator != "\t" and _opens(header)):
        return 0, False
    fitting = [row for row in body if fits(row, header)]
    spanned = sum(1 + "".join(row.cells).count("\n") for row in fitting)
    return bool(header.line) + spanned, len(fitting) == len(body)


def _opens(row: GridRow) -> bool:
    return any(cell.lstrip().startswith('"') for cell in row.cells)


def _read(path: Path, lines: Sequence[str], layout: Layout, separator: str, quoting: bool) -> Table:
    rows = with_progress(_rows(path, lines, separator, quoting), f"Reading {path.name}")
    return to_table(str(path), stored(islice(rows, layout.most_rows)), layout, separator)


def _rows(path: Path, lines: Sequence[str], separator: str, quoting: bool) -> Iterator[GridRow]:
    """The rows that hold something."""
    if not quoting:
        for number, line in enumerate(lines, 1):
            if line.replace(separator, "").strip():
                yield GridRow(number, line.split(separator))
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    # Only where the header has them are spaces after the separator layout, and not the start of a text.
    first = next((line for line in lines if separator in line), "")
    spaced = first.count(separator) == first.count(f"{separator} ")
    start = 1

    def ended() -> Iterator[str]:
        """Spaces after a row's closing quote are no part of it, but those after a quote inside a text are."""
        quotes = 0
        for number, line in enumerate(lines, 1):
            quotes = line.count('"') + (quotes if number > start else 0)
            closed = quotes % 2 == 0 and line.rstrip(" ").endswith('"')
            yield (line.rstrip(" ") if closed else line) + "\n"

    reader = csv.reader(ended(), delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield GridRow(start, cells)
            start = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {start}: a double quote opens a field and does not close it where the field ends; "
            'write a quote inside a quoted text as "", or set `quoting: false` if quotes are plain text'
        ) from None
