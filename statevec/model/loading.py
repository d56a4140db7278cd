"""Loading a model's weights as a `Network`."""

import copy
from functools import lru_cache, partial
from typing import Any, Literal

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForMaskedLM

from statevec.common.errors import InputError
from statevec.common.notes import note
from statevec.model.adapters import merge_adapter
from statevec.model.configuration import (
    base_of_adapter,
    find_file,
    hub_options,
    is_decoder,
    load_config,
    load_tokenizer,
    load_whole_config,
    reading,
    stamp,
    text_config,
)
from statevec.model.cuda import configure_cuda
from statevec.model.hub_kernels import without_hub_kernels
from statevec.model.kernels import hold_in_bf16, use_fast_layers
from statevec.model.network import LmHead, MissingHead, Network
from statevec.model.parts import is_multimodal, path_of, text_transformer
from statevec.model.releasing import watch
from statevec.model.verification import verified
from statevec.model.weight_files import weight_files
from statevec.study.models import Model

CLASSES = {None: AutoModel, "causal": AutoModelForCausalLM, "masked": AutoModelForMaskedLM}
DROPOUT_NAMES = ("dropout", "dropout_prob", "dropout_rate", "pdrop")


def load_network(
    model: Model,
    *,
    seed: int = 0,
    lm_head: LmHead | Literal["any"] | None = None,
    dropout: float | None = None,
    device: str | torch.device = "cpu",
    frozen_bf16: bool = False,
    split_bf16: bool = False,
) -> Network:
    """A network with weights of its own, in fp32 and in evaluation mode.

    `lm_head="any"` keeps the head that the checkpoint has, if it has one. Only a random model and
    a missing pooler take weights from the seed, and the global random state stays as it was.

    Two options suit a network that runs under bf16's `autocast` and does not train its transformer.
    `frozen_bf16` rounds the matrices, which halves their memory and loses any small update: it is for the
    base of an adapter that is being trained. `split_bf16` loses nothing, and saves time: it is for scoring.
    """
    in_fp32 = partial(load_network, model, seed=seed, dropout=dropout, device=device)
    again = partial(in_fp32, frozen_bf16=frozen_bf16, split_bf16=split_bf16)
    decoder = is_decoder(load_config(model))
    natural: LmHead = "causal" if decoder else "masked"
    if lm_head == "any":
        try:
            return again(lm_head=natural)
        except MissingHead:
            return again()
    if lm_head not in (None, natural):
        have, need = ("a decoder", "an encoder") if decoder else ("an encoder", "a decoder")
        raise MissingHead(f"the model {model.path} is {have}, and a {lm_head} language model must be {need}")
    tokenizer = load_tokenizer(model)
    if torch.device(device).type == "cuda":
        configure_cuda()
    with torch.random.fork_rng(devices=[]), torch.autocast(torch.device(device).type, enabled=False):
        module = _load_module(model, seed, lm_head, dropout).eval()
        use_fast_layers(module)
        if frozen_bf16 or split_bf16:
            hold_in_bf16(text_transformer(module), keep_remainders=split_bf16)
        watch(module.to(device))
        try:
            return verified(Network(module, tokenizer, decoder, lm_head, packed=False))
        except (RuntimeError, MissingHead) as error:
            if not (frozen_bf16 or split_bf16) or isinstance(error, torch.OutOfMemoryError):
                raise
    # Some models compute with a layer's weights themselves, and need them in the type of the rest.
    del module
    network = in_fp32(lm_head=lm_head)
    if frozen_bf16:
        kind = network.base.config.model_type
        note(f"a {kind} model cannot be held in bf16; its weights take twice the memory")
    return network


def outline(model: Model, lm_head: LmHead | None = None) -> Any:
    """The model's modules without any weights, which takes no memory however large it is."""
    config = load_whole_config(model)
    with reading(model, "configuration"), without_hub_kernels(config), torch.device("meta"):
        options = {"dtype": torch.float32, "trust_remote_code": model.trust_remote_code}
        return _auto_class(model, config, lm_head).from_config(config, **options)


def _auto_class(model: Model, config: Any, lm_head: LmHead | None) -> Any:
    """A multimodal model is opened whole, so that what is saved of it has the architecture that it had."""
    auto = AutoModelForImageTextToText if lm_head and is_multimodal(config) else CLASSES[lm_head]
    if lm_head and type(config) not in auto._model_mapping and not model.trust_remote_code:
        raise MissingHead(f"the model {model.path} has no {lm_head} language-model head; choose another")
    return auto


def _load_module(model: Model, seed: int, lm_head: LmHead | None, dropout: float | None) -> Any:
    if base := base_of_adapter(model):
        shared = _shared_base(base.model_dump_json(), stamp(base), dropout)
        if lm_head and shared.get_output_embeddings() is None:
            raise MissingHead(
                f"the model {base.path} has no trained {lm_head} language-model head; "
                "use a checkpoint that was saved with its head"
            )
        module = copy.deepcopy(shared)
        merge_adapter(module, model)
        return module if lm_head else module.base_model
    config = load_whole_config(model)
    if dropout is not None:
        for name, value in text_config(config).to_dict().items():
            if name.endswith(DROPOUT_NAMES) and type(value) in (int, float):
                setattr(text_config(config), name, dropout)
    torch.default_generator.manual_seed(seed)
    with without_hub_kernels(config):
        module = (_random if model.init == "random" else _pretrained)(model, config, lm_head)
    # Left to choose, a GPU may multiply a mixture's experts with an operation that `autocast` rounds.
    if text_config(module.config)._experts_implementation == "auto":
        text_config(module.config)._experts_implementation = "grouped_mm"
    return module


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
        module = _auto_class(model, config, lm_head).from_config(config, **options)
    # A seed is one initial state, whichever head a run or a probe puts on it.
    text_transformer(module).load_state_dict(text_transformer(bare).state_dict(), strict=False)
    return module


def _pretrained(model: Model, config: Any, lm_head: LmHead | None) -> Any:
    weight_files(model)  # Fetches them with retries, and names one that is missing.
    find_file(model, "generation_config.json")
    with reading(model, "weights"):
        module, report = _auto_class(model, config, lm_head).from_pretrained(
            model.path,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            use_kernels=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **hub_options(model),
        )
    drawn = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    missing = sorted(name for name in drawn if "pooler" not in name.split("."))
    body = path_of(module, text_transformer(module) if module.base_model is module else module.base_model)
    in_base = [name for name in missing if lm_head is None or name.startswith(body + ".")]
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
