"""The study: every key of the file, and the rules that tie the keys together."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, field_validator, model_validator

from statevec.common.errors import InputError
from statevec.study.aim import Aim
from statevec.study.design import DESIGN_NAMES, Design, DesignSettings
from statevec.study.models import Model
from statevec.study.probing import Probe, Probing
from statevec.study.resources import Resources
from statevec.study.search import Search
from statevec.study.settings import Count, Names, Settings, Whole
from statevec.study.sources import Layout, Source, whole_of
from statevec.study.states import State, check_dataset_name, parse_state, written_stages
from statevec.study.tracking import Tracking
from statevec.study.training import Dataset, Train

DEFAULT_SEEDS = (42, 1, 1234, 123, 10)
STEP = re.compile(r"final|(epoch|step):[1-9][0-9]*")


class Checkpoints(Layout):
    """A table of checkpoints that another trainer made, and how to read it."""

    path: str
    """The table, relative to the study file."""
    notation: bool | None = None
    """Whether `@` and `then` in the table mean amounts and stages. By default, as the table shows."""


def _as_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


def named_models(value: object) -> object:
    """The short ways to write `models`, as the long one."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list):
        if not all(isinstance(path, str) for path in value):
            raise ValueError("give a list of hub ids or folders, or a mapping such as {name: {path: ...}}")
        _refuse_repeats(value, "model")
        value = {path: path for path in value}
    if isinstance(value, dict):
        return {name: {"path": model} if isinstance(model, str) else model for name, model in value.items()}
    return value


