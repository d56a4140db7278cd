"""The training loop, for every objective and any number of workers."""

import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState

from statevec.common.errors import StatevecError
from statevec.model.releasing import releasing_models
from statevec.training.checkpoint import check_weights, write_checkpoint
from statevec.training.draws import batches, draw
from statevec.training.evaluate import Scores, dev_losses, held_out_scores
from statevec.training.job import Job
from statevec.training.progress import Progress
from statevec.training.reference import with_reference
from statevec.training.resume import read_point, write_point
from statevec.training.schedule import FINAL, learning_rate, step_of, total_steps
from statevec.training.sections import mean_weight, sections_of
from statevec.training.start import new_learner
from statevec.training.step import adamw, backward, update
from statevec.training.teacher import with_teacher

# Reading a loss makes the host wait for a GPU, so a run there may go this many steps before a NaN is seen.
GPU_STEPS_UNREAD = 100


@releasing_models
def fine_tune(
    job: Job,
    *,
    on_step_saved: Callable[[str, Path, Scores], None],
    on_progress: Callable[[int, int, Sequence[float]], None] | None = None,
    on_resume_point: Callable[[Path], None] | None = None,
    resume_from: Path | None = None,
) -> None:
    """Train until the last of `job.steps`. Every worker calls this, and only the first calls back.

    `on_progress` is given the step, the last step, and the losses that have been read from the device so far.
    A folder given to a callback is removed when the callback returns. Each of `job.steps` is always
    saved, so to gain from `resume_from`, leave out the steps that were saved before it.
    """
    train, sizes = job.train, job.sizes
    total = total_steps(sizes, train)
    # `final` comes last, since saving it may put an earlier step's weights back.
    due = {label: step_of(label, sizes, train) for label in sorted(job.steps, key=FINAL.__eq__)}
    first, last = min(due.values()), max(due.values())

    accelerator = accelerator_for(job)
    drawn = [draw(each, job.seed) for each in job.datasets]
    if train.distil:
        drawn = with_teacher(job, drawn, accelerator.device)
    learner = new_learner(job, accelerator.device)
    job, drawn = with_reference(accelerator, learner, job, drawn)
    weights = learner.trainable()
    optimiser = adamw(weights.values(), train)
    progress = read_point(resume_from, learner, optimiser, first) if resume_from else Progress()
    parallel = accelerator.prepare(learner)

    def save(label: str) -> None:
        step = progress.step
        if label == FINAL and progress.best_weights:
            step = progress.best_step
            learner.load_state_dict(progress.best_weights, strict=False)
        check_weights(learner, step)
        scores = held_out_scores(accelerator, learner, job)
        if accelerator.is_main_process:
            with TemporaryDirectory(prefix="statevec-") as folder:
                write_checkpoint(Path(folder), learner, job, progress, step)
                on_step_saved(label, Path(folder), scores)

    last_point = time.monotonic()
    group_of = {dataset: number for number, group in enumerate(job.groups) for dataset in group}
    for batch in itertools.islice(batches(job.datasets, train, job.seed), progress.step, last):
        step = progress.step + 1
        sections = sections_of(batch, job, drawn, learner.network.tokenizer)
        loss = backward(accelerator, parallel, learner, sections, batch.seed)
        update(optimiser, learning_rate(step, total, train), train.clip, mean_weight(sections))
        progress.record(group_of[batch.datasets[0]], len(batch.indices), loss)

        labels = [label for label, at in due.items() if at == step]
        looks = train.select != "last" and (step % train.select_every == 0 or step == total)
        if labels or looks or job.device == "cpu" or step % GPU_STEPS_UNREAD == 0:
            progress.read_losses()
        if looks:
            by_dev = train.select == "dev_loss"
            losses = dev_losses(accelerator, learner, job) if by_dev else progress.train_losses(job)
            progress.keep_if_best(job, losses, weights)
        for label in labels:
            save(label)

        if not accelerator.is_main_process:
            continue
        if on_progress:
            on_progress(step, last, progress.losses)
        if on_resume_point and step < last and time.monotonic() - last_point >= job.resume_seconds:
            progress.read_losses()
            with TemporaryDirectory(prefix="statevec-") as folder:
                write_point(Path(folder), learner, optimiser, progress)
                on_resume_point(Path(folder))
            last_point = time.monotonic()


def accelerator_for(job: Job) -> Accelerator:
    # accelerate keeps its settings for the life of the process, and a worker goes from run to run.
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator(
        cpu=job.device == "cpu",
        # The learner has its own autocast. accelerate's would tie it into a cycle that outlives the run.
        mixed_precision="no",
        # Otherwise a variable in the user's shell could compile the learner, and switch TF32 on.
        dynamo_backend="no",
        # A batch uses only its own datasets' heads.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
    if accelerator.num_processes != job.workers:
        raise StatevecError(
            f"this run needs {job.workers} workers, but its process group has {accelerator.num_processes}; "
            "start every worker with RANK, LOCAL_RANK and WORLD_SIZE set"
        )
    if not job.device.startswith(accelerator.device.type):
        raise StatevecError(f"this run needs {job.device}, but its worker has only {accelerator.device.type}")
    return accelerator
