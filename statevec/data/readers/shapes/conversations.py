"""Conversations, and prompts with their completions: one row into one example."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from statevec.common.corpus import Chat, Completion
from statevec.common.notes import quote
from statevec.data.readers.further_columns import DESIRABLE
from statevec.data.readers.rows import Reading, Row, Tables
from statevec.data.readers.shapes.turns import Turn, is_turn, make_chat, read_tools, read_turns, turns_in
from statevec.data.readers.verdicts import BadRow, LeftOut, Remark
from statevec.data.tables.records import json_cell

Answered = Chat | Completion


def read_chats(tables: Tables, reading: Reading) -> dict[str, Sequence[Answered]]:
    return reading.examples(tables, chat_of)


def read_completions(tables: Tables, reading: Reading) -> dict[str, Sequence[Answered]]:
    return reading.examples(tables, completion_of)


def chat_of(row: Row, unread: set[str]) -> Chat:
    """The example of a row with `messages`."""
    _check_desirable(row)
    listed = json_cell(row["messages"])
    if not isinstance(listed, list):
        raise BadRow(
            "no conversation",
            f"{quote(row['messages'].strip())} is no conversation; "
            'write it in JSON, as [{"role": "user", "content": "..."}]',
        )
    return whole_chat(row, with_context(row, read_turns(listed, unread)), unread)


def completion_of(row: Row, unread: set[str], scores_history: bool = True) -> Answered:
    """The example of a row with `prompt` and `completion`, each a text or turns.

    The spaces where a prompt meets its completion change the tokens, so they are kept.
    """
    _check_desirable(row)
    if answered := turns_in(row["completion"], unread):
        row = _with_request_opened(row, unread)
    asked = turns_in(row["prompt"], unread)
    if not row["prompt"].strip() and (row.get("pair", "") + row.get("context", "")).strip():
        unread.add(Remark("there is an input or a context, and no instruction or question to go with it,"))
    prompt = [turn._replace(scored=False) for turn in asked or [Turn("user", row["prompt"])]]
    turns = [*with_context(row, prompt), *(answered or [Turn("assistant", row["completion"])])]
    chat = whole_chat(row, turns, unread, scores_history)
    if asked or answered:
        return chat
    if len(chat.messages) == 2 and not (chat.details or chat.options):
        return Completion(turns[0].content, turns[1].content)
    return replace(chat, from_plain_text=True)


def _with_request_opened(row: Row, unread: set[str]) -> Row:
    """The row with plain turns and tools, where its prompt is a whole request, as OpenAI's `input` is."""
    request = json_cell(row["prompt"]) if row["prompt"].lstrip().startswith("{") else None
    turns = request.get("messages") if isinstance(request, dict) else None
    if not (request and isinstance(turns, list) and any(map(is_turn, turns))):
        return row
    opened = {"prompt": json.dumps(request.pop("messages"))}
    if request.get("tools") and not row.get("tools", "").strip():
        opened["tools"] = json.dumps(request.pop("tools"))
    unread.update(key for key, value in request.items() if value not in (None, "", [], {}))
    return {**row, **opened}


