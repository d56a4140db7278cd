"""The forward pass, for training and probing alike. Hidden states are [tokens, width], without padding."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from statevec.model.architectures import ARCHITECTURES, PackedRow
from statevec.model.attention import Cache, Packing, on_device
from statevec.model.configuration import is_decoder
from statevec.model.network import Network
from statevec.model.parts import path_below_head, path_of
from statevec.model.tokens import Indices, Tokens
from statevec.study.probing import Pooling

AnyPooling = Pooling | Literal["sum"]


def default_pooling(config: Any) -> Pooling:
    """The token that stands for a sentence: the first, or the last in a decoder, which only looks back."""
    return "last" if is_decoder(config) else "cls"


def autocast(network: Network, precision: str) -> torch.autocast:
    return torch.autocast(network.device.type, torch.bfloat16, enabled=precision == "bf16")


def hidden_states(network: Network, tokens: Tokens) -> Tensor:
    """The last layer's hidden states, with a row for each token."""
    return layer_states(network, tokens, [network.depth])[network.depth]


def sentence_vectors(network: Network, tokens: Tokens, pooling: AnyPooling) -> Tensor:
    """The last layer's hidden states, pooled to a row for each sentence."""
    return layer_states(network, tokens, [network.depth], pooling)[network.depth]


def layer_states(
    network: Network, tokens: Tokens, layers: Sequence[int], pooling: AnyPooling | None = None
) -> dict[int, Tensor]:
    """The hidden states of these layers, with a row for each token, or with `pooling` for each sentence.

    Layers are numbered as in transformers: 0 is the embeddings, and the last has the final norm.
    """
    if not network.packed:
        states = (_states_by_length if network.reads_padding else _padded_states)(network, tokens, layers)
        return {layer: pool(state, tokens, pooling) if pooling else state for layer, state in states.items()}
    row = _pack(network, tokens)
    if pooling in ("cls", "last"):
        return _packed_states(network, row, layers, on_device(_pooled_token(tokens, pooling), network.device))
    states = _packed_states(network, row, layers)
    return {layer: pool(state, tokens, pooling) if pooling else state for layer, state in states.items()}


def cached_states(
    network: Network, ids: ArrayLike, positions: Indices, cache: Cache, at: Indices | None = None
) -> Tensor:
    """A packed decoder's last layer at these tokens, or at those in `at`. `cache` decides what each sees."""
    columns = np.stack([ids, np.zeros_like(positions), positions])[:, None]
    tokens, types, places = on_device(columns, network.device)
    chosen = None if at is None else on_device(at, network.device)
    row = PackedRow(tokens, types, places, cache)
    return _packed_states(network, row, [network.depth], chosen)[network.depth]


def pool(hidden: Tensor, tokens: Tokens, pooling: AnyPooling) -> Tensor:
    """One vector for each sentence. The mean and the sum include the special tokens."""
    if pooling in ("cls", "last"):
        return hidden[on_device(_pooled_token(tokens, pooling), hidden.device)]
    return reduce_runs(hidden, tokens.lengths, pooling)


def reduce_runs(rows: Tensor, lengths: Indices, how: str) -> Tensor:
    """The mean or the sum of each run of rows. Unlike `index_add`, it repeats exactly on a GPU."""
    return torch.segment_reduce(rows.float(), how, lengths=on_device(lengths, rows.device), unsafe=True)


def logits(network: Network, hidden: Tensor) -> Tensor:
    """The language-model head's logits for these rows of the last layer, in fp32 whatever the precision.

    All scoring goes through this. bf16 would round a logit near 100, as GPT-2's are, to the nearest half.
    """
    with torch.autocast(hidden.device.type, enabled=False):
        return training_logits(network, hidden.float())


def training_logits(network: Network, hidden: Tensor) -> Tensor:
    """The same logits in the precision of the surrounding `autocast`, which is good enough for a gradient.

    Heads differ in their modules and in how they scale or cap their output, so the model's own
    `forward` runs, around a transformer that only hands back the rows.
    """
    ids = torch.zeros(1, len(hidden), dtype=torch.long, device=hidden.device)
    output = _Computed(hidden[None])
    head = _with_forward(network.module, path_below_head(network.module), lambda *_, **__: output)
    return head(input_ids=ids).logits.squeeze(0)


def with_fp32_head(network: Network) -> Any:
    """The transformers model, for its own `generate`, with an output layer that no `autocast` rounds."""
    head = network.module.get_output_embeddings()
    if head is None:
        return network.module

    def in_fp32(hidden: Tensor) -> Any:
        with torch.autocast(hidden.device.type, enabled=False):
            return head(hidden.float())

    return _with_forward(network.module, path_of(network.module, head).split("."), in_fp32)


