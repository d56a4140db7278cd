"""A prefix tree of token sequences. What a decoder computes at a token depends on its prefix alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from statevec.model.tokens import Indices, Tokens, ranges

Ids = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """A node for each distinct prefix, numbered depth first, so that a node's descendants follow it."""

    branches: Tokens
    """Each node's token. A branch runs from where it leaves the earlier branches to a leaf."""
    positions: Indices
    """Each node's place in its sequences."""
    ends: Indices
    """Node j lies on the path to node i where `j <= i < ends[j]`."""

    def __len__(self) -> int:
        return len(self.ends)

    def on_path(self, nodes: Indices, last: int) -> NDArray[np.bool_]:
        """Which of these nodes lie on the path from the root to `last`."""
        return (nodes <= last) & (last < self.ends[nodes])

    def whole_sequences(self) -> Tokens:
        """For each branch, all the tokens from the root to its leaf."""
        paths = [self.branches.ids[:0]]
        for first, end in pairwise(self.branches.offsets):
            paths.append(np.concatenate([paths[-1][: self.positions[first]], self.branches.ids[first:end]]))
        return Tokens.of(paths[1:])


def prefix_tree(sequences: Sequence[Ids], read: Sequence[Indices]) -> tuple[PrefixTree, list[Indices]]:
    """The tree of one or more sequences, and for each sequence its nodes at the positions in `read`."""
    branches, forks, nodes = [], [], [np.empty(0, np.int64)] * len(sequences)
    order = list(in_tree_order(sequences))
    ends = np.empty(sum(len(sequences[index]) - shared for index, shared in order), np.int64)
    path, total = np.empty(0, np.int64), 0
    for index, shared in order:
        if len(branch := sequences[index][shared:]):
            ends[path[shared:]] = total
            path = np.concatenate([path[:shared], total + np.arange(len(branch))])
            branches.append(branch)
            forks.append(shared)
            total += len(branch)
        nodes[index] = path[: len(sequences[index])][read[index]]
    ends[path] = total
    tokens = Tokens.of(branches)
    return PrefixTree(tokens, ranges(np.array(forks), tokens.lengths), ends), nodes


def tokens_to_read(sequences: Sequence[Ids]) -> Tokens:
    """The tokens that a model reads of one or more sequences, with each common prefix once."""
    tree, _ = prefix_tree(sequences, [np.empty(0, np.int64)] * len(sequences))
    return tree.branches


def in_tree_order(sequences: Sequence[Ids]) -> Iterator[tuple[int, int]]:
    """Each sequence's index, and the number of tokens that it shares with the one before it.

    In this order a sequence follows the one that it shares most with, and a prefix follows its extensions.
    """
    previous = sequences[0][:0]
    for index in sorted(range(len(sequences)), key=lambda i: sequences[i].astype(">i4").tobytes())[::-1]:
        yield index, common_prefix(sequences[index], previous)
        previous = sequences[index]


def common_prefix(first: Ids, second: Ids) -> int:
    """The number of tokens with which both begin."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length
