"""The columns that an example can do without, such as a system prompt. Each is read, or named in a note."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

from statevec.common.notes import listing, quote
from statevec.data.tables.table import Table, fold

USUAL_NAMES = {
    "pair": ("input",),
    "context": ("context", "passage"),
    "system": ("system", "system_prompt", "system_message"),
    "history": ("history",),
    "reasoning": ("reasoning_content",),
    "tools": ("tools", "functions"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    "label": ("label", "kto_tag"),
}
"""By the study's key, the names under which a column of instruction data is read without that key."""

DESIRABLE = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}

# What a column's name suggests that it holds: the key that would read it, and as what.
_SUGGESTIONS = {
    r"system|persona": ("system", "the system prompt"),
    r"history|turns|dialog": ("history", "earlier turns"),
    r"reason|think|thought|rationale|cot$": ("reasoning", "the answer's reasoning"),
    r"tool|function": ("tools", "the tools on offer"),
    r"label|desirable|kto|correct": ("label", "whether to learn the answer"),
    r"input": ("pair", "text after the prompt"),
    r"answer|output|response|completion|solution": ("completion", "the answer"),
    r"": ("context", "text before the prompt"),
}
_SIDES = {"chosen", "rejected"}
WORSE_ANSWER = re.compile(
    r"reject|dispref|(non|not|un|less)(prefer|accepted|chosen)|loser|losing|worse|^bad|^neg|wrong|incorrect"
    r"|hallucinated."
)
"""Found in the folded name of a column of answers that are not to be learnt."""


def find_further(
    table: Table, keys: Collection[str], named: Mapping[str, str], free: Collection[str]
) -> dict[str, str]:
    """Those of the `free` columns that have the usual name for one of `keys`, and values that suit it."""
    found = {}
    for key in (key for key in USUAL_NAMES if key in keys and key not in named):
        usual = [column for column in map(table.find, USUAL_NAMES[key]) if column and column in free]
        if column := next((each for each in usual if _suits(table, key, each, named)), None):
            found[key] = column
    return found


def marks_desirable(table: Table, column: str, named: Mapping[str, str]) -> bool:
    """Whether a column says of each answer that it is to be learnt or avoided.

    Ones and zeros could be any two classes, so they count only beside TRL's own names for KTO data.
    """
    marks = [cell.casefold() for (cell,) in table.sample_cells(column) if cell]
    if sum(mark in ("true", "false") for mark in marks) > len(marks) / 2:
        return True
    trls_own = [fold(named.get(key, "")) for key in ("prompt", "completion")] == ["prompt", "completion"]
    return trls_own and bool(marks) and set(marks) <= DESIRABLE.keys()


def has_marks(table: Table, column: str) -> bool:
    """Whether any of a column's values could say that an answer is to be learnt or avoided."""
    return any(cell.casefold() in DESIRABLE for (cell,) in table.sample_cells(column))


def unread_note(table: Table, columns: Sequence[str], keys: Collection[str]) -> str:
    """Names the columns that are not read, and which of the shape's `keys` would read each."""
    ways: dict[str, list[str]] = {}
    for column in columns:
        fitting = (
            f"`{key}` would read {{}} as {what}"
            for pattern, (key, what) in _SUGGESTIONS.items()
            if key in keys and "system" in keys and re.search(pattern, fold(column))
        )
        other = (
            "`pair` would read {} as a second text"
            if "pair" in keys
            else "`where` or `slices` can choose rows by {}"
        )
        is_side = fold(column) in _SIDES and set(map(fold, columns)) >= _SIDES
        way = "`task: preference` would read {} as a pair of answers" if is_side else next(fitting, other)
        if not is_side and WORSE_ANSWER.search(fold(column)):
            way = "`rejected`, with `chosen`, would read {} as the worse answer of a pair"
        ways.setdefault(way, []).append(column)
    if len(columns) == 1:
        names, hints = f"the column {quote(columns[0])} is", [next(iter(ways)).format("it")]
    else:
        names = f"the columns {listing(columns, 50)} are"
        is_any = len(ways) == 1 and not is_side
        hints = [way.format("one" if is_any else listing(each, 3)) for way, each in ways.items()]
    return f"{table.source}: {names} not read ({'; '.join(hints)}; `ignore` ends this note)"


def _suits(table: Table, key: str, column: str, named: Mapping[str, str]) -> bool:
    if key == "label":
        return marks_desirable(table, column, named)
    asked = named.get("prompt") or named.get("messages") or named["chosen"]
    rows = [(cell, prompt) for cell, prompt in table.sample_cells(column, asked) if cell]
    if key in ("history", "tools", "chat_template_kwargs"):
        opening = r"\[\s*[\[{(\]]|\[\s*\"\{|\{"
        return not rows or any(re.match(opening, cell) for cell, _ in rows)
    if key == "reasoning" or (key == "system" and "messages" in named):
        return True
    # Many sets keep the pieces of a prompt beside the prompt that was made of them.
    return not rows or not all(
        cell in prompt or json.dumps(cell, ensure_ascii=False)[1:-1] in prompt for cell, prompt in rows
    )
