"""What a run is given. Nothing here imports torch, so a planner can build and send it cheaply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from statevec.common.corpus import Example, Task
from statevec.common.errors import StatevecError
from statevec.study.kinds.tasks import TaskKind
from statevec.study.models import Model
from statevec.study.resources import Resources
from statevec.study.training import Dataset, Train
from statevec.training.examples import Classes, Examples
from statevec.training.pool import Pool, Rows
from statevec.training.schedule import batch_groups

if TYPE_CHECKING:
    from statevec.training.objectives.objective import Objective

TRAINING_VERSION = 3
"""Part of every run's key. Raise it when a change to the code changes what a run learns."""

Role = Literal["earlier stage", "teacher"]
"""What a parent is to a run: the checkpoint that it starts from, or the one whose outputs it learns."""


class Diverged(StatevecError):
    """The loss or the weights stopped being finite, so the run has no result."""


@dataclass(frozen=True)
class HeldOutSplit:
    """A split to score: tokenised, as it was read, and with its items' ids."""

    examples: Examples
    originals: Sequence[Example]
    ids: Sequence[str]


@dataclass(frozen=True)
class PreparedDataset:
    """A dataset tokenised for one model: its held-out splits, and the training examples that runs draw."""

    task: Task
    declaration: TaskKind
    """The task's entry in `TASKS`. It travels with the data, so a worker needs no table."""
    classes: Classes
    metrics: tuple[str, ...]
    pool: Pool
    held_out: Mapping[str, HeldOutSplit]
    notes: tuple[str, ...]
    cut_answers: float = 0.0
    """The share of the answers in `pool` that lose their end to the limit on tokens."""
    lines: Mapping[int, str] = field(default_factory=dict)
    """For a user's command, each example of `pool` as a line of JSON, by its place in the train split."""

    @property
    def objective(self) -> "Objective":
        objective: Objective = resolve_name(self.declaration.objective)
        return objective

    @property
    def digest(self) -> str:
        """A hash of the whole train split."""
        return self.pool.order.digest

    @property
    def size(self) -> int:
        """The number of examples in the whole train split."""
        return self.pool.order.size

    @property
    def train(self) -> Examples:
        """The training examples that were tokenised, in the split's order."""
        return self.pool.examples

    @property
    def tokens(self) -> int:
        """The number of tokens in `train`."""
        return len(self.train.tokens.ids)

    @property
    def mean_tokens(self) -> float:
        """The mean tokens of an example of `train`."""
        return self.tokens / len(self.train)

    def first(self, seed: int, count: int) -> Examples:
        """A seed's first `count` examples, or all if there are fewer. A placebo's labels are shuffled."""
        return self.pool.first(seed, count)

    def rows(self, seed: int, count: int) -> Rows:
        """Where those examples are in the corpus's train split."""
        return self.pool.rows(seed, count)


@dataclass(frozen=True)
class RunDataset:
    """One dataset of a run, of which the seed draws `examples`."""

    key: str
    data: PreparedDataset
    settings: Dataset
    examples: int

    @property
    def head(self) -> str:
        """The name of its head, which is the same in every run on this data, a teacher's included."""
        shuffled = "-shuffled" if self.settings.shuffle_labels else ""
        return f"{self.data.task}-{self.data.digest[:16]}{shuffled}"


@dataclass(frozen=True)
class Job:
    """One run. `steps` are the labels to save, and `workers` the processes that must take part."""

    model: Model
    train: Train
    seed: int
    datasets: tuple[RunDataset, ...]
    steps: tuple[str, ...] = ("final",)
    parents: Mapping[Role, Path] = field(default_factory=dict)
    """The folder of each parent's checkpoint."""
    earlier: tuple[RunDataset, ...] = ()
    """The datasets that only earlier stages train on. They keep their heads, and are scored."""
    device: str = "cpu"
    workers: int = 1
    resume_seconds: float = Resources().resume_seconds

    def __post_init__(self) -> None:
        # The order in which a study lists its datasets must not reach the result.
        object.__setattr__(self, "datasets", tuple(sorted(self.datasets, key=lambda each: each.key)))

    @property
    def scored(self) -> tuple[RunDataset, ...]:
        """The datasets whose held-out splits are scored."""
        return self.datasets + self.earlier

    @property
    def groups(self) -> list[list[int]]:
        """The datasets whose rows share batches, by their places in `datasets`."""
        return batch_groups([each.data.declaration for each in self.datasets], self.train)

    @property
    def sizes(self) -> list[int]:
        """The number of examples that each of `groups` draws."""
        return [sum(self.datasets[number].examples for number in group) for group in self.groups]
