"""What a user's files hold, as the entries of a study."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from statevec.corpus import Chat, Choice, Completion, Corpus, Kind, Task
from statevec.data.checks import dataset_notes, probe_notes
from statevec.data.content import class_of, texts
from statevec.data.load import default_task, load_dataset, load_probe, read_source, task_of
from statevec.data.readers.examples import Found
from statevec.data.readers.labels import UnsureOfTask
from statevec.data.readers.paths import split_in_name
from statevec.data.splits import SPLIT_NAMES
from statevec.errors import InputError
from statevec.kinds.probes import PROBE_KINDS
from statevec.kinds.tasks import TASKS
from statevec.study.probing import Probe
from statevec.study.sets import AVERAGE, NONE
from statevec.study.training import Dataset
from statevec.tables.table import listing

Files = Path | dict[str, Path]
"""A file or folder, or a file for each split."""


@dataclass(frozen=True)
class SurveyedSource:
    """`keys` are a study's keys but for `path`, and `doubts` say of some that the file left them open."""

    name: str
    files: Files
    keys: dict[str, Any]
    task: Task | None
    """None for a probe."""
    kind: Kind | None
    """For a dataset, the kind of probe that can measure its task."""
    corpus: Corpus[Any]
    doubts: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def summary(self) -> str:
        sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in self.corpus.splits.items())
        classes = Counter(filter(None, map(class_of, self.corpus.splits.get("train", ()))))
        named = f"; {len(classes):,} classes: {listing(sorted(classes), 6)}" if classes else ""
        return f"{self.task or self.kind}; {sizes}{named}"

    @property
    def longest_prompt(self) -> int:
        """In characters."""
        asked = (
            e for split in self.corpus.splits.values() for e in split if isinstance(e, Chat | Completion)
        )
        return max((_before_answer(example) for example in asked), default=0)


def gather(paths: Iterable[Path], taken: Iterable[str] = ()) -> dict[str, Files]:
    """The files by name. `x_train.csv` and `x_test.csv` are two splits of `x`."""
    groups: dict[tuple[Path, str, str], dict[str, Path]] = defaultdict(dict)
    for path in dict.fromkeys(paths):
        split = split_in_name(path)
        stem = _without_split(path.stem) if split else path.absolute().stem
        group = groups[path.absolute().parent, stem if split else path.name, path.suffix]
        if (other := group.setdefault(split or "", path)).absolute() != path.absolute():
            raise InputError(f"{other} and {path} could both be the {split} split of one dataset; rename one")

    named: dict[str, Files] = {}
    used = {NONE, AVERAGE, *(name.casefold() for name in taken)}
    for (folder, stem, _), files in groups.items():
        whole = len(files) > 1 and "train" in files
        each: list[tuple[str, Files]] = [(stem or folder.name, files)]
        if not whole:
            each = [(path.resolve().stem, path) for path in files.values()]
        for wish, entry in each:
            base = re.sub(r"[+:\s]+", "_", wish).strip("_") or "data"
            names = (base, *(f"{base}_{number}" for number in range(2, len(used) + 3)))
            name = next(name for name in names if name.casefold() not in used)
            used.add(name.casefold())
            named[name] = entry
    return named


def survey(name: str, files: Files, given: Mapping[str, object], as_probe: bool) -> SurveyedSource:
    """`given` are keys that the user has set."""
    path = str(files) if isinstance(files, Path) else {split: str(file) for split, file in files.items()}
    source = _validate({**given, "path": path}, as_probe)
    if isinstance(source, Probe):
        use = PROBE_KINDS[source.kind].reads if source.kind else None
    else:
        use = TASKS[source.task].reads if source.task else None
    doubts = {}
    try:
        found = read_source(source, use, None, is_probe=as_probe, guess=True)
    except UnsureOfTask:
        found = read_source(
            source, next(t.reads for t in TASKS.values() if t.reads.numbers), None, guess=True
        )
        doubts["task"] = "classification, if the numbers stand for classes"
    keys = {**_columns(found), **source.model_dump(mode="json", exclude_defaults=True, exclude={"path"})}
    doubts |= {
        key: listing(rivals, 5) for key, rivals in (found.columns.rivals if found.columns else {}).items()
    }

    first = next(iter(found.splits.values()))[0]
    if isinstance(source, Probe) or (not use and (isinstance(first, Choice) or not default_task(first))):
        probe = load_probe(name, Probe.model_validate({**keys, "path": path}), None)
        notes = probe_notes(name, probe.kind, probe.corpus)
        return SurveyedSource(
            name, files, keys | {"kind": probe.kind}, None, probe.kind, probe.corpus, doubts, notes
        )
    task = source.task or task_of(found)
    corpus = load_dataset(name, Dataset.model_validate({**keys, "task": task, "path": path}), None).corpus
    kind = TASKS[task].probed_by
    return SurveyedSource(
        name, files, keys | {"task": task}, task, kind, corpus, doubts, dataset_notes(name, task, corpus)
    )


def own_probe(dataset: SurveyedSource) -> dict[str, Any] | None:
    """The keys of a probe that is tested on rows which this dataset holds out, if its labels allow one."""
    splits = dataset.corpus.splits
    if dataset.kind is None:
        return None
    keys = {key: value for key, value in dataset.keys.items() if key in Probe.model_fields}
    # A smaller draw of a whole file's rows lies within the tenth that a dataset of that file holds out.
    test = min(1_000, len(splits.get("test") or splits["dev"]))
    if PROBE_KINDS[dataset.kind].splits == "test":
        return keys | {"kind": dataset.kind, "sizes": {"test": test}}
    if len(splits["train"]) < 10 or len(set(map(class_of, splits["train"]))) < 2:
        return None
    large = {"sizes": {"train": 10_000, "dev": 1_000, "test": test}} if len(splits["train"]) > 10_000 else {}
    return keys | large


def _validate(keys: Mapping[str, object], as_probe: bool) -> Dataset | Probe:
    try:
        return (Probe if as_probe else Dataset).model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"--read {first['loc'][0] if first['loc'] else ''}: {problem}") from None


def _columns(found: Found) -> dict[str, Any]:
    if found.columns is None:
        return {}
    named, choices = found.columns.named, found.columns.choices
    return {**named, **({"choices": list(choices)} if choices else {})}


def _without_split(stem: str) -> str:
    pieces = re.split(r"([\W_]+)", stem)
    last = max(i for i, piece in enumerate(pieces) if len(piece) > 2 and piece.casefold() in SPLIT_NAMES)
    return "".join([*pieces[: max(last - 1, 0)], *pieces[last + 1 :]]).strip("-_. ")


def _before_answer(example: Chat | Completion) -> int:
    if isinstance(example, Completion):
        return len(texts(example)[0])
    roles = [role for role, _ in example.messages]
    return sum(len(content) for _, content in example.messages[: roles.index("assistant")])
