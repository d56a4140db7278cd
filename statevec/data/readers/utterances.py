"""Intents and slots: words with a tag each, or text with its slots in brackets."""

import re
from collections.abc import Sequence

from statevec.corpus import Utterance
from statevec.data.content import slots, squeezed
from statevec.data.readers.columns import SLOT
from statevec.data.readers.rows import Reading, Tables, json_cell
from statevec.errors import InputError
from statevec.tables.table import Table, quote

Words = tuple[str, ...]

_TAG = re.compile(r"[Oo]|[BbIi]-.+")


def read_utterances(tables: Tables, reading: Reading) -> dict[str, list[Utterance]]:
    tables = {name: reading.filled(reading.filled(t, "text"), "label") for name, t in tables.items()}
    intents = reading.classes(tables)
    bracketed = any(SLOT.search(cell) for table in tables.values() for cell in reading.cells(table, "tags"))

    def examples(table: Table) -> list[Utterance]:
        rows = _bracketed(table, reading) if bracketed else _tagged(table, reading)
        uneven = {row for row, (words, tags) in enumerate(rows) if len(words) != len(tags) or not words}
        reading.without(table, uneven, "whose words and tags differ in number")
        labels = reading.cells(table, "label")
        return [Utterance(*rows[row], intents[labels[row]]) for row in range(len(rows)) if row not in uneven]

    return {name: examples(table) for name, table in tables.items()}


def with_unseen_values(train: Sequence[Utterance], test: Sequence[Utterance]) -> list[Utterance]:
    """The test rows that have slots, none of whose values fills any slot in training."""
    seen = {squeezed(value) for utterance in train for _, value in slots(utterance)}
    values = ({squeezed(value) for _, value in slots(utterance)} for utterance in test)
    return [utterance for utterance, own in zip(test, values, strict=True) if own and not own & seen]


def _tagged(table: Table, reading: Reading) -> list[tuple[Words, Words]]:
    spelt: dict[str, str] = {}
    rows = []
    for row, (text, cell) in enumerate(
        zip(*(reading.cells(table, k) for k in ("text", "tags")), strict=True)
    ):
        tags = _words(cell)
        for tag in tags:
            if tag not in spelt:
                if not _TAG.fullmatch(tag):
                    raise InputError(f"{table.place(row)}: {quote(tag)} is no tag; write O, B-slot or I-slot")
                spelt[tag] = tag[0].upper() + tag[1:].casefold()
        rows.append((_words(text), tuple(spelt[tag] for tag in tags)))
    return rows


def _words(cell: str) -> Words:
    listed = json_cell(cell) if cell.startswith("[") else None
    return tuple(map(str, listed) if isinstance(listed, list) else cell.split())


def _bracketed(table: Table, reading: Reading) -> list[tuple[Words, Words]]:
    rows = []
    for row, cell in enumerate(reading.cells(table, "tags")):
        before, *pieces = SLOT.split(cell)
        if {"[", "]"} & set(before + "".join(pieces)):
            raise InputError(f"{table.place(row)}: a bracket marks no slot; write each as [slot : value]")
        words = before.split()
        tags = ["O"] * len(words)
        for name, value, after in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            slot = name.strip().casefold()
            tags += [f"{'I' if index else 'B'}-{slot}" for index in range(len(value.split()))]
            tags += ["O"] * len(after.split())
            words += [*value.split(), *after.split()]
        rows.append((tuple(words), tuple(tags)))
    return rows
