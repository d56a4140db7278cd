"""Multiple-choice questions, whose right answer is a number, a letter or the choice itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from statevec.corpus import Choice
from statevec.data.readers.labels import class_name
from statevec.data.readers.rows import Reading, Tables, first, json_cell
from statevec.data.readers.verdicts import BadRow
from statevec.errors import InputError
from statevec.packed import pack
from statevec.tables.records import cell_text
from statevec.tables.table import Table, quote


@dataclass(frozen=True)
class _Question:
    text: str
    choices: tuple[str, ...]
    letters: tuple[str, ...]
    answer: str


_WAYS: dict[str, Callable[[_Question], list[str]]] = {
    "from_0": lambda question: [str(index) for index in range(len(question.choices))],
    "from_1": lambda question: [str(index + 1) for index in range(len(question.choices))],
    "letter": lambda question: list(question.letters),
    "text": lambda question: list(question.choices),
}


def read_choices(tables: Tables, reading: Reading) -> dict[str, Sequence[Choice]]:
    read = {name: _questions(reading.filled(table, "label"), reading) for name, table in tables.items()}
    every = [question for _, each in read.values() for question in each]
    ways = [reading.source.answer_as] if reading.source.answer_as else list(_WAYS)
    answers = {way: tuple(_answer(question, way) for question in every) for way in ways}
    strays = min(each.count(-1) for each in answers.values())
    fitting = [way for way in ways if answers[way].count(-1) == strays]
    if len({answers[way] for way in fitting}) > 1 and (reading.source.skip_bad_rows or not strays):
        raise InputError(
            f"{first(tables).source}: its answers can be read in several ways; "
            f"set `answer_as` to {' or '.join(fitting)}"
        )
    numbers, splits = iter(answers[fitting[0]]), {}
    for name, (table, questions) in read.items():
        made = [Choice(question.text, question.choices, next(numbers)) for question in questions]
        reading.without_bad(
            table, {row: _stray(q) for row, q in enumerate(questions) if made[row].answer < 0}
        )
        splits[name] = pack(((row, each) for row, each in enumerate(made) if each.answer >= 0), table.places)
    return splits


def _stray(question: _Question) -> BadRow:
    return BadRow(
        "an answer that names no choice",
        f"the answer {quote(question.answer)} names none of the choices; "
        "give every answer in one way: a number from 0 or from 1, a letter, or the choice's text",
    )


def _answer(question: _Question, way: str) -> int:
    names = _WAYS[way](question)
    if question.answer in names:
        return names.index(question.answer)
    folded, answer = [class_name(name) for name in names], class_name(question.answer)
    return folded.index(answer) if folded.count(answer) == 1 else -1


def _questions(table: Table, reading: Reading) -> tuple[Table, list[_Question]]:
    """The table without its bad rows, and the question of each row that is left."""
    parts = [reading.cells(table, key) for key in ("text", "pair") if key in reading.columns.named]
    asked = ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
    columns = [table.texts(column) for column in reading.columns.choices]
    questions, bad = [], {}
    for row, answer in enumerate(reading.cells(table, "label")):
        listed, letters = [cells[row] for cells in columns], None
        if len(columns) == 1:
            value = json_cell(listed[0])
            if isinstance(value, dict):
                value, letters = (
                    (value["text"], value.get("label")) if "text" in value else ([*value.values()], [*value])
                )
            listed = [cell_text(choice).strip() for choice in value] if isinstance(value, list) else []
        while listed and not listed[-1]:
            listed.pop()
        if len(listed) < 2 or not all(listed):
            bad[row] = BadRow(
                "an empty or a single choice",
                "a question needs two or more choices, none empty; list them in JSON, "
                'as ["a", "b"], or give `choices` a column for each',
            )
            continue
        marks = letters if isinstance(letters, list) else ascii_lowercase
        questions.append(_Question(asked[row], tuple(listed), tuple(map(str, marks[: len(listed)])), answer))
    return reading.without_bad(table, bad), questions
