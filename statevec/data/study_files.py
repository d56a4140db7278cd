"""A study's files. Each is split once, however many datasets, slices and probes read it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from statevec.common.corpus import Example, Question
from statevec.common.errors import InputError, named
from statevec.common.notes import listing
from statevec.common.packed import row_numbers, subset
from statevec.data.builtin.catalogue import look_up
from statevec.data.held_out import Draw, draw_rows, row_contents
from statevec.data.readers.examples import Found, Parts, Wanted, read_examples
from statevec.data.readers.files import open_path
from statevec.data.readers.hub import open_hub
from statevec.data.readers.paths import locate
from statevec.data.splits import MOST_DEV_EXAMPLES, UNSPLIT, Splits, for_training
from statevec.data.tables.table import Table
from statevec.data.topics import topics
from statevec.study.kinds.reads import ANYTHING, Reads
from statevec.study.kinds.tasks import TASKS
from statevec.study.slices import with_slices
from statevec.study.sources import Clusters, Layout, Source
from statevec.study.study import Study
from statevec.study.training import Dataset


@dataclass(frozen=True)
class ReadDataset:
    """A dataset's examples as its source has them, and as they are split."""

    found: Found
    splits: Splits
    slices: Mapping[str, Splits]
    """With `slices`, the splits of each slice that has rows to train on."""


@dataclass(frozen=True)
class _Reading:
    """One way in which a file is read, with the first dataset that reads it so."""

    name: str
    dataset: Dataset
    found: Found
    rows: Hashable
    """Equal for the readings that share a draw. None where the source has its own splits."""


@dataclass(frozen=True)
class _File:
    """What the datasets of one file, glob, hub dataset or built-in name have made of it."""

    read: Mapping[str, ReadDataset]
    draws: Mapping[Hashable, Draw]


class StudyFiles:
    """Reads the datasets of a study, so that those of one file, and its probes, agree on what is held out.

    `datasets` are those of all the study's variants, with their names.
    """

    def __init__(self, data_dir: Path | None, datasets: Iterable[tuple[str, Dataset]] = ()) -> None:
        self.data_dir = data_dir
        self._datasets: dict[Hashable, list[tuple[str, Dataset]]] = defaultdict(list)
        self._origins: dict[str, Hashable] = {}
        self._files: dict[Hashable, _File] = {}
        for name, dataset in datasets:
            with named(f"datasets.{name}"):
                self._datasets[self._origin(dataset)].append((name, dataset))

    @staticmethod
    def of(studies: Iterable[Study], data_dir: Path | None) -> "StudyFiles":
        """The files of a study, given as all its variants."""
        return StudyFiles(data_dir, (each for study in studies for each in study.datasets.items()))

    def dataset(self, name: str, dataset: Dataset) -> ReadDataset:
        """The examples of one of the study's datasets."""
        with named(f"datasets.{name}"):
            origin = self._origin(dataset)
        if _reading_key(dataset) not in {_reading_key(each) for _, each in self._datasets[origin]}:
            self._datasets[origin].append((name, dataset))
            self._files.pop(origin, None)
        return self._file(origin).read[_reading_key(dataset)]

    def sliced(self, study: Study) -> Study:
        """The study with a dataset for each slice. Only the files that have slices are read for this."""
        sliced = {n: each for n, each in study.datasets.items() if each.slices and each.slice is None}
        return with_slices(study, {n: list(self.dataset(n, each).slices) for n, each in sliced.items()})

    def trained_by(self, probe: Source) -> str | None:
        """The name of the first dataset that reads the same file as a probe, if there is one."""
        datasets = self._datasets[self._origin(probe)]
        return datasets[0][0] if datasets else None

    def draw_for(self, probe: Source, found: Found) -> Draw | None:
        """The draw that the datasets of a probe's file are split by, if they need one."""
        if found.whole is None or not self.trained_by(probe):
            return None
        return self._file(self._origin(probe)).draws.get(_rows_key(probe, found.whole))

    def _origin(self, source: Source) -> Hashable:
        """A value that is equal for two sources of the same rows, however their paths are spelt."""
        if not source.path:
            return source.builtin, source.hub, source.subset, source.revision or "main"
        if (spelt := str(source.path)) not in self._origins:
            files = locate(source.path)[0].values()
            self._origins[spelt] = frozenset(file.resolve() for each in files for file in each)
        return self._origins[spelt]

    def _file(self, origin: Hashable) -> _File:
        if origin not in self._files:
            self._files[origin] = self._read_together(self._datasets[origin])
        return self._files[origin]

    def _read_together(self, datasets: Sequence[tuple[str, Dataset]]) -> _File:
        readings: dict[str, _Reading] = {}
        for name, dataset in datasets:
            if (key := _reading_key(dataset)) not in readings:
                with named(f"datasets.{name}"):
                    task = dataset.task or (look_up(dataset.builtin).task if dataset.builtin else None)
                    found = read_source(dataset, TASKS[task].reads if task else None, self.data_dir)
                rows = None if found.has_splits else _rows_key(dataset, found.whole)
                readings[key] = _Reading(name, dataset, found, rows)
        draws = {
            rows: _draw([each for each in readings.values() if each.rows == rows])
            for rows in {each.rows for each in readings.values()} - {None}
        }
        return _File({key: _split(each, draws.get(each.rows)) for key, each in readings.items()}, draws)


