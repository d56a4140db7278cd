"""Columns that a reading leaves unread, and what they seem to hold: a needed text, or a row's source."""

import re
from collections.abc import Iterator
from contextlib import suppress

from statevec.common.errors import InputError
from statevec.data.readers.columns import is_bookkeeping
from statevec.data.readers.examples import Found
from statevec.data.readers.filters import slices_by_value
from statevec.data.readers.rows import Reading
from statevec.data.tables.records import json_cell
from statevec.data.tables.table import Table, fold
from statevec.study.sources import Source

_NAMES_A_PART = re.compile(
    r"source|dataset|subset|setname|domain|origin|categor|subject|topic|scenario|task|lang"
)
_WORD = re.compile(r"[\u3400-\u9fff]{2}|[^\W\d_\u3400-\u9fff]+")
_FEWEST_WORDS = 4


def unread_columns(found: Found, source: Source) -> list[str]:
    """The columns that nothing reads, but for ids, dates and those that the user ignores."""
    assert found.table and found.columns
    return [c for c in Reading(found.columns, source).unread(found.table) if not is_bookkeeping(c)]


def unread_texts(found: Found, source: Source) -> list[str]:
    """The unread columns of sentences that the columns which are read do not have too."""
    assert found.table and found.columns
    table, named = found.table, Reading(found.columns, source).named_in(found.table)
    rows = [dict(zip(table.header, map(str.strip, row), strict=True)) for row in table.sample(200)]
    read = {*named.values(), *found.columns.choices}
    asked = next(named[key] for key in ("text", "prompt", "messages", "chosen", "good") if key in named)

    def is_needed(column: str) -> bool:
        filled = [row for row in rows if row[column] and not _is_metadata(row[column])]
        cells = [row[column] for row in filled]
        # Names such as `org/flan_v2_converted` have words, and no spaces.
        sentences = sum(len(_WORD.findall(cell)) >= _FEWEST_WORDS and _has_gaps(cell) for cell in cells)
        copies = sum(row[asked] in row[column] or any(row[column] in row[c] for c in read) for row in filled)
        is_long = 3 * sum(map(len, cells)) > sum(len(row[asked]) for row in filled)
        return 2 * sentences > len(cells) and 2 * copies <= len(cells) and is_long

    return list(filter(is_needed, unread_columns(found, source)))


def slice_offer(found: Found, source: Source) -> tuple[str, list[str]] | None:
    """The first unread column or field that seems to say which part a row is from, with its values."""
    if source.slices or not (found.table and found.columns):
        return None
    for field in _fields(found.table, unread_columns(found, source)):
        if _NAMES_A_PART.search(fold(field)):
            with suppress(InputError):  # It has too many values.
                values = sorted(set(slices_by_value({"": found.table}, field)[""].values()))
                if 2 <= len(values) <= len(found.table) / 4:
                    return field, values
    return None


def _fields(table: Table, columns: list[str]) -> Iterator[str]:
    """The columns, and in place of a column of objects the keys of its first."""
    for column in columns:
        first = json_cell(next(table.cells(column))[0])
        if isinstance(first, dict):
            yield from (f"{column}.{key}" for key, value in first.items() if isinstance(value, str))
        elif first is None:
            yield column


def _is_metadata(cell: str) -> bool:
    """Whether a cell is JSON that only describes its row. A list of texts may be the row's passages."""
    value = json_cell(cell)
    return value is not None and not (isinstance(value, list) and all(isinstance(v, str) for v in value))


def _has_gaps(cell: str) -> bool:
    return len(cell.split()) > 2 or not cell.isascii()
