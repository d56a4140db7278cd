import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch.testing import assert_close
from transformers import AutoModel

from statevec.model.forward import sentence_vectors
from statevec.model.loading import load_network
from statevec.model.tokens import Tokens
from statevec.study.models import Model
from tests.models import TINY_BERT

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def rows_of(lengths):
    random = np.random.default_rng(0)
    return [random.integers(1000, 2000, length).tolist() for length in lengths]


def one_at_a_time(plain, rows, place=0):
    return torch.stack([plain(input_ids=torch.tensor([row])).last_hidden_state[0, place] for row in rows])


def rows_given_to(layer, action):
    seen = []
    with layer.register_forward_pre_hook(lambda _, args: seen.append(args[0].shape[:-1].numel())):
        return action(), seen


@pytest.mark.parametrize(("pooling", "place"), [("cls", 0), ("last", -1)])
@pytest.mark.parametrize(("lengths", "queries"), [([9, 1, 20, 9, 14], 5), ([5], 1), ([200, *[2] * 30], 260)])
@torch.no_grad()
def test_a_trained_bert_with_its_biases_gives_the_plain_vectors(bert, lengths, queries, pooling, place):
    plain, rows = AutoModel.from_pretrained(TINY_BERT, attn_implementation="eager"), rows_of(lengths)
    ours, seen = rows_given_to(
        bert.base.encoder.layer[-1].attention.self.query,
        lambda: sentence_vectors(bert, Tokens.of(rows), pooling),
    )
    expected = one_at_a_time(plain, rows, place)

    # Padding thirty short sentences to one long one would cost more than it saves.
    assert seen == [queries]
    assert_close(ours, expected, **CLOSE)


@torch.no_grad()
@pytest.mark.parametrize("adapted", ["query", "key", "value"])
def test_an_unmerged_adapter_still_counts(bert, adapted):
    plain, rows = AutoModel.from_pretrained(TINY_BERT), rows_of([9, 12])
    network = replace(bert, module=copy.deepcopy(bert.module))
    for module in (plain, network.module):
        torch.manual_seed(0)
        inject_adapter_in_model(LoraConfig(target_modules=[adapted], init_lora_weights=False), module).eval()
    assert_close(sentence_vectors(network, Tokens.of(rows), "cls"), one_at_a_time(plain, rows), **CLOSE)


@torch.no_grad()
def test_a_causal_berts_first_token_sees_only_itself(bert, tmp_path):
    plain, rows = AutoModel.from_pretrained(TINY_BERT, is_decoder=True), rows_of([9, 12])
    plain.save_pretrained(tmp_path)
    bert.tokenizer.save_pretrained(tmp_path)
    network = load_network(Model(path=str(tmp_path)))
    assert network.packed
    assert_close(sentence_vectors(network, Tokens.of(rows), "cls"), one_at_a_time(plain, rows), **CLOSE)


@torch.no_grad()
def test_training_keeps_the_dropout_of_the_last_attention():
    network, tokens = load_network(Model(path=TINY_BERT)), Tokens.of(rows_of([9, 12]))
    network.base.encoder.layer[-1].attention.self.train()
    assert not torch.equal(*(sentence_vectors(network, tokens, "cls") for _ in range(2)))
