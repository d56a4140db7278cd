"""The keys and values of a batch of answers in progress, and attention over them.

The prefix that all rows share is held once, and all their queries meet it in one matrix product.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from statevec.model.attention import on_device
from statevec.model.engine.prefill import KeysAndValues
from statevec.model.forward import cached_states
from statevec.model.network import Network
from statevec.model.tokens import Indices


class DecodingCache:
    """A shared prefix, and at most `rows` sequences that go on from it for at most `room` tokens each.

    It is held in fp32 whatever the precision, since bf16 would round the attention scores themselves.
    """

    def __init__(self, network: Network, prefix: KeysAndValues, rows: int, room: int) -> None:
        self._network = network
        self._prefix = {module: pairs.float() for module, pairs in prefix.items()}
        self._shared = next(iter(prefix.values())).shape[2]
        self._own = {
            module: pairs.new_zeros(2, rows, pairs.shape[1], room, pairs.shape[3])
            for module, pairs in self._prefix.items()
        }
        self._lengths: list[int] = []

    def add(self, cache: KeysAndValues, tokens: Tensor) -> None:
        """Add a last row, from those tokens of `cache` that follow the shared prefix."""
        for module, own in self._own.items():
            own[:, len(self._lengths), :, : len(tokens)] = cache[module].index_select(2, tokens)
        self._lengths.append(len(tokens))

    def remove(self, row: int) -> None:
        """Remove a row, and put the last one in its place."""
        length, last = self._lengths.pop(), len(self._lengths)
        if row < last:
            self._lengths[row] = length
            for own in self._own.values():
                own[:, row, :, :length] = own[:, last, :, :length]

    def step(self, tokens: Indices) -> Tensor:
        """Append a token to each row, and return the last layer at those tokens."""
        lengths, device = np.array(self._lengths), self._network.device
        self._rows, self._places = on_device(np.stack([np.arange(len(lengths)), lengths]), device)
        self._longest = int(lengths.max()) + 1
        self._masks: dict[int | None, Tensor] = {}
        self._lengths = (lengths + 1).tolist()
        return cached_states(self._network, tokens, self._shared + lengths, self)

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        rows, heads, width = key.shape
        own = self._own[module]
        own[:, self._rows, :, self._places] = torch.stack([key, value], dim=1).float()
        (keys, values), (shared_keys, shared_values) = own[:, :rows, :, : self._longest], self._prefix[module]

        def with_shared(each_row: Tensor, shared: Tensor) -> Tensor:
            product = each_row.transpose(0, 1).flatten(1, 2) @ shared
            return product.unflatten(1, (rows, each_row.shape[2])).transpose(0, 1)

        with torch.autocast(query.device.type, enabled=False):
            grouped = query.float().unflatten(1, (heads, -1)) * (scale or width**-0.5)
            scores = torch.cat([with_shared(grouped, shared_keys.mT), grouped @ keys.mT], dim=3)
            on_shared, on_own = scores.add_(self._mask(window)).softmax(3).tensor_split([self._shared], dim=3)
            output = on_own @ values + with_shared(on_shared, shared_values)
        return output.flatten(1, 2).to(value.dtype)

    def _mask(self, window: int | None) -> Tensor:
        if window not in self._masks:
            places = torch.arange(-self._shared, self._longest, device=self._places.device)
            back = self._places[:, None, None, None] - places
            seen = back >= 0 if window is None else (back >= 0) & (back < window)
            self._masks[window] = torch.where(seen, 0.0, -torch.inf)
        return self._masks[window]
