"""Rows of plain cells into examples: labelled texts, plain texts and minimal pairs."""

from collections.abc import Collection, Sequence

from statevec.common.corpus import Labelled, MinimalPair, Text
from statevec.common.notes import quote
from statevec.common.packed import pack
from statevec.data.readers.labels import absent_labels, holds_numbers
from statevec.data.readers.rows import Reading, Row, Tables, counted, first
from statevec.data.readers.verdicts import BadRow
from statevec.data.tables.numbers import is_numeric
from statevec.data.tables.records import cell_list, json_cell
from statevec.data.tables.table import Table, fold

_TOTALS = frozenset({"total", "total:", "totals", "grandtotal", "sum", "average", "mean"})


def read_labelled(tables: Tables, reading: Reading) -> dict[str, Sequence[Labelled]]:
    """Each split's texts with their classes or numbers."""
    column = reading.columns.named["label"]
    tables = {name: _without_total(t, reading) for name, t in with_public_labels(tables, reading).items()}
    cells = {cell for table in tables.values() for cell in reading.cells(table, "label")}
    absent = absent_labels(cells)
    tables = {name: reading.filled(reading.filled(t, "text"), "label", absent) for name, t in tables.items()}
    if reading.as_written:
        numbers = _are_spelt_as_floats(cells - absent)
    else:
        lists = {cell for cell in cells if isinstance(json_cell(cell), list)}
        detail = f"{quote(column)} holds lists, such as {{}}; give each row one label"
        tables = _without_labels(tables, reading, lists, "a list of labels", detail)
        cells -= absent | lists
        given = reading.numbers
        numbers = holds_numbers(first(tables).source, column, list(cells)) if given is None else given
        words = {cell for cell in cells if not is_numeric(cell)} if numbers else set()
        detail = f"{{}} in {quote(column)} is not a number; correct it"
        tables = _without_labels(tables, reading, words, "a label that is no number", detail)
    classes = {} if numbers or reading.as_written else reading.classes(tables)
    if reading.numbers is None and len(names := set(classes.values())) > 2 and all(map(is_numeric, names)):
        reading.notes.append(
            f"{first(tables).source}: the numbers in {quote(column)} were read as {len(names):,} classes "
            "(`task` sets this)"
        )

    def examples(table: Table) -> Sequence[Labelled]:
        labels: Sequence[str | float]
        labels = (
            table.numbers(column) if numbers else [classes.get(cell, cell) for cell in table.texts(column)]
        )
        pairs = reading.cells(table, "pair") if "pair" in reading.columns.named else [None] * len(table)
        if lone := [row for row, pair in enumerate(pairs) if pair == ""]:
            reading.notes.append(f"{table.source}: the second text is empty in {counted(table, lone)}")
        return pack(enumerate(map(Labelled, reading.cells(table, "text"), labels, pairs)), table.places)

    return {name: examples(table) for name, table in tables.items()}


def _are_spelt_as_floats(cells: Collection[str]) -> bool:
    """Whether answers are fractions written as Python writes them.

    Such answers keep their spelling as numbers, and so are no classes to the draw of a split.
    """
    try:
        spelt_so = all(cell == str(float(cell)) for cell in cells)
    except ValueError:
        return False
    return spelt_so and len(cells) > 2 and all(map(is_numeric, cells)) and any(float(c) % 1 for c in cells)


def _without_labels(
    tables: Tables, reading: Reading, bad: Collection[str], fault: str, detail: str
) -> Tables:
    """The tables without the bad rows that have these labels. `detail` has `{}` for the label."""

    def rows(table: Table) -> dict[int, BadRow]:
        cells = enumerate(reading.cells(table, "label"))
        return {row: BadRow(fault, detail.replace("{}", quote(cell))) for row, cell in cells if cell in bad}

    return {name: reading.without_bad(t, rows(t)) for name, t in tables.items()} if bad else tables


def _without_total(table: Table, reading: Reading) -> Table:
    """The table without a last row of totals.

    A spreadsheet's last row often adds up the others, and would be one wild label.
    """
    *others, last = reading.cells(table, "label")
    if is_numeric(last) and last not in others and _TOTALS.intersection(map(fold, table.rows[-1])):
        return reading.without(table, [len(others)], "which is a total")
    return table


def with_public_labels(tables: Tables, reading: Reading, key: str = "label") -> Tables:
    """The tables without a test split that has no labels, or under the key `tags` no tags.

    Benchmarks hide the labels of their test split: they drop the column, empty it, or fill it with -1.
    """
    if "test" not in tables or len(tables) == 1:
        return tables
    test, column = tables["test"], reading.columns.named[key]

    def labels_of(table: Table) -> set[str]:
        cells = set(table.texts(column))
        return {tag for cell in cells for tag in cell_list(cell)} if key == "tags" else cells

    labels = labels_of(test) - {""} if test.find(column) else set()
    # Where training has -1 too, it is a real label.
    if labels and (labels != {"-1"} or "-1" in labels_of(first(tables))):
        return tables
    reading.notes.append(
        f"{test.source}: the test split has no labels, so its {len(test):,} rows are not used"
    )
    return {name: table for name, table in tables.items() if name != "test"}


def read_texts(tables: Tables, reading: Reading) -> dict[str, Sequence[Text]]:
    """Each split's plain texts."""

    def text_of(row: Row, unread: set[str]) -> Text:
        return Text(f"{reading.value(row, 'text')} {row.get('pair', '').strip()}".strip())

    return reading.examples(tables, text_of)


def read_minimal_pairs(tables: Tables, reading: Reading) -> dict[str, Sequence[MinimalPair]]:
    """Each split's pairs of a good and a bad sentence."""

    def pair_of(row: Row, unread: set[str]) -> MinimalPair:
        return MinimalPair(reading.value(row, "good"), reading.value(row, "bad"))

    return reading.examples(tables, pair_of)
