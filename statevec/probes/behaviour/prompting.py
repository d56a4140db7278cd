"""The text that a model is given for a question: solved examples, then the question, as chat or as text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from statevec.common.corpus import Chat, Question, Text
from statevec.common.errors import BadExamples, InputError, named
from statevec.model.answer_format import AnswerFormat
from statevec.model.chat_template import ChatTemplate
from statevec.model.chat_writer import Refused
from statevec.model.scored_tokens import prompt_and_answer
from statevec.model.templated import Written, already_written, edges_of, special_tokens
from statevec.model.tokens import CHUNK, Indices, start_token

PARAGRAPH = "\n\n"
_CUE = "\nAnswer:"


def in_template(
    name: str, tokenizer: Any, shots: Sequence[Question], questions: Sequence[Chat], thinking: bool | None
) -> tuple[list[str], AnswerFormat]:
    """Each question's prompt in the chat template, and what stands around an answer.

    Each shot is a turn of the user and one of the assistant, after the question's own system prompt.
    """
    if not tokenizer.chat_template:
        raise InputError(
            f"probe {name}: {tokenizer.name_or_path} has no chat template; use an instruction-tuned model, "
            "or give plain prompts and leave out `chat_template`"
        )
    with named(f"probe {name}"):
        template, prompts, causes = ChatTemplate(tokenizer, thinking), [], {}
    for index, asked in enumerate(questions):
        try:
            prompts.append(template.prompt(_after_shots(shots, asked)))
        except Refused as error:
            causes[index] = f"the model's chat template refuses the conversation ({error})"
    if causes:
        raise BadExamples(
            f"probe {name}: {causes[min(causes)]} in {len(causes):,} of {len(questions):,} examples; "
            "change their turns to suit the template",
            causes,
        )
    return prompts, template.format(questions[0])


def as_plain_text(shots: Sequence[Question], asked: Chat) -> str:
    """The shots as paragraphs, and then the question. Without shots it is the prompt as training reads it."""

    def joined(chat: Chat, answer: str) -> str:
        *earlier, (role, last) = chat.messages
        # Without a cue, the shots would not show where a question ends.
        if shots and not last.rstrip(" ").endswith((":", "\n")):
            last = last.rstrip() + _CUE
        return "".join(prompt_and_answer(Chat((*earlier, (role, last), ("assistant", answer))), Written()))

    # Most tokenizers join a space to the word after it, which the model is yet to write.
    return PARAGRAPH.join([*(joined(s.asked, s.answers[0]) for s in shots), joined(asked, "").rstrip(" ")])


def prompt_tokens(name: str, tokenizer: Any, texts: Sequence[str], templated: bool = False) -> list[Indices]:
    """Each prompt's tokens, after a start token unless it has its own."""
    started = have_started(tokenizer, texts, templated)
    return [
        ids[int(own) :] for ids, own in zip(after_start_token(name, tokenizer, texts), started, strict=True)
    ]


def have_started(tokenizer: Any, prompts: Sequence[str], templated: bool) -> list[bool]:
    """Whether each prompt needs no start token, since it is in a chat template or begins with one."""
    special = special_tokens(tokenizer)
    return [templated or already_written(edges_of(Text(each)), tokenizer, special).start for each in prompts]


def after_start_token(name: str, tokenizer: Any, texts: Sequence[str]) -> list[Indices]:
    """Each text's tokens after a start token, which gives the first of them a probability too."""
    if (start := start_token(tokenizer)) is None:
        raise InputError(
            f"probe {name}: the tokenizer of {tokenizer.name_or_path} has no start or end token to put "
            "before a text; set its bos_token"
        )
    return [
        np.array([start, *ids], dtype=np.int64)
        for first in range(0, len(texts), CHUNK)
        for ids in tokenizer(texts[first : first + CHUNK], add_special_tokens=False, verbose=False).input_ids
    ]


def _after_shots(shots: Sequence[Question], asked: Chat) -> Chat:
    parts = [(asked, range(_system_turns(asked)))]
    for shot in shots:
        solved = replace(shot.asked, messages=(*shot.asked.messages, ("assistant", shot.answers[0])))
        parts.append((solved, range(_system_turns(solved), len(solved.messages))))
    parts.append((asked, range(_system_turns(asked), len(asked.messages))))
    turns = [(chat.messages[turn], dict(chat.details).get(turn)) for chat, some in parts for turn in some]
    details = tuple((index, found) for index, (_, found) in enumerate(turns) if found)
    return replace(asked, messages=tuple(message for message, _ in turns), details=details)


def _system_turns(chat: Chat) -> int:
    return sum(role == "system" for role, _ in chat.messages[:1])
