"""The files that a `path` names, as tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from os.path import commonpath
from pathlib import Path

from statevec.common.errors import InputError
from statevec.common.notes import listing
from statevec.common.packed import stored
from statevec.data.readers.columns import COLUMN_KEYS, NAMES
from statevec.data.readers.conll import holds_conll, read_conll
from statevec.data.readers.hub import open_saved
from statevec.data.readers.label_files import LABEL, label_file
from statevec.data.readers.paths import (
    SEQUENCES,
    TREEBANK,
    files_at,
    format_of,
    holds_sequences,
    is_saved_dataset,
    locate,
)
from statevec.data.splits import UNSPLIT
from statevec.data.tables.read import read_table
from statevec.data.tables.shards import join_tables
from statevec.data.tables.table import MAX_ROWS, Table, check_row_count, fold
from statevec.data.tables.text import check_lines, each_line, read_lines
from statevec.study.sources import Layout, Source

SENTEVAL = Layout(separator="\t", quoting=False, columns=("split", "label", "text"))


def open_path(source: Source) -> tuple[dict[str, Path | Table], set[str], list[str]]:
    """The file or table of each split, the columns that are declared to be classes, and notes."""
    if isinstance(source.path, str) and is_saved_dataset(Path(source.path)):
        tables, classes, notes = open_saved(Path(source.path), source)
        return dict(tables), classes, notes
    files, notes = locate(source.path or {})
    parts = {split: each[0] if len(each) == 1 else _open_files(each, source) for split, each in files.items()}
    return parts, set(), notes


def open_table(path: Path, source: Source) -> Table:
    """One split's table, from a file, a glob or a folder."""
    files = files_at(path)
    return _open_file(files[0], source) if len(files) == 1 else _open_files(files, source)


def is_cut(table: Table, source: Source) -> bool:
    """Whether the table has only the start of its file. A header and titles count among `most_rows`."""
    return source.most_rows is not None and len(table) + (table.header_line or 0) >= source.most_rows


def _open_files(files: Sequence[Path], source: Source) -> Table:
    if format_of(files[0]) == TREEBANK:
        raise InputError(f"{files[0]} and {files[1]} are treebanks of one split; join them into one file")
    if source.most_rows and is_cut(start := _open_file(files[0], source), source):
        return start
    name = f"the {len(files):,} files of {commonpath(files) or '.'} from {files[0].name} on"
    return join_tables(name, (_open_file(file, source) for file in files))


def _open_file(path: Path, source: Source) -> Table:
    if holds_sequences(path):
        return read_sequences(path, source.encoding)
    if is_saved_dataset(path):
        tables, _, _ = open_saved(path, source)
        if UNSPLIT not in tables:
            raise InputError(f"{path} holds the splits {listing(tables)}; name the folder of one of them")
        return tables[UNSPLIT]
    if holds_conll(path, source):
        return read_conll(path, source)
    settled = source.columns or source.separator or source.header_row
    return read_table(path, source) if format_of(path) != ".txt" or settled else _open_text(path, source)


def _open_text(path: Path, source: Source) -> Table:
    """The table of a `.txt` file: a table, SentEval's three fields, or one text on each line."""
    first = next((line for line in each_line(path, source.encoding) if line.strip()), "")
    if re.match(r"(tr|va|te)\t", first):
        return read_table(path, SENTEVAL.model_copy(update={"encoding": source.encoding}))
    names = {fold(name.strip('" ')) for name in re.split("[,;]", first)}
    known = {fold(name) for each in NAMES.values() for name in each}
    is_header = names & known and re.fullmatch(r'[\w\s",;#-]+', first) and max(map(len, names)) < 20
    named = [key for key in COLUMN_KEYS if getattr(source, key) not in (None, "text")]
    if source.label == LABEL and not is_header and label_file(path):
        named.remove("label")
    if "\t" in first or not first or is_header or named:
        return read_table(path, source)
    numbers: list[int] = []
    if source.most_rows is None:
        check_lines(path, source.encoding, 2 * MAX_ROWS)

    def each_row() -> Iterator[list[str]]:
        for number, line in enumerate(each_line(path, source.encoding), 1):
            if line.strip():
                numbers.append(number)
                check_row_count(path, len(numbers))
                yield [line]

    return Table(str(path), ("text",), stored(islice(each_row(), source.most_rows)), numbers)


def read_sequences(folder: Path, encoding: str) -> Table:
    """The layout of SNIPS and ATIS: words, tags and intents in three files, line by line."""
    columns = [list(read_lines(folder / name, encoding, MAX_ROWS)) for name in SEQUENCES.values()]
    for lines in columns:
        while lines and not lines[-1].strip():
            lines.pop()
    if len({len(lines) for lines in columns}) > 1 or not columns[0]:
        counts = ", ".join(f"{n} has {len(c):,}" for n, c in zip(SEQUENCES.values(), columns, strict=True))
        raise InputError(f"{folder}: its files need one line for each utterance, but {counts}; correct them")
    rows = {n: row for n, row in enumerate(zip(*columns, strict=True), 1) if "".join(row).strip()}
    return Table(str(folder), tuple(SEQUENCES), list(rows.values()), list(rows))
