"""A Tune trial: one run from its first step to its last score.

The trial itself is a small process beside the driver, which outlives any worker node. It hands training and
probing to the same warm workers, so neither can starve the other, and it ends only when its checkpoints are
probed, so they do not pile up.
"""

from contextlib import suppress
from typing import Any

import ray

from statevec.planning.keys import resume_key
from statevec.planning.runs import Run
from statevec.store.entries import Damaged, Entry
from statevec.store.location import Location
from statevec.sweep.orders import Order, Sweep, failure_of
from statevec.sweep.tasks import RETRIES, Failure, died, first_failure, launch_probes, record, train_task
from statevec.training.schedule import step_of


def run_trial(config: dict[str, str], sweep: Sweep, desk: Any) -> None:
    """Tune starts a trial again when its process dies. An exception would only be raised again."""
    order = ray.get(desk.begin.remote(config["run"]))
    try:
        _carry_out(sweep, order, desk, sweep.location())
    except Exception as error:
        record(Location.at(sweep.out), desk, order.run.key, failure_of(error))
    ray.get(desk.end.remote(order.run.key))


def _carry_out(sweep: Sweep, order: Order, desk: Any, location: Location) -> None:
    failure = _train(sweep, order, desk, location)
    # A run that diverged late still has its earlier steps to probe.
    in_probing = first_failure(launch_probes(sweep, order.still_to_do(location), desk))
    if failure := failure or in_probing:
        record(location, desk, order.run.key, failure)
    if not sweep.keep_checkpoints:
        unprobed = order.still_to_do(location).run.steps
        for label, step in order.run.steps.items():
            if step.checkpoint and not step.teaches and label not in unprobed:
                Entry(location, "checkpoints", step.checkpoint).delete()


def _train(sweep: Sweep, order: Order, desk: Any, location: Location) -> Failure | None:
    workers, teacher = order.run.resources.trial.processes, order.run.teacher
    point = Entry(location, "resume", resume_key(order.run.key, workers))
    deaths, furthest = 0, 0
    while (left := order.still_to_do(location)).run.to_train:
        if teacher and not Entry(location, "checkpoints", teacher.checkpoint).is_whole(content=False):
            return {
                "cause": "its teacher's checkpoint is missing: the teacher failed, or its files were damaged"
            }
        attempt, step = _resume_point(point, left.run)
        if step > furthest:
            deaths, furthest = 0, step  # A long run may lose any number of nodes while it gets further.
        try:
            if workers == 1:
                task = train_task.options(**sweep.task_options(order.trial))
                failure = ray.get(task.remote(sweep, left, desk, attempt))
            else:
                from statevec.sweep.group import train_in_group

                failure = train_in_group(sweep, left, desk, attempt)
        except ray.exceptions.RayError as error:
            if (deaths := deaths + 1) > RETRIES:
                return died(error, "its worker")
            continue
        if failure:
            return failure
        break
    point.delete()
    return None


def _resume_point(point: Entry, run: Run) -> tuple[str | None, int]:
    """The stored point's attempt and step, if it lies before every step that is still wanted."""
    first = min(step_of(label, [part.examples for part in run.datasets], run.train) for label in run.to_train)
    with suppress(Damaged):
        if (manifest := point.manifest()) and manifest.made["step"] < first:
            return manifest.attempt, manifest.made["step"]
    return None, 0
