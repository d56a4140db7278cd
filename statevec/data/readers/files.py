"""A file, a folder or a file for each split, as tables."""

import re
from collections.abc import Mapping
from pathlib import Path

from statevec.data.readers.columns import COLUMN_KEYS, NAMES
from statevec.data.splits import SPLIT_NAMES, UNSPLIT
from statevec.errors import InputError
from statevec.study.sources import Layout, Source
from statevec.tables.read import FORMATS, read_table
from statevec.tables.table import Table, fold, listing, quote
from statevec.tables.text import read_lines

TREEBANK = ".conllu"
SENTEVAL = Layout(separator="\t", quoting=False, columns=("split", "label", "text"))
_SEQUENCES = {"text": "seq.in", "tags": "seq.out", "label": "label"}


def locate(path: str | Mapping[str, str]) -> dict[str, Path]:
    """The file of each split."""
    if isinstance(path, str):
        whole = Path(path)
        return _in_folder(whole) if whole.is_dir() and not _holds_sequences(whole) else {UNSPLIT: whole}
    files = {SPLIT_NAMES.get(fold(name), UNSPLIT): Path(file) for name, file in path.items()}
    if not files or UNSPLIT in files or len(files) < len(path):
        raise InputError(
            f"`path` names the splits {listing(path) or 'nothing'}; name each of train, dev and test at most "
            "once, and put a dataset's further test sets under `tests`"
        )
    return files


def unread_notes(path: str | Mapping[str, str]) -> list[str]:
    """A note on the tables in a folder that are no split."""
    if not isinstance(path, str) or not Path(path).is_dir() or _holds_sequences(Path(path)):
        return []
    unread = [entry.name for entry in _readable(Path(path)) if not split_in_name(entry)]
    return [f"{path}: these are named as no split, and were not read: {listing(unread, 5)}"] * bool(unread)


def split_in_name(path: Path) -> str | None:
    """The split that a name such as `reviews_train.csv` or `en_ewt-ud-dev.conllu` gives."""
    words = [word for word in re.split(r"[\W_]+", path.stem.casefold()) if len(word) > 2]
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), None)


def open_table(path: Path, source: Source) -> Table:
    """A `.txt` file may be a table, SentEval's three fields without a header, or one text on each line."""
    if _holds_sequences(path):
        return read_sequences(path, source.encoding)
    settled = source.columns or source.separator or source.header_row
    if path.suffix.lower() != ".txt" or settled:
        return read_table(path, source)
    lines = {number: line for number, line in enumerate(read_lines(path, source.encoding), 1) if line.strip()}
    first = next(iter(lines.values()), "")
    if re.match(r"(tr|va|te)\t", first):
        return read_table(path, SENTEVAL.model_copy(update={"encoding": source.encoding}))
    names = {fold(name.strip('" ')) for name in re.split("[,;]", first)}
    known = {fold(name) for each in NAMES.values() for name in each}
    is_header = names & known and re.fullmatch(r'[\w\s",;#-]+', first) and max(map(len, names)) < 20
    named = [key for key in COLUMN_KEYS if getattr(source, key) not in (None, "text")]
    if "\t" in first or not lines or is_header or named:
        return read_table(path, source)
    return Table(str(path), ("text",), [[line] for line in lines.values()], list(lines))


def read_sequences(folder: Path, encoding: str) -> Table:
    """The layout of SNIPS and ATIS: words, tags and intents in three files, line by line."""
    columns = [read_lines(folder / name, encoding) for name in _SEQUENCES.values()]
    for lines in columns:
        while lines and not lines[-1].strip():
            lines.pop()
    if len({len(lines) for lines in columns}) > 1 or not columns[0]:
        counts = ", ".join(f"{n} has {len(c):,}" for n, c in zip(_SEQUENCES.values(), columns, strict=True))
        raise InputError(f"{folder}: its files need one line for each utterance, but {counts}; correct them")
    rows = {n: row for n, row in enumerate(zip(*columns, strict=True), 1) if "".join(row).strip()}
    return Table(str(folder), tuple(_SEQUENCES), list(rows.values()), list(rows))


def _holds_sequences(path: Path) -> bool:
    return (path / _SEQUENCES["text"]).is_file()


def _readable(folder: Path) -> list[Path]:
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "~$"))]
    # A treebank comes with each split's raw text beside it.
    return [entry for entry in entries if entry.suffix.lower() == TREEBANK] or [
        entry for entry in entries if entry.suffix.lower() in FORMATS or _holds_sequences(entry)
    ]


def _in_folder(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for entry in _readable(folder):
        if (split := split_in_name(entry)) and files.setdefault(split, entry) != entry:
            raise InputError(
                f"{folder}: both {quote(files[split].name)} and {quote(entry.name)} could be the {split} "
                "split; give `path` a file for each split, as {train: FILE, dev: FILE}"
            )
    if not files:
        raise InputError(
            f"{folder} is a folder with no file named train, dev or test; name a file in it, "
            "or give `path` a file for each split, as {train: FILE, dev: FILE}"
        )
    return files
