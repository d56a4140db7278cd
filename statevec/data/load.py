"""A study's dataset or probe, as the examples that its task or kind reads."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from statevec.common.corpus import (
    Chat,
    Choice,
    Completion,
    Corpus,
    Example,
    FillInTheBlank,
    Kind,
    Labelled,
    MinimalPair,
    Preference,
    Question,
    Tagged,
    Task,
    Text,
    Tree,
    Utterance,
)
from statevec.common.errors import InputError, named
from statevec.common.metrics import Metric
from statevec.common.notes import listing, quote
from statevec.common.packed import mapped, types_in
from statevec.common.spans import mark_spans
from statevec.data.builtin.catalogue import Builtin, look_up
from statevec.data.content import as_answer, as_labelled, as_text, class_of, texts, with_unseen_values
from statevec.data.fingerprints import classes_of
from statevec.data.lm_eval.probe_data import read_harness_task
from statevec.data.probe_splits import probe_splits, without_copies_in_train
from statevec.data.questions import as_question, with_listed_answers
from statevec.data.readers.columns import Columns
from statevec.data.readers.examples import Found, read_examples
from statevec.data.readers.labels import refuse_quantities
from statevec.data.splits import Splits, at_most, tested_split
from statevec.data.study_files import ReadDataset, StudyFiles, read_source, wanted_by
from statevec.data.tables.table import fold
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.reads import Reads
from statevec.study.kinds.tasks import TASKS, TaskKind, tasks_on_plain_text
from statevec.study.probing import Probe
from statevec.study.sources import Source
from statevec.study.training import UNSEEN_SLOT_VALUES, Dataset


@dataclass(frozen=True)
class LoadedDataset:
    """A dataset's examples, with the task, metrics, group and family that it has in the end."""

    task: Task
    corpus: Corpus[Any]
    metrics: tuple[str, ...]
    group: str | None
    family: str | None


@dataclass(frozen=True)
class LoadedProbe:
    """A probe's examples, with the kind and family that it has in the end."""

    kind: Kind
    corpus: Corpus[Any]
    family: str | None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """The metrics that its data names, as a task of the harness does."""
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """With `slices`, the ids of each slice's test items."""


_CONVERTERS: dict[type, Callable[[Example], Example | None]] = {
    Labelled: as_labelled,
    Text: as_text,
    Completion: as_answer,
    Question: as_question,
}
# What messages call each type of example.
_CALLED: dict[type, str] = {
    Labelled: "labelled texts",
    Utterance: "utterances with slots",
    Tagged: "sentences with a tag for each word",
    Preference: "pairs of a chosen and a rejected answer",
    Tree: "dependency trees",
    Text: "plain texts",
    Chat: "conversations",
    Completion: "prompts with completions",
    MinimalPair: "minimal pairs",
    Choice: "multiple-choice questions",
    FillInTheBlank: "multiple-choice questions",
}
# F1 needs a positive class. These are plainly one, and each sorts after its opposite, as training expects.
_POSITIVE = {"1", "true", "yes", "pos", "positive"}


def load_dataset(
    name: str, dataset: Dataset, data_dir: Path | None, files: StudyFiles | None = None
) -> LoadedDataset:
    """Read, split and convert a study's dataset. `files` are the study's, if it has other datasets.

    The corpus has `train`, nearly always `dev`, any `test` that its source has, and the study's `tests`.
    """
    read = (files or StudyFiles(data_dir)).dataset(name, dataset)
    with named(f"datasets.{name}"):
        builtin, found = look_up(dataset.builtin) if dataset.builtin else None, read.found
        task = dataset.task or task_of(found)
        reads = TASKS[task].reads
        _check_own_keys(dataset, task)
        splits, notes = _dataset_splits(name, dataset, read)
        notes, ignorable = [*found.notes, *notes], set(found.ignorable)
        for test, file in dataset.tests.items():
            with named(f"tests.{test}"):
                further = _further_test(test, file, splits, dataset, found.columns, reads)
            splits[test] = further.splits["test"]
            notes += further.notes
            ignorable |= further.ignorable
        notes += _idle_ignore_notes(f"dataset {name}", dataset, ignorable)
        corpus = Corpus(
            _convert(_in_words(splits, builtin, reads), reads, "task", task), tuple(dict.fromkeys(notes))
        )
    metrics = builtin.metrics if builtin and task == builtin.task else ()
    return LoadedDataset(
        task,
        corpus,
        metrics or _metrics(TASKS[task], corpus.splits["train"]),
        dataset.group or (builtin.group if builtin else None),
        dataset.family or (builtin.family if builtin else None),
    )


