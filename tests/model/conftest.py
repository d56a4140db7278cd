"""Small networks of every architecture, beside plain transformers with the same weights."""

from functools import cache

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM

from statevec.model.loading import load_network, load_tokenizer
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


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """An architecture's name into its folder and the plain model that was saved there."""
    tokenizer = load_tokenizer(Model(path=TINY_BERT))

    @cache
    def build(kind):
        torch.manual_seed(0)
        config = AutoConfig.for_model(kind, **(SMALL | (ENCODERS | DECODERS)[kind]))
        auto = AutoModelForCausalLM if kind in DECODERS else AutoModelForMaskedLM
        plain = auto.from_config(config, attn_implementation="eager").eval()
        folder = tmp_path_factory.mktemp(kind)
        plain.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return Model(path=str(folder)), plain

    return build


@pytest.fixture(scope="session", params=[*ENCODERS, *DECODERS])
def twins(request, build):
    """Our network and the plain model."""
    model, plain = build(request.param)
    return load_network(model, lm_head="any"), plain


@pytest.fixture(scope="session")
def bert():
    return load_network(Model(path=TINY_BERT))
