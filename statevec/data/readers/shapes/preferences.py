"""Preference pairs: a prompt with a chosen and a rejected answer, as texts or as turns."""

from collections.abc import Sequence
from itertools import islice

from statevec.common.corpus import Preference, Text
from statevec.common.errors import InputError
from statevec.common.notes import listing
from statevec.data.content import shared_start
from statevec.data.readers.columns import FURTHER_KEYS, KEYS, NAMES, Columns, given_keys, usable_columns
from statevec.data.readers.further_columns import DESIRABLE
from statevec.data.readers.rows import Reading, Row, Tables
from statevec.data.readers.shapes.conversations import completion_of, whole_chat, with_context
from statevec.data.readers.shapes.turns import Turn, role_of, turns_in
from statevec.data.readers.verdicts import BadRow
from statevec.data.tables.records import json_cell
from statevec.data.tables.table import Table
from statevec.study.kinds.reads import Shape
from statevec.study.probing import Probe
from statevec.study.sources import Source

_PROMPTS = ("prompt", "instruction", "question", "query", *NAMES["messages"], "input")
_SAMPLE = 100


def preference_columns(table: Table, source: Source, wanted: Sequence[Shape], guess: bool) -> Columns | None:
    """The columns of the two answers and of any prompt. None if the table is to be read in another shape.

    A file may have an answer of its own beside the pair, as UltraFeedback has. A study that does not ask
    for pairs then gets that answer. `init`, which may `guess`, takes the pairs and writes their keys.
    """
    given = given_keys(source)
    others = [key for key in given if key not in (*KEYS["preference"], *FURTHER_KEYS["preference"])]
    free = usable_columns(table, source)
    found = {key: column for key in KEYS["preference"] if (column := table.find_among(free, *NAMES[key]))}
    is_asked = source.chosen or source.rejected or tuple(wanted) == ("preference",)
    if not is_asked:
        if others or not _shows_pairs(table, found):
            return None
        prefers_pairs = guess and "preference" in wanted and not isinstance(source, Probe)
        if not prefers_pairs and _has_own_answer(table, free):
            return None
        if "preference" not in wanted:
            wants_answers = "completion" in wanted and wanted[-1] != "text"
            if wants_answers and not (given or table.find(*NAMES["label"])):
                raise InputError(
                    f"{table.source} holds pairs of a chosen and a rejected answer; set `task: preference`, "
                    f"or train on the better answers with `completion: {found['chosen']}` (for whole "
                    f"conversations, `messages: {found['chosen']}`)"
                )
            return None
    if others:
        raise InputError(f"`{others[0]}` does not go with `chosen`; name a conversation's column as `prompt`")
    named = found | {key: table.require(getattr(source, key), f"correct `{key}`") for key in given}
    if lacking := [key for key in KEYS["preference"] if key not in named]:
        raise InputError(
            f"{table.source}: none of its columns, {listing(table.header)}, looks like the {lacking[0]} "
            f"answer; set `{lacking[0]}`{table.header_hint}"
        )
    if named["chosen"] == named["rejected"]:
        raise InputError("`chosen` and `rejected` are one column; correct one of them")
    free = [column for column in free if column not in named.values()]
    if "prompt" not in named and (prompt := table.find_among(free, *_PROMPTS)):
        named["prompt"] = prompt
    return Columns("preference", named)


def read_preferences(tables: Tables, reading: Reading) -> dict[str, Sequence[Preference]]:
    return reading.examples(tables, _preference_of)


def _preference_of(row: Row, unread: set[str]) -> Preference:
    """A row's pair. The prompt is in a column of its own, or is what both answers begin with."""
    chosen, rejected = turns_in(row["chosen"], unread), turns_in(row["rejected"], unread)
    if any(turns and turns[0].role != "assistant" for turns in (chosen, rejected)):
        pair = _of_conversations(row, chosen or [], rejected or [], unread)
    elif row.get("prompt", "").strip():
        sides = ({**row, "completion": answer} for answer in _answers(row))
        pair = Preference(*(completion_of(side, unread, scores_history=False) for side in sides))
    elif chosen or rejected or not shared_start(row["chosen"], row["rejected"]).strip():
        raise BadRow("no prompt", "the answers do not begin alike, and have no prompt; set `prompt`")
    elif beside := [key for key in FURTHER_KEYS["preference"] if row.get(key, "").strip()]:
        raise BadRow("no prompt", f"there is a `{beside[0]}` and no prompt to go with it; set `prompt`")
    else:
        pair = Preference(Text(row["chosen"]), Text(row["rejected"]))
    if pair.chosen == pair.rejected:
        raise BadRow("one answer that is both chosen and rejected")
    return pair


def _answers(row: Row) -> list[str]:
    """Both answers, without the prompt where each is a whole text that begins with it."""
    answers, prompt = [row[key] for key in KEYS["preference"]], row["prompt"]
    for start in (prompt, prompt.rstrip(), prompt.strip()):
        if all(answer.startswith(start) for answer in answers):
            return [answer.removeprefix(start) for answer in answers]
    return answers


def _of_conversations(row: Row, chosen: list[Turn], rejected: list[Turn], unread: set[str]) -> Preference:
    """Two whole conversations, whose prompt is the turns that they share."""
    if chosen == rejected:
        raise BadRow("one answer that is both chosen and rejected")
    shared = next(
        (index for index, (one, other) in enumerate(zip(chosen, rejected, strict=False)) if one != other),
        min(len(chosen), len(rejected)),
    )
    prompt = [turn._replace(scored=False) for turn in chosen[:shared]]
    answers = chosen[shared:], rejected[shared:]
    if not prompt or not all(turns and turns[0].role == "assistant" for turns in answers):
        raise BadRow(
            "no prompt that both conversations share",
            "the two conversations must be alike up to an answer of the assistant",
        )
    if not _repeats(row.get("prompt", ""), chosen):
        raise BadRow(
            "a prompt that its conversations do not have",
            "the prompt's column has another text than the conversations; name that column in `ignore`",
        )
    prompt = with_context(row, prompt)
    return Preference(*(whole_chat(row, [*prompt, *each], unread, scores_history=False) for each in answers))


def _repeats(cell: str, conversation: Sequence[Turn]) -> bool:
    """Whether a prompt's cell only says again what the conversation holds, as in UltraFeedback."""
    said = [turn.content for turn in turns_in(cell, set()) or [Turn("user", cell)]]
    return all(any(text.strip() in turn.content for turn in conversation) for text in said)


def _shows_pairs(table: Table, found: dict[str, str]) -> bool:
    """Whether a table is of pairs where the study does not say so. Columns of yes and no are no answers."""
    if len(found) < 2:
        return False
    cells = {cell.strip().casefold() for row in islice(table.cells(*found.values()), _SAMPLE) for cell in row}
    return not cells <= {*DESIRABLE, "yes", "no", ""}


def _has_own_answer(table: Table, free: Sequence[str]) -> bool:
    """Whether a table has a column of answers, or of conversations that end with one and are no prompts."""
    if table.find(*NAMES["completion"]) in free:
        return True
    column = table.find(*NAMES["messages"])
    if column is None or column not in free:
        return False
    conversations = [json_cell(cell) for (cell,) in islice(table.cells(column), _SAMPLE)]
    last_turns = [each[-1] for each in conversations if isinstance(each, list) and each]
    return 2 * sum(role_of(turn) == "assistant" for turn in last_turns) > len(conversations)
