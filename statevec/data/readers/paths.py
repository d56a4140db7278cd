"""Which files a `path` names for each split: a file, a glob, a folder, or one of these for each split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.splits import SPLIT_NAMES, UNSPLIT
from statevec.data.tables.read import FORMATS
from statevec.data.tables.table import fold
from statevec.data.tables.text import unpacked

TREEBANK = ".conllu"
CONLL = (".conll", ".iob", ".iob2", ".bio", ".bmes")
"""The extensions of files with a word and its tags on each line."""
SEQUENCES = {"text": "seq.in", "tags": "seq.out", "label": "label"}
"""The files of a folder in the layout of SNIPS and ATIS."""

Files = dict[str, list[Path]]
"""By split. A folder that is read whole, as one of `SEQUENCES` or of `save_to_disk` is, counts as a file."""

_FOR_EACH_SPLIT = "give `path` a file or a glob for each split, as {train: FILE, dev: FILE}"
# What numbers a shard: `-00001-of-00004`, perhaps with a hash after it, or digits that begin with 0.
_SHARD = re.compile(r"\d+-of-(\d+)(?:-[0-9a-f]{8,})?|(?<![0-9])0\d{2,}")


def locate(path: str | Mapping[str, str]) -> tuple[Files, list[str]]:
    """The files of each split, and notes on those that are not read or are missing."""
    unread: list[Path] = []
    if not isinstance(path, str):
        files = _for_each_split(path)
    elif _is_glob(Path(path)):
        files = _matches_by_split(Path(path))
    elif _is_plain_folder(Path(path)):
        files, unread = _in_folder(Path(path))
    else:
        files = {UNSPLIT: [Path(path)]}
    notes = [note for each in files.values() for note in _missing_shards(each)]
    if unread:
        names = listing((entry.name for entry in unread), 5)
        notes.append(
            f"{path}: these are named as no split, or as one that is taken, and were not read: {names}"
        )
    return files, notes


def files_at(path: Path) -> list[Path]:
    """The files of one split: a file, what a glob matches, or the tables in a folder."""
    if _is_glob(path):
        return _matches(path)[1]
    if not _is_plain_folder(path):
        return [path]
    files = _tables_in(path)
    if len({format_of(file) for file in files}) != 1 or len(set(map(split_in_name, files)) - {None}) > 1:
        holds = listing((file.name for file in files), 5) or "no table"
        raise InputError(f"{path} is a folder that holds {holds}; name one split's files in it with a glob")
    return files


def split_in_name(path: Path) -> str | None:
    """The split that a name such as `reviews_train.csv` or `en_ewt-ud-dev.conllu` gives."""
    # Shared tasks run their year into the split's name, as in `wnut17train.conll`.
    between = r"[\W\d_]+" if format_of(path) in CONLL else r"[\W_]+"
    words = [word for word in re.split(between, unpacked(path).stem.casefold()) if len(word) > 2]
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), None)


def format_of(path: Path) -> str:
    """The extension that names a file's format, under any compression."""
    return unpacked(path).suffix.lower()


def holds_sequences(path: Path) -> bool:
    return (path / SEQUENCES["text"]).is_file()


def is_saved_dataset(path: Path) -> bool:
    """Whether this is a folder that `datasets` wrote with `save_to_disk`."""
    one_split = (path / "state.json").is_file() and (path / "dataset_info.json").is_file()
    return one_split or (path / "dataset_dict.json").is_file()


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not holds_sequences(path) and not is_saved_dataset(path)


def _for_each_split(paths: Mapping[str, str]) -> Files:
    named = {SPLIT_NAMES.get(fold(name), UNSPLIT): Path(path) for name, path in paths.items()}
    if not named or UNSPLIT in named or len(named) < len(paths):
        raise InputError(
            f"`path` names the splits {listing(paths) or 'nothing'}; name each of train, dev and test at "
            "most once, and put a dataset's further test sets under `tests`"
        )
    return {split: files_at(path) for split, path in named.items()}


def _is_glob(path: Path) -> bool:
    return not path.exists() and bool(set("*?[") & set(str(path.relative_to(_existing_part(path)))))


def _existing_part(path: Path) -> Path:
    """The nearest folder above a path that exists. Brackets in its name are no pattern."""
    return next(parent for parent in path.parents if parent.exists())


def _matches(pattern: Path) -> tuple[Path, list[Path]]:
    """The folder in which a glob begins, and its files in the order of their names."""
    root = _existing_part(pattern)
    try:
        found = sorted(root.glob(str(pattern.relative_to(root))))
    except ValueError as error:
        raise InputError(f"{pattern} is no glob ({error}); correct the path") from None
    files = [f for f in found if f.is_file() and not any(map(_is_hidden, f.relative_to(root).parts))]
    if not files:
        raise InputError(f"{pattern} matches no file; correct the path")
    return root, files


