"""Probing one checkpoint on a worker, and writing each score as soon as it is known."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing, suppress

import ray

from statevec.common.errors import StatevecError
from statevec.common.metrics import Score
from statevec.model.releasing import releasing_models
from statevec.probes.measure import measure, written_by
from statevec.results.store.entries import Entry
from statevec.results.store.folder import Failure
from statevec.results.store.scores import save_scores
from statevec.study.models import Model
from statevec.sweep.activities import Activity
from statevec.sweep.assignments import Assignment, Sweep
from statevec.sweep.command import server_of
from statevec.sweep.coordinator import Metrics, score_values
from statevec.sweep.deaths import Watch, probe_given_up
from statevec.sweep.failures import failure_of
from statevec.sweep.grading import grade
from statevec.sweep.worker import card_fault, local_model, made_on, stored_model
from statevec.training.schedule import FINAL


def probe(
    sweep: Sweep,
    assignment: Assignment,
    device: str,
    label: str,
    keys: list[str],
    watch: Watch,
    deaths: Sequence[Activity],
) -> list[Failure]:
    """Compute these scores, and return the failures. A probe that fails does not stop the others.

    `deaths` says what each earlier attempt of this task was doing when its process died.
    """
    run, checkpoint, location = assignment.run, assignment.run.checkpoints[label], sweep.location()
    left = {
        key: ray.get(assignment.inputs[checkpoint.probes[key]])
        for key in keys
        if not Entry(location, "scores", key).is_whole(content=True)
    }
    died = {key: [each for each in deaths if each.score == key] for key in left}
    failures = []
    for key in filter(died.get, died):
        if failure := probe_given_up(sweep, run, left[key].name, died[key]):
            failures.append(failure)
            del left[key]
    if not left:
        return failures
    since = time.monotonic()
    subject = str(run.name) + ("" if label == FINAL else f" at {label}")

    servers = {key: run.servers.get(checkpoint.probes[key]) for key in left}

    def measured(model: Model, batch: list[str]) -> Generator[tuple[int, list[Score]]]:
        def starting(index: int) -> None:
            watch.begin(f"probe {probes[index].name} of {subject}", batch[index])

        probes = [left[key] for key in batch]
        watch.begin("loading")
        if not (server := servers[batch[0]]):
            yield from measure(model, run.seed, probes, device, starting)
            return
        with server_of(sweep, run, subject, server, model) as writer:
            for index, each in enumerate(probes):
                starting(index)
                yield index, written_by(writer, each)

    @releasing_models
    def score(model: Model, batch: list[str]) -> None:
        with closing(measured(model, batch)) as found:
            store(batch, found)

    def store(batch: list[str], found: Iterable[tuple[int, list[Score]]]) -> None:
        nonlocal since
        for index, scores in found:
            watch.begin("storing")
            key, seconds = batch[index], time.monotonic() - since
            made = made_on(device, assignment.probe) | {"run": run.key, "seconds": round(seconds, 3)}
            save_scores(location, key, scores, made)
            sweep.coordinator.advance("probe", key, 1.0, seconds)
            values = score_values(left[key].name, scores)
            for grading in checkpoint.gradings.values():
                # If a check fails here, the driver tries it again and reports the cause.
                with suppress(StatevecError):
                    if grading.answers == key and not grading.grader.judge:
                        values |= score_values(grading.grader.probe, grade(grading, location))
            sweep.coordinator.add_metrics(run.key, Metrics(run.step_number(label), values))
            del left[key]
            since = time.monotonic()

    with ExitStack() as stack:
        if checkpoint.key:
            model = stack.enter_context(stored_model(checkpoint.key, run.model, location))
        else:
            model = local_model(run.model, location)
        # Together first, since they share a server, or the model and some passes. Then one by one for what
        # is left, and last of all those during which a process has died.
        together: dict[str, list[str]] = {}
        for key in (key for key in left if not died[key]):
            together.setdefault(server.key if (server := servers[key]) else "", []).append(key)
        shared = [batch for batch in together.values() if len(batch) > 1]
        alone = [[key] for key in sorted(left, key=lambda key: len(died[key]))]
        for batch in [*shared, *alone]:
            try:
                if batch[0] in left:
                    score(model, batch)
            except Exception as error:
                if device != "cpu":
                    # If the error has cost this process its GPU, another process takes the other probes.
                    card_fault(int(device.removeprefix("cuda:")))
                if len(batch) == 1:
                    failures.append(failure_of(error, f"probe {left[batch[0]].name}: "))
    return failures