def whole_chat(
    row: Row, turns: Sequence[Turn], unread: set[str], scores_history: bool = True, needs_answer: bool = True
) -> Chat:
    """The turns, with what the row's other columns add: a system prompt, history, reasoning and tools."""
    opening = list(turns[:1]) if turns and turns[0].role == "system" else []
    history = _history(row.get("history", ""), unread)
    history = history if scores_history else [turn._replace(scored=False) for turn in history]
    turns = [*opening, *history, *turns[len(opening) :]]
    if (system := row.get("system", "")).strip():
        if not any(turn.role == "system" for turn in turns):
            turns.insert(0, Turn("system", system))
        elif not any(turn.role == "system" and system.strip() in turn.content for turn in turns):
            raise BadRow(
                "a second system prompt",
                "the conversation has a system turn, and the system column has another text; "
                "keep one, or name the column in `ignore`",
            )
    answers = [index for index, turn in enumerate(turns) if turn.role == "assistant" and turn.scored]
    if answers and (reasoning := row.get("reasoning", "")).strip():
        last = turns[answers[-1]]
        if (last.details or {}).get("reasoning_content", reasoning) != reasoning:
            raise BadRow("reasoning both in the last answer and in a column")
        turns[answers[-1]] = last._replace(details={"reasoning_content": reasoning, **(last.details or {})})
    is_answered = any(turns[i].content.strip() or "tool_calls" in (turns[i].details or ()) for i in answers)
    if needs_answer and not is_answered:
        raise BadRow("no answer")
    if any(turn.role == "user" and not turn.content.strip() for turn in turns):
        unread.add(Remark("a prompt is empty"))
    return make_chat(turns, unread, _options(row, turns, unread))


def _check_desirable(row: Row) -> None:
    """Leave out a row whose answer is marked as one to avoid, as in data for KTO."""
    if "label" not in row:
        return
    mark = row["label"].strip()
    if mark.casefold() not in DESIRABLE:
        raise BadRow(
            "no mark of true or false",
            f"the label {quote(mark)} does not say whether to learn the answer; write true or false",
        )
    if not DESIRABLE[mark.casefold()]:
        raise LeftOut("whose answers are marked as undesirable")


def with_context(row: Row, turns: list[Turn]) -> list[Turn]:
    """The turns, with `context` before the user's first and `pair` after the user's last."""
    before, after = row.get("context", "").strip(), row.get("pair", "").strip()
    if not (before or after):
        return turns
    users = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not users:
        raise BadRow("a context, and no turn of the user to put it in")
    if before:
        turns[users[0]] = Turn("user", f"{before}\n\n{turns[users[0]].content}")
    if after:
        turns[users[-1]] = Turn("user", f"{turns[users[-1]].content}\n\n{after}")
    return turns


def _history(cell: str, unread: set[str]) -> list[Turn]:
    """Earlier turns: as a conversation, or as Alpaca's pairs of a question and its answer."""
    if not cell.strip():
        return []
    listed = json_cell(cell)
    if isinstance(listed, list):
        if all(isinstance(each, dict) for each in listed):
            return read_turns(listed, unread)
        if all(isinstance(each, list | tuple) and list(map(type, each)) == [str, str] for each in listed):
            return [turn for asked, said in listed for turn in (Turn("user", asked), Turn("assistant", said))]
    raise BadRow(
        "a history that cannot be read",
        f'{quote(cell)} is no history; write it in JSON, as [["a question", "its answer"]], or as turns',
    )


def _options(row: Row, turns: Sequence[Turn], unread: set[str]) -> dict[str, Any]:
    options = {}
    if (cell := row.get("chat_template_kwargs", "")).strip():
        given = json_cell(cell)
        if not isinstance(given, dict):
            raise BadRow(
                "template arguments that cannot be read",
                f'{quote(cell)} is no JSON object; write it as {{"enable_thinking": false}}',
            )
        options = {name: value for name, value in given.items() if value is not None}
    if (cell := row.get("tools", "")).strip() and (tools := read_tools(cell)):
        if _told(tools, turns):
            unread.add(Remark("the tools are not given again, since the system prompt has them,"))
        else:
            options["tools"] = tools
    return options


def _told(tools: Sequence[dict[str, Any]], turns: Sequence[Turn]) -> bool:
    """Whether the system prompt spells the tools out already, as in data whose calls are written as text."""
    if turns[0].role != "system" or any("tool_calls" in (turn.details or ()) for turn in turns):
        return False
    names = [tool["function"].get("name") if isinstance(tool.get("function"), dict) else "" for tool in tools]
    return all(
        name and (f'"{name}"' in turns[0].content or f"'{name}'" in turns[0].content) for name in names
    )
