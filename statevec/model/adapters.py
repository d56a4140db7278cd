"""Merging a peft adapter into its base model."""

from typing import Any

import torch
from safetensors.torch import load_file

from statevec.errors import InputError
from statevec.model.configuration import find_file, reading
from statevec.study.models import Model

PEFT_PREFIX = "base_model.model."


def merge_adapter(module: Any, adapter: Model) -> None:
    """Change the module in place, so that it computes what it would with the adapter attached."""
    try:
        import peft
    except ImportError as error:
        raise InputError(f"{adapter.path} is an adapter; install statevec[lora] to read it") from error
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
        host = _as_trained(module, weights)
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
    prefix = module.base_model_prefix
    if not any(name.startswith(prefix + ".") for name in weights):
        return module.base_model
    if module.base_model is not module:
        return module
    host = torch.nn.ModuleDict({prefix: module})
    host.config = module.config
    return host


def _untie_adapted_embeddings(module: Any) -> None:
    """Give adapted input or output embeddings their own weights, so that a merge changes only them."""
    ends = [module.get_input_embeddings(), module.get_output_embeddings()]
    for end in ends:
        if hasattr(end, "base_layer"):
            end.base_layer.weight = torch.nn.Parameter(end.base_layer.weight.detach().clone())
        if hasattr(end, "base_layer") or hasattr(end, "modules_to_save"):
            module.config.tie_word_embeddings = False
