"""What a user's files hold, as the entries of a study."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from statevec.common.corpus import (
    Chat,
    Choice,
    Completion,
    Corpus,
    Example,
    Kind,
    Labelled,
    Preference,
    Task,
    Text,
    Utterance,
)
from statevec.common.errors import InputError
from statevec.common.notes import listing
from statevec.data.checks import dataset_notes, probe_notes
from statevec.data.content import class_of, shared_start
from statevec.data.drafting.checks import generation_keys
from statevec.data.drafting.naming import Files
from statevec.data.drafting.unknown import (
    UnknownTask,
    classes_or_quantities,
    refuse_a_guess,
    refuse_unread_texts,
)
from statevec.data.drafting.unread import slice_offer
from statevec.data.load import (
    called,
    default_kind,
    default_task,
    kind_of,
    load_dataset,
    load_probe,
    task_of,
)
from statevec.data.questions import as_question
from statevec.data.readers.columns import named_columns
from statevec.data.readers.examples import Found
from statevec.data.readers.label_files import LABEL, label_file, refuse_label_file
from statevec.data.readers.labels import UnsureOfTask
from statevec.data.readers.rows import Reading
from statevec.data.readers.verdicts import BadRows
from statevec.data.study_files import read_source
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.reads import Reads
from statevec.study.kinds.tasks import TASKS
from statevec.study.probing import Probe
from statevec.study.training import Dataset

# With more bad rows than this, a file is likelier misread than flawed, and leaving them out would hide it.
MOST_BAD_SHARE = 0.2
_LONGEST_KEPT = 20
_MOST_LABEL_WORDS = 8


@dataclass(frozen=True)
class SurveyedSource:
    """A dataset or probe as `init` found it.

    `keys` are a study's keys but for `path`, and `doubts` name the other columns that a key could have had.
    """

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
    further: dict[str, str] = field(default_factory=dict)
    """The columns that are read by their usual names, and need no key, such as `context`."""
    offered: tuple[str, list[str]] | None = None
    """A column by which it could be sliced, and that column's values."""
    slices: int = 1
    """How many datasets it is."""
    probe_keys: dict[str, Any] = field(default_factory=dict)
    """Further keys of a dataset's own probe."""

    @property
    def summary(self) -> str:
        """Its task or kind, the sizes of its splits, and its classes."""
        renamed = {"train": "shots"} if "shots" in self.keys else {}
        sizes = ", ".join(f"{len(each):,} {renamed.get(s, s)}" for s, each in self.corpus.splits.items())
        classes = Counter(filter(None, map(class_of, self.corpus.splits.get("train", ()))))
        named = f"; {len(classes):,} classes: {listing(sorted(classes), 6)}" if classes else ""
        return f"{self.task or self.kind}; {sizes}{named}"

    @cached_property
    def longest_prompts(self) -> list[Chat | Completion]:
        """The few examples with the most text before their first answer, the longest first."""
        splits = self.corpus.splits.values()
        examples = (
            _chosen(each) if isinstance(each, Preference) else each
            for split in splits
            if isinstance(split[0], Chat | Completion | Preference)
            for each in split
        )
        prompted = (each for each in examples if isinstance(each, Chat | Completion))
        return heapq.nlargest(_LONGEST_KEPT, prompted, key=prompt_bytes)


def _chosen(pair: Preference) -> Chat | Completion | Text:
    """A pair's chosen side. The prompt of two whole texts is what they share."""
    if isinstance(pair.chosen, Text) and isinstance(pair.rejected, Text):
        prompt = shared_start(pair.chosen.text, pair.rejected.text)
        return Completion(
            prompt, pair.chosen.text[len(prompt) :].strip() or pair.rejected.text[len(prompt) :]
        )
    return pair.chosen


def prompt_bytes(example: Chat | Completion) -> int:
    """The size in UTF-8 of what comes before the first answer that is scored. No token is under a byte."""
    if isinstance(example, Completion):
        return len(example.prompt.encode())
    turns = enumerate(example.messages)
    first = next(i for i, (role, _) in turns if role == "assistant" and i not in example.unscored)
    return len(example.options) + sum(len(content.encode()) for _, content in example.messages[:first])


def survey(name: str, files: Files, given: Mapping[str, object], as_probe: bool) -> SurveyedSource:
    """Read the files as a study would, with the keys that the user has `given` and any that they need.

    Raises `UnknownTask` where the task would be a guess.
    """
    if isinstance(files, Path):
        refuse_label_file(files)
    try:
        return _survey(name, files, given, as_probe)
    except InputError as error:
        are_many = isinstance(error, BadRows) and error.share > MOST_BAD_SHARE
        if are_many or "skip_bad_rows" in given or isinstance(error, UnknownTask):
            raise
        try:
            return _survey(name, files, {**given, "skip_bad_rows": True}, as_probe)
        except InputError as later:
            raise (later if isinstance(error, BadRows) or isinstance(later, UnknownTask) else error) from None


def held_out_rows(entry: SurveyedSource) -> int:
    """How many rows a probe can be tested on."""
    return len(entry.corpus.splits.get("test") or entry.corpus.splits.get("dev", ()))


