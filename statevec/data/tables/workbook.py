"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.tables.grid import SAMPLE_ROWS, GridRow, to_table
from statevec.data.tables.records import cell_text
from statevec.data.tables.table import MAX_COLUMNS, Table, check_row_length, fold
from statevec.data.tables.text import check_whole_size
from statevec.study.sources import Layout


def read_workbook(path: Path, layout: Layout) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_whole_size(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # They are about styles and other parts that go unread.
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet, notes = _choose_sheet(path, book.worksheets, layout.sheet)
            source = f"{path}, sheet {quote(sheet.title)}" if len(book.worksheets) > 1 else str(path)
            rows = list(_rows(source, sheet))
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}); save it again as .xlsx") from None

    width = max([len(layout.columns or ()), *(len(row.cells) for row in rows)])
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    table = to_table(source, rows, layout)
    return replace(table, notes=(*notes, *table.notes))


def _choose_sheet(path: Path, sheets: list[Any], name: str | None) -> tuple[Any, list[str]]:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        named = [s for s in sheets if s.title == name] or [s for s in sheets if fold(s.title) == fold(name)]
        if not named:
            raise InputError(f"{path} has no sheet {quote(name)}; set `sheet` to one of {listing(titles)}")
        return named[0], []

    tops = {s: list(islice(_rows(str(path), s), SAMPLE_ROWS)) for s in sheets if s.sheet_state == "visible"}
    used = [sheet for sheet, top in tops.items() if top]
    if not used:
        raise InputError(f"{path} has no rows")
    # A few lines in one column are remarks about the data, not a second table.
    tables = [s for s in used if len(tops[s]) > 10 or any(len(row.filled) > 1 for row in tops[s])] or used
    if len(tables) > 1:
        names = listing(sheet.title for sheet in tables)
        raise InputError(f"{path} has several sheets with data; set `sheet` to one of {names}")
    others = [sheet.title for sheet in used if sheet is not tables[0]]
    note = f"{path}: sheet {quote(tables[0].title)} was read, and not {listing(others)} (`sheet` sets this)"
    return tables[0], [note] if others else []


def _rows(source: str, sheet: Any) -> Iterator[GridRow]:
    sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = GridRow(number, [_text(value) for value in values])
        del row.cells[row.extent :]
        if len(row.cells) > MAX_COLUMNS:
            raise InputError(f"{source}, row {number} has more than the limit of {MAX_COLUMNS:,} columns")
        check_row_length(sum(map(len, row.cells)), f"{source}, row {number}")
        if row.cells:
            yield row


def _text(value: object) -> str:
    if not isinstance(value, str):
        return cell_text(value)
    from openpyxl.utils.escape import unescape

    # Excel stores a carriage return as _x000D_.
    return unescape(value).replace("\r\n", "\n") if "_x00" in value or "\r" in value else value
