"""A source's examples, by the splits that it has, in whatever shape its rows have."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from statevec.common.corpus import Example
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import row_numbers
from statevec.data.readers.columns import COLUMN_KEYS, Columns, choose_columns, split_column
from statevec.data.readers.files import is_cut, open_table
from statevec.data.readers.filters import filtered, slices_by_value
from statevec.data.readers.label_files import with_labels
from statevec.data.readers.nesting import unnested
from statevec.data.readers.paths import TREEBANK, format_of
from statevec.data.readers.rows import Reading, Tables, first
from statevec.data.readers.shapes.choices import read_choices
from statevec.data.readers.shapes.conversations import read_chats, read_completions
from statevec.data.readers.shapes.preferences import preference_columns, read_preferences
from statevec.data.readers.shapes.prompts import prompt_columns, read_prompts
from statevec.data.readers.shapes.tagged import read_tagged, tagged_columns
from statevec.data.readers.shapes.texts import read_labelled, read_minimal_pairs, read_texts
from statevec.data.readers.shapes.utterances import read_utterances
from statevec.data.readers.treebank import read_sentences, read_trees
from statevec.data.splits import SPLIT_NAMES, UNSPLIT, Splits
from statevec.data.tables.table import Table, fold
from statevec.study.kinds.reads import Shape
from statevec.study.sources import Source

READERS: dict[Shape, Callable[[Tables, Reading], Splits]] = {
    "labelled": read_labelled,
    "text": read_texts,
    "minimal_pair": read_minimal_pairs,
    "utterance": read_utterances,
    "chat": read_chats,
    "completion": read_completions,
    "choice": read_choices,
    "tagged": read_tagged,
    "preference": read_preferences,
}

Parts = Mapping[str, Path | Table]
"""By split: a user's file, or a table that the catalogue or the hub has opened."""


@dataclass(frozen=True)
class Wanted:
    """What a task or a kind of probe asks of the readers."""

    shapes: tuple[Shape, ...]
    """The shapes that would serve; the last is taken where the file shows no other."""
    numbers: bool | None = None
    guess: bool = False
    """Take the likeliest of several columns, where otherwise the user is asked."""
    as_written: bool = False
    """Labels are to be answers, and keep their spelling."""
    all_answers: bool = False
    """A row that lists several right answers keeps them all."""
    prompts_suffice: bool = False


@dataclass(frozen=True)
class Found:
    """The examples that were read, by split, with the notes and columns of their reading."""

    splits: dict[str, Sequence[Example]]
    notes: list[str]
    columns: Columns | None = None
    table: Table | None = None
    """The table in which `columns` were found."""
    ignorable: frozenset[str] = frozenset()
    """The folded names that `ignore` can mean: all columns, and the keys of turns that are not read."""
    whole: Table | None = None
    """The table before any filter, if one table holds all the rows."""
    has_splits: bool = True
    """Whether the source says itself which rows are held out, or which are to train on."""
    slices: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """With `slices`, for each split: the slice of each example, by the number of its row."""
    train_table: Table | None = None
    """The table that holds the rows to train on, before any filter."""

    def by_slice(self, examples: Sequence[Example], split: str) -> dict[str, list[int]]:
        """The positions of each slice's examples among some that were drawn from this split."""
        positions, slices = defaultdict(list), self.slices[split]
        for position, row in enumerate(row_numbers(examples)):
            positions[slices[row]].append(position)
        return dict(sorted(positions.items(), key=lambda each: each[0].casefold()))


