import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from statevec.model import encode
from statevec.model.encode import Encoder, encode_sentences, encode_words, in_batches
from statevec.model.loading import load_network
from statevec.model.tokens import Tokens
from statevec.model.word_alignment import tokenise_words

ROWS = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=12), min_size=1, max_size=12)


@pytest.fixture(scope="module", params=["bert", "gpt2", "electra"])
def pair(request, build):
    model, plain = build(request.param)
    return load_network(model), plain.base_model


@given(ROWS, st.integers(1, 40))
def test_each_sentence_gets_its_own_features_whatever_the_budget_and_the_repeats(pair, rows, budget):
    network, plain = pair
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(encode.TOKEN_BUDGET, "cpu", budget)
        features = encode_sentences(network, Tokens.of(rows + rows[:2]), [3], "last")[3]
    with torch.no_grad():
        expected = [plain(torch.tensor([row])).last_hidden_state[0, -1] for row in rows]
    assert_close(features, torch.stack(expected + expected[:2]), atol=1e-4, rtol=0)


@given(ROWS, st.integers(1, 40))
def test_a_batch_keeps_to_the_budget_with_its_padding_unless_it_is_one_sentence(pair, rows, budget):
    network, _ = pair
    batches = list(in_batches(network, Tokens.of(rows), lambda _, batch: batch.lengths, budget=budget))
    assert sorted(np.concatenate([indices for indices, _ in batches])) == list(range(len(rows)))
    for _, lengths in batches:
        computed = lengths.sum() if network.packed else lengths.max() * len(lengths)
        assert computed <= budget or len(lengths) == 1


def test_sentences_that_differ_only_in_their_type_ids_are_no_repeats(bert):
    first, second = encode_sentences(bert, Tokens.of([[5, 6]] * 2, [[0, 0], [0, 1]]), [2], "cls")[2]
    assert (first - second).abs().max() > 0.01


def test_words_kept_from_an_earlier_probe_have_the_bits_of_a_pass_of_their_own(bert, monkeypatch):
    first = tokenise_words(bert.tokenizer, [["It", "rains", "."], ["Unquestionably", "so"]])
    same_tokens = tokenise_words(bert.tokenizer, [["It", "rains."], ["Unquestionably", "so"]])
    assert first.tokens.digest == same_tokens.tokens.digest
    encoder, computed = Encoder(bert), []
    monkeypatch.setattr(
        encode, "encode_words", lambda *given: computed.append(given[2]) or encode_words(*given)
    )

    for words, layers in [(first, [1]), (first, [1, 2]), (first, [2]), (same_tokens, [2])]:
        assert_close(encoder.words(words, layers), encode_words(bert, words, layers), atol=0, rtol=0)

    assert computed == [[1], [2], [2]]


def test_running_out_of_memory_halves_the_budget_and_loses_no_sentence(bert):
    tried = []

    def compute(_, batch):
        tried.append(len(batch.ids))
        if len(batch.ids) > 25:
            raise torch.OutOfMemoryError

    done = [indices for indices, _ in in_batches(bert, Tokens.of([[7] * 10] * 9), compute, budget=80)]
    assert tried == [80, 40, 20, 20, 20, 20, 10]
    assert np.concatenate(done).tolist() == list(range(9))
    with pytest.raises(torch.OutOfMemoryError):
        list(in_batches(bert, Tokens.of([[7] * 26]), compute))
