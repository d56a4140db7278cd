import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from statevec.common.errors import InputError
from statevec.model import tokens as module
from statevec.model.configuration import load_tokenizer
from statevec.model.tokens import tokenise
from statevec.study.models import Model
from tests.models import DISTILGPT2, ROBERTA, TINY_BERT

TEXTS = st.lists(st.text("ab é,Ж\n", min_size=1, max_size=12), min_size=1, max_size=7)


def rows(tokens, column="ids"):
    return [row.tolist() for row in np.split(getattr(tokens, column), tokens.offsets[1:-1])]


@pytest.fixture(scope="module", params=[TINY_BERT, ROBERTA])
def tokenizers(request):
    return load_tokenizer(Model(path=request.param)), AutoTokenizer.from_pretrained(request.param)


@given(TEXTS, st.booleans(), st.integers(6, 20))
def test_ids_types_and_the_count_of_cut_texts_are_those_of_the_tokenizer(tokenizers, texts, paired, limit):
    ours, plain = tokenizers
    columns = [texts, texts[::-1]][: 1 + paired]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "CHUNK", 3)
        found = tokenise(ours, *columns, max_tokens=limit)
    expected = plain(*columns, truncation=True, max_length=limit, return_token_type_ids=True)
    assert (rows(found), rows(found, "types")) == (expected["input_ids"], expected["token_type_ids"])
    assert found.truncated == sum(len(row) > limit for row in plain(*columns)["input_ids"])


def test_the_models_own_limit_holds_even_where_its_tokenizer_names_none(tokenizers):
    assert tokenise(tokenizers[0], ["word " * 600], max_tokens=9999).lengths.tolist() == [512]


def test_a_decoder_gets_a_token_for_an_empty_text_and_a_line_break_within_a_pair():
    tokenizer = load_tokenizer(Model(path=DISTILGPT2))
    assert tokenise(tokenizer, ["", "Yes"]).lengths.tolist() == [1, 1]
    assert tokenizer.decode(tokenise(tokenizer, ["is"], ["land"]).ids) == "is\nland"


def test_a_limit_that_leaves_no_room_for_the_text_is_refused(bert):
    with pytest.raises(InputError, match="give at least 5"):
        tokenise(bert.tokenizer, ["a"], ["b"], max_tokens=4)
