"""When `init` would have to guess what a file is for, and the keys with which a user can say it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from statevec.common.corpus import Labelled, Text
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.drafting.unread import unread_columns, unread_texts
from statevec.data.load import default_kind, default_task
from statevec.data.readers.columns import FURTHER_KEYS, Columns, is_named_like_a_label
from statevec.data.readers.examples import Found
from statevec.data.readers.further_columns import WORSE_ANSWER
from statevec.data.readers.rows import Reading
from statevec.data.readers.shapes.turns import ROLES
from statevec.data.tables.numbers import is_numeric
from statevec.data.tables.records import json_cell
from statevec.data.tables.table import Table, fold
from statevec.study.sources import Source

_LIKE_AN_ANSWER = re.compile(
    r"answer|response|reply|output|completion|solution|target|translation|chosen|rejected|choice|option|sql"
)
_ABOUT_THE_ROW = re.compile(r"source|lang|domain|author|meta|dataset|licen[cs]e|origin|subset|year|file")
_PART_OF_A_CONVERSATION = re.compile(r"^(role|from|speaker)$|system|prompt|instruction")
_SUMMARY = re.compile(r"summary|highlights|abstract")
_LIKE_REASONING = re.compile(r"reason|think|thought|rationale|explanation|cot")
_BETTER = re.compile(r"chosen|accept|^prefer|winn|better|best|^good|^pos|^correct")


@dataclass(frozen=True)
class Way:
    """One reading of a file: what its rows would be, and the keys that say so."""

    meaning: str
    keys: dict[str, str]


class UnknownTask(InputError):
    """A file that can be read in several ways. The message shows its columns, and `ways` settle it."""

    def __init__(self, table: Table, reason: str, ways: Sequence[Way]) -> None:
        examples = {column: next(iter(_sample(table, column)), "") for column in table.header[:30]}
        width = max(len(quote(column)) for column in examples)
        lines = [f"  {quote(column):{width}}  {quote(cell)}" for column, cell in examples.items()]
        more = [f"  Further columns: {listing(table.header[len(lines) :], 5)}"] * (
            len(table.header) > len(lines)
        )
        opening = f"{table.source}: its task is not plain, since {reason}. Its columns, with a value of each:"
        super().__init__("\n".join([opening, *lines, *more]))
        self.ways = ways


def refuse_a_guess(found: Found, source: Source, as_probe: bool) -> None:
    """Raise `UnknownTask` unless the table's columns show their task. The user has named none of them."""
    table, columns = found.table, found.columns
    assert table and columns
    unread = unread_columns(found, source)
    if role := _role_column(table, columns):
        raise UnknownTask(
            table,
            f"each row is one turn, whose speaker is in {quote(role)}. To train on conversations, first join "
            "the rows into one for each conversation, with its turns as a list under `messages`",
            [Way("texts to be classed by their speaker", {"text": columns.named["text"], "label": role})],
        )
    others = _other_texts(found, source, unread)
    if reason := _doubt(table, columns, unread, others):
        raise UnknownTask(table, reason, _ways(table, columns, others, as_probe))
    refuse_unread_texts(found, source)


def refuse_unread_texts(found: Found, source: Source) -> None:
    """Raise `UnknownTask` if the rows' task is plain, and a column that it may need would not be read."""
    assert found.table and found.columns
    named, shape = found.columns.named, found.columns.shape
    texts = [column for column in unread_texts(found, source) if not WORSE_ANSWER.search(fold(column))]
    if not texts or shape in ("minimal_pair", "tagged", "utterance"):
        return
    column, choices = texts[0], found.columns.choices
    if shape not in FURTHER_KEYS:
        in_order = sorted([column, named["text"]], key=found.table.header.index)
        meaning, keys = "both texts, in this order", dict(zip(("text", "pair"), in_order, strict=True))
    elif _LIKE_AN_ANSWER.search(fold(column)) or _LIKE_REASONING.search(fold(column)):
        meaning, keys = f"{quote(column)} as the reasoning before the answer", {"reasoning": column}
    else:
        meaning, keys = f"{quote(column)} as a text before the prompt, such as a story", {"context": column}
    read = Reading(found.columns, source).named_in(found.table)
    if lost := [*(read[key] for key in keys if key in read and key not in named), *texts[1:]]:
        meaning += f", but without {listing(lost, 5)}, unless you first join them into one column"
    # A layout is recognised only where no column is named, so a way that names one names them all.
    ways = [Way(meaning, named | ({"choices": ",".join(choices)} if choices else {}) | keys)]
    if "pair" in keys and "pair" in named:
        ways = []
    unneeded = Way("rows that are whole without it", {"ignore": ",".join([*source.ignore, *texts])})
    raise UnknownTask(found.table, f"the text in {listing(texts, 5)} would be left unread", [*ways, unneeded])


def classes_or_quantities(table: Table, columns: Columns) -> UnknownTask:
    """The refusal of a dataset whose labels are many whole numbers."""
    ways = [
        Way(meaning, {"task": default_task(Labelled("", label)) or ""})
        for meaning, label in (("classes", ""), ("quantities", 0.0))
    ]
    return UnknownTask(
        table, f"the numbers in {quote(columns.named['label'])} could be classes or quantities", ways
    )


def _role_column(table: Table, columns: Columns) -> str | None:
    """The column that names each row's speaker, where texts are the turns of conversations."""
    if columns.shape not in ("labelled", "text"):
        return None
    for column in filter(None, map(table.find, ("role", "from", "speaker"))):
        roles = {ROLES.get(cell.casefold()) for cell in _sample(table, column)}
        if "assistant" in roles and len(roles) > 1:
            return column
    return None


