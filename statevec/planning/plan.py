"""A study into its runs, and the key of everything that they produce."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import product
from pathlib import Path
from platform import python_version

from statevec.errors import InputError, named
from statevec.planning import keys
from statevec.planning.own_checkpoints import read_checkpoints
from statevec.planning.runs import PinnedModel, PlannedDataset, Run, Step, Teacher
from statevec.planning.sources import DatasetInput, ProbeInput, Sources
from statevec.store.folder import PlannedRun, PlannedScore
from statevec.store.results import About
from statevec.study.designs import MAX_RUNS, states, too_many_runs
from statevec.study.probing import declared_metrics
from statevec.study.sets import NONE, format_set
from statevec.study.study import Checkpoints, Study
from statevec.study.variants import DEFAULT, Variant, expand, teacher_of
from statevec.training.schedule import FINAL, step_of, steps_per_epoch, total_steps

_FEW_BATCHES = 5
LIBRARIES = (
    "statevec",
    "torch",
    "transformers",
    "tokenizers",
    "accelerate",
    "ray",
    "numpy",
    "scipy",
    "polars",
)


@dataclass(frozen=True)
class Plan:
    about: About
    rows: list[PlannedRun]
    """Each run under the study's names. Variants that share a run list it once each."""
    runs: dict[str, Run]
    inputs: dict[str, DatasetInput | ProbeInput]
    keep_checkpoints: bool
    compared: list[set[str]]
    """Sets of inputs that are one probe under the several tokenizers of a user's own checkpoints."""


def make_plan(study: Study, data_dir: Path | None = None) -> Plan:
    variants = expand(study)
    _check_size(variants)
    builder = _Builder(Sources(data_dir), variants)
    for variant in variants:
        declared_metrics(variant.study.model_dump(include={"probes"})["probes"])
        builder.sources.check(variant.study)
        if study.checkpoints:
            builder.add_own_checkpoints(variant, study.checkpoints)
        else:
            builder.add_variant(variant)
    if not any(row.scores for row in builder.rows):
        raise InputError("probes: the study measures nothing; name at least one probe")
    about = _about(study, builder)
    compared = [names for names in builder.probed.values() if len(names) > 1]
    return Plan(about, builder.rows, builder.runs, builder.sources.inputs, study.keep_checkpoints, compared)


def _check_size(variants: list[Variant]) -> None:
    """Before any file is read. Only `grouped` needs the catalogue's groups, and it is checked later."""
    runs = 0
    for study in (variant.study for variant in variants if variant.study.design != "grouped"):
        runs += (len(states(study, {})) - 1) * len(study.seeds) * len(study.models)
        if runs > MAX_RUNS:
            raise too_many_runs()


@dataclass(frozen=True)
class _Setting:
    """One model under one variant."""

    variant: Variant
    name: str
    model: PinnedModel
    recipe: str
    parts: dict[str, PlannedDataset]
    splits: dict[str, list[str]]
    probes: dict[str, tuple[str, str]]


