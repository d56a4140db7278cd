"""A run as the sweep is given it: small values that travel to any worker."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from statevec.study.models import Model
from statevec.study.resources import Resources
from statevec.study.training import Dataset, Train


@dataclass(frozen=True)
class PinnedModel:
    settings: Model
    """A hub model's revision is a commit here."""
    key: str
    shape: str
    """Models with the same `shape` differ in their weights alone, and so share tokenised data."""
    files: tuple[str, ...] = ()
    """The files that a folder's key comes from; none for a hub model."""


@dataclass(frozen=True)
class PlannedDataset:
    """One dataset of a run. `input` names its tokenised form."""

    key: str
    input: str
    settings: Dataset
    examples: int


@dataclass
class Step:
    """What is measured at one step of a run."""

    checkpoint: str | None
    """None where the model is probed as it is."""
    probes: dict[str, str] = field(default_factory=dict)
    """The tokenised probe for each score's key."""
    own: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The part's key and the split for each key of a dataset's own score."""
    teaches: bool = False
    to_train: bool = False


@dataclass(frozen=True)
class Run:
    key: str
    model: PinnedModel
    seed: int
    resources: Resources
    steps: dict[str, Step]
    train: Train = field(default_factory=Train)
    datasets: tuple[PlannedDataset, ...] = ()
    teacher: "Teacher | None" = None

    @property
    def to_train(self) -> tuple[str, ...]:
        return tuple(label for label, step in self.steps.items() if step.to_train)

    @property
    def inputs(self) -> set[str]:
        trained = {part.input for part in self.datasets} if self.to_train else set()
        return trained.union(*(step.probes.values() for step in self.steps.values()))

    def lacking(self, has_score: Callable[[str], bool], has_checkpoint: Callable[[str], bool]) -> "Run":
        """This run, with only the steps and scores that are still to do."""
        steps = {}
        for label, step in self.steps.items():
            probes = {key: probe for key, probe in step.probes.items() if not has_score(key)}
            own = {key: source for key, source in step.own.items() if not has_score(key)}
            needed = step.checkpoint if probes or step.teaches else None
            to_train = bool(own) or (needed is not None and not has_checkpoint(needed))
            if probes or to_train:
                steps[label] = replace(step, probes=probes, own=own, to_train=to_train)
        return replace(self, steps=steps)


@dataclass(frozen=True)
class Teacher:
    run: str
    step: str
    checkpoint: str
    model: PinnedModel