def read_examples(parts: Parts, source: Source, wanted: Wanted) -> Found:
    """Open each split's file, choose its columns, and read its rows as examples."""
    treebanks = {n: p for n, p in parts.items() if isinstance(p, Path) and format_of(p) == TREEBANK}
    if treebanks:
        if len(treebanks) < len(parts):
            raise InputError(f"only some of its files are treebanks; give a {TREEBANK} file for each split")
        if keys := [key for key in (*COLUMN_KEYS, "split", "where", "slices") if getattr(source, key)]:
            raise InputError(f"`{keys[0]}` is for tables, and this is a treebank; remove the key")
        read = read_sentences if wanted.shapes[-1] == "text" else read_trees
        notes: list[str] = []
        skipped = notes if source.skip_bad_rows else None
        return Found({name: read(path, source.encoding, skipped) for name, path in treebanks.items()}, notes)

    opened = {name: open_table(p, source) if isinstance(p, Path) else p for name, p in parts.items()}
    cut = [table for table in opened.values() if is_cut(table, source)]
    if not source.builtin:
        opened = {name: _whole(table, parts[name], source, wanted) for name, table in opened.items()}
    opened = {name: replace(table, row_numbers=()) for name, table in opened.items()}
    tables, filter_notes = filtered(opened, source.where)
    slices = slices_by_value(tables, source.slices) if isinstance(source.slices, str) else {}
    columns = _columns(first(tables), source, wanted)
    for key, rivals in columns.rivals.items():
        if not wanted.guess:
            raise InputError(
                f"{first(tables).source}: the {key} could be any of "
                f"{listing([columns.named[key], *rivals])}; "
                f"set `{key}`{', and `pair` for a second text' if key == 'text' else ''}"
            )
    reading = Reading(columns, source, wanted.numbers, wanted.as_written and not source.builtin)
    reading.notes.extend([*(note for table in opened.values() for note in table.notes), *filter_notes])
    reading.notes.extend(columns.notes)
    reading.notes.extend(
        f"{table.source}: only its first {len(table):,} rows were read, so counts and draws are of those"
        for table in cut
    )
    unanswered = columns.shape == "chat" or columns.named.keys() & {"prompt", "completion"} == {"prompt"}
    reader = read_prompts if wanted.prompts_suffice and unanswered else READERS[columns.shape]
    splits = reader(_by_split(tables, source), reading)
    if not any(splits.values()):
        raise InputError(f"no row is left to use: {'; '.join(reading.notes[-2:])}")
    for name, table in tables.items():
        if not source.builtin and (name in splits or name == UNSPLIT):
            reading.note_unread_columns(table)
    met = {*reading.unread_keys, *(column for table in opened.values() for column in table.header)}
    filled = {name: each for name, each in splits.items() if each}
    whole = first(opened) if len(opened) == 1 else None
    has_splits = whole is None or _has_splits(next(iter(opened)), whole, source)
    by_split = {name: slices[name if name in slices else UNSPLIT] for name in filled} if slices else {}
    ignorable = frozenset(map(fold, met))
    train = opened.get("train", whole)
    return Found(filled, reading.notes, columns, first(tables), ignorable, whole, has_splits, by_split, train)


def _has_splits(name: str, whole: Table, source: Source) -> bool:
    """Whether a source of one table has rows for dev or test, by its name or by a column."""
    if name != UNSPLIT:
        return name != "train"
    column = split_column(whole, source)
    return column is not None and any(
        SPLIT_NAMES.get(fold(cell)) in ("dev", "test") for cell in set(whole.texts(column))
    )


def _whole(table: Table, part: Path | Table, source: Source, wanted: Wanted) -> Table:
    """The table with all that makes an example in one row: what it nests, and labels from beside it."""
    if isinstance(part, Path):
        table = with_labels(table, part, source, wanted.shapes, only_start=is_cut(table, source))
    return unnested(table, source, wanted.shapes, wanted.all_answers)


def _columns(table: Table, source: Source, wanted: Wanted) -> Columns:
    """A table's shape and columns. Pairs and tags are tried first, as they would also pass for text."""
    columns = (
        preference_columns(table, source, wanted.shapes, wanted.guess)
        or (prompt_columns(table, source) if wanted.prompts_suffice and not source.builtin else None)
        or tagged_columns(table, source, wanted.shapes)
        or choose_columns(table, source, wanted.shapes)
    )
    if source.tag_names and columns.shape != "tagged":
        raise InputError("`tag_names` is for sentences with a tag for each word and no intent; remove it")
    return columns


def _by_split(tables: Tables, source: Source) -> Tables:
    if UNSPLIT not in tables:
        if source.split:
            raise InputError(
                "`split` is for one file with every split in it, and here each has its own; remove it"
            )
        return tables
    whole = tables[UNSPLIT]
    column = split_column(whole, source)
    if column is None:
        return tables
    cells = whole.texts(column)
    names = {cell: SPLIT_NAMES.get(fold(cell)) for cell in set(cells)}
    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        if (name := names[cell]) is None:
            raise InputError(
                f"{whole.place(row)}: {quote(cell)} in {quote(column)} is no split; "
                "write train, dev or test, or leave such rows out with `where`"
            )
        rows[name].append(row)
    return {name: whole.take(each) for name, each in rows.items()}
