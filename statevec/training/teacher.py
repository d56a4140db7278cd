"""A teacher's outputs for distillation. They never change, so they are computed once, before training."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from statevec.common.errors import InputError
from statevec.model.configuration import saved_model
from statevec.model.loading import load_network
from statevec.training.checkpoint import HEAD_WEIGHTS, HEADS
from statevec.training.examples import Examples
from statevec.training.heads import new_heads
from statevec.training.job import Job
from statevec.training.learner import Learner
from statevec.training.losses import predict
from statevec.training.prepare import check_teacher


def with_teacher(job: Job, drawn: Sequence[Examples], device: torch.device) -> list[Examples]:
    """Each dataset's drawn examples, with the teacher's logits."""
    teacher = _load_teacher(job, job.parents["teacher"], device)
    taught = []
    for dataset, examples in zip(job.datasets, drawn, strict=True):
        outputs = {
            level: np.zeros((len(examples.targets[level]), len(classes)), dtype=np.float32)
            for level, classes in dataset.data.classes.items()
        }
        for level, rows, logits in predict(teacher, dataset.head, examples, np.arange(len(examples))):
            outputs[level][rows] = logits.cpu().numpy()
        taught.append(replace(examples, teacher=outputs))
    return taught


def _load_teacher(job: Job, folder: Path, device: torch.device) -> Learner:
    model = saved_model(folder, job.model)
    check_teacher(job.model, model)
    described = json.loads((folder / HEADS).read_text())
    if any(each.head not in described["classes"] for each in job.datasets):
        raise InputError(
            "train.distil: the teacher was trained on other data; "
            "give both variants the same datasets, with the same `shuffle_labels`"
        )
    network = load_network(model, device=device)
    heads = new_heads(job, network.width)
    heads.load_state_dict(load_file(folder / HEAD_WEIGHTS), strict=False)
    return Learner(network, heads, job.train.model_copy(update={"intent_head": described["intent_head"]}))
