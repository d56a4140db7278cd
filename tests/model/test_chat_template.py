"""What is scored, and what is reported lost, under templates that treat turns as published ones do."""

import copy
import json

import numpy as np
import pytest

from statevec.common.corpus import Chat, Completion, Text
from statevec.common.errors import BadExamples
from statevec.data.readers.shapes.conversations import chat_of
from statevec.model.configuration import load_tokenizer
from statevec.model.scored_tokens import tokenise_answers
from statevec.study.models import Model
from tests.models import DISTILGPT2

END = "<|endoftext|>"
# As Mistral-Nemo's: the system prompt goes into the last turn, if that is the user's.
SYSTEM_IN_LAST_TURN = (
    "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[INST]"
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }} {% endif %}"
    "{{ m.content }}[/INST]{% else %}{{ m.content }}<|endoftext|>{% endif %}{% endfor %}"
)
# As DeepSeek-R1's: an answer loses all up to the end of its reasoning.
DROPS_REASONING = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content.split('</think>')[-1] }}<|endoftext|>{% endfor %}"
)
# As Qwen3's: only the last answer keeps its reasoning.
KEEPS_ALL = (
    "{% if tools %}tools: {{ tools | tojson }}\n{% endif %}{% for m in messages %}{{ m.role }}:\n"
    "{% if m.thinking and loop.last %}<think>{{ m.thinking }}</think>{% endif %}{{ m.content }}"
    "{% for c in m.tool_calls %}<call>{{ c.function.name }}{{ c.function.arguments | tojson }}</call>"
    "{% endfor %}<|endoftext|>\n{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)
CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
TOOLS = [{"name": "add", "parameters": {}}]
USING_A_TOOL = [
    {"role": "user", "content": "Add"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "2"},
    {"role": "assistant", "content": "It is 2"},
]


@pytest.fixture(scope="module")
def read():
    """The text, its scored stretches and the remarks, for the examples under a template."""
    tokenizer = copy.deepcopy(load_tokenizer(Model(path=DISTILGPT2)))

    def under(template, *examples):
        tokenizer.chat_template = template
        answers = tokenise_answers(tokenizer, examples, None, "mine")
        edges = np.flatnonzero(np.diff([False, *answers.scored, False])).reshape(-1, 2)
        stretches = [tokenizer.decode(answers.tokens.ids[start:end]) for start, end in edges]
        return tokenizer.decode(answers.tokens.ids), stretches, dict(answers.remarks)

    return under


def chat(turns, **columns):
    return chat_of({key: json.dumps(value) for key, value in {"messages": turns, **columns}.items()}, set())


def lost(what, count=1):
    return {f"the model's chat template leaves out {what}": count}


def test_a_dropped_system_prompt_is_counted_even_where_its_words_occur_elsewhere(read):
    plain = Chat((("user", "Be brief."), ("assistant", "Yes")))
    told = Chat((("system", "Be brief."), *plain.messages))
    text, scored, remarks = read(SYSTEM_IN_LAST_TURN.replace("loop.last", "false"), told, plain, told)
    assert text == 3 * f"[INST]Be brief.[/INST]Yes{END}"
    assert (scored, remarks) == (3 * [f"Yes{END}"], lost("the system prompt", 2))


def test_a_system_prompt_that_a_template_writes_only_when_it_asks_is_trained_with_too(read):
    told = Chat((("system", "Be brief."), ("user", "Well?"), ("assistant", "Yes")))
    assert read(SYSTEM_IN_LAST_TURN, told) == (f"[INST]Be brief. Well?[/INST]Yes{END}", [f"Yes{END}"], {})


def test_dropped_reasoning_is_counted_whether_it_is_in_the_answer_or_beside_it(read):
    beside = chat(
        [{"role": "user", "content": "?"}, {"role": "assistant", "content": "B", "reasoning": "Hm"}]
    )
    examples = Completion("?", "<think>Hm</think>A"), beside, Completion("?", "C")
    _, scored, remarks = read(DROPS_REASONING, *examples)
    assert (scored, remarks) == ([f"{each}{END}" for each in "ABC"], lost("an answer's reasoning", 2))


def test_reasoning_is_scored_with_its_tags_where_the_template_keeps_it(read):
    def turn(answer):
        thought = {"role": "assistant", "content": answer, "reasoning_content": f"So {answer}"}
        return [{"role": "user", "content": "?"}, thought]

    assert read(KEEPS_ALL, chat(turn("A")))[1:] == ([f"<think>So A</think>A{END}"], {})
    _, scored, remarks = read(KEEPS_ALL, chat(turn("A") + turn("B")))
    assert (scored, remarks) == ([f"A{END}", f"<think>So B</think>B{END}"], lost("an answer's reasoning"))


def test_a_call_is_scored_whole_and_its_result_is_not(read):
    text, scored, remarks = read(KEEPS_ALL, chat(USING_A_TOOL, tools=TOOLS))
    assert text.startswith('tools: [{"type": "function", "function": {"name": "add", "parameters": {}}}]')
    assert (scored, remarks) == ([f'<call>add{{"a": 1}}</call>{END}', f"It is 2{END}"], {})


def test_a_template_that_joins_arguments_to_a_string_is_given_them_as_one(read):
    joining = KEEPS_ALL.replace("c.function.arguments | tojson", "' ' + c.function.arguments")
    assert read(joining, chat(USING_A_TOOL))[1][0] == f'<call>add {{"a": 1}}</call>{END}'


def test_a_call_for_which_the_template_has_no_place_teaches_no_empty_answer(read):
    _, scored, remarks = read(DROPS_REASONING, chat(USING_A_TOOL, tools=TOOLS))
    assert (scored, remarks) == ([f"It is 2{END}"], lost("a tool call") | lost("the list of tools"))
    with pytest.raises(BadExamples, match="leaves out the whole answer in 1 of 2") as refusal:
        read(DROPS_REASONING, Completion("?", "A"), chat(USING_A_TOOL[:2]))
    assert list(refusal.value.causes) == [1]


def test_a_row_gives_the_template_variables_but_cannot_replace_it(read):
    turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "A"}]
    text, _, _ = read("{{ mood }} " + DROPS_REASONING, chat(turns, chat_template_kwargs={"mood": "calm"}))
    assert text.startswith("calm user:")
    with pytest.raises(BadExamples, match="`chat_template` is no variable"):
        read(DROPS_REASONING, chat(turns, chat_template_kwargs={"chat_template": "mine"}))


def test_an_end_token_that_is_written_is_not_doubled_or_else_is_named(read):
    assert read(DROPS_REASONING, Completion("?", f"A{END}"))[1] == [f"A{END}"]
    assert read(None, Text(f"{END}A{END}"))[0] == f"{END}A{END}"
    assert read(None, Text("<p>A</p>"))[0] == f"{END}<p>A</p>{END}"
    (remark,) = read(DROPS_REASONING, Chat((("user", "?"), ("assistant", f"A{END}"))))[2]
    assert "a turn begins or ends with a special token" in remark


def test_every_bad_example_of_a_call_is_given_with_its_own_cause(read):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
    told = Chat((("system", "S"), ("user", "?"), ("assistant", "A")))
    examples = Completion("?", " "), Completion("?", "A"), told, Completion("so " * 2_000, "A")
    with pytest.raises(BadExamples) as refusal:
        read(refusing + DROPS_REASONING, *examples)
    assert refusal.value.causes == {
        0: "there is no answer",
        2: "the model's chat template refuses the conversation (no system)",
        3: "the limit of 1024 tokens cuts off the whole answer",
    }