def written_labels(dataset: SurveyedSource) -> list[str]:
    """The different answers in a sample of a dataset's rows."""
    train = dataset.corpus.splits["train"]
    questions = map(as_question, train[:: len(train) // 2_000 + 1])
    return sorted({each.answers[0] for each in questions if each})


def _answers_are_labels(dataset: SurveyedSource) -> bool:
    """Whether its answers are a few short ones over and over, which a probe can check exactly."""
    labels, rows = written_labels(dataset), min(1_000, len(dataset.corpus.splits["train"]))
    return 2 <= len(labels) <= rows / 4 and all(len(each.split()) <= _MOST_LABEL_WORDS for each in labels)


def own_probe(dataset: SurveyedSource) -> dict[str, Any] | None:
    """The keys of a probe that is tested on rows which this dataset holds out, if its labels allow one."""
    splits = dataset.corpus.splits
    if dataset.kind is None:
        return None
    keys = {
        key: value
        for key, value in dataset.keys.items()
        if key in Probe.model_fields and key not in ("hold_out", "slice")
    }
    if not (test := min(1_000, held_out_rows(dataset))):
        return None
    if PROBE_KINDS[dataset.kind].splits == "test":
        return keys | {"kind": dataset.kind, **dataset.probe_keys, "sizes": {"test": test}}
    if len(splits["train"]) < 10 or len(set(map(class_of, splits["train"]))) < 2:
        return None
    large = {"sizes": {"train": 10_000, "dev": 1_000, "test": test}} if len(splits["train"]) > 10_000 else {}
    return keys | large


def _survey(name: str, files: Files, given: Mapping[str, object], as_probe: bool) -> SurveyedSource:
    path = str(files) if isinstance(files, Path) else {split: str(file) for split, file in files.items()}
    source = _validate({**given, "path": path}, as_probe)
    reads = _reads(source)
    found = _read(source, reads, as_probe)
    if found.columns and found.table and not named_columns(source):
        has_label_file = label_file(files if isinstance(files, Path) else files["train"])
        takes_labels = found.columns.shape in ("text", "labelled") and not found.table.find(LABEL)
        if has_label_file and takes_labels and (reads is None or "labelled" in reads.shapes):
            return _survey(name, files, {**given, "label": LABEL}, as_probe)
        if reads is None:
            refuse_a_guess(found, source, as_probe)
        else:
            refuse_unread_texts(found, source)

    keys = {**_columns(found), **source.model_dump(mode="json", exclude_defaults=True, exclude={"path"})}
    rivals = found.columns.rivals if found.columns else {}
    doubts = {key: listing(columns, 5) for key, columns in rivals.items()}
    read = Reading(found.columns, source).named_in(found.table) if found.columns and found.table else {}
    further = {key: column for key, column in read.items() if key not in keys}
    first, offered = next(iter(found.splits.values()))[0], slice_offer(found, source)
    # Questions with choices can be trained on, but are nearly always a benchmark.
    if isinstance(source, Probe) or (
        reads is None and (isinstance(first, Choice) or not default_task(first))
    ):
        # The columns' keys alone would make classes of answers. Labels are left to `load_probe` to check.
        if "kind" not in keys and not default_kind(first):
            file = files if isinstance(files, Path) else files["train"]
            raise InputError(
                f"{file} holds {called(first)}, which no kind of probe reads; "
                "give it without --probe, as a dataset, whose held-out rows are scored"
            )
        if "kind" not in keys and not isinstance(first, Labelled):
            keys |= _as_generation(name, {**keys, "path": path}, first) or {"kind": kind_of(found)}
            keys |= source.model_dump(mode="json", exclude_defaults=True, exclude={"path"})
        probe = load_probe(name, Probe.model_validate({**keys, "path": path}), None)
        notes = probe_notes(name, probe.kind, probe.corpus)
        keys |= {"kind": probe.kind}
        return SurveyedSource(
            name, files, keys, None, probe.kind, probe.corpus, doubts, notes, further, offered
        )
    task = source.task or task_of(found)
    keys |= {"task": task}
    corpus = load_dataset(name, Dataset.model_validate({**keys, "path": path}), None).corpus
    notes = dataset_notes(name, corpus)
    slices = len({value for each in found.slices.values() for value in each.values()}) or 1
    kind = TASKS[task].probed_by
    entry = SurveyedSource(name, files, keys, task, kind, corpus, doubts, notes, further, offered, slices)
    if TASKS[task].reads.converted_to is not Completion:
        return entry
    if isinstance(first, Choice):  # A probe would list the choices, which training does not.
        return replace(entry, kind=None)
    if isinstance(first, Labelled | Utterance) or _answers_are_labels(entry):
        return replace(entry, kind="generation", probe_keys={"check": "exact"})
    return entry


def _as_generation(name: str, keys: Mapping[str, Any], first: Example) -> dict[str, Any] | None:
    """The keys that have a model write this probe's answers, if they are answers that can be checked."""
    if not isinstance(first, Chat | Completion):
        return None
    probe = Probe.model_validate({**keys, "kind": "generation", "shots": None})
    return generation_keys(load_probe(name, probe, None).corpus.splits["test"])


def _reads(source: Dataset | Probe) -> Reads | None:
    """What the task or the kind reads, if the user has given one."""
    if isinstance(source, Probe):
        return PROBE_KINDS[source.kind].reads if source.kind else None
    return TASKS[source.task].reads if source.task else None


def _read(source: Dataset | Probe, reads: Reads | None, as_probe: bool) -> Found:
    try:
        return read_source(source, reads, None, is_probe=as_probe, guess=True)
    except UnsureOfTask:
        found = read_source(source, Reads(("labelled",), numbers=True), None, guess=True)
    assert found.columns and found.table
    if not named_columns(source):
        refuse_a_guess(found, source, as_probe)
    raise classes_or_quantities(found.table, found.columns)


def _validate(keys: Mapping[str, object], as_probe: bool) -> Dataset | Probe:
    try:
        return (Probe if as_probe else Dataset).model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"--read {first['loc'][0] if first['loc'] else ''}: {problem}") from None


def _columns(found: Found) -> dict[str, Any]:
    """The keys that name the columns which were read."""
    if found.columns is None:
        return {}
    named, choices = found.columns.named, found.columns.choices
    return {**named, **({"choices": list(choices)} if choices else {})}
