"""Multiple-choice questions, whose right answer is a number, a letter or the choice itself."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from statevec.common.corpus import Choice, FillInTheBlank
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import pack
from statevec.data.readers.labels import class_name
from statevec.data.readers.question_layouts import WRONG_LIST, fixed_answers, has_options, options_in
from statevec.data.readers.rows import Reading, Tables, counted, first
from statevec.data.readers.shapes.texts import with_public_labels
from statevec.data.readers.verdicts import BadRow
from statevec.data.tables.records import cell_text, json_cell
from statevec.data.tables.table import Table, fold

_BLANK = re.compile(r"(?<!\w)_+(?!\w)")
_CODE_OR_LIST = re.compile(r"[`\n]|for _ in ")


@dataclass(frozen=True)
class _Question:
    text: str
    choices: tuple[str, ...]
    letters: tuple[str, ...]
    answer: str
    right: int | None = None
    """The number of the right choice, where the layout itself tells it."""


_WAYS: dict[str, Callable[[_Question], list[str]]] = {
    "from_0": lambda question: [str(index) for index in range(len(question.choices))],
    "from_1": lambda question: [str(index + 1) for index in range(len(question.choices))],
    "letter": lambda question: list(question.letters),
    "text": lambda question: list(question.choices),
}


def read_choices(tables: Tables, reading: Reading) -> dict[str, Sequence[Choice]]:
    """Each split's questions. The answers of all are read in the one way that fits every row."""
    tables = with_public_labels(tables, reading)
    shared = _shared_choices(first(tables), reading)
    read = {name: _questions(reading.filled(t, "label"), reading, shared) for name, t in tables.items()}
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
    # One question among many may have an underscore for another reason, as code does.
    blanks = 0 if shared else sum(_blank(question) is not None for question in every)
    if has_blanks := 2 * blanks > len(every):
        reading.notes.append(
            f"{first(tables).source}: {blanks:,} of {len(every):,} questions have a blank, in which "
            "`multiple_choice` scores each choice, unless you set `chat_template: true`"
        )
    numbers, splits = iter(answers[fitting[0]]), {}
    for name, (table, questions) in read.items():
        made = [_example(question, next(numbers), has_blanks) for question in questions]
        reading.without_bad(
            table, {row: _stray(q) for row, q in enumerate(questions) if made[row].answer < 0}
        )
        splits[name] = pack(((row, each) for row, each in enumerate(made) if each.answer >= 0), table.places)
    return splits


def _blank(question: _Question) -> tuple[int, int] | None:
    """The place of the question's only blank, if its choices could stand there.

    They cannot in code, nor where they are the letters of options that the question lists.
    """
    found, is_prose = list(_BLANK.finditer(question.text)), not _CODE_OR_LIST.search(question.text)
    are_letters = [class_name(each.strip("().")) for each in question.choices[:2]] == ["a", "b"]
    return found[0].span() if len(found) == 1 and is_prose and not are_letters else None


def _example(question: _Question, answer: int, has_blanks: bool) -> Choice:
    if has_blanks and (blank := _blank(question)):
        return FillInTheBlank(question.text, question.choices, answer, blank)
    return Choice(question.text, question.choices, answer)


def _shared_choices(table: Table, reading: Reading) -> tuple[str, ...]:
    """The choices of every question, where neither columns nor the questions' texts give any."""
    named = reading.columns.named
    if reading.columns.choices or has_options(table, named.get("pair", named["text"]), named["label"]):
        return ()
    shared = fixed_answers(table, named["label"])
    reading.notes.append(f"{table.source}: the choices of every question are its answers, {listing(shared)}")
    return shared


def _stray(question: _Question) -> BadRow:
    return BadRow(
        "an answer that names no choice",
        f"the answer {quote(question.answer)} names none of the choices; "
        "give every answer in one way: a number from 0 or from 1, a letter, or the choice's text",
    )


def _answer(question: _Question, way: str) -> int:
    if question.right is not None:
        return question.right
    names = _WAYS[way](question)
    if question.answer in names:
        return names.index(question.answer)
    folded, answer = [class_name(name) for name in names], class_name(question.answer)
    return folded.index(answer) if folded.count(answer) == 1 else -1


