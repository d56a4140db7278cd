"""Files that keep their examples inside a row's lists, as SQuAD does, made into a row for each example."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from statevec.common.notes import quote
from statevec.common.packed import mapped, subset
from statevec.data.readers.columns import named_columns
from statevec.data.readers.fields import column_of
from statevec.data.readers.question_layouts import lists_right_answers
from statevec.data.readers.rows import counted
from statevec.data.tables.records import cell_text, from_records, json_cell
from statevec.data.tables.table import Table, fold
from statevec.study.kinds.reads import Shape
from statevec.study.sources import Layout, Source

# A column that nests examples, and a key that its objects must have: SQuAD's two levels, Self-Instruct's
# instances, and the question of ARC and CommonsenseQA.
_NESTS = {"paragraphs": "qas", "qas": "question", "instances": "output", "question": "stem"}
# By the key under which BIG-bench and Super-NaturalInstructions keep their rows, the column of right answers.
_LISTS_OF_ANSWERS = {"examples": ("target",), "Instances": ("output",)}
_ROWS_LOOKED_AT = 20


def unnested(table: Table, source: Source, wanted: Sequence[Shape], all_answers: bool) -> Table:
    """The table with a row for each nested example, and with one answer where it lists several.

    With `all_answers` the lists stay whole.
    A study that names only columns of the outer rows gets those rows as they are.
    """
    named = named_columns(source)
    choosing = [*source.where] if isinstance(source.where, dict) else []
    choosing += [source.slices] if isinstance(source.slices, str) else []
    asks_inside = any(column_of(table, field) is None for field in (*named, *choosing))
    reads_questions = bool({"completion", "choice"} & set(wanted))
    is_unsettled = reads_questions and named in ([], [source.prompt])
    if asks_inside or is_unsettled:
        for name, key in _NESTS.items():
            if (column := table.find(name)) and _holds(table, column, key):
                table = _spread(table, column)
    for name in ("answers", *_LISTS_OF_ANSWERS.get(table.listed_under or "", ())):
        is_usual = is_unsettled and (name != "answers" or lists_right_answers(table))
        is_answer = fold(source.completion) == name if source.completion else is_usual
        if is_answer and not all_answers and (column := table.find(name)):
            table = _with_first_answers(table, column)
    return table


def _objects(cell: str) -> list[dict[str, Any]] | None:
    value = json_cell(cell)
    listed = value if isinstance(value, list) else [value]
    return listed if all(isinstance(each, dict) for each in listed) else None


def _holds(table: Table, column: str, key: str) -> bool:
    cells = islice(table.cells(column), _ROWS_LOOKED_AT)
    return any(key in each for (cell,) in cells for each in _objects(cell) or ())


def _spread(table: Table, column: str) -> Table:
    """A row for each object in a column, with the other cells of the row that holds it.

    A row with no object stays as one row without their cells, so that its reader names it as a bad one.
    """
    outer_rows: list[int] = []

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for row, cells in enumerate(table.rows):
            outer = dict(zip(table.header, cells, strict=True))
            for inner in _objects(outer.pop(column)) or [{}]:
                # Where both have a name, such as `id`, the outer cell is kept under another.
                kept = {f"outer {name}" if name in inner else name: cell for name, cell in outer.items()}
                outer_rows.append(row)
                yield table.lines[row], kept | inner

    flat = from_records(table.source, records(), table.unit, Layout())
    return replace(
        flat,
        decimal=table.decimal,
        notes=table.notes,
        files=subset(table.files, outer_rows) if table.files else (),
    )


def answers_in(cell: str) -> list[str]:
    """The different answers in a cell: SQuAD's objects with a `text`, the hub's `text` list, or texts."""
    value = json_cell(cell)
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = value["text"]
    if not isinstance(value, list):
        return [cell]
    texts = (each["text"] if isinstance(each, dict) and "text" in each else each for each in value)
    return list(dict.fromkeys(map(cell_text, texts)))


def _with_first_answers(table: Table, column: str) -> Table:
    index = table.header.index(column)

    def with_first(row: Sequence[str]) -> list[str]:
        return [*row[:index], next(iter(answers_in(row[index])), ""), *row[index + 1 :]]

    notes = list(table.notes)
    if several := [row for row, (cell,) in enumerate(table.cells(column)) if len(answers_in(cell)) > 1]:
        notes.append(
            f"{table.source}: {quote(column)} lists several answers in {counted(table, several)}, "
            "and the first is used"
        )
    return replace(table, rows=mapped(table.rows, with_first), notes=tuple(notes))