@dataclass
class _Builder:
    sources: Sources
    variants: list[Variant]
    rows: list[PlannedRun] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    datasets: dict[str, None] = field(default_factory=dict)
    probed: dict[tuple[str, str, str], set[str]] = field(default_factory=dict)
    """The inputs of each model, variant and probe."""

    def add_variant(self, variant: Variant) -> None:
        study = variant.study
        self.datasets |= dict.fromkeys(study.datasets)
        sets = states(study, {name: self.sources.dataset(name, study).group for name in study.datasets})
        if len(self.rows) + (len(sets) - 1) * len(study.seeds) * len(study.models) > MAX_RUNS:
            raise too_many_runs()
        for name in study.models:
            setting, teacher = self._setting(variant, name), self._teacher_setting(variant, name)
            self._add_initial(setting, variant.name)
            for state, seed in product(sets[1:], study.seeds):
                self._add_trained(setting, teacher, [name for name in study.datasets if name in state], seed)

    def add_own_checkpoints(self, variant: Variant, table: Checkpoints) -> None:
        study = variant.study
        checkpoints, notes = read_checkpoints(table, study)
        self.sources.notes |= dict.fromkeys(notes)
        self.datasets |= dict.fromkeys(name for each in checkpoints for name in sorted(each.datasets))

        def label(own: str) -> str:
            return ",".join(name for name in (own, variant.name) if name != DEFAULT) or DEFAULT

        listed = {(each.model, each.variant) for each in checkpoints if not each.datasets}
        for name, own in dict.fromkeys((each.model, each.variant) for each in checkpoints):
            if (name, own) not in listed and name in study.models:
                self._add_initial(self._setting(variant, name), label(own))
        trained: dict[str, str] = {}
        for each in checkpoints:
            with named(each.place):
                model = self.sources.model(each.model, each.settings)
            # The same weights under two seeds would pass for a result without any variance.
            if each.datasets and trained.setdefault(model.key, each.place) != each.place:
                self.sources.notes[f"{each.place} has the same weights as {trained[model.key]}"] = None
            run = self._untrained(model, None, study)
            probes = self.sources.probes(study, model)
            self._compare(each.model, label(each.variant), probes)
            scores = _probe_scores(run, FINAL, each.step, probes)
            datasets = format_set(each.datasets, self.datasets)
            self.rows.append(_row(each.model, label(each.variant), datasets, each.seed, run, {}, scores))

    def _setting(self, variant: Variant, name: str) -> _Setting:
        study = variant.study
        model = self.sources.model(name, study.models[name])
        parts = {dataset: self.sources.part(dataset, study, model) for dataset in study.datasets}
        splits = {
            dataset: [
                split for split in self.sources.dataset(dataset, study).corpus.splits if split != "train"
            ]
            for dataset in study.datasets
        }
        probes = self.sources.probes(study, model)
        return _Setting(variant, name, model, keys.recipe_key(study.train), parts, splits, probes)

    def _teacher_setting(self, student: Variant, name: str) -> _Setting | None:
        teacher = teacher_of(student, self.variants)
        if teacher is None:
            return None
        models, where = list(teacher.study.models), f"variant {student.name}: its teacher, {teacher.name},"
        if len(models) > 1 and name not in models:
            raise InputError(f"{where} has several models and none called {name}; give it one")
        if lacking := [
            dataset for dataset in student.study.datasets if dataset not in teacher.study.datasets
        ]:
            raise InputError(f"{where} lacks the dataset {lacking[0]}; give both the same datasets")
        for dataset in student.study.datasets:
            if self.sources.content(dataset, student.study) != self.sources.content(dataset, teacher.study):
                raise InputError(
                    f"{where} has other examples or labels in {dataset}; give both the same datasets"
                )
        return self._setting(teacher, name if name in models else models[0])

    def _add_initial(self, setting: _Setting, variant: str) -> None:
        study = setting.variant.study
        self._compare(setting.name, variant, setting.probes)
        for seed in study.seeds if setting.model.settings.init == "random" else [None]:
            run = self._untrained(setting.model, seed, study)
            scores = _probe_scores(run, FINAL, FINAL, setting.probes)
            self.rows.append(_row(setting.name, variant, NONE, seed, run, {}, scores))

    def _compare(self, model: str, variant: str, probes: dict[str, tuple[str, str]]) -> None:
        for name, (_, prepared) in probes.items():
            self.probed.setdefault((model, variant, name), set()).add(prepared)

    def _untrained(self, model: PinnedModel, seed: int | None, study: Study) -> Run:
        key = keys.untrained_key(model.key, seed)
        return self.runs.setdefault(key, Run(key, model, seed or 0, study.resources, {FINAL: Step(None)}))

    def _add_trained(self, setting: _Setting, teaching: _Setting | None, names: list[str], seed: int) -> None:
        teacher = None
        if teaching:
            taught = self._trained(teaching, names, seed, None)
            label = _step(taught, FINAL)
            teacher = Teacher(taught.key, label, keys.checkpoint_key(taught.key, label), taught.model)
        run = self._trained(setting, names, seed, teacher)
        self._note_starved(run, names)
        checkpoints, scores = {}, []
        for shown in setting.variant.study.probing.steps:
            label = _step(run, shown)
            checkpoints[shown] = keys.checkpoint_key(run.key, label)
            scores += _probe_scores(run, label, shown, setting.probes)
            for name in names:
                for split in setting.splits[name]:
                    key = keys.score_key(run.key, label, setting.parts[name].key, split)
                    run.steps[label].own[key] = (setting.parts[name].key, split)
                    scores.append(PlannedScore(step=shown, probe=f"{split}:{name}", key=key))
        self.rows.append(
            _row(setting.name, setting.variant.name, "+".join(names), seed, run, checkpoints, scores)
        )

    def _note_starved(self, run: Run, names: list[str]) -> None:
        """A dataset that gets no batch would seem to have no effect."""
        sizes = [part.examples for part in run.datasets]
        epochs = total_steps(sizes, run.train) / steps_per_epoch(sizes, run.train)
        for name, size in zip(names, sizes, strict=True):
            if len(names) > 1 and epochs < 1 and epochs * steps_per_epoch([size], run.train) < _FEW_BATCHES:
                self.sources.notes[
                    f"dataset {name}: train.steps leaves it under {_FEW_BATCHES} batches in some mixtures, "
                    "and perhaps none; raise the steps, or even out the datasets with `examples`"
                ] = None

    def _trained(self, setting: _Setting, names: list[str], seed: int, teacher: Teacher | None) -> Run:
        study, parts = setting.variant.study, tuple(setting.parts[name] for name in names)
        key = keys.run_key(
            setting.model.key,
            setting.recipe,
            (part.key for part in parts),
            seed,
            teacher.run if teacher else None,
        )
        return self.runs.setdefault(
            key, Run(key, setting.model, seed, study.resources, {}, study.train, parts, teacher)
        )


