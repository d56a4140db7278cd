"""How likely a causal language model finds given tokens: the ground of every behavioural probe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from statevec.metrics import Floats
from statevec.model.encode import in_batches
from statevec.model.forward import hidden_states, logits
from statevec.model.network import Network
from statevec.model.tokens import Indices, Tokens, ranges

LOGITS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Queries:
    """The tokens to be scored, and the contexts that the model must read for them.

    What follows a prefix depends on that prefix alone. So sequences that begin alike share the logits
    of their common part, and equal sequences get exactly equal scores, however they are batched.
    """

    contexts: Tokens
    offsets: Indices
    """The queries at flat position p of `contexts` are those from `offsets[p]` to `offsets[p + 1]`."""
    targets: Indices
    """The token that each query asks about."""
    sequences: Indices
    """The sequence that each query belongs to."""


def make_queries(sequences: Sequence[NDArray[np.integer]], scored: Sequence[NDArray[np.bool_]]) -> Queries:
    """The queries for the scored tokens of these sequences.

    `scored` marks at least one token of each sequence, and never its first.
    """
    contexts: list[NDArray[np.integer]] = []
    places, targets, owners = [], [], []
    previous, positions, total = sequences[0][:0], np.empty(0, dtype=np.int64), 0
    # In this order a context follows the one that it shares most with, and a prefix follows its extensions.
    for index in sorted(range(len(sequences)), key=lambda i: sequences[i][:-1].tobytes(), reverse=True):
        context, wanted = sequences[index][:-1], scored[index][1:]
        shared = common_prefix(context, previous)
        positions = np.concatenate([positions[:shared], total + np.arange(shared, len(context))])
        if shared < len(context):
            contexts.append(context)
            total += len(context)
        previous = context
        places.append(positions[wanted])
        targets.append(sequences[index][1:][wanted])
        owners.append(np.full(wanted.sum(), index))
    place = np.concatenate(places)
    order = np.argsort(place, kind="stable")
    offsets = np.searchsorted(place[order], np.arange(total + 1))
    return Queries(
        Tokens.of(contexts),
        offsets,
        np.concatenate(targets)[order].astype(np.int64),
        np.concatenate(owners)[order],
    )


def common_prefix(first: NDArray[np.integer], second: NDArray[np.integer]) -> int:
    """The number of tokens with which both begin."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length


def log_likelihoods(network: Network, queries: Queries, precision: str) -> Floats:
    """The summed log-probability of each sequence's scored tokens, in nats."""
    rows_at_once = max(1, LOGITS_AT_ONCE // len(network.tokenizer))
    counts = np.diff(queries.offsets)
    answers = np.empty(len(queries.targets))

    def answer(indices: Indices, batch: Tokens) -> None:
        hidden, positions = hidden_states(network, batch), queries.contexts.positions(indices)
        needed = np.flatnonzero(counts[positions])
        for start in range(0, len(needed), rows_at_once):
            rows = needed[start : start + rows_at_once]
            asked = ranges(queries.offsets[positions[rows]], counts[positions[rows]])
            row_of_query = np.repeat(np.arange(len(rows)), counts[positions[rows]])
            table = logits(network, hidden[rows]).float().log_softmax(dim=1)
            answers[asked] = table[row_of_query, queries.targets[asked]].cpu().numpy()

    for _ in in_batches(network, queries.contexts, answer, precision):
        pass
    return np.bincount(queries.sequences, answers).astype(np.float64)
