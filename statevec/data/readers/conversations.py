"""Conversations, and prompts with their completions."""

from collections.abc import Sequence
from typing import Any

from statevec.corpus import Chat, Completion
from statevec.data.readers.rows import Reading, Tables, counted, json_cell
from statevec.errors import InputError
from statevec.tables.table import Table, quote

Turns = tuple[tuple[str, str], ...]

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    "tool": "tool",
}


def read_chats(tables: Tables, reading: Reading) -> dict[str, list[Chat]]:
    def examples(table: Table) -> list[Chat]:
        cells = reading.cells(table, "messages")
        return _answered(table, [_turns(cell, table.place(row)) for row, cell in enumerate(cells)])

    return {name: examples(table) for name, table in tables.items()}


def read_completions(tables: Tables, reading: Reading) -> dict[str, Sequence[Chat | Completion]]:
    named = reading.columns.named

    def examples(table: Table) -> Sequence[Chat | Completion]:
        # The spaces where a prompt meets its completion change the tokens, so they are kept.
        prompts, answers = (table.texts(named[key], strip=False) for key in ("prompt", "completion"))
        if prompts and _is_turns(json_cell(prompts[0])):
            turns = [
                _turns(prompt, table.place(row)) + _turns(answers[row], table.place(row))
                for row, prompt in enumerate(prompts)
            ]
            return _answered(table, turns)
        _refuse_silence(table, [row for row, answer in enumerate(answers) if not answer.strip()])
        if "pair" in named:
            contexts = reading.cells(table, "pair")
            prompts = [
                f"{p}\n\n{context}" if context else p for p, context in zip(prompts, contexts, strict=True)
            ]
        return list(map(Completion, prompts, answers))

    return {name: examples(table) for name, table in tables.items()}


def _answered(table: Table, chats: Sequence[Turns]) -> list[Chat]:
    def has_answer(turns: Turns) -> bool:
        return any(role == "assistant" and content.strip() for role, content in turns)

    _refuse_silence(table, [row for row, turns in enumerate(chats) if not has_answer(turns)])
    return list(map(Chat, chats))


def _refuse_silence(table: Table, rows: Sequence[int]) -> None:
    if rows:
        raise InputError(
            f"{table.source}: there is no answer in {counted(table, rows)}; give each one, or remove it"
        )


def _is_turns(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(t, dict) and {"role", "from"} & t.keys() for t in value)


def _turns(cell: str, place: str) -> Turns:
    listed = json_cell(cell)
    if not _is_turns(listed):
        raise InputError(
            f"{place}: {quote(cell)} is no conversation; "
            'write it in JSON, as [{"role": "user", "content": "..."}]'
        )
    return tuple(_turn(turn, place) for turn in listed)


def _turn(turn: dict[str, Any], place: str) -> tuple[str, str]:
    role = str(turn.get("role", turn.get("from")))
    if role.strip().casefold() not in _ROLES:
        raise InputError(f"{place}: {quote(role)} is no role; use system, user, assistant or tool")
    content = turn.get("content", turn.get("value"))
    if isinstance(content, list) and all(
        isinstance(p, dict) and isinstance(p.get("text"), str) for p in content
    ):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str) or turn.get("tool_calls"):
        raise InputError(
            f"{place}: a turn of {quote(role)} is not text alone; "
            "write it, and any tool call, as text in `content`"
        )
    return _ROLES[role.strip().casefold()], content