def _with_forward(module: Any, path: Sequence[str], forward: Callable[..., Any]) -> Any:
    """A shallow copy of the module, with the same weights, whose submodule at `path` calls `forward`."""
    twin = copy.copy(module)
    if path:
        child = _with_forward(module.get_submodule(path[0]), path[1:], forward)
        twin._modules = {**module._modules, path[0]: child}
    else:
        twin.forward = forward
    return twin


class _Computed:
    """A transformer's output with a last layer and nothing else."""

    def __init__(self, hidden: Tensor) -> None:
        self.last_hidden_state = hidden

    def __getitem__(self, index: int) -> Tensor:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, name: str) -> None:
        return None


def _pack(network: Network, tokens: Tokens) -> PackedRow:
    config = network.base.config
    starts = np.repeat(tokens.offsets[:-1], tokens.lengths)
    positions = np.arange(len(starts)) - starts
    if ARCHITECTURES[config.model_type].positions_follow_padding:
        counted = tokens.ids != config.pad_token_id
        total = np.cumsum(counted)
        positions = (total - (total - counted)[starts]) * counted + config.pad_token_id
    columns = np.stack([tokens.ids, tokens.types * _has_types(config), positions])[:, None]
    ids, types, places = on_device(columns, network.device)
    return PackedRow(ids, types, places, Packing(tokens.lengths, network.device))


def _packed_states(
    network: Network, row: PackedRow, layers: Sequence[int], at: Tensor | None = None
) -> dict[int, Tensor]:
    """These layers' hidden states at all tokens, or at those in `at`. No deeper layer is computed."""
    base, deepest = network.base, max(layers)
    architecture = ARCHITECTURES[base.config.model_type]
    blocks = base.get_submodule(architecture.blocks)
    hidden, options = architecture.embed(base, row)
    states = {}
    for layer in range(deepest + 1):
        if layer == deepest > 0 and at is not None:
            hidden, at = architecture.block_at(blocks[layer - 1], hidden, at, options[layer - 1]), None
        elif layer > 0:
            hidden = blocks[layer - 1](hidden, **options[layer - 1])
        if layer == network.depth and architecture.final_norm:
            hidden = base.get_submodule(architecture.final_norm)(hidden)
        if layer in layers:
            states[layer] = hidden.squeeze(0) if at is None else hidden[0, at]
    return states


def _padded_states(network: Network, tokens: Tokens, layers: Sequence[int]) -> dict[int, Tensor]:
    """Hidden states from the model's own forward pass, padded on the right whatever the tokenizer does."""
    config = network.base.config
    real = np.arange(tokens.lengths.max()) < tokens.lengths[:, None]
    ids = np.full(real.shape, getattr(config, "pad_token_id", None) or 0, dtype=np.int64)
    types = np.zeros_like(ids)
    ids[real], types[real] = tokens.ids, tokens.types
    arrays = {"input_ids": ids, "attention_mask": real.astype(np.int64)}
    if _has_types(config):
        arrays["token_type_ids"] = types
    inner = set(layers) - {network.depth}
    output = network.base(
        **{name: on_device(array, network.device) for name, array in arrays.items()},
        **({"use_cache": False} if network.is_decoder else {}),
        output_hidden_states=bool(inner),
    )
    rows, columns = on_device(np.stack(np.nonzero(real)), network.device)
    return {
        layer: (output.hidden_states[layer] if layer in inner else output.last_hidden_state)[rows, columns]
        for layer in layers
    }


def _states_by_length(network: Network, tokens: Tokens, layers: Sequence[int]) -> dict[int, Tensor]:
    """Hidden states from the model's own forward pass, with a pass for each length so that none is padded."""
    groups = [np.flatnonzero(tokens.lengths == length) for length in np.unique(tokens.lengths)]
    states = [_padded_states(network, tokens.take(group), layers) for group in groups]
    order = on_device(np.argsort(tokens.positions(np.concatenate(groups))), network.device)
    return {layer: torch.cat([each[layer] for each in states])[order] for layer in layers}


def _pooled_token(tokens: Tokens, pooling: AnyPooling) -> Indices:
    return tokens.offsets[:-1] if pooling == "cls" else tokens.offsets[1:] - 1


def _has_types(config: Any) -> bool:
    return getattr(config, "type_vocab_size", 0) > 1
