"""Which models can keep the keys and values of a shared prefix. The others take transformers' own path."""

from weakref import WeakKeyDictionary

import numpy as np
import torch

from statevec.common.notes import note
from statevec.model.architectures import ARCHITECTURES
from statevec.model.configuration import load_config
from statevec.model.engine.prefill import prefill
from statevec.model.engine.tree import prefix_tree
from statevec.model.forward import hidden_states
from statevec.model.network import Network
from statevec.model.tokens import Tokens
from statevec.model.verification import agree
from statevec.study.models import Model

_SLOWER = "takes transformers' own path, which reads a prefix again for each item that shares it"
_checked: WeakKeyDictionary[Network, bool] = WeakKeyDictionary()


def slow_path_notes(where: str, model: Model) -> list[str]:
    """A note if the model's architecture is one that the engine does not know. No weights are read."""
    kind = load_config(model).model_type
    return [] if kind in ARCHITECTURES else [f"{where}: a model of type {kind} {_SLOWER}"]


def shares_prefixes(network: Network) -> bool:
    """Whether a pass over a prefix tree gives what the network gives for each sequence alone."""
    if network.packed and network not in _checked:
        _checked[network] = _tree_agrees(network)
        if not _checked[network]:
            kind = network.base.config.model_type
            note(f"a model of type {kind} fails the check of kept keys and values, and {_SLOWER}")
    return network.packed and _checked[network]


@torch.no_grad()
def _tree_agrees(network: Network) -> bool:
    sequences = [np.array(ids) for ids in ([5, 6, 7, 8], [5, 6, 9], [7, 5])]
    tree, nodes = prefix_tree(sequences, [np.arange(len(ids)) for ids in sequences])
    with torch.autocast(network.device.type, enabled=False):
        ours = torch.cat([chunk.hidden for chunk in prefill(network, tree, np.arange(len(tree)))])
        return agree(ours[np.concatenate(nodes)], hidden_states(network, Tokens.of(sequences)))
