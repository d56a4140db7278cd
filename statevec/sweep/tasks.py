"""The Ray tasks that train and probe, and how they are launched. Only a task's own process imports torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from statevec.store.entries import Damaged
from statevec.store.folder import Failure
from statevec.sweep.assignments import Assignment, Sweep
from statevec.sweep.failures import RETRIES, failure_after_retries, failure_of
from statevec.sweep.scheduling import split_probes


@contextmanager
def _importing() -> Iterator[None]:
    """Pause the garbage collector, which would take a fifth of the time that torch needs to load."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@ray.remote(max_retries=0)
def train_task(sweep: Sweep, assignment: Assignment, resume_attempt: str | None) -> Failure | None:
    with _importing():
        from statevec.sweep.train import train
        from statevec.sweep.worker import granted_device

    try:
        with granted_device(assignment.trial) as device:
            train(sweep, assignment, device, resume_attempt)
    except (Damaged, ray.exceptions.RayError):
        raise  # Another attempt may do better.
    except Exception as error:
        return failure_of(error)
    return None


@ray.remote(max_retries=RETRIES)
def probe_task(sweep: Sweep, assignment: Assignment, label: str, keys: list[str]) -> Failure | None:
    with _importing():
        from statevec.sweep.probe import probe
        from statevec.sweep.worker import granted_device

    try:
        with granted_device(assignment.probe) as device:
            return probe(sweep, assignment, device, label, keys)
    except Exception as error:
        return failure_of(error)


def launch_probes(sweep: Sweep, assignment: Assignment) -> list[ray.ObjectRef]:
    """Start the probe tasks of each of a run's checkpoints that is stored already."""
    task = probe_task.options(**sweep.task_options(assignment.probe))
    return [
        task.remote(sweep, assignment, label, keys)
        for label, checkpoint in assignment.run.checkpoints.items()
        if not checkpoint.to_train
        for keys in split_probes(checkpoint.probes, assignment.passes, assignment.probe_tasks)
    ]


def first_failure(probe_tasks: list[ray.ObjectRef]) -> Failure | None:
    """Wait for all of these tasks, and return the first one's failure that has any."""
    failures = []
    for task in probe_tasks:
        try:
            failures.append(ray.get(task))
        except ray.exceptions.RayError as error:
            failures.append(failure_after_retries(error, "a probe task"))
    return next(filter(None, failures), None)
