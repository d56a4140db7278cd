"""Which of the files given to `init` belong together, and the name that each dataset or probe gets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from statevec.common.errors import InputError
from statevec.data.readers.label_files import label_file
from statevec.data.readers.paths import split_in_name
from statevec.data.splits import SPLIT_NAMES
from statevec.data.tables.text import unpacked
from statevec.study.states import AVERAGE, NONE

Files = Path | dict[str, Path]
"""A file or folder, or a file for each split."""

# What adds nothing to a name: the number of an only shard, or a glob's pattern.
_NO_NAME = re.compile(r"-0+-of-0*1(-[0-9a-f]{8,})?$|[-_.]*[*?].*")
_SHARD_NUMBER = re.compile(r"-\d+(-of-\d+)(-[0-9a-f]{8,})?(?=\.)")


def with_globs(paths: Sequence[Path]) -> list[Path]:
    """The paths, with one glob in place of all the shards of a split, which a shell lists one by one."""

    def glob_for(path: Path) -> Path:
        pattern = _SHARD_NUMBER.sub(lambda found: f"-*{found[1]}{'-*' if found[2] else ''}", path.name)
        shards = set(path.parent.glob(pattern)) if pattern != path.name else set()
        return path.with_name(pattern) if len(shards) > 1 and shards <= set(paths) else path

    return list(dict.fromkeys(map(glob_for, paths)))


def gather(paths: Iterable[Path], taken: Iterable[str] = ()) -> dict[str, Files]:
    """The files by name. `x_train.csv` and `x_test.csv` are two splits of `x`.

    A file whose name is only that of a split takes its folder's name. `taken` are names in use already.
    """
    paths = list(dict.fromkeys(paths))
    labels = set(map(label_file, paths))
    groups: dict[tuple[Path, str, str], dict[str, Path]] = defaultdict(dict)
    for path in (path for path in paths if path not in labels):
        split = split_in_name(path)
        stem = _without_split(_stem(path)) if split else path.name
        group = groups[path.absolute().parent, stem, unpacked(path).suffix]
        if (other := group.setdefault(split or "", path)).absolute() != path.absolute():
            raise InputError(f"{other} and {path} could both be the {split} split of one dataset; rename one")

    named: dict[str, Files] = {}
    used = {NONE, AVERAGE, *(name.casefold() for name in taken)}
    for (folder, stem, _), files in groups.items():
        for wishes, entry in _entries(_folder_name(folder), stem, files):
            plain = [re.sub(r"[+:\s]+", "_", wish).strip("_") or "data" for wish in wishes]
            names = (*plain, *(f"{plain[-1]}_{number}" for number in range(2, len(used) + 3)))
            name = next(name for name in names if name.casefold() not in used)
            used.add(name.casefold())
            named[name] = entry
    return named


def ends_with_split(path: Path) -> bool:
    """Whether a file's name plainly makes it a split: `x_test.csv`, but not `unit_test_code.csv`."""
    words = re.findall(r"[^\W\d_]+", _stem(path).casefold())
    # These two more often end the name of a topic.
    return bool(words) and words[-1] in SPLIT_NAMES.keys() - {"development", "testing"}


def _entries(folder: str, stem: str, files: dict[str, Path]) -> Iterator[tuple[list[str], Files]]:
    """The datasets that one group of files makes, each with the names that it would like, in order."""
    if len(files) > 1 and "train" in files:
        yield [stem or folder], files
        return
    for split, path in files.items():
        if stem:
            yield [_stem(path.resolve()) or folder], path
        else:
            yield [folder] * (len(files) == 1) + [f"{folder}_{split}"], path


def _stem(path: Path) -> str:
    return _NO_NAME.sub("", unpacked(path).stem)


def _folder_name(folder: Path) -> str:
    """A folder called `data` says nothing of what is in it, so the one above it gives the name."""
    folder = folder.resolve()
    return folder.parent.name if folder.name.casefold() == "data" and folder.parent.name else folder.name


def _without_split(stem: str) -> str:
    # A CoNLL file's split may follow a number with nothing between, as in `wnut17train`.
    pieces = re.split(r"([\W_]+|(?<=\d)(?=[^\W\d_]))", stem)
    splits = [i for i, piece in enumerate(pieces) if len(piece) > 2 and piece.casefold() in SPLIT_NAMES]
    last = max(splits, default=len(pieces) + 1)
    return "".join([*pieces[: max(last - 1, 0)], *pieces[last + 1 :]]).strip("-_. ")
