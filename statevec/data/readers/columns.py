"""Which columns make an example: those that the study names, then those that the file shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.readers.filters import choosing_columns
from statevec.data.readers.further_columns import has_marks, marks_desirable
from statevec.data.readers.labels import LABEL_NAMES, class_name
from statevec.data.readers.question_layouts import (
    ANSWER_NAMES,
    LIST_NAMES,
    PASSAGE_NAMES,
    QUESTION_NAMES,
    RARER_ANSWER_NAMES,
    fixed_answers,
    has_options,
    lettered_choices,
    marked_choices,
    numbered_choices,
    question_shape,
)
from statevec.data.splits import SPLIT_NAMES
from statevec.data.tables.numbers import is_numeric
from statevec.data.tables.table import Table, fold
from statevec.study.kinds.reads import Shape
from statevec.study.sources import Source

# The keys that a shape reads. A `pair` is never required.
KEYS: dict[Shape, tuple[str, ...]] = {
    "chat": ("messages",),
    "minimal_pair": ("good", "bad"),
    "choice": ("choices", "text", "pair", "label"),
    "utterance": ("tags", "text", "label"),
    "completion": ("prompt", "completion", "pair"),
    "labelled": ("text", "pair", "label"),
    "text": ("text", "pair"),
    "tagged": ("tags", "text"),
    "preference": ("chosen", "rejected"),
}
_AROUND_TURNS = ("context", "system", "history", "reasoning", "tools", "chat_template_kwargs")
FURTHER_KEYS: dict[Shape, tuple[str, ...]] = {
    "chat": (*_AROUND_TURNS, "label"),
    "completion": (*_AROUND_TURNS, "label", "pair"),
    "preference": (*_AROUND_TURNS, "prompt", "pair"),
}
"""The keys that a shape reads where a file has their columns. See `further_columns.py`."""
COLUMN_KEYS = tuple(dict.fromkeys(key for keys in (*KEYS.values(), *FURTHER_KEYS.values()) for key in keys))
_TELLING_KEYS: dict[Shape, tuple[str, ...]] = {
    shape: tuple(key for key in keys if key not in KEYS["labelled"]) for shape, keys in KEYS.items()
}

NAMES = {
    "text": ("text", "sentence", "utterance", "utt", "question", "query", "ctx", "words", "tokens"),
    "label": LABEL_NAMES,
    "tags": ("tags", "bio", "slots", "slot_tags", "annot_utt"),
    "messages": ("messages", "conversations", "conversation"),
    "prompt": ("prompt", "instruction", "question", "input"),
    "completion": ("completion", "response", "output", "answer"),
    "chosen": ("chosen", "chosen_response", "response_chosen", "preferred_output"),
    "rejected": ("rejected", "rejected_response", "response_rejected", "non_preferred_output"),
    "good": ("good", "sentence_good", "grammatical"),
    "bad": ("bad", "sentence_bad", "ungrammatical"),
    "choices": LIST_NAMES,
}
PROMPT_NAMES = (*NAMES["prompt"], *QUESTION_NAMES)
COMPLETION_NAMES = (*NAMES["completion"], "solution", "answers", "targets", "target")
# The names that a key has in one shape only.
_NAMES_IN: dict[tuple[Shape, str], tuple[str, ...]] = {
    ("choice", "text"): (*NAMES["text"], *QUESTION_NAMES),
    ("choice", "label"): (*ANSWER_NAMES, *RARER_ANSWER_NAMES),
    ("utterance", "label"): ("intent", *NAMES["label"]),
    ("completion", "prompt"): PROMPT_NAMES,
    ("completion", "completion"): COMPLETION_NAMES,
}
_LIKELY_LABELS = re.compile(
    r"label|class|sentiment|categor|topic|intent|stars?$|rating|score|emotion|polarity"
)
_BOOKKEEPING = re.compile(
    r"(?i:^(idx|index|no|nr|#|row|column \d+|unnamed.*)$|(^|[\W_])(id|date|url)($|[\W_]))|[a-z](I[Dd]|Date)$"
)
_PAIRS = (
    ("text", "pair"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("sentence_a", "sentence_b"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("#1 String", "#2 String"),
)
SLOT = re.compile(r"""\[([^\[\]:"']+):([^\[\]]*)\]""")
_SLOTS = re.compile(rf"""(?:^|[\s"'])[BbIi]-\w|{SLOT.pattern}""")
_SAMPLE = 2_000


@dataclass(frozen=True)
class Columns:
    """The columns that make a table's examples.

    `named` is by the study's keys. `rivals` are the other columns that could have served for a key.
    A question has no columns of `choices` where its own text lists them, or all questions share them.
    """

    shape: Shape
    named: dict[str, str]
    choices: tuple[str, ...] = ()
    rivals: dict[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def choose_columns(table: Table, source: Source, wanted: Sequence[Shape]) -> Columns:
    """A table's shape and columns. Of the `wanted` shapes, the last is taken if the file shows no other."""
    given = given_keys(source)
    if not given:
        _check_header(table)
    table, ignored = _without_names(table, source, given)
    shape = _shape(table, [key for key in given if key not in _AROUND_TURNS], wanted, source.label)
    if shape in ("labelled", "text") and not given:
        shape = question_shape(table, wanted) or shape
    if unread := [key for key in given if key not in (*KEYS[shape], *FURTHER_KEYS.get(shape, ()))]:
        raise InputError(f"`{unread[0]}` does not go with `{KEYS[shape][0]}`; remove one of them")
    named = {
        key: table.require(getattr(source, key), f"correct `{key}`") for key in given if key != "choices"
    }
    if shape in FURTHER_KEYS and "label" in named and not has_marks(table, named["label"]):
        raise InputError(
            f"`label` does not go with `{KEYS[shape][0]}`, unless its column says with true or false "
            "whether to learn each answer; remove one of them"
        )
    choices = _choice_columns(table, source) if shape == "choice" else ()
    if shape == "choice":
        named = _question_columns(table, choices, named) | named
    if shape in ("labelled", "text") and not {"text", "pair"} & named.keys():
        named |= _known_pair(table, list(named.values()))

    def free() -> list[str]:
        taken = {*named.values(), *choices, *ignored, split_column(table, source)}
        return [column for column in table.header if column not in taken]

    rivals, notes = {}, []
    for key in (key for key in KEYS[shape] if key not in (*named, "pair", "choices")):
        names, left = _NAMES_IN.get((shape, key), NAMES[key]), free()
        if known := table.find_among(left, *names):
            named[key] = known
        elif key == "text" and "tags" in named and any(map(SLOT.search, table.sample_of(named["tags"]))):
            named[key] = named["tags"]
        else:
            named[key], *rivals[key] = _by_content(table, key, left)
            notes.append(f"{table.source}: {quote(named[key])} was taken for the {key} (`{key}` sets this)")

    if shape == "completion" and "pair" not in named and fold(named["prompt"]) == "instruction":
        context = table.find("input", "context")
        named |= {"pair": context} if context and context in free() else {}
    if shape == "choice" and not choices:
        _check_own_choices(table, named)
    if shape == "labelled" and named["text"] == named["label"]:
        raise InputError(f"`text` and `label` are both {quote(named['text'])}; correct one of them")
    if shape in ("labelled", "choice") and "text" not in (*given, *rivals) and "pair" not in named:
        notes += [
            f"{table.source}: only {quote(named['text'])} was read as the text, and not {quote(column)} "
            "(`text` and `pair` set this)"
            for column in _text_columns(table, [named["text"], *free()])
            if column != named["text"]
        ]
    return Columns(shape, named, choices, {key: rest for key, rest in rivals.items() if rest}, tuple(notes))


def _without_names(table: Table, source: Source, given: Sequence[str]) -> tuple[Table, list[str]]:
    """The table with other names for its ignored columns, so that none is found by name; and those names."""
    ignored = set(map(fold, source.ignore))
    if both := [key for key in given if fold(str(getattr(source, key))) in ignored]:
        raise InputError(f"`{both[0]}` names a column that is in `ignore`; remove one of them")
    ignored |= set(map(fold, _describing_columns(table, source)))
    names = {column: f"unnamed ({column})" for column in table.header if fold(column) in ignored}
    header = tuple(names.get(column, column) for column in table.header)
    return replace(table, header=header), list(names.values())


def _describing_columns(table: Table, source: Source) -> list[str]:
    """The columns that `where` and `slices` read, and whose values would otherwise pass for labels."""
    usual = [name for names in (*NAMES.values(), *_NAMES_IN.values(), *_PAIRS) for name in names]
    read = set(map(fold, (*named_columns(source), *usual, split_column(table, source) or "")))
    return [c for c in choosing_columns(table, source) if fold(c) not in read and _label_columns(table, [c])]


def given_keys(source: Source) -> list[str]:
    """The keys with which a dataset or a probe names columns."""
    return [key for key in COLUMN_KEYS if getattr(source, key)]


def named_columns(source: Source) -> list[str]:
    """The columns that a dataset's or a probe's keys name."""
    values = (getattr(source, key) for key in given_keys(source))
    return [column for value in values for column in ([value] if isinstance(value, str) else value)]


def is_named_like_a_label(column: str) -> bool:
    """Whether a column's name is a usual one for a label, or has a word such as `class` or `score` in it."""
    return fold(column) in map(fold, LABEL_NAMES) or bool(_LIKELY_LABELS.search(fold(column)))


def usable_columns(table: Table, source: Source) -> list[str]:
    """The columns that are not ignored, and do not name the split."""
    ignored, split = set(map(fold, source.ignore)), split_column(table, source)
    return [column for column in table.header if fold(column) not in ignored and column != split]


def could_be_labels(table: Table, columns: Sequence[str]) -> bool:
    """Whether any of these columns would be taken for a label, by its name or by its values."""
    return table.find(*NAMES["label"]) in columns or bool(_label_columns(table, columns))


def is_bookkeeping(column: str) -> bool:
    """Whether a column's name is that of an id, an index, a date or an address."""
    return bool(_BOOKKEEPING.search(column))


def _by_content(table: Table, key: str, columns: Sequence[str]) -> list[str]:
    """The columns that could serve for a key, the likeliest first."""
    found = {"text": _text_columns, "label": _label_columns}.get(key, lambda *_: [])(table, columns)
    if not found:
        raise InputError(
            f"{table.source}: none of its columns, {listing(table.header)}, looks like the {key}; "
            f"set `{key}`{table.header_hint}"
        )
    if key == "label":
        _check_header(table, found[0])
    return found


def split_column(table: Table, source: Source) -> str | None:
    """The column that assigns rows to splits, if there is one."""
    if source.split:
        return table.require(source.split, "correct `split`")
    ignored = set(map(fold, source.ignore))
    names = (name for name in ("split", "partition", "set", "subset", "fold") if name not in ignored)
    for column in filter(None, map(table.find, names)):
        if any(fold(cell) in SPLIT_NAMES for cell in set(table.texts(column))):
            return column
    return None


def _shape(table: Table, given: Sequence[str], wanted: Sequence[Shape], label: str | None) -> Shape:
    for shape, keys in _TELLING_KEYS.items():
        if set(keys) & set(given):
            return shape
    # Tagged sentences and preference pairs have been looked for already, by their own readers.
    for shape in (each for each in wanted[:-1] if each not in ("tagged", "preference")):
        if set(given) <= {*KEYS[shape], *FURTHER_KEYS.get(shape, ())} and _shows(table, shape, given, label):
            return shape
    return "labelled" if wanted[-1] == "text" and "label" in given else wanted[-1]


def _shows(table: Table, shape: Shape, given: Sequence[str], label: str | None) -> bool:
    """Whether a table has the columns of a shape. `label` is the column that the study names, if any."""

    def has(key: str) -> str | None:
        return table.find(*NAMES[key])

    match shape:
        case "choice":
            asks = "text" in given or has("text")
            return bool(has("choices") or (asks and lettered_choices(table))) and bool(
                "label" in given or table.find(*ANSWER_NAMES)
            )
        case "utterance":
            tags = has("tags")
            return tags is not None and any(map(_SLOTS.search, table.texts(tags)[:_SAMPLE]))
        case "chat":
            return bool(has("messages")) and ("label" not in given or _is_kto(table, label, {}))
        case "completion":
            prompt, completion = has("prompt"), has("completion")
            if not (prompt and completion):
                return False
            label = label or has("label")
            if label and fold(prompt) in ("prompt", "instruction"):
                named = {"prompt": prompt, "completion": completion}
                trls_own = "label" not in given and all(key == fold(column) for key, column in named.items())
                return trls_own or _is_kto(table, label, named)
            return not label
        case "text":
            # Text alone is the reading only where nothing could be a label, lest a label be overlooked.
            labels = _label_columns(table, table.header)
            return not has("label") and not set(labels) - {has("text"), table.find("split", "partition")}
        case _:
            return all(has(key) for key in KEYS[shape] if key != "pair")


def _is_kto(table: Table, label: str | None, named: dict[str, str]) -> bool:
    column = table.find(label) if label else None
    return column is not None and marks_desirable(table, column, named)


def _known_pair(table: Table, taken: Sequence[str]) -> dict[str, str]:
    for names in _PAIRS:
        text, pair = map(table.find, names)
        if text and pair and text not in taken and pair not in taken:
            return {"text": text, "pair": pair}
    return {}


def _choice_columns(table: Table, source: Source) -> tuple[str, ...]:
    if source.choices:
        names = (source.choices,) if isinstance(source.choices, str) else source.choices
        return tuple(table.require(name, "correct `choices`") for name in names)
    if listed := table.find(*NAMES["choices"]):
        return (listed,)
    return lettered_choices(table) or marked_choices(table) or numbered_choices(table)


def _question_columns(table: Table, choices: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """The columns that a question's layout settles, by their keys.

    A passage goes before its question, and choices that mark the right one are their own label.
    """
    found = {}
    passage, question = table.find(*PASSAGE_NAMES), table.find(*QUESTION_NAMES)
    if passage and question and not {"text", "pair"} & given.keys():
        found = {"text": passage, "pair": question}
    is_marked = choices and tuple(choices[:1]) == marked_choices(table)[:1]
    return found | ({"label": choices[0]} if is_marked else {})


def _check_own_choices(table: Table, named: Mapping[str, str]) -> None:
    """Without columns of choices, each question must list its own, or all must share a few answers."""
    question, answer = named.get("pair", named["text"]), named["label"]
    if not (has_options(table, question, answer) or fixed_answers(table, answer)):
        raise InputError(
            f"{table.source}: none of its columns, {listing(table.header)}, looks like the choices; "
            "set `choices`"
        )


def _text_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Columns of words that differ from row to row: the longest, and those nearly as long."""
    lengths = {}
    for column in columns:
        cells = table.sample_of(column)
        wordy = sum(any(map(str.isalpha, cell)) for cell in cells)
        if wordy > len(cells) / 2 and not is_bookkeeping(column) and fold(column) not in NAMES["label"]:
            lengths[column] = sum(map(len, set(cells))) / len(cells)
    ranked = sorted(lengths, key=lambda column: -lengths[column])
    return [column for column in ranked if 3 * lengths[column] > lengths[ranked[0]]]


def _label_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Columns of a few repeated values, then columns of numbers; of these, only those named like a label."""
    classes, numbers = [], []
    for column in columns:
        cells = table.sample_of(column)
        distinct = set(map(class_name, cells))
        likely = _LIKELY_LABELS.search(fold(column))
        if not cells or (not likely and (len(distinct) < 2 or is_bookkeeping(column))):
            continue
        if len(distinct) <= len(cells) / 2 and not cells[0].startswith(("[", "{")):
            classes.append(column)
        elif sum(map(is_numeric, distinct)) > len(distinct) / 2 or likely:
            numbers.append(column)
    return [each for each in classes + numbers if _LIKELY_LABELS.search(fold(each))] or classes + numbers


def _check_header(table: Table, label: str | None = None) -> None:
    """Refuse a header that looks like an example, which would be lost to the names of the columns.

    It does if a name is among its column's values, or is the only one and a sentence. The column that was
    found to be the `label` may not have a number for its name either.
    """
    if table.header_line is None:
        return

    def is_a_value(name: str) -> bool:
        return class_name(name) in map(class_name, table.sample_of(name))

    if label:
        is_example = is_numeric(label) or is_a_value(label)
    elif table.find(*NAMES["text"], *NAMES["prompt"], *NAMES["label"], *NAMES["messages"]):
        return
    else:
        is_sentence = len(table.header) == 1 and len(table.header[0].split()) > 2
        is_example = is_sentence or any(is_a_value(name) for name in table.header if not is_numeric(name))
    if is_example:
        letters = ascii_uppercase[: len(table.header) - 2]
        has_choices = len(letters) > 1 and {*table.sample_of(table.header[-1])} <= {*letters}
        columns = ["question", *letters, "answer"] if has_choices else ["text", "label"]
        raise InputError(
            f"{table.source}: {table.unit} {table.header_line} looks like an example, not like the names of "
            f"columns; name them with `columns`, such as [{', '.join(columns)}], or if it is the header "
            "set `text` and any `label`"
        )
