"""Adapters as users' own trainers save them, beside peft with the adapter still attached."""

import sys
from types import SimpleNamespace

import peft
import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from statevec.common.errors import InputError
from statevec.model import loading
from statevec.model.forward import hidden_states, logits
from statevec.model.loading import load_network
from statevec.model.tokens import Tokens, tokenise
from statevec.study.models import Model
from statevec.study.training import Dataset, Train
from statevec.training.prepare import check_training
from tests.training import runs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

ROW = [101, 2009, 15811, 2035, 2154, 102]


@torch.no_grad()
def adapter(base, auto, folder, seed=0, row=ROW, **settings):
    """The adapter's folder, and what peft computes with it."""
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=2, **({"target_modules": "all-linear"} | settings))
    wrapped = peft.get_peft_model(auto.from_pretrained(base.path), config).eval()
    for weight in wrapped.parameters():
        if weight.requires_grad:
            weight += 0.05 * torch.randn_like(weight)
    wrapped.save_pretrained(folder)
    return Model(path=str(folder)), wrapped(input_ids=torch.tensor([row]), output_hidden_states=True)


@pytest.mark.parametrize(
    ("kind", "auto", "settings"),
    [
        ("bert", AutoModel, {}),
        ("bert", AutoModelForSequenceClassification, {"task_type": "SEQ_CLS"}),
        ("gpt2", AutoModelForCausalLM, {"task_type": "CAUSAL_LM"}),
        ("gpt2", AutoModelForCausalLM, {"target_modules": ["wte", "c_attn"]}),
        ("gpt2", AutoModelForCausalLM, {"target_modules": ["lm_head", "c_attn"]}),
        ("gpt2", AutoModelForCausalLM, {"modules_to_save": ["wte"]}),
        ("llama", AutoModelForCausalLM, {"use_dora": True, "use_rslora": True}),
        ("llama", AutoModel, {"target_modules": ["q_proj"]}),
    ],
)
@pytest.mark.parametrize("lm_head", [None, "any"])
@torch.no_grad()
def test_a_merged_adapter_computes_what_peft_does(build, tmp_path, kind, auto, settings, lm_head):
    model, expected = adapter(build(kind)[0], auto, tmp_path, **settings)
    network = load_network(model, lm_head=lm_head)
    hidden = hidden_states(network, Tokens.of([ROW]))
    assert network.packed
    assert_close(hidden, expected.hidden_states[-1][0], atol=1e-4, rtol=1e-4)
    if lm_head and auto is AutoModelForCausalLM:
        assert_close(logits(network, hidden), expected.logits[0], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_the_base_is_read_once_for_many_adapters_and_none_leaves_a_trace_in_it(build, tmp_path, monkeypatch):
    adapters = [adapter(build("llama")[0], AutoModelForCausalLM, tmp_path / str(n), n) for n in range(2)]
    reads, read = [], loading._pretrained
    monkeypatch.setattr(loading, "_pretrained", lambda *given: reads.append(given) or read(*given))
    loading._shared_base.cache_clear()
    for (model, expected), lm_head in zip(adapters * 2, ["causal", None, "any", None], strict=True):
        hidden = hidden_states(load_network(model, lm_head=lm_head), Tokens.of([ROW]))
        assert_close(hidden, expected.hidden_states[-1][0], atol=1e-4, rtol=1e-4)
    assert len(reads) == 1


def test_an_adapter_of_another_model_is_refused_and_not_ignored(build, tmp_path):
    model, _ = adapter(build("llama")[0], AutoModelForCausalLM, tmp_path, target_modules=["q_proj"])
    config = peft.LoraConfig.from_pretrained(tmp_path)
    config.base_model_name_or_path = build("opt")[0].path
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="does not fit its base model"):
        load_network(model)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    with pytest.raises(InputError, match="pickles are never loaded"):
        load_network(model)


@pytest.mark.parametrize(
    ("kind", "rows", "settings"),
    [
        ("gpt2", 30523, {}),
        ("llama", 30528, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("llama", 30523, {"target_modules": ["embed_tokens", "q_proj", "lm_head"]}),
        ("llama", 30523, {"trainable_token_indices": [30522]}),
    ],
)
@torch.no_grad()
def test_an_adapter_with_resized_embeddings_computes_what_peft_does(build, tmp_path, kind, rows, settings):
    def resized(path):
        base = AutoModelForCausalLM.from_pretrained(path)
        base.resize_token_embeddings(rows, mean_resizing=False)
        return base

    base, row = build(kind)[0], [*ROW, 30522]
    model, expected = adapter(base, SimpleNamespace(from_pretrained=resized), tmp_path, row=row, **settings)
    tokenizer = AutoTokenizer.from_pretrained(base.path)
    tokenizer.add_tokens(["<tool>"])
    tokenizer.save_pretrained(tmp_path)
    network = load_network(model, lm_head="causal")
    assert 30522 in tokenise(network.tokenizer, ["A <tool>"]).ids
    found = logits(network, hidden_states(network, Tokens.of([row])))
    assert_close(found, expected.logits[0], atol=1e-4, rtol=1e-4)


def test_a_peft_that_is_installed_but_does_not_import_is_named_before_training(monkeypatch, tmp_path):
    (tmp_path / "peft.py").write_text("from transformers import HybridCache")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "peft")
    task = "classification"
    with pytest.raises(InputError, match=r"train.lora: .*cannot be imported .*HybridCache.*upgrade peft"):
        check_training("a", task, runs.corpus(task), Dataset(path="unused"), Train(lora={}), runs.BERT)
