"""A model's configuration and tokenizer: all that can be known of it without its weights."""

import difflib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from safetensors import safe_open
from transformers import AutoConfig, AutoTokenizer
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)
from transformers.utils import logging

from statevec.common.errors import InputError, StatevecError
from statevec.common.hub import hub_file, with_retries
from statevec.model.parts import is_multimodal
from statevec.study.models import Model

logging.set_verbosity_error()
logging.disable_progress_bar()
# Otherwise transformers asks a service on the hub to convert a model that has only pickled weights.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"

# These number their positions from the padding token's id plus one.
POSITIONS_AFTER_PADDING = {"roberta", "xlm-roberta", "camembert", "mpnet", "longformer", "data2vec-text"}
# Fetched beforehand, since transformers takes a file on which the hub fails for one that the model lacks.
_TOKENIZER_FILES = (
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "merges.txt"),
)


def load_config(model: Model) -> Any:
    """The settings of the model's text transformer, with the study's changes."""
    return text_config(load_whole_config(model))


def load_whole_config(model: Model) -> Any:
    """The model's configuration, with the study's changes. An adapter has its base model's."""
    if base := base_of_adapter(model):
        return load_whole_config(base)
    find_file(model, "config.json")
    with reading(model, "configuration"):
        config = AutoConfig.from_pretrained(model.path, **hub_options(model))
    text = text_config(config)
    writes_text = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and is_decoder(text)
    if (
        config.is_encoder_decoder
        or not hasattr(text, "num_hidden_layers")
        or not (text is config or writes_text)
    ):
        raise InputError(
            f"the model {model.path} ({config.model_type}) is not a plain text encoder or decoder; "
            "choose one that is, such as BERT or Llama"
        )
    return _changed(config, model) if model.config else config


def text_config(config: Any) -> Any:
    """The part of a configuration that describes the text transformer: all of it, unless it is multimodal."""
    if not is_multimodal(config):
        return config
    config.text_config.name_or_path = config.name_or_path
    return config.text_config


def load_tokenizer(model: Model) -> Any:
    """The model's tokenizer, which knows what the model can really take.

    That is `model_max_length` tokens, each with an id below `embedded_tokens`.
    """
    return _load_tokenizer(model.model_dump_json(), stamp(model))


def is_decoder(config: Any) -> bool:
    """Whether the model is a decoder, in which a token sees only those before it."""
    # Gemma 4 may say "vision", which leaves text causal.
    both_ways = getattr(config, "use_bidirectional_attention", None) in (True, "all")
    if both_ways or not getattr(config, "is_causal", True):
        return False
    if getattr(config, "is_decoder", False) or "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        return True
    kind = config.model_type
    return kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def layer_number(layer: str | int, config: Any, probe_name: str) -> int:
    depth = int(config.num_hidden_layers)
    if layer != "last" and int(layer) > depth:
        raise InputError(
            f"probe {probe_name}: layers has {layer}, but {config.name_or_path} has {depth} layers; "
            f"give 0 to {depth}, or last"
        )
    return depth if layer == "last" else int(layer)


def base_of_adapter(model: Model) -> Model | None:
    """The model that this one adapts, or None if it is a whole model."""
    path = find_file(model, "adapter_config.json")
    if path is None:
        return None
    with reading(model, "adapter_config.json"):
        settings = json.loads(path.read_text(encoding="utf-8"))
    name = settings.get("base_model_name_or_path")
    if not name or name == model.path:
        raise InputError(f"{path} names no base model; set base_model_name_or_path in it")
    return model.model_copy(update={"path": name, "revision": settings.get("revision")})


def saved_model(folder: Path, source: Model) -> Model:
    """The model in a folder that was saved from `source`. Of that one's settings, only its trust applies."""
    return Model(path=str(folder), trust_remote_code=source.trust_remote_code)


def find_file(model: Model, name: str) -> Path | None:
    """One of the model's files, fetched if need be, or None if it has none such."""
    if Path(model.path).is_dir():
        return path if (path := Path(model.path, name)).is_file() else None
    if Path(model.path).is_absolute():
        raise InputError(
            f"the model {model.path} is not a folder; give the folder that holds its config.json"
        )
    return hub_file(model.path, name, model.revision)


def stamp(model: Model) -> tuple[tuple[str, int], ...]:
    """A folder's file names and times, by which a cache knows that it has been written again."""
    folder = Path(model.path)
    return tuple(sorted((f.name, f.stat().st_mtime_ns) for f in folder.iterdir())) if folder.is_dir() else ()


