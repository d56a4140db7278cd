"""One fine-tune on a worker, with all that it saves going to the results folder."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import ray

from statevec.planning.keys import resume_key
from statevec.store.entries import Damaged, Entry
from statevec.store.scores import save_scores
from statevec.sweep.orders import Order, Sweep
from statevec.sweep.worker import local_model, made_on, stored_checkpoint
from statevec.training.evaluate import Scores
from statevec.training.job import Job, RunDataset
from statevec.training.loop import fine_tune

_REPORT_SECONDS = 3.0


def train(sweep: Sweep, order: Order, desk: Any, device: str, resume_attempt: str | None) -> None:
    """`resume_attempt` names the point to go on from, so that all the workers of a run take the same one."""
    run, location, workers = order.run, sweep.location(), order.run.resources.trial.processes
    point = Entry(location, "resume", resume_key(run.key, workers))
    started = reported = time.monotonic()
    reached, first = 0, None

    def made() -> dict[str, Any]:
        seconds = round(time.monotonic() - started, 3)
        return made_on(device, order.trial, workers) | {
            "run": run.key,
            "seconds": seconds,
            "from_step": first,
        }

    def on_step_saved(label: str, folder: Path, scores: Scores) -> None:
        step = run.steps[label]
        # The scores go first: a checkpoint without them would have to be trained again.
        for key, (part, split) in step.own.items():
            save_scores(location, key, scores[part][split], made())
        if step.checkpoint and (sweep.keep_checkpoints or step.probes or step.teaches):
            checkpoint = Entry(location, "checkpoints", step.checkpoint)
            if not checkpoint.is_whole(content=False):
                checkpoint.write_folder(folder, made())

    def on_progress(step: int, last: int) -> None:
        nonlocal reached, first, reported
        reached, first = step, step - 1 if first is None else first
        if step == last or time.monotonic() - reported >= _REPORT_SECONDS:
            desk.advance.remote("train", run.key, step / last, time.monotonic() - reported)
            reported = time.monotonic()

    def on_resume_point(folder: Path) -> None:
        earlier = None
        with suppress(Damaged):
            earlier = point.manifest()
        point.write_folder(folder, made() | {"step": reached})
        if earlier:
            location.delete(f"{point.folder}/{earlier.attempt}")

    with ExitStack() as stack:
        teacher = resume_from = None
        if run.teacher:
            teacher = stack.enter_context(
                stored_checkpoint(run.teacher.checkpoint, run.teacher.model, location)
            )
        if resume_attempt:
            resume_from = stack.enter_context(point.on_disk())
            if resume_from.name != resume_attempt:
                raise Damaged("another driver has replaced this run's resume point")
        job = Job(
            model=local_model(run.model, location),
            train=run.train,
            seed=run.seed,
            datasets=tuple(
                RunDataset(part.key, ray.get(order.inputs[part.input]), part.settings, part.examples)
                for part in run.datasets
            ),
            steps=run.to_train,
            teacher=teacher,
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
