import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from statevec.common.corpus import Chat, Completion, Text
from statevec.common.errors import InputError
from statevec.model.configuration import load_tokenizer
from statevec.model.scored_tokens import tokenise_answers
from statevec.study.models import Model
from tests.models import DISTILGPT2, SMOLLM


@pytest.fixture(scope="module")
def chatty():
    return load_tokenizer(Model(path=SMOLLM))


@pytest.fixture(scope="module")
def plain():
    return load_tokenizer(Model(path=DISTILGPT2))


@pytest.fixture(scope="module")
def with_template(plain):
    tokenizer = copy.deepcopy(plain)

    def with_template(template):
        tokenizer.chat_template = template
        return tokenizer

    return with_template


def chat(*contents):
    return Chat(tuple((("user", "assistant")[turn % 2], text) for turn, text in enumerate(contents)))


def scored(tokenizer, example, max_tokens=None):
    answers = tokenise_answers(tokenizer, [example], max_tokens, "mine")
    return tokenizer.decode(answers.tokens.ids[answers.scored].tolist(), clean_up_tokenization_spaces=False)


def test_every_answer_and_its_end_token_is_scored_and_nothing_else(chatty):
    talk = Chat((("system", "Say yes."), *chat("Yes?", "Yes", "assistant", "assistant", "Bye").messages))
    assert scored(chatty, talk) == "Yes<|im_end|>assistant<|im_end|>"
    messages = [{"role": role, "content": content} for role, content in talk.messages]
    ids = tokenise_answers(chatty, [talk], None, "mine").tokens.ids
    assert ids.tolist() == chatty.apply_chat_template(messages)["input_ids"]


phrases = st.text("ab é雪🙂\n.{}%", min_size=1).map(str.strip).filter(bool)


@given(phrases, phrases)
def test_any_completion_is_scored_whole_and_alone(chatty, plain, prompt, completion):
    assert scored(chatty, Completion(prompt, completion)) == f"{completion}<|im_end|>"
    assert scored(plain, Completion(prompt, completion)) == f" {completion}<|endoftext|>"


@pytest.mark.parametrize("text", ["It rains.", "  It rains.  ", "\nIt\n\n"])
def test_plain_text_is_scored_whole_and_never_goes_through_a_template(chatty, plain, text):
    assert scored(plain, Text(text)) == f"{text}<|endoftext|>"
    assert scored(chatty, Text(text)) == f"{text}<|im_end|>"


def test_the_first_word_keeps_the_space_that_sentencepiece_gives_it():
    words = Tokenizer(models.WordLevel({"<s>": 0, "</s>": 1, "▁it": 2, "it": 3, "▁rains": 4}))
    words.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>")
    assert tokenise_answers(tokenizer, [Text("it rains")], 9, "mine").tokens.ids.tolist() == [0, 2, 4, 1]


def test_a_template_may_trim_an_answer_and_rewrite_earlier_turns(with_template):
    tokenizer = with_template(
        "{% for m in messages %}{{ m.role }}:\n{% if loop.last %}(now)\n{% endif %}"
        "{{ m.content.split('</think>')[-1] | trim }}<|endoftext|>{% endfor %}"
    )
    talk = chat("One?", "Hm.</think> One ", "Two?", "  Two")
    assert scored(tokenizer, talk) == "One<|endoftext|>Two<|endoftext|>"


def test_an_answer_cut_in_part_is_kept_and_counted(plain):
    examples = [Completion("Count:", "one two three four"), Completion("Count:", "one")]
    answers = tokenise_answers(plain, examples, 5, "mine")
    assert answers.tokens.truncated == 1
    assert scored(plain, examples[0], 5) == " one two"
    assert answers.scored[5:].tolist() == [False, False, False, True, True]


def test_conversations_need_a_chat_template(plain):
    with pytest.raises(InputError, match=r"mine: has 2 conversations, but .*distilgpt2 has no chat template"):
        tokenise_answers(plain, [chat("Hi", "Hello"), chat("Bye", "Goodbye")], None, "mine")


def test_rows_without_an_answer_are_counted(chatty):
    rows = [chat("Hi", "Hello"), chat("Anyone?"), Completion("Why?", " "), chat("Hm", ""), Chat(())]
    with pytest.raises(InputError, match=r"no answer in 4 of 5 examples \(the first begins 'Anyone\?'\)"):
        tokenise_answers(chatty, rows, None, "mine")


def test_answers_that_the_limit_cuts_off_are_counted(chatty):
    rows = [Completion("Hi", "Hello"), Completion("so " * 80, "What?"), chat("well " * 90, "Yes?")]
    with pytest.raises(InputError, match=r"64 tokens cuts off the whole answer in 2 of 3 .*raise max_tokens"):
        tokenise_answers(chatty, rows, 64, "mine")


def test_a_templates_refusal_is_passed_on(with_template):
    tokenizer = with_template("{{ raise_exception('roles must alternate') }}")
    with pytest.raises(InputError, match=r"refuses the conversation that begins 'Hi' \(roles must alternate"):
        tokenise_answers(tokenizer, [chat("Hi", "Hello")], None, "mine")


def test_a_template_that_asks_for_the_date_gets_the_same_one_every_day_in_its_own_format(plain):
    dated = copy.deepcopy(plain)
    dated.chat_template = (
        "{{ strftime_now('%d %b %Y') }}, {{ strftime_now('%Y-%m-%d') + strftime_now(' %A') }}"
        "{% for m in messages %}|{{ m.content }}{% endfor %}"
    )
    answers = tokenise_answers(dated, [Completion("Hello", "Bye")], None, "mine")
    assert dated.decode(answers.tokens.ids) == "26 Jul 2024, 2024-07-26 Friday|Hello|Bye<|endoftext|>"


def test_a_template_whose_prompt_no_answer_can_follow_is_refused(with_template):
    tokenizer = with_template(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}Bot ponders:{% endif %}"
    )
    with pytest.raises(InputError, match=r"after '\\nBot ponders:' and writes one after '\\nassistant: '"):
        tokenise_answers(tokenizer, [chat("Hi", "Hello")], None, "mine")
