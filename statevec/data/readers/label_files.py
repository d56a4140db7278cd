"""Labels that are a file of their own beside the data, one on each line, as PIQA's are."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import stored
from statevec.data.readers.columns import named_columns
from statevec.data.readers.question_layouts import ANSWER_NAMES, LIST_NAMES, numbered_choices
from statevec.data.tables.table import MAX_ROWS, Table, fold
from statevec.data.tables.text import read_lines, unpacked
from statevec.study.kinds.reads import Shape
from statevec.study.sources import Source

LABEL = "label"
"""The name of the column that such a file becomes."""


def label_file(data: Path) -> Path | None:
    """The labels beside `x.jsonl` or `x_text.txt`: `x-labels.lst`, `x_labels.txt` or `x.labels`."""
    if not data.is_file():
        return None
    stem = re.sub(r"[-_.]texts?$", "", unpacked(data).stem)
    name = re.compile(rf"{re.escape(stem)}[-_.]labels?(\.lst|\.txt)?", re.IGNORECASE)
    found = sorted(file for file in data.parent.iterdir() if name.fullmatch(file.name) and file.is_file())
    if len(found) > 1:
        raise InputError(
            f"{listing(file.name for file in found)} could each be the labels of {data}; keep one"
        )
    return found[0] if found else None


def refuse_label_file(path: Path) -> None:
    """Refuse a file that holds only the labels of another, and name that one."""
    if path.is_file() and re.search(r"[-_.]labels?(\.|$)", path.name, re.IGNORECASE):
        beginning = re.split(r"[-_.]label", path.name, flags=re.IGNORECASE)[0]
        for other in sorted(path.parent.iterdir()):
            if other.name.startswith(beginning) and label_file(other) == path:
                raise InputError(
                    f"{path} holds the labels of {other}; give that file, which is read with them"
                )


def with_labels(table: Table, data: Path, source: Source, wanted: Sequence[Shape], only_start: bool) -> Table:
    """The table with the labels from beside its file, if it has none of its own and needs them.

    Questions with choices need them. Other rows take them where the study says `label: label`.
    `only_start` is set where the table has only the file's first rows.
    """
    if source.label:
        needed = fold(source.label) == LABEL and not table.find(LABEL)
    else:
        shows_choices = "choice" in wanted and (numbered_choices(table) or table.find(*LIST_NAMES))
        has_choices = source.choices or (shows_choices and (not named_columns(source) or len(wanted) == 1))
        needed = bool(has_choices) and not table.find(*ANSWER_NAMES)
    file = label_file(data) if needed else None
    if file is None:
        return table
    labels = [line.strip() for line in read_lines(file, source.encoding, MAX_ROWS)]
    while len(labels) > len(table) and not labels[-1]:
        labels.pop()
    if len(labels) > len(table) and fold(labels[0]) in ("label", "labels"):
        labels.pop(0)
    if only_start:
        del labels[len(table) :]
    # An empty last line is the file's end. Taken for a label, it would hide one that is missing above.
    if len(labels) != len(table) or not labels[-1]:
        count = len(labels) - (bool(labels) and not labels[-1])
        raise InputError(
            f"{file} has {count:,} lines, and {data} has {len(table):,} rows; "
            "give each row one label, in order"
        )
    return replace(
        table,
        header=(*table.header, LABEL),
        rows=stored([*row, label] for row, label in zip(table.rows, labels, strict=True)),
        notes=(*table.notes, f"{table.source}: its labels were read from {quote(file.name)} beside it"),
    )
