"""A table whose cells are all text, and which can say where each of them came from."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, overload

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import subset
from statevec.common.row_locations import RowLocations
from statevec.data.tables import numbers

MAX_FILE_BYTES = 32 * 2**30
MAX_WHOLE_BYTES = 2**30
MAX_ROWS = 20_000_000
MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. A long table's `rows` are on disk, so loop over them and do not list them.

    `lines[i]` is the number of the line, row or record (`unit`) at which `rows[i]` starts. In a table
    of several files, `files[i]` is that row's own file and unit.
    An absent value is the empty string, and a list or an object is its JSON.
    `notes` are warnings for the user about what the reader left out or decided.
    """

    source: str
    header: tuple[str, ...]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    unit: str = "line"
    header_line: int | None = None
    separator: str | None = None
    decimal: str | None = None
    notes: tuple[str, ...] = ()
    files: Sequence[tuple[str, str]] = ()
    listed_under: str | None = None
    """The key of the list of rows, in a JSON file that wraps it in an object."""
    row_numbers: Sequence[int] = ()
    """After `take`, the number from 0 that each row had in the whole table."""

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise InputError(f"{self.source} has more than the limit of {MAX_COLUMNS:,} columns")
        for name, count in Counter(self.header).items():
            if count > 1:
                raise InputError(
                    f"{self.source} has {count} columns called {quote(name)}; rename one{self.header_hint}"
                )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def places(self) -> RowLocations:
        return RowLocations(self.source, self.unit, self.lines, self.files, self.row_numbers)

    def place(self, row: int) -> str:
        source, unit = self.files[row] if self.files else (self.source, self.unit)
        return f"{source}, {unit} {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """The header's own spelling of the first of `names` that it has, in any case or spacing."""
        for name in names:
            if name in self.header:
                return name
            matches = [column for column in self.header if fold(column) == fold(name)]
            if len(matches) > 1:
                raise InputError(f"{self.source}: {listing(matches)} could each be {quote(name)}; rename one")
            if matches:
                return matches[0]
        return None

    def find_among(self, columns: Container[str], *names: str) -> str | None:
        """As `find`, but only one of these columns will do."""
        return next((column for column in map(self.find, names) if column and column in columns), None)

    def require(self, name: str, fix: str = "") -> str:
        column = self.find(name)
        if column is None:
            raise InputError(
                f"{self.source} has no column {quote(name)}; its columns are {listing(self.header)}"
                f"{f'; {fix}' if fix else ''}{self.header_hint}"
            )
        return column

    @property
    def header_hint(self) -> str:
        """The end of a message about columns, for the case that the wrong row was taken for the header."""
        if self.header_line is None:
            return ""
        keys = "`header_row`, `separator`" if self.separator else "`header_row`"
        return (
            f". The names were read from {self.unit} {self.header_line}; if that is wrong, set {keys}"
            " or, for a file without a header, `columns`"
        )

    def texts(self, column: str) -> list[str]:
        """A column's cells, without spaces around them."""
        index = self.header.index(self.require(column))
        return [row[index].strip() for row in self.rows]

    def cells(self, *columns: str) -> Iterator[tuple[str, ...]]:
        """Each row's cells in these columns, as they are, and one row at a time."""
        indices = [self.header.index(self.require(column)) for column in columns]
        return (tuple(row[index] for index in indices) for row in self.rows)

    @overload
    def numbers(self, column: str, *, missing: Literal[False] = False) -> list[float]: ...
    @overload
    def numbers(self, column: str, *, missing: Literal[True]) -> list[float | None]: ...
    def numbers(self, column: str, *, missing: bool = False) -> Sequence[float | None]:
        """A column's finite numbers. With `missing`, an empty cell, `NA` and the like give None."""
        cells = self.texts(column)
        mark = self.decimal or self._decimal_mark(column, cells)
        values = [numbers.parse(cell, mark) for cell in cells]
        for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
            if value is None and not (missing and numbers.is_missing(cell)):
                fix = (
                    f"the decimal mark is '{mark}' (`decimal`)" if numbers.is_numeric(cell) else "correct it"
                )
                raise InputError(
                    f"{self.place(row)}: {quote(cell)} in {quote(column)} is not a number; {fix}"
                )
        return values

    def sample(self, most: int = 2_000) -> Sequence[Sequence[str]]:
        """At most so many rows, evenly spaced."""
        return self.rows[:: len(self) // most + 1]

    def sample_cells(self, *columns: str) -> list[tuple[str, ...]]:
        """Those rows' cells in these columns, without spaces around them."""
        indices = [self.header.index(column) for column in columns]
        return [tuple(row[index].strip() for index in indices) for row in self.sample()]

    def sample_of(self, column: str, most: int = 2_000) -> list[str]:
        """A column's cells in a sample of the rows, without the empty ones."""
        index = self.header.index(column)
        return [cell for row in self.sample(most) if (cell := row[index].strip())]

    def take(self, rows: Iterable[int]) -> "Table":
        kept = list(rows)
        files = subset(self.files, kept) if self.files else ()
        numbers = subset(self.row_numbers, kept) if self.row_numbers else kept
        lines = subset(self.lines, kept)
        return replace(self, rows=subset(self.rows, kept), lines=lines, files=files, row_numbers=numbers)

    def _decimal_mark(self, column: str, cells: Sequence[str]) -> str:
        # Where fields end at semicolons, numbers are mostly written the continental way: 1.234 may be whole.
        continental = self.separator == ";"
        mark = numbers.decimal_mark(cells, continental) or numbers.decimal_mark(
            (cell.strip() for row in self.rows for cell in row), continental
        )
        if mark is None:
            marked = [
                i for i, cell in enumerate(cells) if numbers.is_numeric(cell) and {",", "."} & set(cell)
            ]
            row = next((i for i in marked if "," in cells[i]), marked[0])
            raise InputError(
                f"{self.place(row)}: {quote(cells[row])} in {quote(column)} is ambiguous, since the file "
                "does not show which mark is the decimal one; set `decimal` to '.' or ','"
            )
        return mark


def fold(name: str) -> str:
    """A column's name without its case, spaces, hyphens and underscores."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(plain.replace("_", " ").replace("-", " ").split())


def check_row_count(source: object, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source} has more than the limit of {MAX_ROWS:,} rows; use a sample")


def check_row_length(length: int, place: str) -> None:
    if length > MAX_ROW_CHARACTERS:
        raise InputError(f"{place} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters; split it")
