"""Multiple-choice questions, whose right answer is a number, a letter or the choice itself."""

from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_lowercase

from statevec.corpus import Choice
from statevec.data.readers.labels import class_name
from statevec.data.readers.rows import Reading, Tables, first, json_cell
from statevec.errors import InputError
from statevec.tables.records import cell_text
from statevec.tables.table import Table, quote


@dataclass(frozen=True)
class _Question:
    text: str
    choices: tuple[str, ...]
    letters: tuple[str, ...]
    answer: str
    place: str


_WAYS: dict[str, Callable[[_Question], list[str]]] = {
    "from_0": lambda question: [str(index) for index in range(len(question.choices))],
    "from_1": lambda question: [str(index + 1) for index in range(len(question.choices))],
    "letter": lambda question: list(question.letters),
    "text": lambda question: list(question.choices),
}


def read_choices(tables: Tables, reading: Reading) -> dict[str, list[Choice]]:
    questions = {name: _questions(reading.filled(table, "label"), reading) for name, table in tables.items()}
    every = [question for each in questions.values() for question in each]
    ways = [reading.source.answer_as] if reading.source.answer_as else list(_WAYS)
    answers = {way: tuple(_answer(question, way) for question in every) for way in ways}
    fitting = [way for way in ways if -1 not in answers[way]]
    if not fitting:
        stray = every[min(answers.values(), key=lambda each: each.count(-1)).index(-1)]
        raise InputError(
            f"{stray.place}: the answer {quote(stray.answer)} names none of the choices; "
            "give every answer in one way: a number from 0 or from 1, a letter, or the choice's text"
        )
    if len({answers[way] for way in fitting}) > 1:
        raise InputError(
            f"{first(tables).source}: its answers can be read in several ways; "
            f"set `answer_as` to {' or '.join(fitting)}"
        )
    numbers = iter(answers[fitting[0]])
    return {
        name: [Choice(q.text, q.choices, next(numbers)) for q in each] for name, each in questions.items()
    }


def _answer(question: _Question, way: str) -> int:
    names = _WAYS[way](question)
    if question.answer in names:
        return names.index(question.answer)
    folded, answer = [class_name(name) for name in names], class_name(question.answer)
    return folded.index(answer) if folded.count(answer) == 1 else -1


def _questions(table: Table, reading: Reading) -> list[_Question]:
    parts = [reading.cells(table, key) for key in ("text", "pair") if key in reading.columns.named]
    asked = ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
    columns = [table.texts(column) for column in reading.columns.choices]
    questions = []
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
            raise InputError(
                f"{table.place(row)}: a question needs two or more choices, none empty; list them in JSON, "
                'as ["a", "b"], or give `choices` a column for each'
            )
        marks = letters if isinstance(letters, list) else ascii_lowercase
        questions.append(
            _Question(
                asked[row], tuple(listed), tuple(map(str, marks[: len(listed)])), answer, table.place(row)
            )
        )
    return questions
