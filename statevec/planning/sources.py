"""A study's models, datasets and probes, each opened once however many variants use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from statevec.common.corpus import Corpus, Kind, Question, Task
from statevec.common.errors import InputError, named
from statevec.data.checks import dataset_notes, probe_notes
from statevec.data.load import LoadedDataset, LoadedProbe, load_dataset, load_probe
from statevec.data.overlap.search import ItemIndex
from statevec.data.study_files import StudyFiles
from statevec.planning import keys
from statevec.planning.command import pin_command, pin_server
from statevec.planning.graph import PinnedCommand, PinnedModel, PlannedDataset
from statevec.planning.model_limits import ModelLimits, limits_of
from statevec.planning.models import pin
from statevec.planning.overlap import VariantOverlap, decontaminated, find_overlap
from statevec.probes.behaviour.grader import Grader, grader_of
from statevec.probes.behaviour.new_tokens import default_new_tokens
from statevec.results.store.results import DatasetSize
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.tasks import TASKS
from statevec.study.models import Model
from statevec.study.probing import Probe
from statevec.study.study import Study
from statevec.study.training import Dataset, Train
from statevec.study.variants import Variant

_SAMPLE_EXAMPLES = 1_000


@dataclass(frozen=True)
class DatasetInput:
    """The arguments of `prepare_dataset`, but for the draws."""

    name: str
    task: Task
    corpus: Corpus
    metrics: tuple[str, ...]
    dataset: Dataset
    train: Train
    model: Model


@dataclass(frozen=True)
class ProbeInput:
    """The arguments of `prepare_probe`."""

    name: str
    kind: Kind
    corpus: Corpus
    probe: Probe
    model: Model


@dataclass(frozen=True)
class PlannedProbe:
    """A probe's key, and the name of its tokenised form among a plan's inputs."""

    key: str
    input: str
    grader: Grader | None = None
    """For a kind that only writes answers, what grades them."""
    grader_key: str = ""
    server: PinnedCommand | None = None


@dataclass
class Sources:
    """Opens a study's models and files, and collects its inputs to tokenise and its warnings."""

    data_dir: Path | None
    variants: Sequence[Variant] = ()
    """All the study's variants, since the datasets of each decide what the probes of all may test.

    They are kept with each sliced dataset replaced by its slices, so use these and not the ones given.
    """
    inputs: dict[str, DatasetInput | ProbeInput] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    _opened: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.files = StudyFiles.of((variant.study for variant in self.variants), self.data_dir)
        self.variants = [replace(each, study=self.files.sliced(each.study)) for each in self.variants]

    def model(self, name: str, model: Model) -> PinnedModel:
        with named(f"models.{name}"):
            return self._once(model.model_dump_json(), partial(pin, model))

    def limits(self, model: PinnedModel) -> ModelLimits:
        return self._once(("limits", model.shape), partial(limits_of, model))

    def command(self, study: Study, model: PinnedModel) -> PinnedCommand:
        name, passed = ("command", id(study)), study.train.passed()
        if "max_tokens" in passed and passed["max_tokens"] is None:
            train = study.train.model_copy(update={"max_tokens": self.limits(model).context})
            study = study.model_copy(update={"train": train})
        with named("train.command"):
            return self._once((*name, study.train.max_tokens), partial(pin_command, study, self.notes))

    def dataset(self, name: str, study: Study) -> LoadedDataset:
        """A dataset as it is trained on: without the rows that `decontaminate` drops."""
        loaded = self.whole_dataset(name, study)
        if not study.datasets[name].decontaminate:
            return loaded
        probes = {probe: self.probe(probe, study).corpus for probe in study.probes}
        which = tuple((probe, id(corpus)) for probe, corpus in probes.items())

        def index() -> ItemIndex[str]:
            return ItemIndex({probe: corpus.splits.get("test", ()) for probe, corpus in probes.items()})

        def clean() -> LoadedDataset:
            return replace(
                loaded, corpus=decontaminated(name, loaded.corpus, self._once(("index", which), index))
            )

        return self._once(("decontaminated", id(loaded), which), clean)

    def whole_dataset(self, name: str, study: Study) -> LoadedDataset:
        dataset = study.datasets[name]
        key = ("dataset", name, dataset.model_dump_json(exclude={"weight", "examples", "decontaminate"}))

        def load() -> LoadedDataset:
            loaded = load_dataset(name, dataset, self.data_dir, self.files)
            if dataset.held_out_examples != 0:
                return loaded
            return replace(
                loaded, corpus=replace(loaded.corpus, splits={"train": loaded.corpus.splits["train"]})
            )

        return self._once(key, load)

    def content(self, name: str, study: Study) -> tuple[Task, str, bool]:
        """A value that is equal for two datasets that train on the same examples with the same labels."""
        loaded = self.dataset(name, study)
        return loaded.task, loaded.corpus.digests["train"], study.datasets[name].shuffle_labels

    def probe(self, name: str, study: Study) -> LoadedProbe:
        probe = study.probes[name].under(study.probing)
        key = ("probe", name, probe.model_dump_json(exclude={"layers", "pooling"}))
        return self._once(key, partial(load_probe, name, probe, self.data_dir, self.files))

    def size(self, name: str, study: Study) -> DatasetSize:
        available = len(self.dataset(name, study).corpus.splits["train"])
        asked = study.datasets[name].examples or study.train.examples
        if asked != "all" and available < asked:
            self.notes[f"dataset {name}: {asked:,} examples are asked for, and it has only {available:,}"] = (
                None
            )
        return DatasetSize(available if asked == "all" else min(available, asked), available)

    def sizes(self, study: Study) -> dict[str, DatasetSize]:
        return {name: self.size(name, study) for name in study.datasets}

    def held_out_splits(self, name: str, study: Study) -> list[str]:
        splits = [split for split in self.dataset(name, study).corpus.splits if split != "train"]
        if splits and _is_never_loaded(study):
            self.notes[
                "with train.command and probing.server, datasets get no held-out scores, which would load "
                "the model; a `loss` probe on a dataset's file gives one, if the model fits on one device"
            ] = None
            return []
        return splits

    def planned(self, name: str, study: Study, model: PinnedModel, examples: int) -> PlannedDataset:
        """A dataset as a run of this model takes it. Its tokenised form joins the inputs."""
        dataset, loaded = study.datasets[name], self.dataset(name, study)
        size, metrics = len(loaded.corpus.splits["train"]), tuple(loaded.metrics)
        whole = keys.dataset_key(loaded.task, loaded.corpus, metrics, dataset, size)
        train = study.train.as_read()
        prepared = keys.digest(name, whole, model.shape, train.for_preparing())
        self.inputs[prepared] = DatasetInput(
            name, loaded.task, loaded.corpus, metrics, dataset, train, model.settings
        )
        key = keys.dataset_key(loaded.task, loaded.corpus, metrics, dataset, examples)
        return PlannedDataset(name, key, prepared, dataset, examples, TASKS[loaded.task])

    def mean_tokens(self, name: str, study: Study, model: PinnedModel) -> float:
        """The mean tokens of an example as this model trains on it, from a sample that is always the same."""
        from statevec.training.prepare import prepare_dataset

        planned = self.planned(name, study, model, _SAMPLE_EXAMPLES)

        def measure() -> float:
            source = vars(self.inputs[planned.input])
            prepared = prepare_dataset(**source, draws={0: _SAMPLE_EXAMPLES})
            sample = prepared.first(0, _SAMPLE_EXAMPLES)
            return len(sample.tokens.ids) / len(sample)

        return self._once(("mean tokens", planned.input), measure)

    def probes(self, study: Study, model: PinnedModel) -> dict[str, PlannedProbe]:
        """The study's probes by name, as planned for this model."""
        found = {}
        for name, settings in study.probes.items():
            probe, loaded = settings.under(study.probing), self.probe(name, study)
            with named(f"probes.{name}"):
                probe.check_keys(loaded.kind)
                if "max_new_tokens" in PROBE_KINDS[loaded.kind].settings and not probe.max_new_tokens:
                    most = default_new_tokens(loaded.corpus.splits["test"], self.limits(model).reasons)
                    probe = probe.model_copy(update={"max_new_tokens": most})
                key = keys.probe_key(loaded.kind, loaded.corpus, probe)
            if server := self._server(loaded, study):
                key = keys.digest(key, server.key)
            is_graded = PROBE_KINDS[loaded.kind].graded_by
            grader, grader_key = self._grader(name, loaded, probe) if is_graded else (None, "")
            found[name] = PlannedProbe(key, keys.digest(name, key, model.shape), grader, grader_key, server)
            self.inputs[found[name].input] = ProbeInput(
                name, loaded.kind, loaded.corpus, probe, model.settings
            )
        return found

    def _server(self, loaded: LoadedProbe, study: Study) -> PinnedCommand | None:
        """The study's server, if it has one and this probe does nothing but generate."""
        if not (study.probing.server and PROBE_KINDS[loaded.kind].served):
            return None
        if not all(isinstance(each, Question) for each in loaded.corpus.splits["test"]):
            return None
        with named("probing.server"):
            return self._once(("server", study.probing.server), partial(pin_server, study, self.notes))

    def _grader(self, name: str, loaded: LoadedProbe, probe: Probe) -> tuple[Grader, str]:
        def make() -> tuple[Grader, str]:
            grader, notes = grader_of(name, loaded.corpus, probe)
            self.notes |= dict.fromkeys(notes)
            return grader, keys.grader_key(grader, probe)

        return self._once(("grader", id(loaded)), make)

    def check(self, study: Study) -> None:
        """Open all of a variant's data, and note what a user should know of it."""
        datasets = {name: self.dataset(name, study) for name in study.datasets}
        probes = {name: self.probe(name, study) for name in study.probes}
        if not (study.probing.server and any(self._server(each, study) for each in probes.values())):
            if (study.resources.probe.gpus or 0) > 1:
                raise InputError(
                    "resources.probe: a probe task uses at most one GPU, unless probing.server writes its "
                    "answers; set gpus to 1 or less"
                )
            if study.probing.server:
                self.notes["probing.server is never started, since no probe only generates answers"] = None
        seen: dict[object, str] = {}
        for name in datasets:
            content = self.content(name, study)
            if seen.setdefault(content, name) != name:
                raise InputError(
                    f"datasets.{name} has the same examples and labels as {seen[content]}; remove one, "
                    "or use `vary` to try one dataset under several settings"
                )

        def notes() -> list[str]:
            return [
                *(note for n, each in datasets.items() for note in dataset_notes(n, each.corpus)),
                *(note for n, each in probes.items() for note in probe_notes(n, each.kind, each.corpus)),
                *self.overlap(study).notes,
            ]

        self.notes |= dict.fromkeys(self._once(tuple(map(id, (*datasets.values(), *probes.values()))), notes))

    def overlap(self, study: Study) -> VariantOverlap:
        """The test items that a variant's training rows hold."""
        datasets = {name: self.dataset(name, study).corpus for name in study.datasets}
        probes = {name: self.probe(name, study).corpus for name in study.probes}
        key = ("overlap", *map(id, (*datasets.values(), *probes.values())), _is_never_loaded(study))
        if _is_never_loaded(study):
            datasets = {name: Corpus({"train": each.splits["train"]}) for name, each in datasets.items()}
        return self._once(key, partial(find_overlap, datasets, probes))

    def _once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._opened:
            self._opened[key] = make()
        return self._opened[key]


def _is_never_loaded(study: Study) -> bool:
    """Whether the user's own commands train and serve the checkpoints, which then get no held-out scores."""
    return bool(study.train.command and study.probing.server)