class Study(Settings):
    """Which models to train, on which mixtures of datasets, and how to probe them."""

    name: Annotated[str, Field(min_length=1)] = "study"
    """The study's name; by default the file's."""
    models: Annotated[
        dict[str, Model],
        BeforeValidator(named_models, json_schema_input_type=str | list[str] | dict[str, Model | str]),
    ] = {}
    """Hub ids or folders, as a list or by name."""
    datasets: dict[str, Dataset] = {}
    """The training sets, by name."""
    base: Names = ()
    """What the other datasets are added to, and so their reference: a list of datasets, or any state."""
    design: Design = "pairs"
    """Which states to train: a named design, one with settings, or a list of designs and states."""
    max_size: Count | None = None
    """Leave out the design's sets of more datasets than this, not counting the base."""
    seeds: tuple[Annotated[Whole, Field(lt=2**32)], ...] = DEFAULT_SEEDS
    """Each state of the design is trained once under each seed. A search gives its mixtures their own."""
    train: Train = Train()
    """How to fine-tune."""
    probes: dict[str, Probe] = {}
    """The probes, by name."""
    probing: Probing = Probing()
    """How and when to probe."""
    aim: Aim | None = None
    """The probes to improve and to protect. They are corrected as a family of their own."""
    search: Search | None = None
    """A budget of runs, within which `run` finds a mixture for the aim and confirms it."""
    vary: dict[str, list[Any]] = {}
    """Values for dotted keys; each combination is a variant."""
    variants: dict[str, dict[str, Any]] = {}
    """Variants by name, each with the keys that it overrides."""
    checkpoints: Annotated[
        Checkpoints | None, BeforeValidator(_as_path, json_schema_input_type=str | Checkpoints | None)
    ] = None
    """A table of your own checkpoints to probe, beside any that the study trains."""
    keep_checkpoints: bool = True
    """If false, drop each checkpoint once it is probed; a probe added later then retrains."""
    resources: Resources = Resources()
    """Cores and GPUs for each trial and each probe task."""
    tracking: Tracking = Tracking()
    """Experiment trackers to send each fine-tune's loss and scores to; none by default."""

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @cached_property
    def base_state(self) -> State:
        return parse_state("+".join(self.base) or "none", self.datasets)

    @property
    def design_entries(self) -> tuple[str | DesignSettings, ...]:
        """The designs and single states of `design`, as a list even where it has only one.

        A search needs none.
        """
        if self.search and "design" not in self.model_fields_set:
            return ()
        return self.design if isinstance(self.design, tuple) else (self.design,)

    def names_a_design(self, entry: str) -> bool:
        """Whether an entry of `design` is a named design. In a list, a dataset of that name comes first."""
        return entry in DESIGN_NAMES and (isinstance(self.design, str) or entry not in self.datasets)

    @field_validator("datasets", mode="before")
    @classmethod
    def _keys_of_slices(cls, datasets: Any) -> Any:
        """Move each entry that only changes a slice, as `mix/flan: {examples: 500}` does, into its whole."""
        if not isinstance(datasets, dict):
            return datasets
        entries = {name: dict(keys) for name, keys in datasets.items() if isinstance(keys, dict)}
        sliced = [name for name, keys in entries.items() if keys.get("slices")]
        moved = set()
        for name, keys in entries.items():
            whole = next((each for each in sliced if str(name).startswith(f"{each}/")), None)
            if whole and not keys.keys() & {"path", "hub", "builtin"}:
                per_slice, value = dict(entries[whole].get("per_slice", {})), name.removeprefix(f"{whole}/")
                entries[whole]["per_slice"] = per_slice | {value: per_slice.get(value, {}) | keys}
                moved.add(name)
        return {name: entries.get(name, keys) for name, keys in datasets.items() if name not in moved}

    @field_validator("datasets")
    @classmethod
    def _slices_are_read_alike(cls, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
        for name, dataset in datasets.items():
            for value, keys in dataset.per_slice.items():
                for key in sorted(keys.keys() & {*Source.model_fields, "task", "tests"}):
                    raise ValueError(f"{name}/{value} is read as {name} is, so set `{key}` there")
                try:
                    Dataset.model_validate(dataset.model_dump(exclude_unset=True) | keys)
                except ValidationError as error:
                    first = error.errors()[0]
                    raise ValueError(f"{name}/{value}: {first['loc'][0]}: {first['msg']}") from None
        return datasets

    @field_validator("datasets")
    @classmethod
    def _dataset_names(cls, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
        for name in datasets:
            try:
                check_dataset_name(name)
            except InputError as error:
                raise ValueError(error) from None
        _refuse_repeats((name.casefold() for name in datasets), "dataset")
        return datasets

    @field_validator("probes")
    @classmethod
    def _probe_names(cls, probes: dict[str, Probe]) -> dict[str, Probe]:
        for name in probes:
            if not name.strip() or ":" in name:
                raise ValueError(f"the probe name {name!r} is empty or has ':' in it; choose another name")
        _refuse_repeats((name.casefold() for name in probes), "probe")
        return probes

    @field_validator("models")
    @classmethod
    def _random_when_reshaped(cls, models: dict[str, Model]) -> dict[str, Model]:
        for name, model in models.items():
            if model.config and model.init != "random":
                raise ValueError(f"{name} changes the model's config, which needs `init: random`")
        return models

    @field_validator("seeds")
    @classmethod
    def _distinct_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if not seeds:
            raise ValueError("give at least one seed")
        _refuse_repeats(seeds, "seed")
        return seeds

    @field_validator("probing")
    @classmethod
    def _step_labels(cls, probing: Probing) -> Probing:
        wrong = [step for step in probing.steps if not STEP.fullmatch(step)]
        if wrong or not probing.steps:
            raise ValueError(
                f"steps holds {wrong or 'nothing'}; write final, epoch:N or step:N, with no space"
            )
        _refuse_repeats(probing.steps, "step")
        return probing

    @field_validator("vary")
    @classmethod
    def _distinct_values(cls, vary: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for key, values in vary.items():
            if not values:
                raise ValueError(f"{key} has no values; give a list such as [500, 2490]")
            _refuse_repeats(map(str, values), f"{key} value")
        return vary

    @model_validator(mode="after")
    def _can_be_searched(self) -> Self:
        if not self.search:
            return self
        if not (self.aim and self.aim.improve):
            raise ValueError(
                "search: it needs an `aim` with a probe to improve, as `aim: {improve: [Maths]}`"
            )
        if not self.datasets:
            raise ValueError("search: it needs `datasets` to mix")
        if unusable := [key for key in ("vary", "variants", "checkpoints") if getattr(self, key)]:
            raise ValueError(f"search: one budget serves one recipe; move `{unusable[0]}` to another study")
        if self.search.confirm and self.search.confirm.model not in self.models:
            raise ValueError(
                f"search.confirm.model: {self.search.confirm.model!r} is not under `models` "
                f"({', '.join(self.models)})"
            )
        if len(self.models) != (2 if self.search.confirm else 1):
            raise ValueError(
                "search: give one model to search with, and at most one more as `search.confirm.model`"
            )
        return self

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        _refuse_repeats(self.base, "base dataset")
        listed = [
            each for each in self.design_entries if isinstance(each, str) and not self.names_a_design(each)
        ]
        for key, texts in (("base", ["+".join(self.base)] if self.base else []), ("design", listed)):
            try:
                stages = [stage for text in texts for stage in written_stages(text, self.datasets)]
            except InputError as error:
                raise ValueError(f"{key}: {error}") from None
            names = {portion.dataset for stage in stages for portion in stage} - set(self.datasets)
            if unknown := sorted(name for name in names if not whole_of(name, self.datasets)):
                known = ", ".join(self.datasets) or "none"
                hint = "; an amount is written as @500 or @25%" if "@" in unknown[0] else ""
                raise ValueError(f"{key} names {unknown[0]!r}, which is not under `datasets` ({known}){hint}")
        return self


def _refuse_repeats(values: Iterable[object], what: str) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"the {what} {value!r} is given twice; remove one")
        seen.add(value)