def hub_options(model: Model) -> dict[str, Any]:
    return {"revision": model.revision or "main", "trust_remote_code": model.trust_remote_code}


@contextmanager
def reading(model: Model, what: str) -> Iterator[None]:
    """Report a failure to read a model as bad input. The libraries raise many kinds, bare ones too."""
    try:
        yield
    except (StatevecError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split("\n\n")[0].split())
        fix = "check the hub id and revision, or the folder's files"
        if "trust_remote_code" in str(error):
            cause, fix = "it comes with code of its own", "set trust_remote_code: true if you trust it"
        raise InputError(
            f"cannot read the {what} of the model {model.path}: {cause.rstrip('.')}; {fix}"
        ) from error


def _changed(config: Any, model: Model) -> Any:
    """The configuration with the study's changes to the text transformer.

    It is built anew, so that derived values follow.
    """
    with reading(model, "configuration"):
        whole, _ = config.get_config_dict(model.path, revision=model.revision)
    text = text_config(config)
    saved = whole if text is config else whole.setdefault("text_config", {})
    known = [*text.to_dict(), *text.attribute_map]
    for key in model.config:
        if key not in known and key not in saved:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise InputError(f"the model {model.path} has no config key {key!r}; the nearest is {nearest!r}")
    changes = {text.attribute_map.get(key, key): value for key, value in model.config.items()}
    if "num_hidden_layers" in changes:
        for for_each_layer in ("layer_types", "no_rope_layers", "moe_layers", "per_layer_config"):
            saved.pop(for_each_layer, None)
    saved |= changes
    with reading(model, "changed configuration"):
        changed = type(config).from_dict(whole)
    changed.name_or_path = model.path
    return changed


@lru_cache(maxsize=4)
def _load_tokenizer(settings: str, _stamp: object) -> Any:
    model = Model.model_validate_json(settings)
    whole, base = load_whole_config(model), base_of_adapter(model)
    config = text_config(whole)
    if base and not find_file(model, "tokenizer_config.json"):
        return load_tokenizer(base)
    for name in _TOKENIZER_FILES:
        find_file(model, name)
    with reading(model, "tokenizer"):
        tokenizer = with_retries(
            model.path, lambda: AutoTokenizer.from_pretrained(model.path, config=whole, **hub_options(model))
        )
    # Given a folder without a vocabulary, transformers makes a tokenizer of special tokens alone.
    if len(tokenizer) <= len(tokenizer.get_added_vocab()) + len(tokenizer.all_special_ids):
        raise InputError(
            f"the model {model.path} has no tokenizer; save one into it with tokenizer.save_pretrained"
        )
    rows = max(getattr(config, "vocab_size", len(tokenizer)), _rows_in_adapter(model) if base else 0)
    # Added tokens beyond the embeddings are common, and harmless until some text has one.
    if tokenizer.vocab_size > rows:
        raise InputError(
            f"the model {model.path} has {rows} word embeddings, but its tokenizer has "
            f"{tokenizer.vocab_size} tokens; give it the tokenizer that it was trained with"
        )
    tokenizer.embedded_tokens = rows
    if is_multimodal(whole) and not tokenizer.chat_template:
        tokenizer.chat_template = _processors_template(model) or (base and _processors_template(base))
    positions = getattr(config, "max_position_embeddings", None) or 0
    if config.model_type in POSITIONS_AFTER_PADDING:
        positions -= config.pad_token_id + 1
    if positions > 0:
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions)
    tokenizer.truncation_side = "right"
    return tokenizer


def _processors_template(model: Model) -> Any:
    """The chat template that some multimodal models keep only in a file which no tokenizer reads."""
    path = find_file(model, "chat_template.json")
    with reading(model, "chat_template.json"):
        return json.loads(path.read_bytes())["chat_template"] if path else None


def _rows_in_adapter(adapter: Model) -> int:
    """The most rows among the whole matrices that an adapter brings: those of any resized embeddings."""
    path = find_file(adapter, "adapter_model.safetensors")
    if path is None:
        return 0
    with reading(adapter, "adapter"), safe_open(path, "np") as file:
        shapes = [file.get_slice(name).get_shape() for name in file.offset_keys() if "lora_" not in name]
    return max((shape[0] for shape in shapes if len(shape) == 2), default=0)
