"""Small networks of every architecture, beside plain transformers with the same weights."""

from copy import deepcopy
from functools import cache

import pytest
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForMaskedLM,
    GPT2Tokenizer,
)

from statevec.model.configuration import load_tokenizer
from statevec.model.loading import load_network
from statevec.study.models import Model
from tests.models import TINY_BERT

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "vocab_size": 30522,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 101,
    "eos_token_id": 102,
}
WIDE = {"intermediate_size": 48}
LLAMA = WIDE | {"num_key_value_heads": 2, "head_dim": 8}
ENCODERS = {
    "bert": WIDE,
    "roberta": WIDE | {"type_vocab_size": 1},
    "xlm-roberta": WIDE,
    "camembert": WIDE,
    "distilbert": {"hidden_dim": 48},
    "modernbert": WIDE | {"local_attention": 8, "global_attn_every_n_layers": 2},
    "electra": WIDE | {"embedding_size": 16},
}
DECODERS = {
    "gpt2": {"pad_token_id": None},
    "llama": LLAMA | {"pad_token_id": None},
    "mistral": LLAMA | {"sliding_window": 5},
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "gemma2": LLAMA | {"final_logit_softcapping": 2.0, "attn_logit_softcapping": None},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
}

# The rest read bytes, since a small vocabulary is quick to load and to train.
BYTES = {"vocab_size": 260}
READING_PADDING = {"convbert": WIDE | BYTES | {"embedding_size": 32}, "fnet": WIDE | BYTES}

TEXT = SMALL | LLAMA | BYTES | {"initializer_range": 0.1}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
PATCHES = {"image_size": 16, "patch_size": 4}
WINDOWS = {"sliding_window": 5, "layer_types": ["sliding_attention", "sliding_attention", "full_attention"]}
MULTIMODAL = {
    "gemma3": {"text_config": TEXT | WINDOWS, "vision_config": VISION | PATCHES, "mm_tokens_per_image": 4},
    "gemma4": {
        "text_config": TEXT
        | WINDOWS
        | {"global_head_dim": 16, "hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": 260}
        | {"final_logit_softcapping": 3.0, "use_bidirectional_attention": "vision"},
        "vision_config": VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
    },
    "qwen3_5": {
        "text_config": TEXT
        | {"layer_types": ["linear_attention", "full_attention", "linear_attention"], "head_dim": 32}
        | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        | {"out_hidden_size": 32, "patch_size": 4, "num_position_embeddings": 16},
    },
    "mistral3": {
        "text_config": TEXT | {"model_type": "mistral"},
        "vision_config": VISION | PATCHES | {"model_type": "pixtral", "head_dim": 8},
        "image_token_index": 1,
    },
    "llama4": {
        "text_config": TEXT
        | {"intermediate_size_mlp": 48, "num_local_experts": 2, "attention_chunk_size": 6}
        | {"no_rope_layer_interval": 2, "interleave_moe_layer_step": 2},
        "vision_config": VISION
        | PATCHES
        | {"vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
    },
}


def byte_tokenizer():
    tokens = ["<|endoftext|>", "<mask>", *sorted(ByteLevel.alphabet())]
    return GPT2Tokenizer({token: number for number, token in enumerate(tokens)}, [], mask_token="<mask>")


def auto_class(kind):
    if kind in MULTIMODAL:
        return AutoModelForImageTextToText
    return AutoModelForMaskedLM if kind in ENCODERS | READING_PADDING else AutoModelForCausalLM


def save_model(kind, folder, tokenizer, **changes):
    """A new model in a folder, and the plain model that was saved there."""
    torch.manual_seed(0)
    settings = MULTIMODAL.get(kind) or SMALL | (ENCODERS | DECODERS | READING_PADDING).get(kind, {}) | changes
    config = AutoConfig.for_model(kind, **deepcopy(settings))
    plain = auto_class(kind).from_config(config, attn_implementation="eager").eval()
    plain.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Model(path=str(folder)), plain


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """An architecture's name into its folder and the plain model that was saved there."""
    words = load_tokenizer(Model(path=TINY_BERT))

    @cache
    def build(kind):
        tokenizer = words if kind in ENCODERS | DECODERS else byte_tokenizer()
        return save_model(kind, tmp_path_factory.mktemp(kind), tokenizer)

    return build


@pytest.fixture(scope="session", params=[*ENCODERS, *DECODERS])
def twins(request, build):
    """Our network and the plain model."""
    model, plain = build(request.param)
    return load_network(model, lm_head="any"), plain


@pytest.fixture(scope="session")
def bert():
    return load_network(Model(path=TINY_BERT))
