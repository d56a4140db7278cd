"""The results folder itself: its format version, its plans, and the causes of its failed runs."""

import json
import re
import uuid
from dataclasses import asdict, dataclass
from os.path import expanduser
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from statevec.common.errors import InputError
from statevec.results.store.location import Location
from statevec.results.store.results import About

FORMAT = 1
MARKER = "statevec.json"
HEARTBEAT = "running-"
PLAN_NAME = r"plans/[0-9]+-[^/]*\.json"


class RunName(NamedTuple):
    """What people call a run."""

    model: str
    variant: str
    state: str
    seed: int | None

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        return f"{self.state}{seed} ({self.model}, {self.variant})"


@dataclass(frozen=True)
class Failure:
    """Why a run has no result: one line for the user, and the traceback of an error that is none of ours."""

    cause: str
    traceback: str = ""


class PlannedScore(BaseModel):
    """The key under which one probe's scores at one step are stored."""

    step: str
    probe: str
    key: str


class PlannedRun(BaseModel):
    """A run under the study's names, with the keys of its results."""

    model: str
    variant: str
    datasets: str
    seed: int | None
    key: str
    checkpoints: dict[str, str]
    """Each step's key among the checkpoints; empty where statevec did not train the model."""
    scores: list[PlannedScore]

    def __str__(self) -> str:
        return str(RunName(self.model, self.variant, self.datasets, self.seed))


class Origin(BaseModel):
    """Where a plan's study file was. It tells two studies of one name apart."""

    file: str
    from_results: str | None = None
    """Its path from a results folder on a disk, which stays the same when the two move together."""


class StoredPlan(BaseModel):
    """A plan as it is stored: what joins a study's names to the keys of its results."""

    about: About
    runs: list[PlannedRun]
    token_notes: dict[str, list[str]]
    """The warnings that took a tokenizer to find, so that a plan with nothing new need not load one."""
    mean_tokens: dict[str, float] = {}
    """The mean length of each tokenised dataset's examples, which is kept for the same reason."""
    cut_answers: dict[str, float] = {}
    """The share of each tokenised dataset's answers that lose their end, if any do; likewise."""
    key_versions: dict[str, int] = {"training": 1, "probing": 1, "command": 1}
    """The versions of the code that the keys hold. A plan that does not say was made with the first ones."""
    origin: Origin | None = None
    """None in the plans of the first release."""


def results_folder(study_name: str, out: str | Path | None) -> Location:
    """The folder that was given, or else the study's own under `results`."""
    name = re.sub(r"[^\w-]+", "-", study_name).strip("-")[:100] or "study"
    return Location.at(out or Path("results", name))


def results_named(given: str) -> str:
    """The results that a command's argument means. A study file stands for its own folder."""
    is_folder = "://" in given or Path(expanduser(given)).is_dir()
    if is_folder or not given.lower().endswith((".yaml", ".yml")):
        return given
    from statevec.study.file import load_study

    return results_folder(load_study(given).name, None).uri


def holds_results(location: Location) -> bool:
    """Whether this is a results folder of a format that this version reads."""
    try:
        content = None if location.info().is_file else location.read(MARKER)
    except OSError as error:
        raise InputError(f"cannot read {location.uri}: {error}") from None
    marker = json.dumps({"format": FORMAT})
    if content is None:
        # Another driver may have claimed the folder since the first look.
        if not location.info().is_file and plan_names(location) and not location.info(MARKER).is_file:
            raise InputError(
                f"{location.uri} holds statevec's plans, but has lost its {MARKER}; to repair it, "
                f"write {marker} into {location.show(MARKER)}"
            )
        return False
    try:
        version = int(json.loads(content)["format"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{location.show(MARKER)} is damaged; it should hold {marker}") from None
    if version > FORMAT:
        raise InputError(f"{location.uri} has format {version}, from a newer statevec; upgrade to read it")
    return True


def check_usable(location: Location) -> None:
    if holds_results(location):
        return
    ignored = re.compile(rf"\.DS_Store|{HEARTBEAT}\w{{32}}\.json")
    occupied = location.info().is_file or any(
        not ignored.fullmatch(info.base_name) for info in location.entries()
    )
    # Another driver may have claimed the folder between the two looks.
    if occupied and not holds_results(location):
        raise InputError(f"{location.uri} holds something that is not statevec results; give another --out")


def save_plan(location: Location, plan: StoredPlan) -> str:
    """Claim the folder if it is new, and add a plan after all earlier ones."""
    check_usable(location)
    try:
        if not holds_results(location):
            location.write(MARKER, json.dumps({"format": FORMAT}).encode())
        numbers = (int(name.removeprefix("plans/").partition("-")[0]) for name in plan_names(location))
        number = max(numbers, default=0) + 1
        name = f"plans/{number:06}-{uuid.uuid4().hex[:8]}.json"
        location.write(name, plan.model_dump_json().encode())
    except OSError as error:
        raise InputError(f"cannot write to {location.uri}: {error}") from None
    return name


def latest_plan(location: Location) -> StoredPlan | None:
    names = plan_names(location)
    return read_plan(location, names[-1]) if names else None


def read_plan(location: Location, name: str) -> StoredPlan:
    try:
        return StoredPlan.model_validate_json(location.read(name) or b"")
    except ValidationError:
        raise InputError(f"{location.show(name)} is damaged; `statevec run` writes a new plan") from None


def plan_names(location: Location) -> list[str]:
    """The plans' files in the results folder, from the first to the latest."""
    if location.info("plans").is_file:
        return []
    names = (f"plans/{info.base_name}" for info in location.entries("plans"))
    return sorted(name for name in names if re.fullmatch(PLAN_NAME, name))


def save_failure(location: Location, run: str, failure: Failure) -> None:
    location.write(f"failures/{run}.json", json.dumps(asdict(failure)).encode())


def clear_failure(location: Location, run: str) -> None:
    location.delete(f"failures/{run}.json")


def failure_causes(location: Location) -> dict[str, str]:
    """The cause of each recorded failure, by the run's key."""
    causes = {}
    for info in location.entries("failures"):
        try:
            cause = json.loads(location.read(f"failures/{info.base_name}") or b"")["cause"]
        except (ValueError, KeyError, TypeError):
            cause = f"unknown: {info.path} is damaged"
        causes[info.base_name.removesuffix(".json")] = cause
    return causes
