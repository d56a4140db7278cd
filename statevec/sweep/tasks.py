"""The Ray tasks, and how they are launched. Only a task's own process imports torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray

from statevec.store.entries import Damaged
from statevec.store.folder import save_failure
from statevec.store.location import Location
from statevec.sweep.dealing import deal
from statevec.sweep.orders import Order, Sweep, failure_of

RETRIES = 5
"""How often work is begun again after its process or node has died."""

Failure = dict[str, str]


@contextmanager
def _importing() -> Iterator[None]:
    """The garbage collector would take a fifth of the time that torch and transformers need to load."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@ray.remote(max_retries=0)
def train_task(sweep: Sweep, order: Order, desk: Any, resume_attempt: str | None) -> Failure | None:
    with _importing():
        from statevec.sweep.train import train
        from statevec.sweep.worker import granted_device

    try:
        with granted_device(order.trial) as device:
            train(sweep, order, desk, device, resume_attempt)
    except (Damaged, ray.exceptions.RayError):
        raise  # Another attempt may do better.
    except Exception as error:
        return failure_of(error)
    return None


@ray.remote(max_retries=RETRIES)
def probe_task(sweep: Sweep, order: Order, desk: Any, label: str, keys: list[str]) -> Failure | None:
    with _importing():
        from statevec.sweep.probe import probe
        from statevec.sweep.worker import granted_device

    try:
        with granted_device(order.probe) as device:
            return probe(sweep, order, desk, device, label, keys)
    except Exception as error:
        return failure_of(error)


def launch_probes(sweep: Sweep, order: Order, desk: Any) -> list[Any]:
    """A task for each piece of each checkpoint that is stored already."""
    task = probe_task.options(**sweep.task_options(order.probe))
    return [
        task.remote(sweep, order, desk, label, keys)
        for label, step in order.run.steps.items()
        if not step.to_train
        for keys in deal(step.probes, order.passes, order.pieces)
    ]


def first_failure(probings: list[Any]) -> Failure | None:
    """Wait for all of these tasks."""
    failures = []
    for probing in probings:
        try:
            failures.append(ray.get(probing))
        except ray.exceptions.RayError as error:
            failures.append(died(error, "a probe task"))
    return next(filter(None, failures), None)


def died(error: BaseException, what: str) -> Failure:
    if isinstance(error, ray.exceptions.RayTaskError):
        return failure_of(error.cause)
    failure = failure_of(error, f"{what} failed {RETRIES + 1} times, the last with ")
    return failure | {"cause": f"{failure['cause']} (if memory ran out, raise `memory_gb` under `resources`)"}


def record(location: Location, desk: Any, run: str, failure: Failure) -> None:
    ray.get(desk.fail.remote(run, failure["cause"]))
    # On a full disk the desk alone can tell the driver why.
    with suppress(OSError):
        save_failure(location, run, failure)