def _questions(table: Table, reading: Reading, shared: Sequence[str]) -> tuple[Table, list[_Question]]:
    """The table without its bad rows, and the question of each row that is left."""
    named, columns = reading.columns.named, reading.columns.choices
    asking = [named[key] for key in ("text", "pair") if key in named]
    questions, bad = [], {}
    for row, raw in enumerate(table.cells(named["label"], *asking, *columns)):
        answer, *cells = (cell.strip() for cell in raw)
        text = "\n".join(filter(None, cells[: len(asking)]))
        try:
            if columns:
                by_column = dict(zip(columns, cells[len(asking) :], strict=True))
                question = _from_columns(text, by_column, answer, named["label"])
            elif shared:
                question = _Question(text, tuple(shared), (), answer)
            else:
                options = options_in(text)
                question = _Question(text, tuple(options.values()), tuple(options), answer.strip("()."))
            if len(question.choices) < 2 or not all(question.choices):
                raise BadRow(
                    "an empty or a single choice",
                    "a question needs two or more choices, none empty; list them in JSON, "
                    'as ["a", "b"], or give `choices` a column for each',
                )
            questions.append(question)
        except BadRow as fault:
            bad[row] = fault
    table = reading.without_bad(table, bad)
    if unasked := [row for row, question in enumerate(questions) if not question.text]:
        reading.notes.append(f"{table.source}: the question is empty in {counted(table, unasked)}")
    return table, questions


def _from_columns(text: str, cells: Mapping[str, str], answer: str, label: str) -> _Question:
    """A question whose choices are these cells, by their columns. `label` is the column of its answer."""
    letters: Sequence[Any] = ascii_lowercase
    right = None
    if len(cells) > 1:
        listed = [choice for column, cell in cells.items() for choice in _in_cell(column, cell)]
        right = listed.index(answer) if label in cells and answer in listed else None
    elif label in cells:
        listed, right = _scored(json_cell(answer))
    else:
        listed, letters = _listed(json_cell(*cells.values()))
    while listed and not listed[-1]:
        listed.pop()
    bare = _without_letters(listed)
    listed, answer = bare, dict(zip(listed, bare, strict=True)).get(answer, answer)
    return _Question(text, tuple(listed), tuple(map(str, letters[: len(listed)])), answer, right)


def _without_letters(choices: list[str]) -> list[str]:
    """Choices that each begin with their own letter, as AQuA's `A)10` and `B)12` do, without it."""
    marks = (rf"(?i)(?:\(?{letter}(?:\)\s*|[.:]\s+))+(\S.*)" for letter in ascii_lowercase)
    found = [re.fullmatch(mark, choice, re.DOTALL) for mark, choice in zip(marks, choices, strict=False)]
    bare = [each[1] for each in found if each]
    return bare if len(bare) == len(choices) else choices


def _in_cell(column: str, cell: str) -> list[str]:
    """A column of several wrong answers lists them in JSON, or between semicolons as TruthfulQA does."""
    if not WRONG_LIST.fullmatch(fold(column)):
        return [cell]
    value = json_cell(cell)
    return list(filter(None, _texts(value if isinstance(value, list) else cell.split(";"))))


def _listed(value: Any) -> tuple[list[str], Sequence[Any]]:
    """The choices in one cell, and their letters."""
    letters = None
    if isinstance(value, dict):
        value, letters = (
            (value["text"], value.get("label")) if "text" in value else ([*value.values()], [*value])
        )
    elif isinstance(value, list) and all(isinstance(each, dict) and "text" in each for each in value):
        letters = [each.get("label", letter) for each, letter in zip(value, ascii_lowercase, strict=False)]
        value = [each["text"] for each in value]
    return _texts(value), letters if isinstance(letters, list) else ascii_lowercase


def _scored(value: Any) -> tuple[list[str], int]:
    """The choices of a cell that gives each a score of 1 or 0, and which of them has the 1."""
    scored = value if isinstance(value, dict) else {}
    is_columns = scored.keys() == {"choices", "labels"} and all(isinstance(v, list) for v in scored.values())
    choices, scores = (scored["choices"], scored["labels"]) if is_columns else ([*scored], [*scored.values()])
    if len(choices) != len(scores) or scores.count(1) != 1:
        raise BadRow(
            "no single right choice", 'one choice needs the score 1, and the others less, as {"a": 1, "b": 0}'
        )
    return _texts(choices), scores.index(1)


def _texts(value: Any) -> list[str]:
    return [cell_text(choice).strip() for choice in value] if isinstance(value, list) else []
