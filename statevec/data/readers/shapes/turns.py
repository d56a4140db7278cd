"""The turns of a conversation, in any of the common spellings: OpenAI's, ShareGPT's and TRL's."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from statevec.common.corpus import Chat
from statevec.common.notes import listing, quote
from statevec.data.readers.further_columns import DESIRABLE
from statevec.data.readers.verdicts import BadRow, Remark
from statevec.data.tables.records import json_cell

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "ipython"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
_REASONING = ("reasoning_content", "reasoning", "thinking")
# OpenAI's name for whether a turn is learnt from, then axolotl's two and ms-swift's.
_WEIGHTS = ("weight", "train", "training", "loss")
_CALL_IDS = ("name", "tool_call_id")


class Turn(NamedTuple):
    role: str
    content: str
    scored: bool = True
    """False for an assistant's turn that is read, and not learnt from."""
    details: dict[str, Any] | None = None
    """What a chat template is given beside the role and the content."""


def role_of(value: Any) -> str | None:
    """A turn's role under any of its spellings. None if it has no known role, or is no turn."""
    spelt = value.get("role") or value.get("from") if isinstance(value, dict) else None
    return ROLES.get(str(spelt).strip().casefold())


def is_turn(value: Any) -> bool:
    """Whether a value has a known role and content. An answer that is JSON of another kind stays text."""
    return bool(role_of(value)) and not value.keys().isdisjoint(("content", "value", "tool_calls"))


def turns_in(cell: str, unread: set[str]) -> list[Turn] | None:
    """The turns of a cell that holds one or a list of them. None if it holds plain text."""
    value = json_cell(cell)
    listed = value if isinstance(value, list) else [value]
    if any(map(is_turn, listed)):
        return read_turns(listed, unread)
    if any(map(role_of, listed)):
        # It may be a broken turn, or an answer in JSON that happens to have a role.
        unread.add(Remark("JSON with a role but no `content` or `value` is read as text, not as a turn,"))
    return None


def read_turns(listed: Sequence[Any], unread: set[str]) -> list[Turn]:
    """A list of objects as turns. Adds to `unread` the keys of turns that have a value and no use."""
    return [_turn(each, unread) for each in listed]


def make_chat(turns: Sequence[Turn], unread: set[str], options: dict[str, Any]) -> Chat:
    """The turns as an example. `options` are the chat template's arguments, such as `tools`."""
    detailed = [(index, turn.details) for index, turn in enumerate(turns) if turn.details]
    if detailed and not any("tool_calls" in details for _, details in detailed):
        # A result's name and id tie it to a call, and mean nothing without one.
        unread.update(key for _, details in detailed for key in details if key in _CALL_IDS)
        detailed = [(index, details) for index, details in detailed if "reasoning_content" in details]
    return Chat(
        tuple(turn[:2] for turn in turns),
        tuple(index for index, turn in enumerate(turns) if turn.role == "assistant" and not turn.scored),
        tuple((index, json.dumps(details, ensure_ascii=False)) for index, details in detailed),
        json.dumps(options, ensure_ascii=False) if options else "",
    )


def read_tools(cell: str) -> list[dict[str, Any]]:
    """The functions that an assistant may call, each wrapped as chat templates expect."""
    value = json_cell(cell)
    tools = [_parsed(tool) for tool in (value if isinstance(value, list) else [value])]
    if not all(isinstance(tool, dict) and {"name", "function", "type"} & tool.keys() for tool in tools):
        raise BadRow(
            "a list of tools that cannot be read",
            f'{quote(cell)} is no list of tools; write it in JSON, as [{{"name": ..., "parameters": ...}}]',
        )
    return [{"type": "function", "function": tool} if "name" in tool else tool for tool in tools]


