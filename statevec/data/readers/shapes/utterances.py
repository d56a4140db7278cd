"""Intents and slots: words with a tag each, or text with its slots in brackets."""

import re
from collections.abc import Sequence
from functools import lru_cache

from statevec.common.corpus import Utterance
from statevec.common.notes import quote
from statevec.data.readers.columns import SLOT
from statevec.data.readers.rows import Reading, Row, Tables
from statevec.data.readers.verdicts import BadRow, LeftOut
from statevec.data.tables.records import cell_list

Words = tuple[str, ...]

_TAG = re.compile(r"[Oo]|[BbIi]-.+")


def read_utterances(tables: Tables, reading: Reading) -> dict[str, Sequence[Utterance]]:
    """Each split's utterances. Their slots and intents lose their case, unless they are to be answers."""
    tables = {name: reading.filled(reading.filled(t, "text"), "label") for name, t in tables.items()}
    intents = {} if reading.as_written else reading.classes(tables)
    bracketed = any(SLOT.search(cell) for table in tables.values() for cell in reading.cells(table, "tags"))

    def utterance_of(row: Row, unread: set[str]) -> Utterance:
        words, tags = _bracketed(row["tags"]) if bracketed else (cell_list(row["text"]), _tags(row["tags"]))
        if len(words) != len(tags) or not words:
            raise LeftOut("whose words and tags differ in number")
        intent = row["label"].strip()
        if reading.as_written:
            return Utterance(words, tags, intent)
        return Utterance(words, tuple(map(_without_case, tags)), intents[intent])

    return reading.examples(tables, utterance_of)


def _tags(cell: str) -> Words:
    return tuple(map(_tag, cell_list(cell)))


@lru_cache(maxsize=4096)
def _tag(written: str) -> str:
    if not _TAG.fullmatch(written):
        raise BadRow("an unknown tag", f"{quote(written)} is no tag; write O, B-slot or I-slot")
    return written[0].upper() + written[1:]


@lru_cache(maxsize=4096)
def _without_case(tag: str) -> str:
    return tag[0] + tag[1:].casefold()


def _bracketed(cell: str) -> tuple[Words, Words]:
    """The words and tags of a text that has its slots as `[slot : value]`."""
    before, *pieces = SLOT.split(cell)
    if {"[", "]"} & set(before + "".join(pieces)):
        raise BadRow("a stray bracket", "a bracket marks no slot; write each as [slot : value]")
    words = before.split()
    tags = ["O"] * len(words)
    for name, value, after in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        slot = name.strip()
        tags += [f"{'I' if index else 'B'}-{slot}" for index in range(len(value.split()))]
        tags += ["O"] * len(after.split())
        words += [*value.split(), *after.split()]
    return tuple(words), tuple(tags)
