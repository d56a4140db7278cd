"""Seeded sampling by the Gumbel-max trick: the likeliest token, after noise was added to the logits.

A token's noise depends only on its prompt's seed and its place in the answer. So a sample is the same in any
batch and on any device, and two checkpoints that nearly agree write nearly the same samples.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from statevec.model.attention import on_device
from statevec.model.engine.prompts import Prompt

_WINDOWS = 2**22


class Sampler:
    """The source of the noise that is added to logits.

    Drawing it for each row would take a generator each, so a row takes a random window of one fixed table.
    """

    def __init__(self) -> None:
        self._windows: Tensor | None = None

    def perturbed(self, logits: Tensor, prompts: Sequence[Prompt], places: Sequence[int]) -> Tensor:
        """Logits whose greatest is a draw at each prompt's temperature. `places` count the tokens written."""
        if not any(prompt.temperature for prompt in prompts):
            return logits
        if self._windows is None:
            table = torch.from_numpy(_noise(logits.shape[1])).to(logits.device)
            self._windows = table.unfold(0, logits.shape[1], 1)
        entropy = ([prompt.seed, place] for prompt, place in zip(prompts, places, strict=True))
        starts = np.array([int(np.random.SeedSequence(each).generate_state(1)[0]) for each in entropy])
        scales = torch.tensor([[prompt.temperature] for prompt in prompts], dtype=torch.float32)
        noise = self._windows[on_device(starts % _WINDOWS, logits.device)]
        return noise.mul_(scales.to(logits.device)).add_(logits)


@cache
def _noise(vocabulary: int) -> NDArray[np.float32]:
    # Of NumPy's generators, only this one promises the same stream in every release.
    return np.random.RandomState(0).gumbel(size=_WINDOWS + vocabulary).astype(np.float32)
