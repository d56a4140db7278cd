"""Merging a peft adapter into its base model."""

import re
from typing import Any

import torch
from safetensors.torch import load_file

from statevec.common.errors import InputError
from statevec.model.configuration import find_file, reading
from statevec.model.parts import is_multimodal, path_of, text_paths, text_transformer
from statevec.study.models import Model

PEFT_PREFIX = "base_model.model."
_SPARE_COPY = re.compile(r"\.(modules_to_save|original_module)\.")


def import_peft(reason: str) -> Any:
    """The peft package. A release that is too old for transformers is installed, yet fails to import."""
    try:
        import peft
    except ImportError as error:
        raise InputError(f"{reason}, and peft cannot be imported ({error}); upgrade peft") from error
    return peft


def merge_adapter(module: Any, adapter: Model) -> None:
    """Change the module in place, so that it computes what it would with the adapter attached."""
    peft = import_peft(f"{adapter.path} is an adapter")
    path = find_file(adapter, "adapter_model.safetensors")
    if path is None:
        raise InputError(
            f"the adapter {adapter.path} has no adapter_model.safetensors, and pickles are never loaded; "
            "save it with save_pretrained"
        )
    with reading(adapter, "adapter"):
        config = peft.PeftConfig.from_pretrained(str(path.parent))
        if config.is_prompt_learning:
            raise InputError(f"the adapter {adapter.path} is a learned prompt; give LoRA or a whole model")
        weights = {name.removeprefix(PEFT_PREFIX): tensor for name, tensor in load_file(path).items()}
        if is_multimodal(module.config):
            host, weights = module, _for_text_alone(module, weights, config)
        else:
            host = _as_trained(module, weights)
        # Of a whole layer that it trained and that was resized, peft saves two more copies than it reads.
        weights = {name: tensor for name, tensor in weights.items() if not _SPARE_COPY.search(name)}
        _resize_embeddings(module, host, weights)
        # The heads of the adapter's own task are of no use here.
        parts = dict(host.named_children())
        weights = {
            PEFT_PREFIX + name: tensor for name, tensor in weights.items() if name.split(".")[0] in parts
        }
        config.task_type = None
        wrapped = peft.PeftModel(host, config)
        expected = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
        # peft leaves a weight that it does not find at zero, and the adapter would silently do nothing.
        unplaced = peft.set_peft_model_state_dict(wrapped, dict(weights)).unexpected_keys
        odd = [
            name for name in [*sorted(expected.keys() - weights.keys()), *unplaced] if ".pooler." not in name
        ]
        if odd:
            raise InputError(
                f"the adapter {adapter.path} does not fit its base model, first at "
                f"{odd[0].removeprefix(PEFT_PREFIX)}; check base_model_name_or_path in adapter_config.json"
            )
        _untie_adapted_embeddings(module)
        wrapped.merge_and_unload()
    module.requires_grad_(True)
    vars(host).pop("peft_config", None)


def _as_trained(module: Any, weights: dict[str, torch.Tensor]) -> Any:
    """The module under the names that the adapter knows, which depend on the head it was trained with."""
    base = text_transformer(module)
    prefix = path_of(module, base) or module.base_model_prefix
    if not any(name.startswith(prefix + ".") for name in weights):
        return base
    if base is not module:
        return module
    host = torch.nn.ModuleDict({prefix: module})
    host.config = module.config
    return host


def _for_text_alone(module: Any, weights: dict[str, torch.Tensor], config: Any) -> dict[str, torch.Tensor]:
    """An adapter's weights for a multimodal model's text transformer and head, under the module's names.

    Its own names depend on the class and the release of transformers that it was trained with. `config` is
    changed to match.
    """
    body, *head = text_paths(module)
    own = "|".join(re.escape(name) for name, _ in text_transformer(module).named_children())
    renamed = {}
    for name, tensor in weights.items():
        if found := re.fullmatch(rf"(?:(?:model|language_model)\.)*((?:{own})\..+)", name):
            renamed[f"{body}.{found[1]}"] = tensor
        elif head and (found := re.fullmatch(r"(?:language_model\.)?lm_head(\..+)", name)):
            renamed[head[0] + found[1]] = tensor
    adapted = {name.partition(".lora_")[0] for name in renamed if ".lora_" in name}
    if adapted and not getattr(config, "target_parameters", None):
        config.target_modules, config.layers_to_transform = adapted, None
    config.exclude_modules = outside_text(module)
    return renamed


def outside_text(module: Any) -> str:
    """A pattern of the names of a multimodal model's modules that text never reaches, for peft."""
    return rf"(?!(?:{'|'.join(map(re.escape, text_paths(module)))})\b).*"


def _resize_embeddings(module: Any, host: Any, weights: dict[str, torch.Tensor]) -> None:
    """Give the module as many word embeddings as the adapter has saved, which then replace them all."""
    table = module.get_input_embeddings()
    before = len(table.weight)
    saved = re.compile(re.escape(path_of(host, table)) + r"(\.token_adapter)?(\.base_layer)?\.weight")
    rows = next((len(tensor) for name, tensor in weights.items() if saved.fullmatch(name)), before)
    if rows == before:
        return
    module.resize_token_embeddings(rows, mean_resizing=False)
    # An adapter that was trained without the head has no rows for it, and none may be left to chance.
    if head := module.get_output_embeddings():
        head.weight.data[before:] = head.weight.data[:before].mean(0)


def _untie_adapted_embeddings(module: Any) -> None:
    """Give adapted input or output embeddings their own weights, so that a merge changes only them."""
    ends = [module.get_input_embeddings(), module.get_output_embeddings()]
    for end in ends:
        if hasattr(end, "base_layer"):
            end.base_layer.weight = torch.nn.Parameter(end.base_layer.weight.detach().clone())
        if hasattr(end, "base_layer") or hasattr(end, "modules_to_save"):
            module.config.tie_word_embeddings = False
