"""What every reader of rows works with. No row is left out, and no column unread, without a note."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from statevec.common.notes import first_few, quote
from statevec.common.packed import pack
from statevec.data.readers.columns import FURTHER_KEYS, KEYS, Columns, is_bookkeeping, split_column
from statevec.data.readers.filters import choosing_columns
from statevec.data.readers.further_columns import find_further, unread_note
from statevec.data.readers.labels import class_names
from statevec.data.readers.verdicts import WAY_ON, BadRow, BadRows, LeftOut, Remark
from statevec.data.tables.table import Table, fold
from statevec.study.sources import Source

Tables = Mapping[str, Table]
"""By split."""
Row = Mapping[str, str]
"""A row's cells as they were saved, by the study's key for each column."""
T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """What a shape's reader is given beside the tables. It adds to `notes`."""

    columns: Columns
    source: Source
    numbers: bool | None = None
    """Whether labels are quantities; None leaves it to the data."""
    as_written: bool = False
    """Whether labels are answers, which keep their spelling."""
    notes: list[str] = field(default_factory=list)
    unread_keys: set[str] = field(default_factory=set)
    """The keys of turns that were met, and not read."""

    def examples(self, tables: Tables, read: Callable[[Row, set[str]], T]) -> dict[str, Sequence[T]]:
        """What `read` makes of each row, by split.

        It raises `BadRow` or `LeftOut` for a row that gives no example, and adds to the set that it is
        given the keys of turns that it has no use for, and any `Remark`.
        """
        return {name: self._examples_in(table, read) for name, table in tables.items()}

    def _examples_in(self, table: Table, read: Callable[[Row, set[str]], T]) -> Sequence[T]:
        named = self.named_in(table)
        bad: dict[int, BadRow] = {}
        left_out, unread = defaultdict(list), defaultdict(list)

        def made() -> Iterator[tuple[int, T]]:
            for row, cells in enumerate(table.cells(*named.values())):
                keys: set[str] = set()
                try:
                    yield row, read(dict(zip(named, cells, strict=True)), keys)
                except BadRow as fault:
                    bad[row] = BadRow(fault.fault, "" if bad else fault.detail)
                except LeftOut as reason:
                    left_out[str(reason)].append(row)
                for key in keys:
                    unread[key].append(row)

        examples = pack(made(), table.places)
        self._settle(table, bad)
        for cause, rows in left_out.items():
            self._note_left_out(table, rows, cause)
        for remark in sorted(key for key in unread if isinstance(key, Remark)):
            self.notes.append(f"{table.source}: {remark} in {counted(table, unread.pop(remark))}")
        self._note_unread_keys(table, unread)
        return examples

    def cells(self, table: Table, key: str) -> list[str]:
        """The column that a key names, without spaces around its cells."""
        return table.texts(self.columns.named[key])

    def without(self, table: Table, rows: Collection[int], cause: str) -> Table:
        """The table without these rows, which a note names with their cause."""
        if not rows:
            return table
        self._note_left_out(table, rows, cause)
        return _other_rows(table, rows)

    def without_bad(self, table: Table, bad: Mapping[int, BadRow]) -> Table:
        """The table without its bad rows if `skip_bad_rows` allows that, and otherwise an error."""
        self._settle(table, bad)
        return _other_rows(table, bad) if bad else table

    def filled(self, table: Table, key: str, absent: Collection[str] = ("",)) -> Table:
        """The table without the rows that have no value for a key."""
        empty = [row for row, cell in enumerate(self.cells(table, key)) if cell in absent]
        return self.without(table, empty, self._no_value(key))

    def value(self, row: Row, key: str) -> str:
        """A row's cell without spaces around it. A row in which it is empty is left out."""
        if cell := row[key].strip():
            return cell
        raise LeftOut(self._no_value(key))

    def classes(self, tables: Tables) -> dict[str, str]:
        """The class of each label, spelt in one way across the splits."""
        cells = (cell for table in tables.values() for cell in self.cells(table, "label"))
        names, notes = class_names(first(tables).source, self.columns.named["label"], cells)
        self.notes.extend(notes)
        return names

    def note_unread_columns(self, table: Table) -> None:
        """Add a note that names the columns which are not read.

        Beside a labelled text, an id or a date is too plainly no input to be worth one.
        """
        shape = self.columns.shape
        unread = [
            column
            for column in self.unread(table)
            if (shape in FURTHER_KEYS or not is_bookkeeping(column))
            and not any(quote(column) in note for note in self.columns.notes)
        ]
        if unread:
            keys = {*KEYS[shape], *FURTHER_KEYS.get(shape, ())}
            self.notes.append(unread_note(table, unread, keys))

    def unread(self, table: Table) -> list[str]:
        """The columns that make no part of an example, choose no rows, and are not ignored."""
        choosing = choosing_columns(table, self.source)
        return [column for column in self._free(table, self.named_in(table)) if column not in choosing]

    def named_in(self, table: Table) -> dict[str, str]:
        """The columns that are read, by their keys. Each split's file may have further ones of its own."""
        named, keys = self.columns.named, FURTHER_KEYS.get(self.columns.shape, ())
        return named | find_further(table, keys, named, self._free(table, named))

    def _free(self, table: Table, named: Mapping[str, str]) -> list[str]:
        split = self.source.split or split_column(table, self.source) or ""
        taken = set(map(fold, (*named.values(), *self.columns.choices, *self.source.ignore)))
        return [column for column in table.header if fold(column) not in {*taken, fold(split)}]

    def _no_value(self, key: str) -> str:
        return f"with no value in {quote(self.columns.named[key])}"

    def _settle(self, table: Table, bad: Mapping[int, BadRow]) -> None:
        rows = defaultdict(list)
        for row, each in bad.items():
            rows[each.fault].append(row)
        if self.source.skip_bad_rows:
            for fault, each_row in rows.items():
                self._note_left_out(table, each_row, f"with {fault}")
        elif bad:
            detail = bad[min(bad)].detail
            opening = (
                f"{table.place(min(bad))}: {detail}. There is" if detail else f"{table.source}: there is"
            )
            faults = ", and ".join(f"{fault} in {counted(table, each)}" for fault, each in rows.items())
            raise BadRows(f"{opening} {faults}; correct those rows, {WAY_ON}", len(bad) / len(table))

    def _note_left_out(self, table: Table, rows: Collection[int], cause: str) -> None:
        self.notes.append(f"{table.source}: left out {counted(table, rows)}, {cause}")

    def _note_unread_keys(self, table: Table, unread: Mapping[str, list[int]]) -> None:
        self.unread_keys.update(unread)
        ignored = set(map(fold, self.source.ignore))
        if keys := sorted(key for key in unread if fold(key) not in ignored):
            where = first_few(f"{quote(key)} in {counted(table, unread[key])}" for key in keys)
            self.notes.append(
                f"{table.source}: these keys of turns are not read: {where} (`content` is read, and an "
                "answer's `weight`, `reasoning_content` and `tool_calls`; `ignore` ends this note)"
            )


def _other_rows(table: Table, rows: Collection[int]) -> Table:
    return table.take(sorted(set(range(len(table))) - set(rows)))


def first(tables: Tables) -> Table:
    """The table whose columns decide how all are read."""
    return tables.get("train") or next(iter(tables.values()))


def counted(table: Table, rows: Collection[int]) -> str:
    """How many rows these are, and the lines of the first few."""
    return f"{len(rows):,} of {len(table):,} rows ({table.places.within(rows)})"
