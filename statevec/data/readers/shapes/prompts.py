"""Prompts without answers, which a judge needs no more than. Each is read with an empty answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from statevec.common.corpus import Completion
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.readers.columns import COMPLETION_NAMES, NAMES, PROMPT_NAMES, Columns, usable_columns
from statevec.data.readers.question_layouts import LIST_NAMES, numbered_choices
from statevec.data.readers.rows import Reading, Row, Tables
from statevec.data.readers.shapes.conversations import Answered, chat_of, whole_chat, with_context
from statevec.data.readers.shapes.turns import Turn, turns_in
from statevec.data.readers.verdicts import BadRow
from statevec.data.tables.records import json_cell
from statevec.data.tables.table import Table, fold
from statevec.study.sources import Source

_PROMPTS = (*PROMPT_NAMES, "query", "text", "sentence")
_ANSWERS = (*COMPLETION_NAMES, *LIST_NAMES)


def prompt_columns(table: Table, source: Source) -> Columns | None:
    """The columns of a table of plain prompts. None where it has answers, choices or conversations."""
    find = partial(table.find_among, usable_columns(table, source))
    given = source.prompt or source.text
    if source.completion or source.label or source.choices or source.messages:
        return None
    if find(*_ANSWERS) or numbered_choices(table) or (find(*NAMES["messages"]) and not given):
        return None
    prompt = table.require(given, "correct `prompt`") if given else find(*_PROMPTS)
    if prompt is None:
        raise InputError(
            f"{table.source}: none of its columns, {listing(table.header)}, looks like the prompt; "
            f"set `prompt`{table.header_hint}"
        )
    keys = ("pair", "context", "system", "history", "tools", "chat_template_kwargs")
    named = {key: table.require(name, f"correct `{key}`") for key in keys if (name := getattr(source, key))}
    if fold(prompt) == "instruction" and (pair := find("input", "context")) and pair not in named.values():
        named.setdefault("pair", pair)
    return Columns("completion", {"prompt": prompt, **named})


def read_prompts(tables: Tables, reading: Reading) -> dict[str, Sequence[Answered]]:
    read = _conversation_of if reading.columns.shape == "chat" else _prompt_of
    return reading.examples(tables, read)


def _conversation_of(row: Row, unread: set[str]) -> Answered:
    turns = turns_in(row["messages"], unread)
    if not turns or turns[-1].role == "assistant":
        return chat_of(row, unread)
    return whole_chat(row, [*with_context(row, turns), Turn("assistant", "")], unread, needs_answer=False)


def _prompt_of(row: Row, unread: set[str]) -> Answered:
    asked = turns_in(row["prompt"], unread)
    listed = None if asked else json_cell(row["prompt"])
    if isinstance(listed, list) and listed and all(isinstance(each, str) for each in listed):
        if len(listed) > 1:
            raise BadRow(
                "a list of prompts",
                f"{quote(row['prompt'])} lists several prompts, and a probe asks for one answer; keep one, "
                "or write them as `messages`, with the answers between them",
            )
        row = {**row, "prompt": listed[0]}
    turns = [*with_context(row, asked or [Turn("user", row["prompt"])]), Turn("assistant", "")]
    chat = whole_chat(row, turns, unread, needs_answer=False)
    if len(chat.messages) == 2 and not (asked or chat.details or chat.options):
        return Completion(turns[0].content, "")
    return replace(chat, from_plain_text=not asked)