def _step(run: Run, shown: str) -> str:
    """Add a step to a run, under one label for all its names: `epoch:3` may be `final` and `step:234` too."""
    selected = shown == FINAL and run.train.select != "last"
    label = (
        FINAL if selected else f"step:{step_of(shown, [part.examples for part in run.datasets], run.train)}"
    )
    run.steps.setdefault(label, Step(keys.checkpoint_key(run.key, label)))
    return label


def _probe_scores(run: Run, label: str, shown: str, probes: dict[str, tuple[str, str]]) -> list[PlannedScore]:
    scores = []
    for name, (probe, prepared) in probes.items():
        scores.append(PlannedScore(step=shown, probe=name, key=keys.score_key(run.key, label, probe)))
        run.steps[label].probes[scores[-1].key] = prepared
    return scores


def _row(
    model: str,
    variant: str,
    datasets: str,
    seed: int | None,
    run: Run,
    checkpoints: dict[str, str],
    scores: list[PlannedScore],
) -> PlannedRun:
    return PlannedRun(
        model=model,
        variant=variant,
        datasets=datasets,
        seed=seed,
        key=run.key,
        checkpoints=checkpoints,
        scores=scores,
    )


def _about(study: Study, builder: _Builder) -> About:
    sources, studies = builder.sources, [variant.study for variant in builder.variants]
    datasets = [(name, each) for each in studies for name in each.datasets]
    families = {name: sources.dataset(name, each).family for name, each in datasets}
    probes = {name: sources.probe(name, each).family for each in studies for name in each.probes}
    resolved = study.model_dump(mode="json")
    resolved["models"] = {
        name: sources.model(name, model).settings.model_dump(mode="json")
        for name, model in study.models.items()
    }
    resolved["probes"] = {
        name: probe.under(each.probing).model_dump(mode="json")
        for each in studies
        for name, probe in each.probes.items()
    } | {name: probe.under(study.probing).model_dump(mode="json") for name, probe in study.probes.items()}
    return About(
        name=study.name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        datasets=tuple(builder.datasets),
        base=study.base,
        placebos=tuple(
            n
            for n in builder.datasets
            if datasets and all(s.datasets[n].shuffle_labels for m, s in datasets if m == n)
        ),
        dataset_families={name: family for name, family in families.items() if family},
        probe_families={name: family for name, family in probes.items() if family},
        variants={variant.name: variant.overrides for variant in builder.variants},
        notes=tuple(sources.notes),
        study=resolved,
        versions={"python": python_version(), **{name: version(name) for name in LIBRARIES}},
    )
