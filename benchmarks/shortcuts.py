"""What each shortcut of the forward pass and of training saves by itself: `python -m benchmarks.shortcuts`.

The same work is timed with every shortcut, and with one switched off. The contestants take turns on one
thread, and the figure is the median ratio of their CPU times. It takes about five minutes.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional

from statevec.model import attention, kernels, pooled
from statevec.model.encode import encode_sentences
from statevec.model.forward import sentence_vectors
from statevec.model.loading import load_network
from statevec.model.network import Network
from statevec.model.tokens import Tokens
from statevec.study.models import Model
from statevec.study.training import Train
from statevec.training.step import adamw, update
from statevec.training.vocabulary import UsedEmbeddings

TINY = "google/bert_uncased_L-2_H-128_A-2"
BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
MODELS_AND_ROUNDS = {
    "bert-tiny": (Model(path=TINY), 31),
    "bert-base's shape": (Model(path=TINY, init="random", config=BASE), 3),
}
# The first paper's mean lengths in tokens, and a third of the vocabulary as the words that a run uses.
PROBE_LENGTH, TRAINING_LENGTH, USED_IDS = 18, 37, np.arange(1000, 11_000, dtype=np.int32)
ONEDNN = f"oneDNN's products (here {'on' if kernels.USE_ONEDNN else 'off'} by default)"

Work = Callable[[], object]


def sentences(count: int, mean_length: int) -> Tokens:
    rng = np.random.default_rng(0)
    lengths = rng.integers(mean_length // 2, mean_length * 3 // 2 + 1, count)
    return Tokens.of([rng.choice(USED_IDS, length).tolist() for length in lengths])


def training_step(network: Network, used_only: bool) -> Work:
    parts = torch.nn.ModuleList([network.module])
    if used_only:
        parts.append(UsedEmbeddings(network.base.get_input_embeddings(), USED_IDS))
    train, batch = Train(), sentences(32, TRAINING_LENGTH)
    optimiser = adamw((weight for weight in parts.parameters() if weight.requires_grad), train)

    def step() -> None:
        parts.train()
        sentence_vectors(network, batch, "cls")[:, 0].square().mean().backward()
        update(optimiser, train.learning_rate, train.clip, 1.0)

    return step


def with_onednn_reversed(work: Work) -> Work:
    return patch.object(kernels, "USE_ONEDNN", not kernels.USE_ONEDNN)(work)


def with_torchs_dropout(work: Work) -> Work:
    in_attention = patch.object(attention, "_with_fast_dropout", functional.scaled_dot_product_attention)
    return patch.object(kernels, "dropout", functional.dropout)(in_attention(work))


def savings(usual: Work, changed: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """The share of the time without each shortcut that it saves. A first round warms up, and is dropped."""
    seconds: dict[str, list[float]] = {name: [] for name in ("usual", *changed)}
    for _ in range(rounds + 1):
        for name, work in {"usual": usual, **changed}.items():
            start = time.process_time()
            work()
            seconds[name].append(time.process_time() - start)
    saved = {}
    for name in changed:
        ratio = statistics.median(np.divide(seconds["usual"], seconds[name])[1:])
        saved[name] = 1 - (1 / ratio if name == ONEDNN and not kernels.USE_ONEDNN else ratio)
    return saved


def encoding_savings(model: Model, rounds: int) -> dict[str, float]:
    network, tokens = load_network(model), sentences(56, PROBE_LENGTH)

    def encode() -> object:
        return encode_sentences(network, tokens, [network.depth], "cls")

    changed = {
        "attention at the pooled token": patch.object(pooled, "suits", lambda *_: False)(encode),
        ONEDNN: with_onednn_reversed(encode),
    }
    return savings(encode, changed, 2 * rounds)


def training_savings(model: Model, rounds: int) -> dict[str, float]:
    step = training_step(load_network(model), used_only=True)
    changed = {
        "dropout from 16 bits": with_torchs_dropout(step),
        "only the used embeddings": training_step(load_network(model), used_only=False),
        ONEDNN: with_onednn_reversed(step),
    }
    return savings(step, changed, rounds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(kernels.PROCESSOR, torch.backends.cpu.get_cpu_capability())
    for name, (model, rounds) in MODELS_AND_ROUNDS.items():
        for work, measure in {"encoding": encoding_savings, "training": training_savings}.items():
            for shortcut, saved in measure(model, rounds).items():
                print(f"{name:<18} {work:<9} {saved:6.1%} saved by {shortcut}", flush=True)
