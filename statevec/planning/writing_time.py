"""The time that a model takes to write a probe's answers, from two short samples on this machine."""

import time
from collections.abc import Sequence
from dataclasses import replace

from statevec.model.engine.generation import MOST_ROWS, generate
from statevec.model.engine.prompts import Prompt
from statevec.model.loading import load_network
from statevec.study.models import Model

_SAMPLE_PROMPTS, _SAMPLE_TOKENS, _TIMED_TOKENS = 4, 16, 4


def writing_seconds(model: Model, prompts: Sequence[Prompt], precision: str, device: str) -> float:
    """The seconds for the new tokens. An answer that outlasts its sample is taken to reach its limit."""
    network = load_network(model, lm_head="causal", device=device)
    sample = prompts[:: -(-len(prompts) // _SAMPLE_PROMPTS)]
    shortened = [replace(each, max_new_tokens=min(each.max_new_tokens, _SAMPLE_TOKENS)) for each in sample]
    answers = zip(sample, generate(network, shortened, precision), strict=True)
    mean = sum(each.max_new_tokens if new.cut_off else len(new.ids) for each, new in answers) / len(sample)
    # A step's time depends on how full the batch is. Prompts of one token cost no more than a step.
    batch = [Prompt([row], _TIMED_TOKENS) for row in range(min(len(prompts), MOST_ROWS[network.device.type]))]
    began = time.perf_counter()
    tokens = sum(len(each.ids) for each in generate(network, batch, precision))
    return (time.perf_counter() - began) / tokens * mean * len(prompts)
