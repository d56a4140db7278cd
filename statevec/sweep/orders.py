"""What the driver hands to the workers, and the desk through which they report back."""

import traceback
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from statevec.errors import StatevecError
from statevec.planning.runs import Run
from statevec.store.entries import Entry
from statevec.store.location import Location

Stage = Literal["train", "probe"]
NO_GPU_MASK = "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Request:
    """What one process reserves."""

    cpus: int
    gpus: float
    memory: int


@dataclass(frozen=True)
class Sweep:
    """What is the same for every run."""

    out: str
    plan_file: str
    keep_checkpoints: bool
    environment: dict[str, str]

    def location(self) -> Location:
        """The results, after a check that this machine sees the same folder as the driver."""
        location = Location.at(self.out)
        if not location.info(self.plan_file).is_file:
            raise StatevecError(
                f"a worker cannot see {self.out}; give an --out that all nodes share, on NFS or S3"
            )
        return location

    def runtime_env(self, request: Request) -> dict[str, Any]:
        threads = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        return {"env_vars": self.environment | dict.fromkeys(threads, str(request.cpus))}

    def task_options(self, request: Request) -> dict[str, Any]:
        return {
            # Not in the trial's placement group, which holds nothing but the trial's own memory.
            "scheduling_strategy": "DEFAULT",
            "num_cpus": request.cpus,
            "num_gpus": request.gpus,
            "memory": request.memory,
            "runtime_env": self.runtime_env(request),
        }


@dataclass(frozen=True)
class Order:
    run: Run
    inputs: dict[str, Any]
    """A reference into Ray's object store for each tokenised input."""
    trial: Request
    probe: Request
    passes: dict[str, str]
    """For each tokenised probe, a name that it shares with those that encode the same text."""
    pieces: int = 1
    """The most tasks that a checkpoint's probes are dealt to."""

    def still_to_do(self, location: Location) -> "Order":
        """Without what has been stored since, by an earlier attempt or another driver."""
        run = self.run.lacking(
            lambda key: Entry(location, "scores", key).is_whole(content=True),
            lambda key: Entry(location, "checkpoints", key).is_whole(content=False),
        )
        return replace(self, run=run)


@dataclass
class Tally:
    """How much of a stage is done, in units of its cost, and the seconds that workers spent on that."""

    cost: float = 0.0
    seconds: float = 0.0
    finished: int = 0


# Ray stores an actor's repr with every call to it, and this one's would hold all the orders.
@dataclass(repr=False)
class Desk:
    """A Ray actor. No result depends on what it is told: only manifests say what is done."""

    orders: dict[str, Order]
    costs: dict[str, float]
    """By the key of a run to train, or of a score to probe."""
    shares: dict[str, float] = field(default_factory=dict)
    tallies: dict[Stage, Tally] = field(default_factory=lambda: {"train": Tally(), "probe": Tally()})
    causes: dict[str, str] = field(default_factory=dict)
    starts: Counter[str] = field(default_factory=Counter)
    ended: set[str] = field(default_factory=set)

    def begin(self, key: str) -> Order:
        self.starts[key] += 1
        return self.orders[key]

    def end(self, key: str) -> None:
        self.ended.add(key)

    def unended(self) -> dict[str, int]:
        """How often each run's trial has begun, unless it has got to its end."""
        return {key: self.starts[key] for key in self.orders.keys() - self.ended}

    def advance(self, stage: Stage, key: str, share: float, seconds: float) -> None:
        before, tally = self.shares.get(key, 0.0), self.tallies[stage]
        if share > before:
            self.shares[key] = share
            tally.cost += (share - before) * self.costs.get(key, 0.0)
            tally.seconds += seconds
            tally.finished += share == 1

    def fail(self, key: str, cause: str) -> None:
        self.causes[key] = cause

    def failures(self) -> dict[str, str]:
        return self.causes

    def progress(self) -> tuple[dict[Stage, Tally], int]:
        return self.tallies, len(self.causes)


def failure_of(error: BaseException, where: str = "") -> dict[str, str]:
    """A failure as it is stored: one line for the user, and the traceback if it is none of ours."""
    if isinstance(error, StatevecError):
        return {"cause": where + str(error).removeprefix(where)}
    message = " ".join(str(error).strip().partition("\n\n")[0].split())[:500]
    return {
        "cause": f"{where}{type(error).__name__}: {message}",
        "traceback": "".join(traceback.format_exception(error)),
    }
