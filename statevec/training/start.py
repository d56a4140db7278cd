"""A run's learner before its first step: which weights it has, and which of them it trains."""

from functools import partial

import torch
from safetensors.torch import load_file

from statevec.model.configuration import saved_model
from statevec.model.loading import load_network
from statevec.model.parts import is_multimodal, text_paths
from statevec.model.weight_files import save_weights
from statevec.training.checkpoint import HEAD_WEIGHTS
from statevec.training.heads import new_heads
from statevec.training.job import Job
from statevec.training.learner import Learner
from statevec.training.lora import attach_lora


def new_learner(job: Job, device: torch.device) -> Learner:
    """The learner with which a run starts, with only the weights that it trains unfrozen."""
    train, model, start = job.train, job.model, job.parents.get("earlier stage")
    if start and not train.lora:
        model = saved_model(start, model)
    needed = next(filter(None, (each.data.declaration.lm_head for each in job.datasets)), None)
    # A language-model head that no dataset trains is still kept, since a probe may read it.
    network = load_network(
        model,
        seed=job.seed,
        lm_head=needed or "any",
        dropout=train.dropout,
        device=device,
        frozen_bf16=train.holds_base_in_bf16,
    )
    learner = Learner(network, new_heads(job, network.width), train)
    if start:
        # A dataset that is new in this stage has no head there, and keeps the one that the seed drew.
        learner.heads.load_state_dict(load_file(start / HEAD_WEIGHTS), strict=False)
    learner.dataset_settings = {each.head: each.settings for each in (*job.earlier, *job.datasets)}
    learner.save_network = partial(save_weights, network, model)
    if is_multimodal(network.module.config):
        network.module.requires_grad_(False)
        for path in text_paths(network.module):
            network.module.get_submodule(path).requires_grad_(True)
    if train.freeze_encoder:
        network.module.requires_grad_(False)
    elif train.lora:
        learner.save_network = attach_lora(network.module, job.model, train.lora, job.seed, start)
    return learner.train()
