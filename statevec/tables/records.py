"""Formats whose rows are records with named values: JSON, JSON Lines and Parquet."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from statevec.errors import InputError
from statevec.study.sources import Layout
from statevec.tables.table import MAX_COLUMNS, Table, check_row_length, fold
from statevec.tables.text import check_size, read_text

if TYPE_CHECKING:
    import pyarrow

_SPACE = re.compile(r"[\s\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


def cell_text(value: object) -> str:
    """A typed value as the text that a CSV file would hold for it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case _:
            return str(value)


def read_json(path: Path, layout: Layout) -> Table:
    """One object a line, a list of objects, or an object that wraps such a list."""
    values = list(_json_values(path, read_text(path, layout.encoding)))
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(whole, dict) and path.suffix.lower() == ".json" and not whole.get("messages"):
            lists = [v for v in whole.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
            whole = lists[0] if len(lists) == 1 else whole
        if isinstance(whole, list):
            return from_records(str(path), enumerate(whole, 1), "record", layout.decimal)
    return from_records(str(path), values, "line", layout.decimal)


def _json_values(path: Path, text: str) -> Iterator[tuple[int, object]]:
    decoder = json.JSONDecoder()
    line, previous, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An unfinished line of JSON Lines only fails where the next record begins.
            at = line if error.colno == 1 else error.lineno
            raise InputError(f"{path}, line {at} is not valid JSON ({error.msg}); correct it") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line} nests too deeply or has too long a number") from None
        previous = start
        yield line, value


def from_records(
    source: str, records: Iterable[tuple[int, object]], unit: str, decimal: str | None = None
) -> Table:
    """A table with a column for each key that any record has."""
    header: list[str] = []
    places: dict[str, int] = {}
    rows, lines = [], []
    for line, record in records:
        place = f"{source}, {unit} {line}"
        if not isinstance(record, Mapping):
            raise InputError(f'{place} is not an object; write each row as {{"column": value, ...}}')
        if not record.keys() <= places.keys():
            _add_columns(record, header, places)
            if len(header) > MAX_COLUMNS:
                raise InputError(f"{place} takes the file past the limit of {MAX_COLUMNS:,} columns")
        row = [""] * len(header)
        for key, value in record.items():
            row[places[key]] = cell_text(value)
        joined = "".join(row)
        check_row_length(len(joined), place)
        if _SURROGATE.search(joined):
            raise InputError(f"{place} holds half of a character (a lone surrogate escape); remove it")
        rows.append(row)
        lines.append(line)
    if not header:
        raise InputError(f"{source} has no rows")
    for row in rows:
        row.extend([""] * (len(header) - len(row)))
    return Table(source, tuple(header), rows, lines, unit, decimal=decimal)


def _add_columns(record: Mapping[str, object], header: list[str], places: dict[str, int]) -> None:
    """A key that respells one of an earlier record, and stands in its place, is the same column."""
    absent = {fold(name): places[name] for name in header if name not in record}
    for key in record:
        if key not in places:
            places[key] = absent.pop(fold(key), len(header))
            if places[key] == len(header):
                header.append(key)


def read_parquet(path: Path, layout: Layout) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = range(file.num_row_groups)
            check_size(path, sum(file.metadata.row_group(i).total_byte_size for i in groups))
            return from_arrow(str(path), file.iter_batches(batch_size=1024), layout.decimal)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}); save it again") from None


def from_arrow(source: str, batches: Iterable["pyarrow.RecordBatch"], decimal: str | None = None) -> Table:
    import pyarrow

    def records() -> Iterator[dict[str, object]]:
        size = 0
        for batch in batches:
            check_size(source, size := size + batch.nbytes)
            # Arrow writes a 32-bit 0.1 as 0.1, where Python would widen it first.
            columns = [c.cast("string") if c.type == pyarrow.float32() else c for c in batch.columns]
            yield from pyarrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()

    return from_records(source, enumerate(records(), 1), "row", decimal)
