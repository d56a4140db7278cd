"""A study's dataset or probe, as the examples that its task or kind reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from statevec.corpus import (
    Chat,
    Choice,
    Completion,
    Corpus,
    Example,
    Kind,
    Labelled,
    MinimalPair,
    Task,
    Text,
    Tree,
    Utterance,
)
from statevec.data.builtin.catalogue import Builtin, look_up
from statevec.data.content import as_answer, as_labelled, as_text, class_of, texts
from statevec.data.readers.columns import Columns, Shape
from statevec.data.readers.examples import Found, Parts, Wanted, read_examples
from statevec.data.readers.files import locate, unread_notes
from statevec.data.readers.hub import open_hub
from statevec.data.readers.labels import refuse_quantities
from statevec.data.readers.utterances import with_unseen_values
from statevec.data.splits import Splits, at_most, for_fitting, for_testing, for_training
from statevec.errors import InputError, named
from statevec.study.probing import Probe
from statevec.study.sources import Layout, Source
from statevec.study.training import Dataset

UNSEEN_SLOT_VALUES = "unseen_slot_values"


@dataclass(frozen=True)
class LoadedDataset:
    task: Task
    corpus: Corpus[Any]
    metrics: tuple[str, ...]
    group: str | None
    family: str | None


@dataclass(frozen=True)
class LoadedProbe:
    kind: Kind
    corpus: Corpus[Any]
    family: str | None


@dataclass(frozen=True)
class _Use:
    """What a task or a kind of probe reads, and how it makes that of another type of example."""

    wanted: Wanted
    convert: Callable[[Example], Example | None] = lambda example: example


def _only(*types: type) -> Callable[[Example], Example | None]:
    return lambda example: example if isinstance(example, types) else None


_ANY: tuple[Shape, ...] = ("chat", "minimal_pair", "choice", "utterance", "completion", "text", "labelled")
_CLASSES = _Use(Wanted(("labelled",), numbers=False), as_labelled)
_TEXT = _Use(Wanted(("chat", "minimal_pair", "choice", "completion", "text")), as_text)
_TREES = _Use(Wanted(_ANY), _only(Tree))
_USES: dict[Task | Kind | None, _Use] = {
    None: _Use(Wanted(_ANY)),
    "classification": _CLASSES,
    "regression": _Use(Wanted(("labelled",), numbers=True), _only(Labelled)),
    "nlu": _Use(Wanted(("utterance",)), _only(Utterance)),
    "causal_lm": _TEXT,
    "masked_lm": _TEXT,
    "sft": _Use(Wanted(("chat", "choice", "utterance", "completion", "labelled")), as_answer),
    "sentence": _CLASSES,
    "structural": _TREES,
    "depth": _TREES,
    "edge": _TREES,
    "minimal_pairs": _Use(Wanted(("minimal_pair",)), _only(MinimalPair)),
    "multiple_choice": _Use(Wanted(("choice",)), _only(Choice)),
    "loss": replace(
        _TEXT, convert=lambda each: each if isinstance(each, Chat | Completion) else as_text(each)
    ),
    "custom": _Use(Wanted(_ANY)),
}
# What each type of example is called, and the task and the kind that it has unless the study gives one.
_TYPES: dict[type, tuple[str, Task | None, Kind]] = {
    Labelled: ("labelled texts", "classification", "sentence"),
    Utterance: ("utterances with slots", "nlu", "sentence"),
    Tree: ("dependency trees", None, "structural"),
    Text: ("plain texts", "causal_lm", "loss"),
    Chat: ("conversations", "sft", "loss"),
    Completion: ("prompts with completions", "sft", "loss"),
    MinimalPair: ("minimal pairs", None, "minimal_pairs"),
    Choice: ("multiple-choice questions", "sft", "multiple_choice"),
}
_METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("accuracy", "matthews"),
    "regression": ("pearson", "spearman"),
    "nlu": ("frame_accuracy", "intent_accuracy", "span_f1"),
    "causal_lm": ("loss",),
    "masked_lm": ("loss", "accuracy"),
    "sft": ("loss",),
}
# F1 needs a positive class. These are plainly one, and each sorts after its opposite, as training expects.
_POSITIVE = {"1", "true", "yes", "pos", "positive"}
FITS_NOTHING = ("minimal_pairs", "multiple_choice", "loss")


def load_dataset(name: str, dataset: Dataset, data_dir: Path | None) -> LoadedDataset:
    """The corpus has `train` and `dev`, any `test` that its source has, and the study's further `tests`."""
    with named(f"datasets.{name}"):
        builtin = look_up(dataset.builtin) if dataset.builtin else None
        found = read_source(dataset, dataset.task or (builtin and builtin.task) or None, data_dir)
        task = dataset.task or task_of(found)
        splits = for_training(found.splits)
        notes = list(found.notes)
        for test, file in dataset.tests.items():
            with named(f"tests.{test}"):
                splits[test] = _further_test(test, file, splits, dataset, found.columns, task, notes)
        if builtin and builtin.question and task == "sft":
            splits = {split: [_in_words(e, builtin) for e in each] for split, each in splits.items()}
        corpus = Corpus(_convert(splits, task, "task"), tuple(dict.fromkeys(notes)))
    metrics = builtin.metrics if builtin and task == builtin.task else ()
    return LoadedDataset(
        task,
        corpus,
        metrics or _metrics(task, corpus.splits["train"]),
        dataset.group or (builtin.group if builtin else None),
        dataset.family or (builtin.family if builtin else None),
    )


