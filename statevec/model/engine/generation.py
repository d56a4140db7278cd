"""Greedy generation. A finished answer leaves the batch, and the next prompt takes its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from statevec.model.attention import on_device
from statevec.model.engine.decoding import DecodingCache
from statevec.model.engine.plain import alters_logits, generate_plainly
from statevec.model.engine.prefill import KeysAndValues, prefill, select
from statevec.model.engine.prompts import Endings, Generated, Prompt
from statevec.model.engine.support import shares_prefixes
from statevec.model.engine.tree import Ids, in_tree_order, prefix_tree
from statevec.model.forward import autocast, logits
from statevec.model.network import Network
from statevec.model.tokens import Indices

MOST_ROWS = {"cpu": 64, "cuda": 256}
CACHE_BYTES = {"cpu": 2**30, "cuda": 2**33}
# Prompts get a batch of their own where at least this many share at least this much more than the others do.
GROUP_PROMPTS, GROUP_TOKENS = 16, 64


@dataclass(frozen=True)
class _Prefilled:
    """A prompt that the model has read."""

    index: int
    hidden: Tensor
    """The last layer at its last token."""
    cache: KeysAndValues
    path: Tensor
    """Where its tokens are in `cache`."""


@dataclass(frozen=True)
class _Answer:
    """An answer in progress."""

    index: int
    new: list[int] = field(default_factory=list)


def generate(network: Network, prompts: Sequence[Prompt], precision: str) -> list[Generated]:
    """What the model writes after each prompt, as `generate(do_sample=False)` of transformers would.

    When a batch runs out of memory, the unfinished prompts are begun again with half as much for the cache.
    """
    if not prompts:
        return []
    with torch.no_grad(), autocast(network, precision):
        if alters_logits(network) or not shares_prefixes(network):
            return generate_plainly(network, prompts)
        done: dict[int, Generated] = {}
        budget, rows = CACHE_BYTES[network.device.type], MOST_ROWS[network.device.type]
        order, shared = np.array(list(in_tree_order([np.asarray(each.ids) for each in prompts]))).T
        for group, prefix in _groups(order, shared, len(prompts[order[0]].ids)):
            while left := {index: prompts[index] for index in group.tolist() if index not in done}:
                try:
                    done.update(_answers(network, left, prefix, budget, rows))
                except torch.OutOfMemoryError:
                    if rows == 1:
                        raise
                    budget, rows = budget // 2, rows // 2
    return [done[index] for index in range(len(prompts))]


def _groups(order: Indices, shared: Indices, most: int) -> Iterator[tuple[Indices, int]]:
    """The prompts in groups, such as the tasks of a benchmark, each with the length of its common prefix.

    `shared` is what each prompt in `order` shares with the one before it, and `most` bounds the prefix.
    """
    prefix = int(shared[1:].min(initial=most))
    cuts = 1 + np.flatnonzero(shared[1:] < prefix + GROUP_TOKENS)
    rest = []
    for run, within in zip(np.split(order, cuts), np.split(shared, cuts), strict=True):
        if len(run) >= GROUP_PROMPTS:
            yield from _groups(run, within, int(within[1]))
        else:
            rest.append(run)
    if rest:
        yield np.concatenate(rest), prefix


def _answers(
    network: Network, prompts: dict[int, Prompt], prefix: int, budget: int, most_rows: int
) -> Iterator[tuple[int, Generated]]:
    """Each index with its answer, as soon as it is finished. All prompts share `prefix` tokens."""
    waiting = _prefilled(network, prompts)
    first = next(waiting)
    room = max(len(prompt.ids) - prefix + prompt.max_new_tokens for prompt in prompts.values())
    token_bytes = sum(4 * pairs[:, :, 0].numel() for pairs in first.cache.values())
    rows = min(max(1, budget // (room * token_bytes)), most_rows, len(prompts))
    cache = DecodingCache(network, select(first.cache, first.path[:prefix]), rows, room)
    waiting, endings = chain([first], waiting), Endings(network)
    penalty = network.module.generation_config.repetition_penalty
    answers: list[_Answer] = []
    while True:
        hidden = [cache.step(np.array([answer.new[-1] for answer in answers]))] if answers else []
        for each in islice(waiting, rows - len(answers)):
            cache.add(each.cache, each.path[prefix:])
            answers.append(_Answer(each.index))
            hidden.append(each.hidden[None])
        if not answers:
            return
        table = logits(network, torch.cat(hidden))
        if penalty not in (None, 1):
            _penalise(table, [np.append(prompts[each.index].ids, each.new) for each in answers], penalty)
        for row, token in reversed(list(enumerate(table.argmax(1).tolist()))):
            answer = answers[row]
            answer.new.append(token)
            if finished := endings.finished(prompts[answer.index], answer.new):
                yield answer.index, finished
                cache.remove(row)
                answers[row] = answers[-1]
                answers.pop()


def _prefilled(network: Network, prompts: dict[int, Prompt]) -> Iterator[_Prefilled]:
    """The prompts in the order of their tree, which is computed only as far as they are taken."""
    sequences = [np.asarray(prompt.ids) for prompt in prompts.values()]
    tree, lasts = prefix_tree(sequences, [np.array([-1])] * len(sequences))
    ending_at: dict[int, list[int]] = {}
    for index, (last,) in zip(prompts, lasts, strict=True):
        ending_at.setdefault(last, []).append(index)
    for chunk in prefill(network, tree, np.array(sorted(ending_at)), keep_paths=True):
        for last, hidden in zip(chunk.read, chunk.hidden, strict=True):
            path = on_device(np.flatnonzero(tree.on_path(chunk.held, last)), network.device)
            yield from (_Prefilled(index, hidden, chunk.cache, path) for index in ending_at[last])


def _penalise(table: Tensor, texts: Sequence[Ids], penalty: float) -> None:
    """Lower the logits of the tokens that each row's text has already, as `repetition_penalty` does."""
    owners = np.repeat(np.arange(len(texts)), [len(ids) for ids in texts])
    rows, tokens = on_device(np.stack([owners, np.concatenate(texts)]).astype(np.int64), table.device)
    seen = table[rows, tokens]
    table[rows, tokens] = torch.where(seen < 0, seen * penalty, seen / penalty)
