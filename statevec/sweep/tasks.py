"""The Ray tasks that train and probe, and how they are launched. Only a task's own process imports torch."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

from statevec.results.store.entries import Damaged
from statevec.results.store.folder import Failure
from statevec.sweep.assignments import Assignment, Sweep
from statevec.sweep.deaths import death_failure, watched
from statevec.sweep.failures import RETRIES, failure_after_retries, failure_of, joined
from statevec.sweep.scheduling import split_probes
from statevec.sweep.worker_context import working


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector off torch's modules. It would add a fifth to the time that they load in,
    and half a second to each later collection.
    """
    is_first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:  # Later, a model that is not yet freed would stay for good.
            gc.freeze()
        gc.enable()


@ray.remote(max_retries=0)
def train_task(sweep: Sweep, assignment: Assignment, resume_attempt: str | None) -> Failure | None:
    with working(sweep), watched(sweep, assignment.run, assignment.run.key):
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


@ray.remote
def probe_task(sweep: Sweep, assignment: Assignment, label: str, keys: list[str]) -> list[Failure]:
    """Ray begins this again whenever its process dies. Each attempt decides what is still worth trying."""
    task = ray.get_runtime_context().get_task_id()
    deaths = sweep.coordinator.deaths(task)
    if len(outside_probes := [each for each in deaths if not each.score]) > RETRIES:
        return [death_failure(sweep, "the process that loads its model for probing", outside_probes[-1])]
    with working(sweep), watched(sweep, assignment.run, task) as watch:
        with _importing():
            from statevec.sweep.probe import probe
            from statevec.sweep.worker import granted_device

        try:
            with granted_device(assignment.probe) as device:
                return probe(sweep, assignment, device, label, keys, watch, deaths)
        except Exception as error:
            return [failure_of(error)]


def granted_gpu_fault(options: dict[str, Any]) -> str | None:
    """Why torch cannot use the GPU that a task with these options is granted."""
    try:
        return ray.get(_gpu_task.options(**options).remote())
    except ray.exceptions.WorkerCrashedError:
        return "each process that tried it died"


@ray.remote
def _gpu_task() -> str | None:
    with _importing():
        from statevec.sweep.worker import card_fault, granted_card

    return card_fault(granted_card())


def launch_probes(sweep: Sweep, assignment: Assignment) -> list[ray.ObjectRef]:
    """Start the probe tasks of each of a run's checkpoints that is stored already."""
    options = sweep.task_options(assignment.probe)
    # A server is started once for all the probes that it writes for.
    passes = assignment.passes | {name: server.key for name, server in assignment.run.servers.items()}
    return [
        # Each probe has attempts of its own, and so has loading the model.
        probe_task.options(**options, max_retries=(RETRIES + 1) * (len(keys) + 1)).remote(
            sweep, assignment, label, keys
        )
        for label, checkpoint in assignment.run.checkpoints.items()
        if not checkpoint.to_train
        for keys in split_probes(checkpoint.probes, passes, assignment.probe_tasks)
    ]


def probing_failure(probe_tasks: list[ray.ObjectRef]) -> Failure | None:
    """Wait for all of these tasks, and return their failures as one."""
    failures = []
    for task in probe_tasks:
        try:
            failures += ray.get(task)
        except ray.exceptions.RayError as error:
            failures.append(failure_after_retries(error, "a probe task"))
    return joined(failures)