def load_probe(
    name: str, probe: Probe, data_dir: Path | None, files: StudyFiles | None = None
) -> LoadedProbe:
    """Read, split and convert a study's probe. On a dataset's file among `files`, it tests held-out rows.

    The corpus has `train`, `dev` and `test`, or as few of them as the probe's kind takes.
    The `train` of a probe with shots is those shots.
    """
    with named(f"probes.{name}"):
        if probe.harness:
            task, metrics = read_harness_task(name, probe)
            return LoadedProbe("harness", task, probe.family, metrics)
        builtin = look_up(probe.builtin) if probe.builtin else None
        given = probe.kind or (builtin.kind if builtin else None)
        prompts_suffice = bool(probe.judge and not probe.judge.resolved.needs_reference)
        wanted = replace(PROBE_KINDS[given].reads, prompts_suffice=prompts_suffice) if given else None
        found = read_source(probe, wanted, data_dir, is_probe=True)
        kind = given or kind_of(found)
        reads = PROBE_KINDS[kind].reads
        if given is None:
            refuse_quantities(name for each in found.splits.values() for name in classes_of(each))
        splits, notes = probe_splits(name, probe, kind, found, files or StudyFiles(data_dir))
        # A built-in benchmark keeps its published splits, so that its scores compare with others'.
        if PROBE_KINDS[kind].splits == "fitted" and not builtin:
            splits, on_copies = without_copies_in_train(name, splits)
            notes += on_copies
        notes += _idle_ignore_notes(f"probe {name}", probe, found.ignorable)
        sizes = {**(builtin.sizes if builtin else {}), **probe.sizes.model_dump(exclude_none=True)}
        for split, examples in splits.items():
            if (size := sizes.get(split, "all")) != "all" and not (split == "train" and probe.shots):
                splits[split] = at_most(examples, int(size))
        splits = _convert(_in_words(splits, builtin, reads), reads, "kind", kind)
        if reads.converted_to is Question and probe.several_answers and not builtin:
            splits, listed = with_listed_answers(name, splits)
            notes += listed
        slices, on_slices = _sliced_items(name, splits["test"], found)
        corpus = Corpus(splits, tuple(dict.fromkeys([*found.notes, *notes, *on_slices])))
    return LoadedProbe(kind, corpus, probe.family or (builtin.family if builtin else None), slices=slices)


def task_of(found: Found) -> Task:
    """The task of a dataset for which the study gives none."""
    example = next(iter(found.splits.values()))[0]
    if task := default_task(example):
        return task
    raise InputError(
        f"it holds {called(example)}, which are for a probe; "
        f"to train on their sentences, set `task` to {' or '.join(tasks_on_plain_text())}"
    )


def kind_of(found: Found) -> Kind:
    """The kind of a probe for which the study gives none."""
    example = next(iter(found.splits.values()))[0]
    if kind := default_kind(example):
        return kind
    raise InputError(
        f"it holds {called(example)}, which are for training; "
        "list it under `datasets`, or score it with a `function` of your own"
    )


def default_task(example: Example) -> Task | None:
    """The task that is declared for examples like this one, if there is one."""
    is_number = isinstance(getattr(example, "label", None), float)
    for name, task in TASKS.items():
        if isinstance(example, task.default_for) and task.reads.numbers in (None, is_number):
            return name
    return None


def default_kind(example: Example) -> Kind | None:
    """The kind of probe that is declared for examples like this one, if there is one."""
    return next((name for name, kind in PROBE_KINDS.items() if isinstance(example, kind.default_for)), None)


def called(example: Example) -> str:
    """What a message calls examples like this one."""
    return _CALLED[type(example)]


def _dataset_splits(
    name: str, dataset: Dataset, read: ReadDataset
) -> tuple[dict[str, Sequence[Example]], list[str]]:
    """The splits of a dataset or of its slice, and a note if none of its rows is held out."""
    if dataset.slice is not None and dataset.slice not in read.slices:
        raise InputError(f"it has no slice {quote(dataset.slice)}; set `slice` to {listing(read.slices, 30)}")
    splits = dict(read.splits if dataset.slice is None else read.slices[dataset.slice])
    note = (
        f"dataset {name}: none of its {len(splits['train']):,} rows is among those that its file holds out, "
        "so it has no score of its own"
    )
    return splits, [note] if len(splits) == 1 else []


def _sliced_items(name: str, test: Sequence[Example], found: Found) -> tuple[dict[str, list[str]], list[str]]:
    """The ids of each slice's test items, and a note on the slices that have none."""
    if not found.slices:
        return {}, []
    ids, drawn_from = Corpus({"test": test}).item_ids("test"), tested_split(found.splits)
    slices = {value: [ids[each] for each in own] for value, own in found.by_slice(test, drawn_from).items()}
    untested = sorted({value for each in found.slices.values() for value in each.values()} - slices.keys())
    note = f"probe {name}: these slices have no test item, and so no score: {listing(untested)}"
    return slices, [note] if untested else []


