"""A user's own probe: a function in a file, from a `Subject` to scores."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import set_seed

from statevec.common.corpus import Corpus, Example
from statevec.common.metrics import METRICS, Items, Metric, Score, add_up
from statevec.model.configuration import layer_number, load_config
from statevec.model.encode import Encoder, encode_sentences
from statevec.model.forward import default_pooling
from statevec.model.network import Network
from statevec.model.tokens import Tokens, tokenise
from statevec.probes.inputs import Inputs
from statevec.probes.own_function import OwnFunction
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True, eq=False)
class Subject:
    """What a custom probe's function is given: one layer of one checkpoint, and the probe's examples."""

    splits: Mapping[str, Sequence[Example]]
    layer: int
    """An index into transformers' `hidden_states`; 0 is the embedding layer."""
    _network: Network = field(repr=False)
    _probe: Probe = field(repr=False)

    @cached_property
    def model(self) -> Any:
        """The transformers model. It is a copy, since other probes go on to read the same checkpoint."""
        model = copy.deepcopy(self._network.module)
        # Only transformers' own plain attention can return its weights.
        model.set_attn_implementation("eager")
        return model

    @cached_property
    def tokenizer(self) -> Any:
        return copy.deepcopy(self._network.tokenizer)

    def vectors(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> NDArray[np.float32]:
        """A row for each text, or pair of texts, at this layer and with the probe's `pooling`."""
        if isinstance(texts, str):
            raise TypeError("vectors takes a list of texts, not one text")
        network, probe = self._network, self._probe
        tokens = tokenise(network.tokenizer, texts, pairs, probe.max_tokens)
        pooling = probe.pooling or default_pooling(network.base.config)
        return (
            encode_sentences(network, tokens, [self.layer], pooling, probe.precision)[self.layer]
            .cpu()
            .numpy()
        )


@dataclass(frozen=True)
class Custom:
    """A user's function, with the examples and layers that it is given."""

    function: OwnFunction
    splits: Mapping[str, Sequence[Example]]
    test_ids: Sequence[str]
    layers: dict[str, int]


def prepare(name: str, corpus: Corpus[Example], probe: Probe, model: Model) -> Inputs:
    """Read the user's file, and check that it runs and has the function."""
    config = load_config(model)
    layers = {str(layer): layer_number(layer, config, name) for layer in probe.layers}
    test_ids = corpus.item_ids("test") if "test" in corpus.splits else []
    return Inputs(Custom(OwnFunction.of(name, probe), corpus.splits, test_ids, layers), Tokens.of([]))


def measure(custom: Custom, probe: Probe, encoder: Encoder) -> list[Score]:
    """The scores that the user's function returns at each layer."""
    metrics = METRICS | {name: own.metric for name, own in probe.metrics.items()}
    scores = []
    for label, number in custom.layers.items():
        # Neither the function's draws nor what it keeps may depend on what the worker did before.
        set_seed(0)
        function = custom.function.load()
        splits = {split: list(examples) for split, examples in custom.splits.items()}
        with custom.function.blaming(), torch.enable_grad():
            returned = function(Subject(splits, number, encoder.network, probe))
        if not isinstance(returned, Mapping) or not returned:
            raise custom.function.returned(
                f'{returned!r:.60}; return a dictionary such as {{"accuracy": 0.8}}'
            )
        scores += [_score(custom, metrics, name, value, label) for name, value in returned.items()]
    return scores


def _score(custom: Custom, metrics: Mapping[str, Metric], name: str, value: Any, layer: str) -> Score:
    if name not in metrics:
        raise custom.function.returned(
            f"the unknown metric {name!r}; declare its unit under the probe's `metrics`"
        )
    metric = metrics[name]
    try:
        values = np.asarray(value.detach().double().cpu() if torch.is_tensor(value) else value, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise custom.function.returned(
            f"{value!r:.60} for {name}; return a number, or a list of numbers"
        ) from error
    if not np.isfinite(values).all():
        raise custom.function.returned(
            f"a value of {name} that is not a finite number; return one for every input"
        )
    if metric.unit == "points" and (np.abs(values) > 1 + 1e-6).any():
        raise custom.function.returned(
            f"{np.abs(values).max():g} for {name}, which is in points; return it from 0 to 1"
        )
    if values.ndim == 0:
        return Score(name, metric.scale * float(values), layer)
    if metric.items != "ratio":
        raise custom.function.returned(
            f"a list for {name}, which is no mean over examples; return one number"
        )
    if not len(values) or values.shape != (len(custom.test_ids),):
        raise custom.function.returned(
            f"{name} in the shape {values.shape}; return one number, or one for each of the "
            f"{len(custom.test_ids):,} test examples",
        )
    items = Items(custom.test_ids, values, np.ones_like(values))
    return Score(name, add_up(metric, items.x, items.y), layer, items)
