"""Rows into examples, for the shapes that are plain cells. No row is left out without a note."""

import ast
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from statevec.corpus import Labelled, MinimalPair, Text
from statevec.data.readers.columns import Columns
from statevec.data.readers.labels import absent_labels, class_names, holds_numbers
from statevec.errors import InputError
from statevec.study.sources import Source
from statevec.tables.numbers import is_numeric
from statevec.tables.table import Table, fold, quote, shortened

Tables = Mapping[str, Table]
"""By split."""

_TOTALS = frozenset({"total", "total:", "totals", "grandtotal", "sum", "average", "mean"})


@dataclass(frozen=True)
class Reading:
    """What a shape's reader is given beside the tables. It adds to `notes`."""

    columns: Columns
    source: Source
    numbers: bool | None = None
    """Whether labels are quantities; None leaves it to the data."""
    notes: list[str] = field(default_factory=list)

    def cells(self, table: Table, key: str) -> list[str]:
        return table.texts(self.columns.named[key])

    def without(self, table: Table, rows: Collection[int], cause: str) -> Table:
        if not rows:
            return table
        self.notes.append(f"{table.source}: left out {counted(table, rows)}, {cause}")
        return table.take(sorted(set(range(len(table))) - set(rows)))

    def filled(self, table: Table, key: str, absent: Collection[str] = ("",)) -> Table:
        empty = [row for row, cell in enumerate(self.cells(table, key)) if cell in absent]
        return self.without(table, empty, f"with no value in {quote(self.columns.named[key])}")

    def classes(self, tables: Tables) -> dict[str, str]:
        """The class of each label, spelt in one way across the splits."""
        cells = (cell for table in tables.values() for cell in self.cells(table, "label"))
        names, notes = class_names(first(tables).source, self.columns.named["label"], cells)
        self.notes.extend(notes)
        return names


def first(tables: Tables) -> Table:
    return tables.get("train") or next(iter(tables.values()))


def counted(table: Table, rows: Collection[int]) -> str:
    places = shortened([table.lines[row] for row in sorted(rows)])
    return f"{len(rows):,} of {len(table):,} rows ({table.unit} {places})"


def json_cell(cell: str) -> Any:
    """The list or object that a cell holds, as JSON or as pandas writes one into a CSV file; or None."""
    cell = cell.strip()
    # NumPy prints no commas, and Python would join its texts into one.
    if not cell.startswith(("[", "{")) or re.match(r"\['[^']*'\s+['\"]", cell):
        return None
    try:
        value = ast.literal_eval(cell) if re.match(r"[\[{\s]+'", cell) else json.loads(cell)
        json.dumps(value, ensure_ascii=False).encode()  # Half of a character cannot be tokenised.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value


def read_labelled(tables: Tables, reading: Reading) -> dict[str, list[Labelled]]:
    column = reading.columns.named["label"]
    tables = {name: _without_total(t, reading) for name, t in _with_public_labels(tables, reading).items()}
    cells = {cell for table in tables.values() for cell in reading.cells(table, "label")}
    absent = absent_labels(cells)
    tables = {name: reading.filled(reading.filled(t, "text"), "label", absent) for name, t in tables.items()}
    if several := next((cell for cell in sorted(cells) if isinstance(json_cell(cell), list)), None):
        raise InputError(
            f"{first(tables).source}: {quote(column)} holds lists, such as {quote(several)}; "
            "give each row one label"
        )
    numbers = reading.numbers
    if numbers is None:
        numbers = holds_numbers(first(tables).source, column, list(cells - absent))
    classes = {} if numbers else reading.classes(tables)
    if reading.numbers is None and len(names := set(classes.values())) > 2 and all(map(is_numeric, names)):
        reading.notes.append(
            f"{first(tables).source}: the numbers in {quote(column)} were read as {len(names):,} classes "
            "(`task` sets this)"
        )

    def examples(table: Table) -> list[Labelled]:
        labels: Sequence[str | float]
        labels = table.numbers(column) if numbers else [classes[cell] for cell in table.texts(column)]
        pairs = reading.cells(table, "pair") if "pair" in reading.columns.named else [None] * len(table)
        if lone := [row for row, pair in enumerate(pairs) if pair == ""]:
            reading.notes.append(f"{table.source}: the second text is empty in {counted(table, lone)}")
        return list(map(Labelled, reading.cells(table, "text"), labels, pairs))

    return {name: examples(table) for name, table in tables.items()}


def _without_total(table: Table, reading: Reading) -> Table:
    """A spreadsheet's last row often adds up the others, and would be one wild label."""
    *others, last = reading.cells(table, "label")
    if is_numeric(last) and last not in others and _TOTALS.intersection(map(fold, table.rows[-1])):
        return reading.without(table, [len(others)], "which is a total")
    return table


def _with_public_labels(tables: Tables, reading: Reading) -> Tables:
    """Benchmarks hide the labels of their test split: they drop the column, empty it, or fill it with -1."""
    if "test" not in tables or len(tables) == 1:
        return tables
    test, column = tables["test"], reading.columns.named["label"]
    seen = set(first(tables).texts(column))
    if test.find(column) and not set(test.texts(column)) <= {"", "-1"} - (seen - {""}):
        return tables
    reading.notes.append(
        f"{test.source}: the test split has no labels, so its {len(test):,} rows are not used"
    )
    return {name: table for name, table in tables.items() if name != "test"}


def read_texts(tables: Tables, reading: Reading) -> dict[str, list[Text]]:
    def examples(table: Table) -> list[Text]:
        parts = [reading.cells(table, key) for key in ("text", "pair") if key in reading.columns.named]
        return [Text(" ".join(row).strip()) for row in zip(*parts, strict=True)]

    return {name: examples(reading.filled(table, "text")) for name, table in tables.items()}


def read_minimal_pairs(tables: Tables, reading: Reading) -> dict[str, list[MinimalPair]]:
    def examples(table: Table) -> list[MinimalPair]:
        table = reading.filled(reading.filled(table, "good"), "bad")
        return list(map(MinimalPair, reading.cells(table, "good"), reading.cells(table, "bad")))

    return {name: examples(table) for name, table in tables.items()}
