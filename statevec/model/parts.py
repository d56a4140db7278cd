"""The parts of a transformers model: the transformer that reads text, and the head that predicts from it.

A multimodal model, such as Gemma 3, keeps the text's settings under `text_config`, and its text transformer
beside others for images and sound, which text never reaches.
"""

from typing import Any

from torch import nn


def is_multimodal(config: Any) -> bool:
    return "text_config" in config.sub_configs and not hasattr(config, "num_hidden_layers")


def text_transformer(module: Any) -> Any:
    """The transformer that reads text, without any head."""
    base = module.get_decoder() if is_multimodal(module.config) else module.base_model
    # Llama 4's `base_model` is the whole language model.
    return base.model if hasattr(base, "lm_head") and hasattr(base, "model") else base


def path_of(module: nn.Module, part: nn.Module) -> str:
    """The dotted name under which a module holds one of its parts."""
    return next(name for name, each in module.named_modules() if each is part)


def text_paths(module: Any) -> list[str]:
    """The names of a multimodal model's text transformer and, if it has one, of its head."""
    parts = (text_transformer(module), module.get_output_embeddings())
    return [path_of(module, part) for part in parts if part is not None]


def path_below_head(module: Any) -> list[str]:
    """The names that lead to the submodule which a language model calls before its head."""
    if module.base_model is module:
        return path_of(module, text_transformer(module)).split(".")
    # OPT's head calls the decoder inside its base model.
    return [module.base_model_prefix, *(["decoder"] if hasattr(module.base_model, "decoder") else [])]
