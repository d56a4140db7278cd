"""Records with named values, from JSON, Parquet or Arrow, into a table."""

import ast
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from statevec.common.errors import InputError
from statevec.common.notes import first_few
from statevec.common.packed import mapped, stored
from statevec.common.progress import with_progress
from statevec.data.tables.table import (
    MAX_COLUMNS,
    MAX_ROW_CHARACTERS,
    Table,
    check_row_count,
    fold,
)
from statevec.data.tables.text import check_size
from statevec.study.sources import Layout

if TYPE_CHECKING:
    import pyarrow

BATCH_ROWS = 1024
_NUMPY_LIST = re.compile(r"\['[^']*'\s+['\"]")
_PYTHON_VALUE = re.compile(r"[\[{\s]+'")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_as_json = json.JSONEncoder(ensure_ascii=False, default=str, check_circular=False).encode


@dataclass(frozen=True)
class BadRecord:
    """What is wrong with a record that makes no row, and how to mend it."""

    cause: str
    fix: str

    def error(self, place: str) -> InputError:
        return InputError(f"{place} {self.cause}; {self.fix}")


def cell_text(value: object) -> str:
    """A typed value as the text that a CSV file would hold for it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case list():
            return _list_as_json(value)
        case bool() | dict():
            return _as_json(value)
        case _:
            return str(value)


def json_cell(cell: str) -> Any:
    """The list or object that a cell holds, as JSON or as pandas writes one into a CSV file; or None."""
    cell = cell.strip()
    # NumPy prints no commas, and Python would join its texts into one.
    if not cell.startswith(("[", "{")) or _NUMPY_LIST.match(cell):
        return None
    try:
        from_python = _PYTHON_VALUE.match(cell)
        value = ast.literal_eval(cell) if from_python else json.loads(cell)
        if from_python or _ESCAPED_SURROGATE.search(cell):
            json.dumps(value, ensure_ascii=False).encode()  # Half of a character cannot be tokenised.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value


def _list_as_json(values: list[object]) -> str:
    """What `json.dumps` writes, in a third of its time for a conversation.

    pydantic spells texts and nulls alike, and without an indent its layout differs only by line breaks.
    """
    if all(type(each) is dict and {*map(type, each.values())} <= {str, NoneType} for each in values):
        with suppress(PydanticSerializationError):  # Half of a character, which the caller names.
            return to_json(values, indent=0).replace(b",\n", b", ").replace(b"\n", b"").decode()
    return _as_json(values)


class Header:
    """The columns of records whose keys may differ: one for each key that any of them has."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._positions: dict[str, int] = {}

    def row(self, cells: Mapping[str, str]) -> list[str]:
        """The cells in the order of the columns so far."""
        if not cells.keys() <= self._positions.keys():
            self._add(cells)
        row = [""] * len(self.names)
        for key, cell in cells.items():
            row[self._positions[key]] = cell
        return row

    def padded(self, row: list[str]) -> list[str]:
        """A row that was made before the last columns were met, with empty cells for them."""
        return row + [""] * (len(self.names) - len(row))

    def _add(self, cells: Mapping[str, str]) -> None:
        """A key that respells one of an earlier record, and stands in its place, is the same column."""
        absent = {fold(name): self._positions[name] for name in self.names if name not in cells}
        for key in cells:
            if key not in self._positions:
                self._positions[key] = absent.pop(fold(key), len(self.names))
                if self._positions[key] == len(self.names):
                    self.names.append(key)


def from_records(source: str, records: Iterable[tuple[int, object]], unit: str, layout: Layout) -> Table:
    """A table of numbered records."""
    header, lines = Header(), list[int]()
    records, skip_bad_rows = islice(records, layout.most_rows), getattr(layout, "skip_bad_rows", False)
    skipped: dict[str, list[int]] = defaultdict(list)

    def each_row() -> Iterator[list[str]]:
        for line, record in with_progress(records, f"Reading {Path(source).name}"):
            if isinstance(cells := _cells(record), BadRecord):
                if not skip_bad_rows:
                    raise cells.error(f"{source}, {unit} {line}")
                skipped[cells.cause].append(line)
                continue
            lines.append(line)
            check_row_count(source, len(lines))
            yield header.row(cells)
            if len(header.names) > MAX_COLUMNS:
                raise InputError(
                    f"{source}, {unit} {line} takes the file past the limit of {MAX_COLUMNS:,} columns"
                )

    rows = stored(each_row())
    total = len(rows) + sum(map(len, skipped.values()))
    notes = tuple(
        f"{source}: left out {len(each):,} of {total:,} rows ({unit} {first_few(map(str, each), most=5)}), "
        f"where a row {cause}"
        for cause, each in skipped.items()
    )
    if not header.names:
        raise InputError("; ".join([f"{source} has no rows", *notes[:1]]))
    if len(rows[0]) < len(header.names):
        rows = mapped(rows, header.padded)
    return Table(source, tuple(header.names), rows, lines, unit, decimal=layout.decimal, notes=notes)


def _cells(record: object) -> dict[str, str] | BadRecord:
    if isinstance(record, BadRecord):
        return record
    if not isinstance(record, dict):
        return BadRecord("is not an object", 'write each row as {"column": value, ...}')
    cells = {key: cell_text(value) for key, value in record.items()}
    joined = "".join(cells.values())
    if len(joined) > MAX_ROW_CHARACTERS:
        return BadRecord(f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters", "split it")
    try:
        joined.encode()
    except UnicodeEncodeError:
        return BadRecord("holds half of a character (a lone surrogate escape)", "remove it")
    return cells


def read_parquet(path: Path, layout: Layout) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        # With a buffer, a row group of gigabytes is read a page at a time.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            groups = range(file.num_row_groups)
            check_size(path, sum(file.metadata.row_group(i).total_byte_size for i in groups))
            check_row_count(path, file.metadata.num_rows)
            return from_arrow(str(path), file.iter_batches(BATCH_ROWS), layout)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}); save it again") from None


def from_arrow(source: str, batches: Iterable["pyarrow.RecordBatch"], layout: Layout) -> Table:
    import pyarrow

    def records() -> Iterator[dict[str, object]]:
        size = 0
        for batch in batches:
            check_size(source, size := size + batch.nbytes)
            # Arrow writes a 32-bit 0.1 as 0.1, where Python would widen it first.
            columns = [c.cast("string") if c.type == pyarrow.float32() else c for c in batch.columns]
            yield from pyarrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()

    return from_records(source, enumerate(records(), 1), "row", layout)


def cell_list(cell: str) -> tuple[str, ...]:
    """The entries of a cell that holds a JSON list, or else its words."""
    listed = json_cell(cell)
    if isinstance(listed, list):
        return tuple("" if each is None else str(each) for each in listed)
    return tuple(cell.split())