def _convert(splits: Splits, reads: Reads, key: str, use: Task | Kind) -> dict[str, Sequence[Example]]:
    """The examples as the types that `use` takes. `key` is the study's key for it: `task` or `kind`."""

    def convert(example: Example) -> Example:
        if isinstance(example, reads.as_they_are):
            return example
        if reads.converted_to and (converted := _CONVERTERS[reads.converted_to](example)):
            return converted
        any_text = " or ".join(tasks_on_plain_text())
        fitting = (default_task(example) or any_text) if key == "task" else default_kind(example)
        fix = f"set `{key}` to {fitting}" if fitting else "list it under `datasets`"
        raise InputError(f"it holds {called(example)}, which do not suit the {key} {use}; {fix}")

    def suited(examples: Sequence[Example]) -> Sequence[Example]:
        as_they_are = all(issubclass(each, reads.as_they_are) for each in types_in(examples))
        return examples if as_they_are else mapped(examples, convert)

    order = sorted(splits, key=lambda split: (split != "train", split != "dev", split != "test"))
    return {split: suited(splits[split]) for split in order}


def _further_test(
    name: str,
    file: str,
    splits: Splits,
    dataset: Dataset,
    columns: Columns | None,
    reads: Reads,
) -> Found:
    """One of a dataset's `tests`, as the split `test`."""
    if name in splits or ":" in name or not name.strip():
        raise InputError("the name is empty, has ':' in it, or is that of a split; choose another")
    if file == UNSEEN_SLOT_VALUES:
        given: Mapping[str, Any] = splits
        if not isinstance(splits["train"][0], Utterance):
            raise InputError(f"{UNSEEN_SLOT_VALUES} is for utterances with slots; name a file instead")
        if hard := with_unseen_values(given["train"], given.get("test") or given.get("dev", ())):
            return Found({"test": hard}, [])
        raise InputError("every held-out row has no slot, or a value that training has; name a file instead")
    keys = {**columns.named, "choices": columns.choices or None} if columns and not dataset.builtin else {}
    source = dataset.model_copy(update={**keys, "split": None, "where": {}, "slices": None})
    wanted = wanted_by(reads)
    if columns:
        wanted = replace(
            wanted,
            shapes=(columns.shape,),
            numbers=isinstance(getattr(splits["train"][0], "label", None), float),
        )
    return read_examples({"test": Path(file)}, source, wanted)


def _idle_ignore_notes(where: str, source: Source, ignorable: Collection[str]) -> list[str]:
    """A note on the names in `ignore` that change nothing. A misspelt one leaves its column in use."""
    idle = [name for name in source.ignore if fold(name) not in ignorable]
    rows = f" in the first {source.most_rows:,} rows" if source.most_rows else ""
    note = f"{where}: `ignore` has no effect on {listing(idle)}, which is no column or unread key of a turn"
    return [f"{note}{rows}; correct or remove it"] if idle else []


def _in_words(splits: Splits, builtin: Builtin | None, reads: Reads) -> Splits:
    """Built-in labelled texts as questions with answers, where the model is to write those."""
    if not (builtin and builtin.question and reads.takes_answers):
        return splits

    def worded(example: Example) -> Example:
        if not isinstance(example, Labelled):
            return example
        answer = builtin.answers.get(class_of(example) or "", str(example.label))
        return Completion("\n".join((builtin.question, *texts(example))), answer)

    return {split: mapped(each, worded) for split, each in splits.items()}


def _check_own_keys(dataset: Dataset, task: Task) -> None:
    """Refuse a key that only another task reads."""
    for other, declared in TASKS.items():
        for key in dataset.model_dump(exclude_defaults=True, include=set(declared.settings)):
            if key not in TASKS[task].settings:
                raise InputError(f"`{key}` is for the task {other}, and this one's is {task}; remove it")


def _metrics(task: TaskKind, train: Sequence[Any]) -> tuple[str, ...]:
    if isinstance(train[0], Tagged) and not mark_spans({tag for each in train for tag in each.tags}):
        return tuple(metric for metric in task.metrics if metric != "span_f1")
    classes = {name or "" for name in classes_of(train)} if task.two_class_metrics else set()
    has_positive = len(classes) == 2 and max(classes) in _POSITIVE
    return (*task.metrics, *task.two_class_metrics) if has_positive else task.metrics