def _matches_by_split(pattern: Path) -> Files:
    """A glob's files by the splits in their names, so that test files are not put into training."""
    root, matches = _matches(pattern)
    files: Files = defaultdict(list)
    for file in matches:
        named = (split_in_name(Path(part)) for part in reversed(file.relative_to(root).parts))
        files[next(filter(None, named), UNSPLIT)].append(file)
    if len(files) == 1 or files.keys() == {"train", UNSPLIT}:
        return {UNSPLIT: matches}
    if UNSPLIT in files:
        split = "test" if "test" in files else "dev"
        raise InputError(
            f"{pattern}: {quote(files[split][0].name)} is named as the {split} split, and "
            f"{quote(files[UNSPLIT][0].name)} as none; {_FOR_EACH_SPLIT}"
        )
    return dict(files)


def _in_folder(folder: Path) -> tuple[Files, list[Path]]:
    """The splits' files, and the tables that are left over.

    Compressed files, and then subfolders, are looked at only until a train split is found. So a download
    may stay beside what was unpacked from it, and `test_outputs/` beside `train.csv`.
    """
    tables = _tables_in(folder)
    plain = [file for file in tables if unpacked(file) == file]
    subfolders = [entry for entry in _entries(folder) if entry.is_dir() and _holds_rows(entry)]
    files: Files = {}
    for entries in (plain, [file for file in tables if file not in plain], subfolders):
        if "train" not in files:
            files = _by_name(folder, [e for e in entries if split_in_name(e) not in files]) | files
    used = {entry for each in files.values() for entry in each}
    unread = [entry for entry in (*tables, *filter(split_in_name, subfolders)) if entry not in used]
    if files:
        return {
            split: [f for entry in each for f in files_at(entry)] for split, each in files.items()
        }, unread
    if tables and _are_shards(tables):
        return {UNSPLIT: tables}, []
    if folder / "data" in subfolders and _is_plain_folder(folder / "data"):  # As in a clone from the hub.
        files, inside = _in_folder(folder / "data")
        return files, [*unread, *inside]
    raise InputError(
        f"{folder} is a folder with no file named train, dev or test; name a file in it, or several with "
        f"a glob such as {folder / '*.jsonl'}, or {_FOR_EACH_SPLIT}"
    )


def _by_name(folder: Path, entries: Iterable[Path]) -> Files:
    files: Files = defaultdict(list)
    for entry in entries:
        if split := split_in_name(entry):
            files[split].append(entry)
            if len(files[split]) > 1 and not _are_shards([files[split][0], entry]):
                raise InputError(
                    f"{folder}: both {quote(files[split][0].name)} and {quote(entry.name)} could be the "
                    f"{split} split; {_FOR_EACH_SPLIT}"
                )
    return dict(files)


def _are_shards(files: Sequence[Path]) -> bool:
    """Whether the names differ only in their shards' numbers. Shards of another total are another copy."""
    patterns = {_SHARD.sub(lambda number: f"/{number[1]}", file.name) for file in files}
    return len(patterns) == 1 and "/" in patterns.pop()


def _missing_shards(files: Sequence[Path]) -> list[str]:
    """A note if there are fewer files than their names count, as after an interrupted download."""
    number = _SHARD.search(files[0].name)
    if len(files) > 1 and number and number[1] and _are_shards(files) and len(files) < int(number[1]):
        return [f"{files[0]} is one of {int(number[1]):,} shards, of which only {len(files):,} were read"]
    return []


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) and name != ".."


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in sorted(folder.iterdir()) if not _is_hidden(entry.name)]


def _tables_in(folder: Path) -> list[Path]:
    entries = _entries(folder)
    # Beside CoNLL files, a split may have any extension, as `emerging.test.annotated` has.
    if any(format_of(entry) in CONLL for entry in entries) and not any(
        format_of(entry) in (TREEBANK, *FORMATS) and split_in_name(entry) for entry in entries
    ):
        return [e for e in entries if e.is_file() and (format_of(e) in CONLL or split_in_name(e))]
    # A treebank comes with each split's raw text beside it.
    return [entry for entry in entries if format_of(entry) == TREEBANK] or [
        entry for entry in entries if format_of(entry) in FORMATS or holds_sequences(entry)
    ]


def _holds_rows(folder: Path) -> bool:
    return not holds_sequences(folder) and bool(_tables_in(folder))
