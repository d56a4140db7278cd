"""One fine-tune on a worker, with all that it saves going to the results folder."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from statevec.planning.graph import Command
from statevec.planning.keys import resume_key
from statevec.results.store.entries import Damaged, Entry
from statevec.sweep.assignments import Assignment, Sweep
from statevec.sweep.command import train_by_command
from statevec.sweep.coordinator import Metrics
from statevec.sweep.worker import local_model, made_on, store_own_scores, stored_checkpoint
from statevec.training.evaluate import Scores
from statevec.training.job import Job
from statevec.training.loop import fine_tune

_REPORT_SECONDS = 3.0


def train(sweep: Sweep, assignment: Assignment, device: str, resume_attempt: str | None) -> None:
    """Train a run's missing checkpoints.

    `resume_attempt` names the point to go on from, so that all the workers of a run take the same one.
    """
    if isinstance(assignment.run.maker, Command):
        return train_by_command(sweep, assignment, device)
    run, location, coordinator = assignment.run, sweep.location(), sweep.coordinator
    workers = run.resources.trial.processes
    point = Entry(location, "resume", resume_key(run.key, workers))
    started = reported = time.monotonic()
    reached, first, losses_reported = 0, None, 0

    def made() -> dict[str, Any]:
        seconds = round(time.monotonic() - started, 3)
        return made_on(device, assignment.trial, workers) | {
            "run": run.key,
            "seconds": seconds,
            "from_step": first,
        }

    def on_step_saved(label: str, folder: Path, scores: Scores) -> None:
        checkpoint = run.checkpoints[label]
        # The scores go first: a checkpoint without them would have to be trained again.
        store_own_scores(sweep, location, run, label, scores, made())
        if checkpoint.key and (sweep.keep_checkpoints or checkpoint.probes or checkpoint.has_children):
            entry = Entry(location, "checkpoints", checkpoint.key)
            if not entry.is_whole(content=False):
                entry.write_folder(folder, made())

    def on_progress(step: int, last: int, losses: Sequence[float]) -> None:
        nonlocal reached, first, reported, losses_reported
        reached, first = step, step - 1 if first is None else first
        if step == last or time.monotonic() - reported >= _REPORT_SECONDS:
            coordinator.advance("train", run.key, step / last, time.monotonic() - reported)
            if latest := losses[max(first, losses_reported) :]:
                coordinator.add_metrics(run.key, Metrics(len(losses), {"loss": fmean(latest)}))
            reported, losses_reported = time.monotonic(), len(losses)

    def on_resume_point(folder: Path) -> None:
        earlier = None
        with suppress(Damaged):
            earlier = point.manifest()
        point.write_folder(folder, made() | {"step": reached})
        if earlier:
            location.delete(f"{point.folder}/{earlier.attempt}")

    with ExitStack() as stack:
        parents = {
            parent.role: stack.enter_context(stored_checkpoint(parent.checkpoint, parent.model, location))
            for parent in run.parents
        }
        resume_from = stack.enter_context(point.on_disk()) if resume_attempt else None
        if resume_from and resume_from.name != resume_attempt:
            raise Damaged("another driver has replaced this run's resume point")
        job = Job(
            model=local_model(run.model, location),
            train=run.fine_tune.train,
            seed=run.seed,
            datasets=assignment.with_data(run.fine_tune.datasets),
            steps=run.to_train,
            parents=parents,
            earlier=assignment.with_data(run.fine_tune.earlier),
            device=device,
            workers=workers,
            resume_seconds=run.resources.resume_seconds,
        )
        fine_tune(
            job,
            on_step_saved=on_step_saved,
            on_progress=on_progress,
            on_resume_point=on_resume_point,
            resume_from=resume_from,
        )
