"""Texts and conversations as a decoder reads them, with the tokens that it is scored on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statevec.common.corpus import Chat, Completion, Text
from statevec.common.errors import BadExamples, InputError
from statevec.common.progress import with_progress
from statevec.model.chat_template import ChatTemplate, Rendered
from statevec.model.chat_writer import Refused
from statevec.model.templated import Written, already_written, edges_of, special_tokens
from statevec.model.tokens import Tokens, check_embedded, start_token, token_limit

Answered = Text | Chat | Completion
Marked = tuple[list[int], NDArray[np.bool_]]
"""Token ids, and which of them are scored."""

_NO_ANSWER = "there is no answer"
_NO_TEMPLATE = "a model with no chat template has no place for reasoning, tools or a template's arguments"


@dataclass(frozen=True)
class ScoredTokens:
    """Tokenised examples. `scored` lies beside `tokens.ids`, and marks the tokens to predict."""

    tokens: Tokens
    scored: NDArray[np.bool_]
    remarks: Mapping[str, int]
    """Each way in which the model does not read examples as they were written, and how many those are."""


def tokenise_answers(
    tokenizer: Any, examples: Sequence[Answered], max_tokens: int | None, where: str
) -> ScoredTokens:
    """Score all of a text, and of a conversation what a model has to write for each answer.

    A prompt and its completion are a conversation of two turns if the model has a chat template.
    `where` begins every message. Raises `BadExamples` with all those that leave nothing to score.
    """
    limit = token_limit(tokenizer, max_tokens)
    _check_model(tokenizer, examples, where)
    template, special = ChatTemplate(tokenizer), special_tokens(tokenizer)
    rows, marks, causes, truncated = [], [], {}, 0
    remarks: Counter[str] = Counter()
    for index, example in enumerate(with_progress(examples, "Tokenising")):
        chat, written = as_chat(example), already_written(edges_of(example), tokenizer, special)
        if not _has_answer(chat):
            causes[index] = _NO_ANSWER
            continue
        if tokenizer.chat_template and not (isinstance(example, Text) or written.template):
            try:
                rendered = template.render(without_end(chat, tokenizer.eos_token) if written.end else chat)
            except Refused as error:
                causes[index] = f"the model's chat template refuses the conversation ({error})"
                continue
            ids, mark = _in_template(tokenizer, rendered)
            remarks.update(_remarks(rendered, example, special))
        else:
            ids, mark = _without_template(tokenizer, chat, written)
            remarks.update([_NO_TEMPLATE] if chat.details or chat.options else [])
        # Nothing predicts the first token.
        mark[:1] = False
        if not mark.any():
            causes[index] = "the model's chat template leaves out the whole answer"
        elif not mark[:limit].any():
            causes[index] = f"the limit of {limit} tokens cuts off the whole answer"
        truncated += len(ids) > limit
        rows.append(ids[:limit])
        marks.append(mark[:limit].copy())

    if causes:
        may_grow = limit < tokenizer.model_max_length
        raise BadExamples(f"{where}: {_refusal(causes, examples, may_grow)}", causes)
    tokens = Tokens.of(rows, truncated=truncated)
    check_embedded(tokenizer, tokens.ids)
    return ScoredTokens(tokens, np.concatenate(marks), remarks)


def _check_model(tokenizer: Any, examples: Sequence[Answered], where: str) -> None:
    if not tokenizer.is_fast:
        raise InputError(
            f"{where}: the tokenizer of {tokenizer.name_or_path} cannot tell where an answer begins; "
            "use a model that has a tokenizer.json"
        )
    if tokenizer.chat_template:
        return
    if chats := sum(isinstance(example, Chat) and not example.from_plain_text for example in examples):
        raise InputError(
            f"{where}: has {chats:,} conversations, but {tokenizer.name_or_path} has no chat template; "
            "use an instruction-tuned model, or give prompt and completion columns"
        )


def as_chat(example: Answered) -> Chat:
    """Any example as a conversation. A plain text is one answer to nothing."""
    match example:
        case Text(text):
            return Chat((("assistant", text),))
        case Completion(prompt, completion):
            return Chat((("user", prompt), ("assistant", completion)))
        case Chat():
            return example


def _has_answer(chat: Chat) -> bool:
    detailed = {index for index, _ in chat.details}
    return any(
        role == "assistant" and index not in chat.unscored and (content.strip() or index in detailed)
        for index, (role, content) in enumerate(chat.messages)
    )


def without_end(chat: Chat, end_token: str) -> Chat:
    """A prompt and its completion without the end token that the template is about to write."""
    asked, (role, answer) = chat.messages
    return Chat((asked, (role, answer.rstrip().removesuffix(end_token))))


def _remarks(rendered: Rendered, example: Answered, special: frozenset[str]) -> list[str]:
    remarks = list(rendered.remarks)
    if isinstance(example, Chat):
        edges = (edges_of(Text(content)) for _, content in example.messages)
        if any(each.opening in special or each.closing in special for each in edges):
            remarks.append(
                "a turn begins or ends with a special token, beside those that the template writes"
            )
    return remarks


def _refusal(causes: Mapping[int, str], examples: Sequence[Answered], may_grow: bool) -> str:
    """The first cause, with the number of examples that have it and its fix."""
    first = min(causes)
    cause, turns = causes[first], as_chat(examples[first]).messages
    if "refuses" in cause:
        refused = cause.replace("conversation", f"conversation that begins {turns[0][1][:50]!r}", 1)
        return f"{refused}; change its turns to suit the template"
    if "limit" in cause:
        fix = f"{'raise max_tokens, or shorten' if may_grow else 'shorten or remove'} those prompts"
    else:
        fix = "give each one, or remove it" if cause == _NO_ANSWER else "use another model, or remove them"
    opening = " ".join(content for _, content in turns)[:50]
    count = sum(each == cause for each in causes.values())
    return f"{cause} in {count:,} of {len(examples):,} examples (the first begins {opening!r}); {fix}"


def _in_template(tokenizer: Any, rendered: Rendered) -> Marked:
    ids, starts, ends = _encode(tokenizer, rendered.text)
    prompt, cut = rendered.prompt, len(rendered.prompt)
    # A prompt that ends in `\n` is asked with that token, and never with the `\n\n` that the text may have.
    if prompt[-2:].isspace() or ((starts < cut) & (ends > cut)).any():
        asked, asked_starts, asked_ends = _encode(tokenizer, prompt)
        if ids[: len(asked)] != asked:
            ids, starts, ends = _encode(tokenizer, rendered.text[cut:])
            ids, starts, ends = asked + ids, np.r_[asked_starts, starts + cut], np.r_[asked_ends, ends + cut]
    mark = np.zeros(len(ids), dtype=bool)
    for start, end in rendered.answers:
        mark |= (ends > start) & (starts < end)
    return ids, mark


def prompt_and_answer(chat: Chat, written: Written) -> tuple[str, str]:
    """A conversation as two plain texts that are joined as they are: the earlier turns, and the last."""
    *asked, (_, answer) = chat.messages
    prompt = "\n\n".join(content for _, content in asked)
    if prompt and not (prompt[-1].isspace() or answer[:1].isspace() or written.template):
        answer = " " + answer
    return prompt, answer


def _without_template(tokenizer: Any, chat: Chat, written: Written) -> Marked:
    """The start token, any earlier turns as paragraphs, the last turn and the end token.

    The two tokens join as ids: written into the text, the first would take away the space that
    SentencePiece puts before a text's first word.
    """
    prompt, answer = prompt_and_answer(chat, written)
    ids, _, ends = _encode(tokenizer, prompt + answer)
    start, end = start_token(tokenizer), tokenizer.eos_token_id
    before = [] if written.start or start is None else [start]
    after = [] if written.end or end is None else [end]
    in_prompt = int((ends <= len(prompt)).sum()) if prompt else 0
    whole = before + ids + after
    return whole, np.arange(len(whole)) >= len(before) + in_prompt


def _encode(tokenizer: Any, text: str) -> tuple[list[int], NDArray[np.int64], NDArray[np.int64]]:
    """The ids, and the characters at which each token starts and ends."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = np.array(encoded["offset_mapping"], dtype=np.int64).reshape(-1, 2).T
    return encoded["input_ids"], starts, ends
