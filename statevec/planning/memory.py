"""The device memory that some work needs. This imports torch, and reads no weights."""

from functools import cache
from typing import Any

from statevec.model.architectures import ARCHITECTURES
from statevec.model.configuration import is_decoder, load_config, text_config
from statevec.model.loading import outline
from statevec.model.network import MissingHead
from statevec.planning.graph import Command, Run
from statevec.planning.prepare import Prepared
from statevec.planning.work import Work
from statevec.probes.measure import holds_in_bf16
from statevec.training.memory import MemoryNeeded, largest_part, training_memory, weight_bytes


def memory_needed(work: Work, prepared: Prepared) -> tuple[MemoryNeeded | None, float]:
    """What the largest run needs on each of its devices, and the bytes of the largest model that is probed.

    A user's own trainer is left out, since nothing is known of it.
    """
    models = {run.model.shape: run.model.settings for run in work.runs}

    @cache
    def module(shape: str) -> Any:
        try:
            return outline(models[shape], "causal" if is_decoder(load_config(models[shape])) else "masked")
        except MissingHead:
            return outline(models[shape])

    def training(run: Run, dataset: str) -> MemoryNeeded:
        model, train, data = module(run.model.shape), run.fine_tune.train, prepared.datasets[dataset]
        workers, padded = (
            run.resources.trial.processes,
            text_config(model.config).model_type not in ARCHITECTURES,
        )
        part = largest_part(
            data.train, train, workers, padded=padded, predicts=bool(data.declaration.lm_head)
        )
        return training_memory(model, train, part, workers)

    # A batch has one dataset, so runs differ only in which datasets they have.
    distinct = {
        (each.input, run.fine_tune.train, run.resources.trial.processes): (run, each.input)
        for run in work.trainings
        if not isinstance(run.maker, Command)
        for each in run.fine_tune.datasets
    }
    probed = {
        (run.model.shape, holds_in_bf16([prepared.probes[name] for name in checkpoint.probes.values()]))
        for run in work.runs
        for checkpoint in run.checkpoints.values()
        if checkpoint.probes
    }
    return (
        max((training(*each) for each in distinct.values()), key=lambda needed: needed.total, default=None),
        max((weight_bytes(module(shape), held) for shape, held in probed), default=0.0),
    )
