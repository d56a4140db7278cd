"""A user's commands on a worker: one run of their trainer, or their server for one checkpoint."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch

from statevec.common.errors import StatevecError
from statevec.common.secrets import HIDDEN, HUB_TOKEN, hide_secrets, secrets_in_command, without_secrets
from statevec.model.configuration import saved_model
from statevec.model.engine.prompts import Writer
from statevec.planning.exporting.for_command import write_rows
from statevec.planning.graph import Command, PinnedCommand, Run
from statevec.planning.keys import digest
from statevec.results.store.entries import Entry
from statevec.study.command import filled
from statevec.study.models import Model
from statevec.sweep.assignments import NO_GPU_MASK, Assignment, Sweep
from statevec.sweep.process import run_process, working_folder
from statevec.sweep.worker import local_model, made_on, store_own_scores, stored_model
from statevec.training.command.saved import checkpoint_of
from statevec.training.command.scores import score_checkpoint
from statevec.training.command.start import is_stored_whole, own_folder, save_whole
from statevec.training.job import Job
from statevec.training.schedule import FINAL

_SHORTEST_SECRET = 16


def train_by_command(sweep: Sweep, assignment: Assignment, device: str) -> None:
    """Run the command unless its checkpoint is stored, and then take the held-out scores that are missing."""
    run, location, started = assignment.run, sweep.location(), time.monotonic()
    checkpoint = run.checkpoints[FINAL]
    assert checkpoint.key

    def made() -> dict[str, Any]:
        seconds = round(time.monotonic() - started, 3)
        return made_on(device, assignment.trial) | {"run": run.key, "seconds": seconds}

    def opened(key: str) -> Model:
        return stack.enter_context(stored_model(key, run.model, location))

    with ExitStack() as stack:
        start = opened(run.parents[0].checkpoint) if run.parents else local_model(run.model, location)
        if not checkpoint.stored:
            # It is stored before it is scored, so that no fault in scoring can cost a long training.
            with TemporaryDirectory(prefix="statevec-", ignore_cleanup_errors=True) as scratch:
                folder = _train(sweep, assignment, start, Path(scratch).resolve())
                Entry(location, "checkpoints", checkpoint.key).write_folder(folder, made())
        if checkpoint.own:
            scored = {each.dataset.key: each.dataset for each in checkpoint.own.values()}
            datasets = assignment.with_data(scored.values())
            job = Job(start, run.fine_tune.train, run.seed, datasets, device=device)
            scores = score_checkpoint(job, opened(checkpoint.key))
            store_own_scores(sweep, location, run, FINAL, scores, made())
    sweep.coordinator.advance("train", run.key, 1.0, time.monotonic() - started)


def _train(sweep: Sweep, assignment: Assignment, start: Model, scratch: Path) -> Path:
    """Run the command from `start`, and return the folder of its checked checkpoint."""
    run, maker = assignment.run, assignment.run.maker
    assert isinstance(maker, Command)
    whole = is_stored_whole(start)
    given = own_folder(start) if whole else save_whole(start, run.seed, scratch / "model")
    rows, out = scratch / "rows.jsonl", scratch / "out"
    write_rows(rows, assignment.with_data(maker.datasets), maker.train, run.seed)
    out.mkdir()
    values = {**maker.pinned.settings, "model": given, "data": rows, "seed": run.seed, "out": out}
    arguments = filled(maker.pinned.arguments, values)
    log = _Log(sweep, str(run.name), run.key, maker.pinned)
    keep = partial(log.keep, values)
    try:
        run_process(arguments, working_folder(maker.pinned.files, scratch), _environment(), scratch, keep)
        model = saved_model(given, start)
        folder = checkpoint_of(
            out, model, start if whole and not run.parents else None, scratch, maker.served
        )
    except StatevecError as error:
        raise log.blamed("train.command", error) from None
    remove_secrets(folder, log.secrets | sweep.hub_token.secrets())
    return folder


@contextmanager
def server_of(sweep: Sweep, run: Run, subject: str, server: PinnedCommand, model: Model) -> Iterator[Writer]:
    """A block in which the user's server writes the text of a run's checkpoint, which `subject` names."""
    from statevec.sweep.server import serving

    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()  # What an earlier probe has left on the card.
    log = _Log(sweep, f"server {subject}", digest(run.key, subject, server.key), server)
    try:
        with serving(server, model, run.seed, _environment(), log.keep) as writer:
            yield writer
    except StatevecError as error:
        raise log.blamed("probing.server", error) from None


def remove_secrets(folder: Path, secrets: Iterable[str]) -> None:
    """Take keys out of a checkpoint's text files, since some trainers save their arguments there."""
    # A short one, such as the "dummy" that a mirror takes, may also be a word of the vocabulary.
    long = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
    pattern = re.compile("|".join([*map(re.escape, long), HUB_TOKEN.pattern]).encode())
    for file in (each for each in folder.rglob("*") if each.is_file() and each.suffix != ".safetensors"):
        file.write_bytes(pattern.sub(HIDDEN.encode(), file.read_bytes()))


class _Log:
    """A command's output in the results folder, under a name that a person can find."""

    def __init__(self, sweep: Sweep, subject: str, key: str, command: PinnedCommand) -> None:
        words = re.findall(r"[\w+@%=]+", subject[:150], re.ASCII)
        self.name = f"logs/{'-'.join([*words, key[:8]])}.log"
        self._sweep, self._location, self._stored = sweep, sweep.location(), ""
        self._arguments, self.secrets = command.arguments, secrets_in_command(command.arguments)

    def keep(self, values: Mapping[str, object], output: str) -> None:
        """Store the command, with these values of its placeholders, and its output."""
        first_line = f"$ {shlex.join(filled(without_secrets(self._arguments), values))}\n"
        # The token is asked for each time, which raises once the sweep has ended, and so ends the command.
        text = hide_secrets(first_line + output, self.secrets | self._sweep.hub_token.secrets())
        if text != self._stored:
            self._location.write(self.name, text.encode())
            self._stored = text

    def blamed(self, key: str, error: StatevecError) -> StatevecError:
        """The error as that of this key of the study."""
        where = f"; its log is {self._location.show(self.name)}" if self._stored else ""
        return StatevecError(f"{key}: {hide_secrets(str(error), self.secrets)}{where}")


def _environment() -> dict[str, str]:
    """This worker's environment, in which `python` is statevec's own and only the granted GPUs are seen."""
    return {name: value for name, value in os.environ.items() if name != NO_GPU_MASK} | {
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, ray.get_gpu_ids())),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "PYTHONUNBUFFERED": "1",
    }
