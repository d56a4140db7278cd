"""The forward and backward pass of training as CUDA graphs.

A small batch keeps a GPU busy for less time than Python takes to launch its thousand kernels. A graph
launches them all at once, but only at fixed shapes, so a batch is filled up to one of a few sizes with
sentences that nothing reads and that therefore have no gradient.
"""

import gc
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from statevec.model.architectures import Row
from statevec.model.attention import Packing, has_flash, on_device
from statevec.model.forward import hidden_states, packed_columns, packed_states
from statevec.model.network import Network
from statevec.model.tokens import Indices, Tokens, offsets_of

TOKEN_STEP = 512
LENGTH_STEP = 128
SENTENCE_STEP = 32
# Tokens times width times depth. A larger batch is not held up by launches, and its graph is costly to keep.
MOST_ACTIVATIONS = 40_000_000


@dataclass(frozen=True)
class Shape:
    """What a graph fixes: the number of tokens, a bound on a sentence's length, and places for sentences."""

    tokens: int
    longest: int
    sentences: int

    @staticmethod
    def of(tokens: Tokens) -> "Shape":
        return Shape(
            _round_up(len(tokens.ids), TOKEN_STEP),
            _round_up(int(tokens.lengths.max()), LENGTH_STEP),
            _round_up(len(tokens), SENTENCE_STEP) + TOKEN_STEP // LENGTH_STEP,
        )

    def fill(self, lengths: Indices) -> Indices:
        """These lengths, then sentences for the spare tokens, then empty ones.

        Attention writes no output for a token that is in no sentence, and zero times that can be NaN.
        """
        spare = self.tokens - lengths.sum() - self.longest * np.arange(self.sentences - len(lengths))
        return np.concatenate([lengths, spare.clip(0, self.longest)])


def can_replay(network: Network) -> bool:
    """Whether training in bf16 launches the same kernels for all batches of one shape."""
    config = network.base.config
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    # These kinds of rotary positions look at the batch's longest sentence.
    adapts = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    return network.packed and has_flash(network.device, torch.bfloat16, head_width) and not adapts


@dataclass(frozen=True)
class _Recording:
    """Two graphs, and the tensors that they read and write."""

    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph
    columns: Tensor
    boundaries: Tensor
    hidden: Tensor
    hidden_gradient: Tensor


class Replayer:
    """`hidden_states` for a network that trains in bf16, with one backward pass after each call.

    The gradients that it gives are overwritten by the next, so they must be set to None in between.
    """

    def __init__(self, network: Network, weights: Iterable[Tensor]) -> None:
        self.network, self.weights = network, list(weights)
        self.gradients: list[Tensor] = []
        self._recordings: dict[Shape, _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()
        # Collecting an earlier run's graphs in the middle of a recording would spoil it.
        gc.collect()

    def hidden_states(self, tokens: Tokens) -> Tensor:
        network, shape = self.network, Shape.of(tokens)
        if shape.tokens * network.width * network.depth > MOST_ACTIVATIONS:
            return hidden_states(network, tokens)
        assert all(weight.grad is None for weight in self.weights)
        spare = [(0, 0), (0, 0), (0, shape.tokens - len(tokens.ids))]
        columns = on_device(np.pad(packed_columns(network, tokens), spare, "edge"), network.device)
        boundaries = on_device(offsets_of(shape.fill(tokens.lengths)).astype(np.int32), network.device)
        if shape not in self._recordings:
            self._recordings[shape] = self._record(shape, columns)
        recording = self._recordings[shape]
        recording.columns.copy_(columns)
        recording.boundaries.copy_(boundaries)
        return _Replay.apply(recording, self.gradients, *self.weights)[: len(tokens.ids)]

    def _record(self, shape: Shape, columns: Tensor) -> _Recording:
        network, device = self.network, self.network.device
        packing = Packing(shape.fill(np.zeros(0, np.int64)), device)
        boundaries, row = packing.boundaries, Row(columns[0], columns[1], columns[2], packing)
        hidden = torch.zeros(shape.tokens, network.width, device=device)
        hidden_gradient = torch.zeros_like(hidden)

        def compute() -> Tensor:
            # Cached casts of the weights would be recorded as constants.
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                return packed_states(network, row, [network.depth])[network.depth]

        forward, backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream = _recording_stream(device)
        stream.wait_stream(torch.cuda.current_stream())
        # Whether a step had to record must not change its dropout, or a resumed run would differ.
        with (
            torch.random.fork_rng([device]),
            torch.cuda.stream(stream),
            torch.autocast("cuda", enabled=False),
        ):
            if not self.gradients:
                # A first pass lets the libraries set themselves up, and shows which weights take part.
                found = torch.autograd.grad(compute(), self.weights, hidden_gradient, allow_unused=True)
                self.weights = [each for each, g in zip(self.weights, found, strict=True) if g is not None]
                self.gradients = [torch.empty_like(weight) for weight in self.weights]
                del found
            forward.capture_begin(self._pool, "thread_local")
            try:
                output = compute()
                hidden.copy_(output.detach())
            finally:
                forward.capture_end()
            backward.capture_begin(self._pool, "thread_local")
            try:
                torch._foreach_copy_(
                    self.gradients, torch.autograd.grad(output, self.weights, hidden_gradient)
                )
            finally:
                backward.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        return _Recording(forward, backward, columns, boundaries, hidden, hidden_gradient)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, gradients: list[Tensor], *_: Tensor) -> Tensor:
        context.recording, context.gradients = recording, gradients
        recording.forward.replay()
        return recording.hidden.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        context.recording.hidden_gradient.copy_(gradient)
        context.recording.backward.replay()
        # Autograd copies a gradient that anything else refers to.
        return None, None, *(each.detach() for each in context.gradients)


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, since cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream(device)


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
