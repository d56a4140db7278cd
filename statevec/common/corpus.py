"""Examples as plain values: what the readers give, and what training and probes take."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

from statevec.common.progress import with_progress

SPLITS = ("train", "dev", "test")
# Twice SentEval's WordContent, which has the most that we know of. A fit holds several numbers for each
# class and example.
MAX_CLASSES = 2_000


@dataclass(frozen=True)
class Labelled:
    """A text, or a pair of texts, with a class name or a number."""

    text: str
    label: str | float
    pair: str | None = None


@dataclass(frozen=True)
class Utterance:
    """Words with one slot tag each (`O`, `B-slot`, `I-slot`), and an intent."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    intent: str


@dataclass(frozen=True)
class Tagged:
    """Words with one tag each: its place in a span, such as `B-person`, or a class, such as `NOUN`."""

    words: tuple[str, ...]
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Tree:
    """A dependency tree over syntactic words. `heads` counts words from 1; 0 is the root."""

    words: tuple[str, ...]
    upos: tuple[str, ...]
    xpos: tuple[str, ...]
    heads: tuple[int, ...]
    relations: tuple[str, ...]


@dataclass(frozen=True)
class Text:
    """A plain text."""

    text: str


@dataclass(frozen=True)
class Chat:
    """A conversation, as (role, content) turns."""

    messages: tuple[tuple[str, str], ...]
    unscored: tuple[int, ...] = ()
    """The numbers of the assistant's turns that are read, and not learnt from."""
    details: tuple[tuple[int, str], ...] = ()
    """By a turn's number, its further keys as JSON: `reasoning_content`, `tool_calls`, a result's id."""
    options: str = ""
    """The chat template's arguments as JSON, such as `tools`."""
    from_plain_text: bool = False
    """Made of a plain prompt and the columns beside it, so its turns may be joined without a template."""


@dataclass(frozen=True)
class Completion:
    """A prompt and its answer, as plain texts."""

    prompt: str
    completion: str


@dataclass(frozen=True)
class Preference:
    """One prompt twice: with the answer that was chosen, and with the one that was rejected."""

    chosen: Chat | Completion | Text
    rejected: Chat | Completion | Text


@dataclass(frozen=True)
class MinimalPair:
    """An acceptable sentence, and an unacceptable one that differs from it in one point."""

    good: str
    bad: str


@dataclass(frozen=True)
class Choice:
    """A question with its choices. `answer` counts from 0."""

    question: str
    choices: tuple[str, ...]
    answer: int


@dataclass(frozen=True)
class FillInTheBlank(Choice):
    """A question whose choices belong in a blank, as WinoGrande's do."""

    blank: tuple[int, int]
    """Where the blank starts and ends in the question."""


@dataclass(frozen=True)
class Question:
    """The turns that ask for an answer in the model's own words, and each answer that counts as right."""

    asked: Chat
    answers: tuple[str, ...]


Example = (
    Labelled
    | Utterance
    | Tagged
    | Tree
    | Text
    | Chat
    | Completion
    | Preference
    | MinimalPair
    | Choice
    | Question
)
E = TypeVar("E", bound=Example, covariant=True)

Task = str
"""A name in `study.kinds.tasks.TASKS`."""
Kind = str
"""A name in `study.kinds.probes.PROBE_KINDS`."""


@dataclass(frozen=True)
class Corpus(Generic[E]):
    """The examples of one dataset or probe.

    `splits` holds `train`, `dev` and `test` where they exist, and any further named test sets.
    `notes` are warnings for the user about what the reader found.
    """

    splits: Mapping[str, Sequence[E]]
    notes: tuple[str, ...] = ()

    @cached_property
    def digests(self) -> dict[str, str]:
        """A hash of each split's content, the same whatever file format it came from."""
        return {name: _digest_of_all(examples) for name, examples in self.splits.items()}

    def item_ids(self, split: str) -> list[str]:
        """An id for each example, from its content, so that it is the same in every run."""
        return distinct_ids(_digest(content(example))[:16] for example in self.splits[split])


def distinct_ids(hashes: Iterable[str]) -> list[str]:
    """The ids of items with these hashes. Repeats are numbered, as `HASH`, `HASH-2` and so on."""
    seen, ids = Counter[str](), []
    for each in hashes:
        seen[each] += 1
        ids.append(each if seen[each] == 1 else f"{each}-{seen[each]}")
    return ids


def content(example: Example) -> dict[str, object]:
    """The fields that identify an example.

    A conversation's optional fields count only where they are set, so that a new one changes no key.
    """
    if isinstance(example, Preference):
        return {"chosen": content(example.chosen), "rejected": content(example.rejected)}
    if isinstance(example, Question):
        return {"asked": content(example.asked), "answers": example.answers}
    if isinstance(example, Chat):
        return {name: value for name, value in vars(example).items() if value or name == "messages"}
    return vars(example)


_as_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def _digest(value: object) -> str:
    return hashlib.sha256(_as_json(value).encode()).hexdigest()


def _digest_of_all(examples: Sequence[Example]) -> str:
    """The `_digest` of the list of the examples' contents, without that list or its JSON in memory."""
    hashed, rest = hashlib.sha256(b"["), map(content, with_progress(examples, "Hashing"))
    separator = ""
    while batch := list(islice(rest, 256)):
        hashed.update(f"{separator}{_as_json(batch)[1:-1]}".encode())
        separator = ", "
    hashed.update(b"]")
    return hashed.hexdigest()
