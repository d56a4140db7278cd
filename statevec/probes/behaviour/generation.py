"""Generation: the model writes answers to each question. They are stored, and `grader.py` grades them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from statevec.common.corpus import Corpus, Question, Text
from statevec.common.errors import InputError
from statevec.common.metrics import Answers, Score
from statevec.grading.reasoning import Reasoning
from statevec.model.chat_template import reasoning_of
from statevec.model.configuration import load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.generation import generate
from statevec.model.engine.prompts import Prompt, Writer
from statevec.model.engine.support import slow_path_notes
from statevec.model.engine.tree import tokens_to_read
from statevec.model.marked import MarkedTokens
from statevec.model.templated import edges_of, special_tokens
from statevec.model.tokens import Indices, token_limit
from statevec.probes.behaviour.grader import last_turn, refuse_rows, written_scores
from statevec.probes.behaviour.new_tokens import default_new_tokens, writes_reasoning
from statevec.probes.behaviour.prompting import PARAGRAPH, as_plain_text, in_template, prompt_tokens
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe

_LEAST_ROOM = 256
"""The model's context may lower `max_new_tokens` to this, or to what the right answers need."""


@dataclass(frozen=True)
class Asked:
    """The test questions with their prompts. Nothing here depends on how the answers are graded."""

    ids: Sequence[str]
    prompts: Sequence[Prompt]
    """One for each sample, with a question's samples as neighbours."""
    questions: Sequence[str]
    conversations: Sequence[str]
    expected: Sequence[tuple[str, ...]]


def prepare(name: str, corpus: Corpus[Question], probe: Probe, model: Model) -> Inputs:
    """Write and tokenise each question's prompt."""
    test, shots = list(corpus.splits["test"]), list(corpus.splits.get("train", ()))
    expected = [tuple(each for each in question.answers if each.strip()) for question in test]
    questions, refuse = list(map(last_turn, test)), partial(refuse_rows, name, test)
    refuse([not each.strip() for each in questions], "there is no question", "give each one")
    if not all(shot.asked.messages and shot.answers and shot.answers[0].strip() for shot in shots):
        raise InputError(
            f"probe {name}: a row that was drawn as a shot has no question or no right answer; remove such "
            "rows, or give a train split of solved ones"
        )
    tokenizer = load_tokenizer(model)
    sequences, stop, marks = _prompts(name, tokenizer, shots, test, probe)
    shortest = [min(answers, key=len, default="") for answers in expected]
    needed = [len(ids) for ids in tokenizer(shortest, add_special_tokens=False, verbose=False).input_ids]
    wanted = probe.max_new_tokens or default_new_tokens(test, writes_reasoning(tokenizer))
    least = min(wanted, max(_LEAST_ROOM, max(needed) + 1))
    room = tokenizer.model_max_length - least
    limit = min(token_limit(tokenizer, probe.max_tokens), room)
    refuse(
        [len(ids) > limit for ids in sequences],
        f"the prompt leaves no room for {least:,} new tokens in the model's context"
        if limit == room
        else f"the prompt passes the limit of {limit:,} tokens",
        f"{'lower max_new_tokens' if limit == room else 'raise max_tokens'}, or use fewer shots",
    )
    most = min(wanted, int(tokenizer.model_max_length) - max(map(len, sequences)))
    notes = []
    if most < wanted:
        notes.append(f"probe {name}: the model's context leaves room for only {most:,} new tokens")
    notes += _unreachable_notes(name, shortest, needed, stop, most)
    items = corpus.item_ids("test")
    prompts = [
        Prompt(
            ids, most, stop, marks.after(tokenizer.decode(ids[-16:])), probe.temperature, _seed(item, sample)
        )
        for item, ids in zip(items, sequences, strict=True)
        for sample in range(probe.samples)
    ]
    asked = Asked(items, prompts, questions, list(map(_conversation, test)), expected)
    tested = [
        [MarkedTokens(ids, target=" | ".join(each))] for ids, each in zip(sequences, expected, strict=True)
    ]
    notes += slow_path_notes(f"probe {name}", model)
    return Inputs(asked, tokens_to_read(sequences), tuple(notes), tested, prompts=prompts)


def measure(asked: Asked, probe: Probe, encoder: Encoder) -> list[Score]:
    return write(asked, partial(generate, encoder.network, precision=probe.precision))


def write(asked: Asked, writer: Writer) -> list[Score]:
    """The scores that need no grading. The first of them carries the answers."""
    written, samples = writer(asked.prompts), len(asked.prompts) // len(asked.ids)
    items = [row // samples for row in range(len(asked.prompts))]
    answers = Answers(
        [asked.questions[item] for item in items],
        [asked.expected[item] for item in items],
        [each.text for each in written],
        [each.cut_off for each in written],
        finals=[prompt.answer_in(each.text) for prompt, each in zip(asked.prompts, written, strict=True)],
        conversations=[asked.conversations[item] for item in items],
        outcomes=[None] * len(items),
        ids=asked.ids,
        samples=samples,
    )
    first, *others = written_scores(answers)
    return [replace(first, answers=answers), *others]


def _seed(item: str, sample: int) -> int:
    """The same for every checkpoint, so that the luck of the draw cancels as far as it can."""
    return int.from_bytes(hashlib.sha256(f"{item} {sample}".encode()).digest()[:4]) >> 1


def _conversation(question: Question) -> str:
    turns = question.asked.messages
    return "\n\n".join(f"{role}: {text}" for role, text in turns) if len(turns) > 1 else ""


def _prompts(
    name: str, tokenizer: Any, shots: Sequence[Question], test: Sequence[Question], probe: Probe
) -> tuple[list[Indices], tuple[str, ...], Reasoning]:
    """Each question's tokens, the strings that end an answer, and the marks of reasoning."""
    chats, special = [question.asked for question in test], special_tokens(tokenizer)
    is_plain = all(chat.from_plain_text and not (chat.details or chat.options) for chat in chats)
    is_templated = is_plain and all(edges_of(Text(chat.messages[0][1])).opening in special for chat in chats)
    needs_template = bool(tokenizer.chat_template and not is_templated) or not is_plain
    if needs_template if probe.chat_template is None else probe.chat_template:
        texts, form = in_template(name, tokenizer, shots, chats, probe.enable_thinking)
        stop = (*(probe.stop or ()), *form.stops)
        return prompt_tokens(name, tokenizer, texts, templated=True), stop, form.reasoning
    if any(chat.details or chat.options for chat in chats):
        raise InputError(f"probe {name}: only a chat template can write its tools; leave out `chat_template`")
    ends_at_paragraph = shots and not any(PARAGRAPH in shot.answers[0] for shot in shots)
    stop = ((PARAGRAPH,) if ends_at_paragraph else ()) if probe.stop is None else probe.stop
    texts = [as_plain_text(shots, chat) for chat in chats]
    return prompt_tokens(name, tokenizer, texts), stop, reasoning_of(tokenizer)


def _unreachable_notes(
    name: str, shortest: Sequence[str], lengths: Sequence[int], stop: Sequence[str], most: int
) -> list[str]:
    """Notes on right answers that the model would not be allowed to write whole. `lengths` are in tokens."""
    counts: Mapping[str, int] = {
        f"is longer than max_new_tokens, which is {most:,}": sum(length > most for length in lengths),
        "has a stop string in it": sum(any(each in answer.strip() for each in stop) for answer in shortest),
    }
    return [
        f"probe {name}: in {count:,} of {len(shortest):,} examples the right answer {what}"
        for what, count in counts.items()
        if count
    ]
