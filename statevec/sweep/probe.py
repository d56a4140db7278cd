"""Probing one checkpoint on a worker, and writing each score as soon as it is known."""

import time
from contextlib import ExitStack

import ray

from statevec.probes.measure import measure
from statevec.store.entries import Entry
from statevec.store.folder import Failure
from statevec.store.scores import save_scores
from statevec.study.models import Model
from statevec.sweep.assignments import Assignment, Sweep
from statevec.sweep.coordinator import Metrics, score_values
from statevec.sweep.failures import failure_of
from statevec.sweep.worker import local_model, made_on, stored_checkpoint


def probe(sweep: Sweep, assignment: Assignment, device: str, label: str, keys: list[str]) -> Failure | None:
    """Compute these scores, and return the first failure. A probe that fails does not stop the others."""
    run, checkpoint, location = assignment.run, assignment.run.checkpoints[label], sweep.location()
    left = {
        key: ray.get(assignment.inputs[checkpoint.probes[key]])
        for key in keys
        if not Entry(location, "scores", key).is_whole(content=True)
    }
    if not left:
        return None
    since = time.monotonic()

    def score(model: Model, batch: list[str]) -> None:
        nonlocal since
        for index, scores in measure(model, run.seed, [left[key] for key in batch], device):
            key, seconds = batch[index], time.monotonic() - since
            made = made_on(device, assignment.probe) | {"run": run.key, "seconds": round(seconds, 3)}
            save_scores(location, key, scores, made)
            sweep.coordinator.advance("probe", key, 1.0, seconds)
            values = score_values(left[key].name, scores)
            sweep.coordinator.add_metrics(run.key, Metrics(run.step_number(label), values))
            del left[key]
            since = time.monotonic()

    with ExitStack() as stack:
        if checkpoint.key:
            folder = stack.enter_context(stored_checkpoint(checkpoint.key, run.model, location))
            model = Model(path=str(folder), trust_remote_code=run.model.settings.trust_remote_code)
        else:
            model = local_model(run.model, location)
        failures = []
        # All together first, since they share the model and some passes. Then one by one, for what is left.
        for batch in [list(left), *([key] for key in left if len(left) > 1)]:
            try:
                if batch[0] in left:
                    score(model, batch)
            except Exception as error:
                if len(batch) == 1:
                    failures.append(failure_of(error, f"probe {left[batch[0]].name}: "))
    return next(iter(failures), None)
