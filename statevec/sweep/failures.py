"""Errors as failures of a run, and how those are recorded."""

import traceback
from contextlib import suppress
from dataclasses import replace

import ray

from statevec.errors import StatevecError
from statevec.store.folder import Failure, save_failure
from statevec.store.location import Location
from statevec.sweep.assignments import Sweep

RETRIES = 5
"""How often work is begun again after its process or node has died."""


def failure_of(error: BaseException, where: str = "") -> Failure:
    """An error as one line for the user, with its traceback if it is none of ours."""
    if isinstance(error, StatevecError):
        return Failure(where + str(error).removeprefix(where))
    message = " ".join(str(error).strip().partition("\n\n")[0].split())[:500]
    return Failure(f"{where}{type(error).__name__}: {message}", "".join(traceback.format_exception(error)))


def failure_after_retries(error: BaseException, what: str) -> Failure:
    """The failure of a task that Ray could not finish in any of its attempts."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return failure_of(error.cause)
    failure = failure_of(error, f"{what} failed {RETRIES + 1} times, the last with ")
    return replace(failure, cause=f"{failure.cause} (if memory ran out, raise `memory_gb` under `resources`)")


def record_failure(sweep: Sweep, run: str, failure: Failure) -> None:
    sweep.coordinator.fail(run, failure.cause)
    # On a full disk the coordinator alone can tell the driver why.
    with suppress(OSError):
        save_failure(Location.at(sweep.out), run, failure)
