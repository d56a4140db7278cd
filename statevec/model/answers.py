"""Texts and conversations as a decoder reads them, with the tokens that it is scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from statevec.corpus import Chat, Completion, Text
from statevec.errors import InputError
from statevec.model.tokens import Tokens

# Stands in for an answer to show where a template puts it. A noncharacter, so no answer has it.
_MARKER = "\uffff"
_EXAMPLES_AT_ONCE = 1024

Span = tuple[int, int]
Turns = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Answers:
    """`scored` lies beside `tokens.ids`, and marks the tokens to predict from those before them."""

    tokens: Tokens
    scored: NDArray[np.bool_]

    def take(self, indices: NDArray[np.int64]) -> "Answers":
        return Answers(self.tokens.take(indices), self.scored[self.tokens.positions(indices)])


def tokenise_answers(
    tokenizer: Any, examples: Sequence[Text | Chat | Completion], max_tokens: int | None, where: str
) -> Answers:
    """Score all of a text, and of a conversation only each answer and the token that ends it.

    A prompt and its completion are a conversation of two turns if the model has a chat template.
    `where` begins the message of any error.
    """
    limit = min(max_tokens or tokenizer.model_max_length, tokenizer.model_max_length)
    _check_answers(tokenizer, examples, where)
    special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}

    rows, marks, truncated = [], [], 0
    for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
        chunk = examples[first : first + _EXAMPLES_AT_ONCE]
        written = [_write(tokenizer, example, special, where) for example in chunk]
        encoded = tokenizer(
            [text for text, _ in written],
            add_special_tokens=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        for ids, offsets, (_, spans) in zip(
            encoded["input_ids"], encoded["offset_mapping"], written, strict=True
        ):
            truncated += len(ids) > limit
            rows.append(ids[:limit])
            marks.append(_mark(np.array(offsets[:limit]), spans))

    cut = [index for index, mark in enumerate(marks) if not mark.any()]
    if cut:
        fix = "raise max_tokens, or shorten" if limit < tokenizer.model_max_length else "shorten or remove"
        raise InputError(
            f"{where}: the limit of {limit} tokens cuts off the whole answer in {_count(cut, examples)}; "
            f"{fix} those prompts"
        )
    return Answers(Tokens.of(rows, truncated=truncated), np.concatenate(marks))


def _check_answers(tokenizer: Any, examples: Sequence[Text | Chat | Completion], where: str) -> None:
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


def _write(
    tokenizer: Any, example: Text | Chat | Completion, special: set[str], where: str
) -> tuple[str, Iterator[Span]]:
    """The example as one string, and where its answers lie in it."""
    if tokenizer.chat_template and not isinstance(example, Text):
        turns = _turns(example)
        try:
            text = _render(tokenizer, turns)
        except TemplateError as error:
            raise InputError(
                f"{where}: the model's chat template refuses the conversation that begins "
                f"{turns[0][1][:50]!r} ({error}); change its turns to suit the template"
            ) from error
        return text, _answer_spans(tokenizer, turns, text, special)

    *asked, (_, answer) = _turns(example)
    prompt = asked[0][1] if asked else ""
    if prompt and not prompt[-1].isspace() and not answer[0].isspace():
        answer = " " + answer
    end = tokenizer.eos_token or ""
    before = (tokenizer.bos_token or end) + prompt
    text = before + answer + end
    return text, iter([(len(before), len(text))])


def _render(tokenizer: Any, turns: Turns) -> str:
    messages = [{"role": role, "content": content} for role, content in turns]
    return tokenizer.apply_chat_template(messages, tokenize=False)


def _answer_spans(tokenizer: Any, turns: Turns, text: str, special: set[str]) -> Iterator[Span]:
    """An answer is what changes in the text when the marker takes its place.

    Rendering the turns so far would not do: some templates write a turn differently once another follows.
    """
    for index, (role, content) in enumerate(turns):
        if role != "assistant" or not content.strip():
            continue
        marked = _render(tokenizer, (*turns[:index], (role, _MARKER), *turns[index + 1 :]))
        start = len(commonprefix([text, marked]))
        end = len(text) - len(commonprefix([text[start:][::-1], marked[start:][::-1]]))
        if start < end:
            rest = text[end:].lstrip()
            closing = max((token for token in special if rest.startswith(token)), key=len, default="")
            yield start, len(text) - len(rest) + len(closing) if closing else end


def _mark(offsets: NDArray[np.int64], spans: Iterator[Span]) -> NDArray[np.bool_]:
    """The tokens that overlap an answer, but for the first of all, which nothing predicts."""
    mark = np.zeros(len(offsets), dtype=bool)
    for start, end in spans:
        if start >= offsets[-1, 1]:
            break
        mark |= (offsets[:, 1] > start) & (offsets[:, 0] < end)
    mark[0] = False
    return mark
