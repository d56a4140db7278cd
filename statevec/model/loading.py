"""Loading a model's weights as a `Network`, and checking its fast paths against plain transformers."""

import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM

from statevec.errors import InputError
from statevec.model.adapters import merge_adapter
from statevec.model.architectures import ARCHITECTURES
from statevec.model.attention import IMPLEMENTATION
from statevec.model.configuration import (
    base_of_adapter,
    hub_options,
    is_decoder,
    layer_number,
    load_config,
    load_tokenizer,
    reading,
    stamp,
)
from statevec.model.forward import hidden_states, logits, pool, sentence_vectors
from statevec.model.kernels import use_fast_layers
from statevec.model.network import LmHead, Network
from statevec.model.tokens import Tokens, tokenise
from statevec.study.models import Model

__all__ = ["is_decoder", "layer_number", "load_config", "load_network", "load_tokenizer"]

CLASSES = {None: AutoModel, "causal": AutoModelForCausalLM, "masked": AutoModelForMaskedLM}
DROPOUT_NAMES = ("dropout", "dropout_prob", "dropout_rate", "pdrop")
TOLERANCE = 1e-4


class MissingHead(InputError):
    """The model has no language-model head of the kind asked for."""


def load_network(
    model: Model,
    *,
    seed: int = 0,
    lm_head: LmHead | Literal["any"] | None = None,
    dropout: float | None = None,
    device: str | torch.device = "cpu",
) -> Network:
    """A network with weights of its own, in fp32 and in evaluation mode.

    `lm_head="any"` keeps the head that the checkpoint has, if it has one. Only a random model and
    a missing pooler take weights from the seed, and the global random state stays as it was.
    """
    decoder = is_decoder(load_config(model))
    natural: LmHead = "causal" if decoder else "masked"
    if lm_head == "any":
        try:
            return load_network(model, seed=seed, lm_head=natural, dropout=dropout, device=device)
        except MissingHead:
            return load_network(model, seed=seed, dropout=dropout, device=device)
    if lm_head not in (None, natural):
        have, need = ("a decoder", "an encoder") if decoder else ("an encoder", "a decoder")
        raise MissingHead(f"the model {model.path} is {have}, and a {lm_head} language model must be {need}")
    tokenizer = load_tokenizer(model)
    with torch.random.fork_rng(devices=[]), torch.autocast(torch.device(device).type, enabled=False):
        module = _load_module(model, seed, lm_head, dropout).to(device).eval()
        if module.device.type == "cpu":
            use_fast_layers(module)
        return _checked(Network(module, tokenizer, decoder, lm_head, packed=False))


def _load_module(model: Model, seed: int, lm_head: LmHead | None, dropout: float | None) -> Any:
    if base := base_of_adapter(model):
        shared = _shared_base(base.model_dump_json(), stamp(base), dropout)
        if lm_head and shared.base_model is shared:
            raise MissingHead(
                f"the model {base.path} has no trained {lm_head} language-model head; "
                "use a checkpoint that was saved with its head"
            )
        module = copy.deepcopy(shared)
        merge_adapter(module, model)
        return module if lm_head else module.base_model
    config = load_config(model)
    if dropout is not None:
        for name, value in config.to_dict().items():
            if name.endswith(DROPOUT_NAMES) and type(value) in (int, float):
                setattr(config, name, dropout)
    if lm_head and type(config) not in CLASSES[lm_head]._model_mapping and not model.trust_remote_code:
        raise MissingHead(f"the model {model.path} has no {lm_head} language-model head; choose another")
    torch.default_generator.manual_seed(seed)
    return (_random if model.init == "random" else _pretrained)(model, config, lm_head)


@lru_cache(maxsize=1)
def _shared_base(settings: str, _stamp: object, dropout: float | None) -> Any:
    """The base model of adapters, with its head if it has one.

    It is read once for all the adapters and probes of a sweep, stays on the host, and is never changed.
    """
    model = Model.model_validate_json(settings)
    try:
        return _load_module(model, 0, "causal" if is_decoder(load_config(model)) else "masked", dropout)
    except MissingHead:
        return _load_module(model, 0, None, dropout)


def _random(model: Model, config: Any, lm_head: LmHead | None) -> Any:
    options = {"dtype": torch.float32, "trust_remote_code": model.trust_remote_code}
    with reading(model, "configuration"):
        bare = AutoModel.from_config(config, **options)
        if lm_head is None:
            return bare
        module = CLASSES[lm_head].from_config(config, **options)
    # A seed is one initial state, whichever head a run or a probe puts on it.
    module.base_model.load_state_dict(bare.state_dict(), strict=False)
    return module


def _pretrained(model: Model, config: Any, lm_head: LmHead | None) -> Any:
    with reading(model, "weights"):
        module, report = CLASSES[lm_head].from_pretrained(
            model.path,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **hub_options(model),
        )
    drawn = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    missing = sorted(name for name in drawn if "pooler" not in name.split("."))
    in_base = [name for name in missing if lm_head is None or name.startswith(module.base_model_prefix + ".")]
    if in_base:
        raise InputError(
            f"the model {model.path} lacks {len(in_base)} of the weights that its config.json describes, "
            f"such as {in_base[0]}, or has them in another shape; save it with save_pretrained"
        )
    if missing:
        raise MissingHead(
            f"the model {model.path} has no trained {lm_head} language-model head ({missing[0]} is missing); "
            "use a checkpoint that was saved with its head"
        )
    return module


@torch.no_grad()
def _checked(plain: Network) -> Network:
    """The network on the packed path, if that gives what the model's own forward pass gives."""
    module = plain.module
    words = tokenise(plain.tokenizer, ["It rains all day.", "Yes.", "So we stay."], max_tokens=8)
    sample = replace(words, types=(words.ids % 2).astype(words.types.dtype))
    if plain.lm_head:
        ids = torch.tensor(sample.take([0]).ids, device=plain.device).long()[None]
        ours = logits(plain, hidden_states(plain, Tokens.of(ids.tolist())))
        if not agree(ours, module(input_ids=ids).logits[0]):
            raise MissingHead(f"the head of the model {module.name_or_path} reads more than its last layer")
    if module.config.model_type not in ARCHITECTURES:
        return plain
    expected, own_attention = hidden_states(plain, sample), module.config._attn_implementation
    module.set_attn_implementation(IMPLEMENTATION)
    packed = replace(plain, packed=True)
    try:
        if agree(hidden_states(packed, sample), expected) and agree(
            sentence_vectors(packed, sample, "last"), pool(expected, sample, "last")
        ):
            return packed
    except (AttributeError, TypeError, RuntimeError):
        pass  # A release of transformers that arranges this model's modules otherwise.
    module.set_attn_implementation(own_attention)
    return plain


def agree(ours: Tensor, theirs: Tensor) -> bool:
    return bool((ours - theirs).abs().max() <= TOLERANCE * theirs.abs().max().clamp(min=1))
