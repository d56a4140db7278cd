"""Probing one checkpoint on a worker, and writing each score as soon as it is known."""

import time
from contextlib import ExitStack
from typing import Any

import ray

from statevec.probes.measure import measure
from statevec.store.entries import Entry
from statevec.store.scores import save_scores
from statevec.study.models import Model
from statevec.sweep.orders import Order, Sweep, failure_of
from statevec.sweep.worker import local_model, made_on, stored_checkpoint


def probe(
    sweep: Sweep, order: Order, desk: Any, device: str, label: str, keys: list[str]
) -> dict[str, str] | None:
    """Returns the first failure, if there is one. A probe that fails does not stop the others."""
    run, step, location = order.run, order.run.steps[label], sweep.location()
    left = {
        key: ray.get(order.inputs[step.probes[key]])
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
            made = made_on(device, order.probe) | {"run": run.key, "seconds": round(seconds, 3)}
            save_scores(location, key, scores, made)
            desk.advance.remote("probe", key, 1.0, seconds)
            del left[key]
            since = time.monotonic()

    with ExitStack() as stack:
        if step.checkpoint:
            folder = stack.enter_context(stored_checkpoint(step.checkpoint, run.model, location))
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