def load_probe(name: str, probe: Probe, data_dir: Path | None) -> LoadedProbe:
    """The corpus has `train`, `dev` and `test`, or only `test` for a kind that fits nothing."""
    with named(f"probes.{name}"):
        builtin = look_up(probe.builtin) if probe.builtin else None
        found = read_source(probe, probe.kind, data_dir, is_probe=True)
        kind = probe.kind or kind_of(found)
        if probe.kind is None:
            refuse_quantities(class_of(example) for each in found.splits.values() for example in each)
        splits = (for_testing if kind in FITS_NOTHING else for_fitting)(found.splits)
        sizes = {**(builtin.sizes if builtin else {}), **probe.sizes.model_dump(exclude_none=True)}
        for split, examples in splits.items():
            if (size := sizes.get(split, "all")) != "all":
                splits[split] = at_most(examples, int(size))
        corpus = Corpus(_convert(splits, kind, "kind"), tuple(dict.fromkeys(found.notes)))
    return LoadedProbe(kind, corpus, probe.family or (builtin.family if builtin else None))


def read_source(
    source: Source,
    use: Task | Kind | None,
    data_dir: Path | None,
    *,
    is_probe: bool = False,
    guess: bool = False,
) -> Found:
    """The examples as the source has them: neither split by a draw, nor converted."""
    wanted = replace(_USES[use].wanted, guess=guess)
    if is_probe and use is None:
        wanted = replace(wanted, numbers=False)
    parts: Parts
    notes: list[str] = []
    if source.builtin:
        if keys := [key for key in Layout.model_fields if key in source.model_dump(exclude_defaults=True)]:
            raise InputError(f"`{keys[0]}` is for your own files, and built-in data needs none; remove it")
        parts = look_up(source.builtin).open(data_dir)
    elif source.hub:
        parts, classes, notes = open_hub(source)
        if wanted.numbers is None and (source.label or "label") in classes:
            wanted = replace(wanted, numbers=False)
    else:
        parts, notes = locate(source.path or {}), unread_notes(source.path or {})
    found = read_examples(parts, source, wanted)
    if source.builtin and found.columns:
        return replace(found, notes=[note for note in found.notes if note not in found.columns.notes])
    return replace(found, notes=[*notes, *found.notes])


def task_of(found: Found) -> Task:
    example = next(iter(found.splits.values()))[0]
    if isinstance(example, Labelled) and isinstance(example.label, float):
        return "regression"
    called, task, _ = _TYPES[type(example)]
    if task is None:
        raise InputError(
            f"it holds {called}, which are for a probe; "
            "to train on their sentences, set `task` to causal_lm or masked_lm"
        )
    return task


def kind_of(found: Found) -> Kind:
    return _TYPES[type(next(iter(found.splits.values()))[0])][2]


def _convert(splits: Splits, use: Task | Kind, key: str) -> dict[str, Sequence[Example]]:
    converted = {}
    for split in sorted(splits, key=lambda split: (split != "train", split != "dev", split != "test")):
        converted[split] = [each for each in map(_USES[use].convert, splits[split]) if each is not None]
        if len(converted[split]) < len(splits[split]):
            called, task, kind = _TYPES[type(splits[split][0])]
            fitting = (task or "causal_lm or masked_lm") if key == "task" else kind
            raise InputError(
                f"it holds {called}, which do not suit the {key} {use}; set `{key}` to {fitting}"
            )
    return dict(converted)


def _further_test(
    name: str,
    file: str,
    splits: Splits,
    dataset: Dataset,
    columns: Columns | None,
    task: Task,
    notes: list[str],
) -> Sequence[Example]:
    if name in splits or ":" in name or not name.strip():
        raise InputError("the name is empty, has ':' in it, or is that of a split; choose another")
    if file == UNSEEN_SLOT_VALUES:
        given: Mapping[str, Any] = splits
        if not isinstance(splits["train"][0], Utterance):
            raise InputError(f"{UNSEEN_SLOT_VALUES} is for utterances with slots; name a file instead")
        if hard := with_unseen_values(given["train"], given.get("test") or given["dev"]):
            return hard
        raise InputError("every held-out row has no slot, or a value that training has; name a file instead")
    keys = {**columns.named, "choices": columns.choices or None} if columns and not dataset.builtin else {}
    source = dataset.model_copy(update={**keys, "split": None, "where": {}})
    wanted = _USES[task].wanted
    if columns:
        wanted = replace(
            wanted,
            shapes=(columns.shape,),
            numbers=isinstance(getattr(splits["train"][0], "label", None), float),
        )
    found = read_examples({"test": Path(file)}, source, wanted)
    notes.extend(found.notes)
    return found.splits["test"]


def _in_words(example: Example, builtin: Builtin) -> Example:
    if not isinstance(example, Labelled):
        return example
    answer = builtin.answers.get(class_of(example) or "", str(example.label))
    return Completion("\n".join((builtin.question, *texts(example))), answer)


def _metrics(task: Task, train: Sequence[Example]) -> tuple[str, ...]:
    classes = {class_of(example) or "" for example in train} if task == "classification" else set()
    return (*_METRICS[task], "f1") if len(classes) == 2 and max(classes) in _POSITIVE else _METRICS[task]
