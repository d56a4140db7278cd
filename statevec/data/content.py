"""The words of an example of any type, and an example in the form that another task reads."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby, takewhile

from statevec.common.corpus import (
    Chat,
    Choice,
    Completion,
    Example,
    Labelled,
    MinimalPair,
    Preference,
    Question,
    Tagged,
    Text,
    Tree,
    Utterance,
)

_ASCII = bytes(range(128))
_SPACES = bytes(code for code in _ASCII if chr(code).isspace())
_LOWER_CASE = bytes(range(256)).lower()


def texts(example: Example) -> tuple[str, ...]:
    """What a model reads of an example, without its label."""
    match example:
        case Labelled():
            return (example.text,) if example.pair is None else (example.text, example.pair)
        case Utterance() | Tagged() | Tree():
            return (" ".join(example.words),)
        case Text():
            return (example.text,)
        case Chat():
            return tuple(content for role, content in example.messages if role != "system")
        case Completion():
            return (example.prompt, example.completion)
        case Preference():
            return (*texts(example.chosen), texts(example.rejected)[-1])
        case MinimalPair():
            return (example.good, example.bad)
        case Choice():
            return (example.question, *example.choices)
        case Question():
            return (*texts(example.asked), *example.answers[:1])


def squeezed(text: str) -> str:
    """A text without case or spaces, in which corpora tokenised in different ways still agree."""
    composed = unicodedata.normalize("NFC", text)
    # Bytes are several times quicker, and serve wherever all the capitals and spaces are ASCII.
    data = composed.encode()
    others = data.translate(None, _ASCII).decode()
    if "".join(others.casefold().split()) == others:
        return data.translate(_LOWER_CASE, _SPACES).decode()
    return "".join(composed.casefold().split())


def identity(example: Example) -> str:
    """A text that is equal for two examples that are the same to a reader, whatever their labels."""
    # The answers are a pair's label, so all the pairs of one prompt stay in one split.
    if isinstance(example, Preference):
        chosen, rejected = texts(example.chosen), texts(example.rejected)
        return squeezed(shared_start(chosen, rejected) or shared_start(chosen[0], rejected[0]))
    return squeezed("".join(texts(example)))


def prompt_turns(example: Example) -> tuple[str, ...]:
    """What an example asks: the turns before its last answer, or all its texts if it has no answer."""
    match example:
        case Completion():
            return (example.prompt,)
        case Chat():
            last = max(index for index, (role, _) in enumerate(example.messages) if role == "assistant")
            return tuple(content for _, content in example.messages[: last or 1])
        case Preference(Text(chosen), Text(rejected)):
            # The answers may begin alike too, so the prompt ends at the last colon, as in "Assistant:".
            shared = shared_start(chosen, rejected)
            return (shared.rpartition(":")[0] or shared,)
        case Preference():
            return prompt_turns(example.chosen)
        case _:
            return texts(example)


def shared_start(first: Sequence[str], second: Sequence[str]) -> str:
    """The characters with which two texts both begin, or the texts with which two lists do, joined."""
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return "".join(each for each, _ in alike)


def class_of(example: Example) -> str | None:
    """The example's class or intent. None if it has neither."""
    if isinstance(example, Utterance):
        return example.intent
    return example.label if isinstance(example, Labelled) and isinstance(example.label, str) else None


def slots(utterance: Utterance) -> list[tuple[str, str]]:
    """Each slot's name and its words."""
    starts, start = [], 0
    for index, tag in enumerate(utterance.tags):
        before = utterance.tags[index - 1] if index else "O"
        if not (tag.startswith("I-") and before[2:].casefold() == tag[2:].casefold()):
            start = index
        starts.append(start)
    return [
        (utterance.tags[start][2:], " ".join(word for _, word in words))
        for start, words in groupby(zip(starts, utterance.words, strict=True), key=lambda each: each[0])
        if utterance.tags[start] != "O"
    ]


def with_unseen_values(train: Sequence[Utterance], test: Sequence[Utterance]) -> list[Utterance]:
    """The test rows that have slots, none of whose values fills any slot in training."""
    seen = {squeezed(value) for utterance in train for _, value in slots(utterance)}
    values = ({squeezed(value) for _, value in slots(utterance)} for utterance in test)
    return [utterance for utterance, own in zip(test, values, strict=True) if own and not own & seen]


def as_text(example: Example) -> Text | None:
    """The example as running text. None for a preference, and for turns that need a chat template."""
    match example:
        case Chat():
            joined = "\n\n".join(content.strip() for _, content in example.messages)
            return (
                Text(joined) if example.from_plain_text and not (example.details or example.options) else None
            )
        case Preference():
            return None
        case MinimalPair():
            return Text(example.good)
        case Choice():
            return Text(f"{example.question.strip()} {example.choices[example.answer]}")
        case _:
            return Text(" ".join(text.strip() for text in texts(example)))


def as_answer(example: Example) -> Chat | Completion | None:
    """The example as something asked and its answer."""
    match example:
        case Chat() | Completion():
            return example
        case Labelled():
            return Completion("\n".join(texts(example)), str(example.label))
        case Utterance():
            frame = [example.intent, *(f"{name}: {value}" for name, value in slots(example))]
            return Completion(" ".join(example.words), "; ".join(frame))
        case Choice():
            return Completion(example.question, example.choices[example.answer])
        case _:
            return None


def as_labelled(example: Example) -> Labelled | None:
    """The example as a text with a label, which for an utterance is its intent."""
    if isinstance(example, Utterance):
        return Labelled(" ".join(example.words), example.intent)
    return example if isinstance(example, Labelled) else None