def _draw(readings: Sequence[_Reading]) -> Draw:
    """The one draw of a file's rows, which keeps together what any of these readings ties."""
    by_columns: dict[str, list[tuple[Found, Source]]] = defaultdict(list)
    for each in readings:
        by_columns[repr(each.found.columns)].append((each.found, each.dataset))
    asked = max((each.dataset.hold_out for each in readings if each.dataset.hold_out), default=None)
    with named(f"datasets.{readings[0].name}"):
        return draw_rows(list(map(row_contents, by_columns.values())), asked, MOST_DEV_EXAMPLES)


def _split(reading: _Reading, draw: Draw | None) -> ReadDataset:
    """The whole is split first, so that a row is on the same side in its slice as without slices."""
    name, found = reading.name, reading.found
    with named(f"datasets.{name}"):
        splits = draw.for_training(*found.splits.values()) if draw else _with_dev(reading)
        if "train" not in splits:
            raise InputError(f"its {len(splits['dev']):,} row(s) are all held out; keep more with `where`")
    slices: dict[str, dict[str, Sequence[Example]]] = defaultdict(dict)
    for split, examples in splits.items() if found.slices else ():
        drawn_from = next(each for each in (split, "train", UNSPLIT) if each in found.splits)
        for value, positions in found.by_slice(examples, drawn_from).items():
            slices[value][split] = subset(examples, positions)
    if untrained := [value for value, each in slices.items() if "train" not in each]:
        note = f"dataset {name}: these slices have no row to train on, and are left out: {listing(untrained)}"
        found = replace(found, notes=[*found.notes, note])
    kept = {value: slices[value] for value in sorted(slices.keys() - untrained, key=str.casefold)}
    # The tables are let go, since they are as large as the examples.
    return ReadDataset(replace(found, table=None, whole=None, train_table=None, slices={}), splits, kept)


def _with_dev(reading: _Reading) -> dict[str, Sequence[Example]]:
    """A source's own splits. Where they lack `dev`, that is drawn from `train` as from a file without any."""
    dataset, found = reading.dataset, reading.found
    if dataset.builtin or found.train_table is None or "dev" in found.splits or "train" not in found.splits:
        if dataset.hold_out:
            raise InputError("`hold_out` is for a table of your own without a dev split; remove it")
        return for_training(found.splits)
    train = replace(found, splits={"train": found.splits["train"]}, whole=found.train_table)
    draw = draw_rows([row_contents([(train, dataset)])], dataset.hold_out, MOST_DEV_EXAMPLES)
    others = {name: examples for name, examples in found.splits.items() if name != "train"}
    return others | draw.for_training(found.splits["train"])


def read_source(
    source: Source,
    reads: Reads | None,
    data_dir: Path | None,
    *,
    is_probe: bool = False,
    guess: bool = False,
) -> Found:
    """The examples as the source has them: neither split by a draw, nor converted.

    `reads` is that of the task or the kind of probe, where the study gives one.
    """
    wanted = wanted_by(reads or ANYTHING, guess)
    if is_probe and reads is None:
        wanted = replace(wanted, numbers=False)
    parts: Parts
    notes: list[str] = []
    if source.builtin:
        if keys := [key for key in Layout.model_fields if key in source.model_dump(exclude_defaults=True)]:
            raise InputError(f"`{keys[0]}` is for your own files, and built-in data needs none; remove it")
        parts = look_up(source.builtin).open(data_dir)
    else:
        parts, classes, notes = open_hub(source) if source.hub else open_path(source)
        if wanted.numbers is None and (source.label or "label") in classes:
            wanted = replace(wanted, numbers=False)
    found = read_examples(parts, source, wanted)
    if isinstance(source.slices, Clusters):
        named_by_topic = topics(list(found.splits.values()), source.slices.clusters)
        rows = map(row_numbers, found.splits.values())
        slices = (dict(zip(*each, strict=True)) for each in zip(rows, named_by_topic, strict=True))
        found = replace(found, slices=dict(zip(found.splits, slices, strict=True)))
    if source.builtin and found.columns:
        return replace(found, notes=[note for note in found.notes if note not in found.columns.notes])
    return replace(found, notes=[*notes, *found.notes])


def wanted_by(reads: Reads, guess: bool = False) -> Wanted:
    """What to ask of the readers for a task or a kind of probe."""
    all_answers = reads.converted_to is Question
    return Wanted(reads.shapes, reads.numbers, guess, reads.takes_answers, all_answers, reads.prompts_suffice)


def _reading_key(dataset: Dataset) -> str:
    """What decides how a dataset's file is read. All the slices of a dataset have the same."""
    keys = {*Source.model_fields, "task"} - {"slice", "per_slice"}
    return f"{dataset.model_dump_json(include=keys)} {dataset.most_rows}"


def _rows_key(source: Source, whole: Table | None) -> Hashable:
    """Two readings of a file have the same rows unless they take other sheets, or one unnests it."""
    return source.sheet, len(whole or ())