def _doubt(table: Table, columns: Columns, unread: Sequence[str], others: Sequence[str]) -> str | None:
    """Why the shape that the columns were given could be the wrong one. `others` are its further texts."""
    named = columns.named
    if columns.shape == "completion":
        is_mark = all(len(cell.strip("().")) == 1 for cell in _sample(table, named["completion"]))
        wordy = [column for column in unread if _is_wordy(table, column)]
        if is_mark and (len(wordy) > 1 or any(_is_nested(table, column) for column in wordy)):
            return f"{quote(named['completion'])} may name one of several choices"
    if columns.shape not in ("labelled", "text"):
        return None
    if _is_nested(table, named["text"]):
        return f"{quote(named['text'])} holds lists or objects in a layout that is not known"
    label = named.get("label")
    if others:
        return f"the text in {listing(others, 5)} would be left unread"
    if label is None:
        return None
    if _is_nested(table, label):
        return f"{quote(label)} holds lists or objects in a layout that is not known"
    if fold(label) == "target" and fold(named["text"]) in ("input", "inputs", "source", "question", "prompt"):
        return f"{quote(label)} could be a class or an answer"
    if not is_named_like_a_label(label):
        if _PART_OF_A_CONVERSATION.search(fold(label)):
            return f"{quote(label)} could be a label, or part of a conversation"
        cells = _sample(table, label)
        are_quantities = all(map(is_numeric, cells)) and len(set(cells)) > len(cells) / 2
        if are_quantities or _ABOUT_THE_ROW.search(fold(label)):
            return f"{quote(label)} could be a label, or only describe the text"
    return None


def _other_texts(found: Found, source: Source, unread: Sequence[str]) -> list[str]:
    """The unread columns that are as much a text as the one that is read, or are named like its answer."""
    table, columns = found.table, found.columns
    assert table and columns
    texts = {*columns.rivals.get("text", ()), *unread_texts(found, source)}
    return [
        column
        for column in unread
        if column in texts
        or (
            (
                _LIKE_AN_ANSWER.search(fold(column))
                or (columns.shape == "text" and _SUMMARY.search(fold(column)))
            )
            and (_is_wordy(table, column) or fold(column) in ("answer", "answers", "output", "solution"))
        )
    ]


def _ways(table: Table, columns: Columns, others: Sequence[str], as_probe: bool) -> list[Way]:
    """The keys of each reading, with the likeliest columns filled in. None trains on a worse answer."""
    named = columns.named
    text, label = named.get("text") or named["prompt"], named.get("label") or named.get("completion")
    texts = [column for column in table.header if column in (text, *others)]
    if worse := next((c for c in (*texts, label) if c and WORSE_ANSWER.search(fold(c))), None):
        return _ways_of_pairs(table, texts, worse, as_probe)
    asked = next((column for column in texts if not _LIKE_AN_ANSWER.search(fold(column))), text)
    rest = [column for column in texts if column != asked]
    answers = (
        [column for column in rest if _LIKE_AN_ANSWER.search(fold(column))] or rest or [label or "COLUMN"]
    )
    # Of several answers, one may be the worse of a pair.
    answer = answers[0] if len(answers) == 1 else "COLUMN"
    plain = {"kind": default_kind(Text(""))} if as_probe else {"task": default_task(Text(""))}
    as_text = {"text": text, **{key: name or "" for key, name in plain.items()}}
    pair = {"prompt": asked, "chosen": "COLUMN", "rejected": "COLUMN"}
    part = label if label and _ABOUT_THE_ROW.search(fold(label)) else None
    two_texts = {"text": asked, "pair": rest[0], "label": label} if label and len(rest) == 1 else {}
    is_labelled = (
        two_texts and is_named_like_a_label(label or "") and not _LIKE_AN_ANSWER.search(fold(answer))
    )
    return [
        *([Way("pairs of texts with a label", two_texts)] if is_labelled else []),
        *([Way("prompts with a better and a worse answer", pair)] if rest[1:] and not as_probe else []),
        Way("prompts with answers", {"prompt": asked, "completion": answer}),
        Way("texts with labels; `pair` adds a second text", {"text": asked, "label": label or "COLUMN"}),
        Way("questions with choices", {"text": asked, "choices": "COLUMN,COLUMN", "label": "COLUMN"}),
        Way("plain texts", as_text | ({"text": asked} if rest[1:] else {})),
        *(
            [Way(f"plain texts, with a slice for each {quote(part)}", as_text | {"slices": part})]
            if part
            else []
        ),
    ]


def _ways_of_pairs(table: Table, texts: Sequence[str], worse: str, as_probe: bool) -> list[Way]:
    """The readings of a file whose texts have a column of worse answers, or several."""
    sound = [column for column in table.header if not WORSE_ANSWER.search(fold(column))]
    texts = [column for column in texts if column in sound]
    better = next((column for column in sound if _BETTER.search(fold(column))), None)
    better = better or next((column for column in texts if _LIKE_AN_ANSWER.search(fold(column))), "COLUMN")
    prompt = next(({"prompt": column} for column in texts if column != better), {})
    alone = prompt | {"completion": better} if prompt else {"messages": better}
    pairs = Way("pairs of a better and a worse answer", prompt | {"chosen": better, "rejected": worse})
    return [*([] if as_probe else [pairs]), Way("the better answers alone", alone)]


def _is_nested(table: Table, column: str) -> bool:
    return all(isinstance(json_cell(cell), list | dict) for cell in _sample(table, column))


def _is_wordy(table: Table, column: str) -> bool:
    cells = _sample(table, column)
    return sum(any(map(str.isalpha, cell)) for cell in cells) > len(cells) / 2


def _sample(table: Table, column: str) -> list[str]:
    return table.sample_of(column, 200)
