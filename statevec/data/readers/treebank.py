"""Treebanks in CoNLL-U, read as trees or as plain sentences.

A rerun reads every treebank again, so only the five fields that probes need are parsed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from statevec.common.corpus import E, Text, Tree
from statevec.common.errors import InputError
from statevec.common.notes import first_few, quote
from statevec.data.readers.verdicts import WAY_ON, BadRows
from statevec.data.tables.text import read_lines

Lines = Sequence[tuple[int, str]]

# A tree's distances are a square of this side.
MAX_WORDS = 2_000
_NO_WORD = re.compile(r"\d+[-.]\d+")
_TEXT = re.compile(r"#\s*text\s*=\s*(\S.*)")


def read_trees(path: Path, encoding: str = "utf-8", notes: list[str] | None = None) -> list[Tree]:
    """A file's dependency trees.

    Syntactic words: a multi-word token (`1-2`) gives its parts, and an empty node (`8.1`) nothing.

    With `notes`, a sentence that is no tree is left out and noted there. Without, it is an error.
    """
    return _each(path, encoding, lambda lines: _tree(path, lines), notes)


def read_sentences(path: Path, encoding: str = "utf-8", notes: list[str] | None = None) -> list[Text]:
    """Each sentence as it was written, where the file has that."""

    def written(lines: Lines) -> Text:
        comments = (found[1].strip() for _, line in lines if (found := _TEXT.match(line)))
        return Text(next(comments, None) or " ".join(_tree(path, lines).words))

    return _each(path, encoding, written, notes)


def _each(path: Path, encoding: str, read: Callable[[Lines], E], notes: list[str] | None) -> list[E]:
    examples, faults = [], {}
    for lines in _sentences(path, encoding):
        try:
            examples.append(read(lines))
        except InputError as error:
            faults[lines[0][0]] = str(error)
    if faults:
        starts = first_few(map(str, faults), most=5)
        count = f"{len(faults):,} of {len(examples) + len(faults):,} sentences (line {starts})"
        if not examples:
            raise InputError(faults[min(faults)])
        if notes is None:
            raise BadRows(f"{faults[min(faults)]}. There is a fault in {count}; correct those, {WAY_ON}")
        notes.append(f"{path}: left out {count}, which are no trees")
    return examples


def format_tree(tree: Tree) -> str:
    """A tree as a sentence of CoNLL-U."""
    words = zip(tree.words, tree.upos, tree.xpos, tree.heads, tree.relations, strict=True)
    lines = [
        f"{number}\t{word}\t_\t{upos}\t{xpos}\t_\t{head}\t{relation}\t_\t_\n"
        for number, (word, upos, xpos, head, relation) in enumerate(words, 1)
    ]
    return f"# text = {' '.join(tree.words)}\n{''.join(lines)}\n"


def _sentences(path: Path, encoding: str) -> Iterator[Lines]:
    found = False
    for filled, block in groupby(
        enumerate(read_lines(path, encoding), 1), lambda each: bool(each[1].strip())
    ):
        lines = list(block)
        if filled and not all(line.startswith("#") for _, line in lines):
            found = True
            yield lines
    if not found:
        raise InputError(f"{path} has no sentences")


def _tree(path: Path, lines: Lines) -> Tree:
    rows: list[list[str]] = []
    for number, line in lines:
        if line[0] == "#":
            continue
        fields = line.rstrip().split("\t")
        if len(fields) != 10:
            raise InputError(f"{path}, line {number} has {len(fields)} fields; CoNLL-U has ten, between tabs")
        if fields[0] != str(len(rows) + 1):
            if _NO_WORD.fullmatch(fields[0]):
                continue
            raise InputError(
                f"{path}, line {number}: word {len(rows) + 1} is numbered {quote(fields[0])}; number each "
                "sentence's words from 1, and put an empty line between sentences"
            )
        if not fields[6].isdecimal() or len(fields[6]) > 9:
            raise InputError(
                f"{path}, line {number}: the head is {quote(fields[6])}; give a word's number, or 0"
            )
        rows.append(fields)
    place = f"{path}, line {lines[0][0]}"
    if not 0 < len(rows) <= MAX_WORDS:
        raise InputError(f"{place}: the sentence has {len(rows):,} words; give it from 1 to {MAX_WORDS:,}")
    _, words, _, upos, xpos, _, numbers, relations, _, _ = zip(*rows, strict=True)
    heads = tuple(map(int, numbers))
    if fault := _fault(heads):
        raise InputError(f"{place}: the sentence is no tree, since {fault}; correct its heads")
    return Tree(words, upos, xpos, heads, relations)


def _fault(heads: Sequence[int]) -> str | None:
    if max(heads) > len(heads):
        return f"it has no word {max(heads)}"
    if heads.count(0) != 1:
        return f"it has {heads.count(0)} roots"
    reached_from = [-1] + [0] * len(heads)
    for start in range(1, len(heads) + 1):
        word = start
        while not reached_from[word]:
            reached_from[word], word = start, heads[word - 1]
        if reached_from[word] == start:
            return f"word {word} depends on itself"
    return None
