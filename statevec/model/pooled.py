"""BERT's self-attention at one token of each sentence, without a key or a value for any token.

A query's product with the key `W h + b` is `(W'q) . h` plus a constant, which the softmax ignores. And a
weighted mean of the values `V h + c` is `V` times the mean of `h`, plus `c`. So each of the three matrices
multiplies one row for each sentence, where it would multiply one for each token.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from statevec.model import kernels
from statevec.model.attention import Packing
from statevec.model.tokens import offsets_of


def suits(attention: Any, hidden: Tensor, packing: Packing) -> bool:
    """Whether `context_at` is right and worthwhile here.

    It has no dropout, would read the weights past any adapter, and pads every sentence to the longest.
    """
    return (
        kernels.is_fp32_on_cpu(hidden)
        and not (torch.is_grad_enabled() or attention.training or attention.is_causal)
        and type(attention.key) is type(attention.value) is kernels.Linear
        and attention.key.weight.dtype == hidden.dtype
        and len(packing.lengths) * packing.longest <= 4 * len(hidden)
    )


def context_at(attention: Any, hidden: Tensor, at: Tensor, packing: Packing) -> Tensor:
    """Attention's output at the tokens `at`, one of each sentence in order. `hidden` is [tokens, width]."""
    by_head = (attention.num_attention_heads, attention.attention_head_size)
    keys, values = (layer.weight.unflatten(0, by_head) for layer in (attention.key, attention.value))
    queries = (attention.query(hidden[at]) * attention.scaling).unflatten(1, by_head)

    steps = np.arange(packing.longest)
    real = steps < packing.lengths[:, None]
    places = offsets_of(packing.lengths)[:-1, None] + steps * real
    rows = hidden.index_select(0, torch.from_numpy(places.ravel())).unflatten(0, real.shape)
    scores = torch.einsum("shd,hdw->shw", queries, keys) @ rows.mT
    means = scores.masked_fill(torch.from_numpy(~real[:, None]), -torch.inf).softmax(-1) @ rows
    return torch.einsum("shw,hdw->shd", means, values).flatten(1) + attention.value.bias
