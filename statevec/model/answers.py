"""Texts and conversations as a decoder reads them, with the tokens that it is scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from statevec.corpus import Chat, Completion, Text
from statevec.errors import InputError
from statevec.model.tokens import Tokens, token_limit

# Stands in for an answer to show where a template puts it. A noncharacter, so no answer has it.
_MARKER = "\uffff"
# Some templates write today's date into the prompt, which would make a score depend on its day.
_FIXED_DATE = "{%- macro strftime_now(format) %}26 Jul 2024{% endmacro -%}"

Span = tuple[int, int]
Turns = tuple[tuple[str, str], ...]
Marked = tuple[list[int], NDArray[np.bool_]]


@dataclass(frozen=True)
class Answers:
    """`scored` lies beside `tokens.ids`, and marks the tokens to predict from those before them."""

    tokens: Tokens
    scored: NDArray[np.bool_]


def tokenise_answers(
    tokenizer: Any, examples: Sequence[Text | Chat | Completion], max_tokens: int | None, where: str
) -> Answers:
    """Score all of a text, and of a conversation only each answer and the token that ends it.

    A prompt and its completion are a conversation of two turns if the model has a chat template.
    `where` begins the message of any error.
    """
    limit = token_limit(tokenizer, max_tokens)
    _check_answers(tokenizer, examples, where)
    special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}

    rows, marks, truncated = [], [], 0
    for example in examples:
        if tokenizer.chat_template and not isinstance(example, Text):
            ids, mark = _with_template(tokenizer, _turns(example), special, where)
        else:
            ids, mark = _without_template(tokenizer, _turns(example))
        # Nothing predicts the first token.
        mark[0] = False
        truncated += len(ids) > limit
        rows.append(ids[:limit])
        marks.append(mark[:limit].copy())

    cut = [index for index, mark in enumerate(marks) if not mark.any()]
    if cut:
        fix = "raise max_tokens, or shorten" if limit < tokenizer.model_max_length else "shorten or remove"
        raise InputError(
            f"{where}: the limit of {limit} tokens cuts off the whole answer in {_count(cut, examples)}; "
            f"{fix} those prompts"
        )
    return Answers(Tokens.of(rows, truncated=truncated), np.concatenate(marks))


def _check_answers(tokenizer: Any, examples: Sequence[Text | Chat | Completion], where: str) -> None:
    if not tokenizer.is_fast:
        raise InputError(
            f"{where}: the tokenizer of {tokenizer.name_or_path} cannot tell where an answer begins; "
            "use a model that has a tokenizer.json"
        )
    chats = sum(isinstance(example, Chat) for example in examples)
    if chats and not tokenizer.chat_template:
        raise InputError(
            f"{where}: has {chats:,} conversations, but {tokenizer.name_or_path} has no chat template; "
            "use an instruction-tuned model, or give prompt and completion columns"
        )
    silent = [
        index
        for index, example in enumerate(examples)
        if not any(role == "assistant" and content.strip() for role, content in _turns(example))
    ]
    if silent:
        raise InputError(
            f"{where}: there is no answer in {_count(silent, examples)}; give each one, or remove it"
        )


def _count(indices: Sequence[int], examples: Sequence[Text | Chat | Completion]) -> str:
    opening = " ".join(content for _, content in _turns(examples[indices[0]]))[:50]
    return f"{len(indices):,} of {len(examples):,} examples (the first begins {opening!r})"


def _turns(example: Text | Chat | Completion) -> Turns:
    match example:
        case Text(text):
            return (("assistant", text),)
        case Completion(prompt, completion):
            return (("user", prompt), ("assistant", completion))
        case Chat(messages):
            return messages


def _with_template(tokenizer: Any, turns: Turns, special: set[str], where: str) -> Marked:
    try:
        text = _render(tokenizer, turns)
    except TemplateError as error:
        raise InputError(
            f"{where}: the model's chat template refuses the conversation that begins "
            f"{turns[0][1][:50]!r} ({error}); change its turns to suit the template"
        ) from error
    ids, starts, ends = _encode(tokenizer, text)
    mark = np.zeros(len(ids), dtype=bool)
    for start, end in _answer_spans(tokenizer, turns, text, special):
        mark |= (ends > start) & (starts < end)
    return ids, mark


def _without_template(tokenizer: Any, turns: Turns) -> Marked:
    """The start token, any prompt, the answer and the end token.

    The two tokens join as ids: written into the text, the first would take away the space that
    SentencePiece puts before a text's first word.
    """
    *asked, (_, answer) = turns
    prompt = asked[0][1] if asked else ""
    if prompt and not prompt[-1].isspace() and not answer[0].isspace():
        answer = " " + answer
    ids, _, ends = _encode(tokenizer, prompt + answer)
    after = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
    before = after if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    in_prompt = int((ends <= len(prompt)).sum()) if prompt else 0
    whole = before + ids + after
    return whole, np.arange(len(whole)) >= len(before) + in_prompt


def _encode(tokenizer: Any, text: str) -> tuple[list[int], NDArray[np.int64], NDArray[np.int64]]:
    """The ids, and the characters at which each token starts and ends."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = np.array(encoded["offset_mapping"], dtype=np.int64).reshape(-1, 2).T
    return encoded["input_ids"], starts, ends


def _render(tokenizer: Any, turns: Turns) -> str:
    messages = [{"role": role, "content": content} for role, content in turns]
    template = _FIXED_DATE + tokenizer.get_chat_template()
    return tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False)


def _answer_spans(tokenizer: Any, turns: Turns, text: str, special: set[str]) -> Iterator[Span]:
    """An answer is what changes in the text when the marker takes its place.

    Rendering the turns so far would not do: some templates write a turn differently once another follows.
    """
    for index, (role, content) in enumerate(turns):
        if role != "assistant" or not content.strip():
            continue
        marked = _render(tokenizer, (*turns[:index], (role, _MARKER), *turns[index + 1 :]))
        start = _shared_start(text, marked)
        end = len(text) - _shared_start(text[start:][::-1], marked[start:][::-1])
        if start < end:
            rest = text[end:].lstrip()
            closing = max((token for token in special if rest.startswith(token)), key=len, default="")
            yield start, len(text) - len(rest) + len(closing) if closing else end


def _shared_start(first: str, second: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