def _turn(turn: Any, unread: set[str]) -> Turn:
    if not isinstance(turn, dict):
        raise BadRow("a turn that cannot be read", f"{quote(str(turn))} is no turn with a role and content")
    spelt = str(turn.get("role") or turn.get("from"))
    role = ROLES.get(spelt) or role_of(turn)
    if role is None and not (turn.get("role") or turn.get("from")):
        raise BadRow(
            "a turn without a role", f"a turn has {listing(map(str, turn)) or 'no key'}, and no role"
        )
    if role is None:
        raise BadRow("an unknown role", f"{quote(spelt)} is no role; use system, user, assistant or tool")
    content = turn.get("content", turn.get("value"))
    if len(turn) == 2 and isinstance(content, str) and role != "call":
        return Turn(role, content)

    # Parquet gives every turn the keys of all of them, and fills those that it lacks with null.
    rest = {key: value for key, value in turn.items() if value is not None}
    rest.pop("role" if "role" in rest else "from")
    content = rest.pop("content" if "content" in rest else "value", None)
    details: dict[str, Any] = {}
    scored = True
    if role in ("assistant", "call"):
        calls = rest.pop("tool_calls", None) or rest.pop("function_call", None)
        if role == "call":
            role, calls, content = "assistant", content, None
        content, thought = _without_reasoning(content)
        if thought := thought or next((rest.pop(key) for key in _REASONING if rest.get(key)), []):
            details["reasoning_content"] = _text(thought, spelt)
        if calls := _parsed(calls):
            details["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
        if content is None and details:
            content = ""
        scored = False not in [_weight(key, rest.pop(key)) for key in _WEIGHTS if key in rest]
    else:
        # A weight of 0 on another's turn asks for what is done anyway.
        rest = {k: v for k, v in rest.items() if k not in _WEIGHTS or DESIRABLE.get(str(v).casefold(), True)}
        if role == "tool":
            details = {key: str(rest.pop(key)) for key in _CALL_IDS if key in rest}
            if isinstance(content, dict | int | float) or (
                isinstance(content, list) and not _is_parts(content)
            ):
                content = json.dumps(content, ensure_ascii=False)
    unread.update(key for key, value in rest.items() if value not in ("", [], {}))
    return Turn(role, _text(content, spelt), scored, details or None)


def _is_parts(content: list[Any]) -> bool:
    return any(
        isinstance(part, dict) and part.get("type") in ("text", "image", "image_url") for part in content
    )


def _text(content: Any, role: str) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        parts = [_part(part) for part in content]
        if all(isinstance(part, str) for part in parts):
            return "".join(parts)
    raise BadRow(
        "a turn that is not text",
        f"a turn of {quote(role)} is not text alone; give it text in `content`, and any call in `tool_calls`",
    )


def _part(part: Any) -> Any:
    """The text of one part of a turn's content, under whichever key it has."""
    if not isinstance(part, dict):
        return part
    keys = ("text", "content", "value") if part.get("type") == "text" else ("text",)
    return next((part[key] for key in keys if part.get(key) is not None), None)


def _without_reasoning(content: Any) -> tuple[Any, list[Any]]:
    """The content without its parts of reasoning, and those parts' texts."""
    if not isinstance(content, list):
        return content, []
    thoughts = [part for part in content if isinstance(part, dict) and part.get("type") in _REASONING]
    texts = [part.get(part["type"]) or part.get("text") or part.get("value") for part in thoughts]
    return [part for part in content if part not in thoughts], texts


def _call(call: Any) -> dict[str, Any]:
    """A tool call as chat templates expect it.

    OpenAI writes the arguments as a string of JSON, which a chat template would quote a second time.
    """
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow(
            "a tool call that cannot be read",
            f"the turn is not text alone, and its tool call {quote(str(call))} names no function; "
            'write it as {"name": ..., "arguments": {...}}',
        )
    arguments = _parsed(function.get("arguments") or function.get("parameters") or {})
    if not isinstance(arguments, dict):
        raise BadRow(
            "a tool call that cannot be read",
            f"the arguments {quote(str(arguments))} are no JSON object; correct them",
        )
    named = {"id": call["id"]} if call.get("id") else {}
    return {**named, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _weight(key: str, value: Any) -> bool:
    scored = DESIRABLE.get(str(value).strip().casefold())
    if scored is None:
        raise BadRow(
            "a turn's weight other than 0 and 1",
            f"a turn has the {key} {quote(str(value))}; give 1 to learn from it, or 0 only to read it",
        )
    return scored


def _parsed(value: Any) -> Any:
    """The list or object that a string holds, or else the value itself."""
    parsed = json_cell(value) if isinstance(value, str) else None
    return value if parsed is None else parsed
