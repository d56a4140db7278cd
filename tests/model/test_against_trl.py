"""Token ids and loss masks beside those that TRL's SFTTrainer makes of the same file.

They are equal but for these differences, which the tests allow for.

- Of `messages` we score the assistant's turns. TRL does so only under `assistant_only_loss`.
- We do not score the line break after a turn's end token, since generation stops before it.
- We make a template write an answer as it asks for one. TRL uses it as it is, or replaces it with its own.
- A plain prompt and completion go through the model's template. TRL joins them without it.
- Without a template we begin with a start token, so that the first word is scored, and a space parts the
  prompt from the completion if nothing else does.
- A text whose end token is followed by a line break has one end token. TRL adds a second.
- ShareGPT's roles, a call's arguments as a string and a tool without its `function` wrapper are put in the
  form that the template expects. TRL passes them on as they are.
- A row with nothing to score within the limit is a bad row. TRL drops it.
"""

import copy
import json
from importlib.resources import files

import datasets
import numpy as np
import pytest
from transformers import AutoModelForCausalLM, LlamaConfig
from trl import SFTConfig, SFTTrainer

from statevec.data.load import load_probe
from statevec.model.configuration import load_tokenizer
from statevec.model.scored_tokens import tokenise_answers
from statevec.study.models import Model
from statevec.study.probing import Probe
from tests.models import DISTILGPT2, SMOLLM

LIMIT = 1_024
TOOL = {"name": "weather", "description": "Today's", "parameters": {"type": "object", "properties": {}}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Tromsø", "days": 2}}}


def said(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]


TALKS = [
    said("Hi", "Hello"),
    [{"role": "system", "content": "Be brief."}, *said("1+1?", "2", "Sure? 雪", "Yes.\n\n```py\nx = 2\n```")],
    said("Say user", "user", "assistant", "assistant 🙂"),
]


@pytest.fixture(scope="module")
def chatty():
    return load_tokenizer(Model(path=SMOLLM))


@pytest.fixture(scope="module")
def qwen(chatty):
    """Qwen3's template, which writes tools and reasoning, over the same special tokens."""
    tokenizer = copy.deepcopy(chatty)
    tokenizer.chat_template = (files("trl") / "chat_templates" / "qwen3.jinja").read_text()
    return tokenizer


@pytest.fixture
def both(tmp_path):
    """For each row, our ids and scored positions, and TRL's."""

    def tokenised(tokenizer, rows, **config):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        examples = load_probe("P", Probe(path=str(path), kind="loss"), None).corpus.splits["test"]
        answers = tokenise_answers(tokenizer, examples, LIMIT, "P")
        ours = [
            (answers.tokens.ids[places].tolist(), np.flatnonzero(answers.scored[places]).tolist())
            for places in (answers.tokens.positions([row]) for row in range(len(rows)))
        ]
        sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
        trainer = SFTTrainer(
            AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=len(tokenizer), **sizes)),
            SFTConfig(str(tmp_path), max_length=LIMIT, use_cpu=True, bf16=False, report_to=[], **config),
            train_dataset=datasets.Dataset.from_list(rows, on_mixed_types="use_json"),
            processing_class=copy.copy(tokenizer),
        )
        # Nothing predicts a first token, whatever its label.
        theirs = [
            (
                row["input_ids"],
                [place for place, label in enumerate(row["labels"]) if place and label != -100],
            )
            for row in trainer.train_dataset
        ]
        return ours, theirs

    return tokenised


def without_break_after_end(tokenizer, rows):
    """TRL also scores the line break after a turn's end token, which no model is ever asked to write."""
    ending = [tokenizer.eos_token_id, *tokenizer.encode("\n", add_special_tokens=False)]
    return [
        (ids, [place for place in scored if ids[place - 1 : place + 1] != ending]) for ids, scored in rows
    ]


def test_conversations_equal_trls_with_assistant_only_loss(both, chatty):
    ours, theirs = both(chatty, [{"messages": talk} for talk in TALKS], assistant_only_loss=True)
    assert ours == without_break_after_end(chatty, theirs)


def test_sharegpts_keys_equal_trls(both, chatty):
    rows = [{"conversations": [{"from": t["role"], "value": t["content"]} for t in talk]} for talk in TALKS]
    ours, theirs = both(chatty, rows)
    assert [ids for ids, _ in ours] == [ids for ids, _ in theirs]


def test_a_prompt_of_turns_equals_trls(both, chatty):
    ours, theirs = both(chatty, [{"prompt": talk[:-1], "completion": talk[-1:]} for talk in TALKS])
    assert ours == without_break_after_end(chatty, theirs)


def test_tools_calls_reasoning_and_template_arguments_equal_trls(both, qwen):
    calling = {"role": "assistant", "content": "", "reasoning_content": "Look it up.", "tool_calls": [CALL]}
    thinking = {"role": "assistant", "content": "Snow.", "reasoning_content": "It said snow."}
    asked, result = said("Weather?"), {"role": "tool", "content": '{"sky": "snow"}'}
    shared = {"tools": json.dumps([{"type": "function", "function": TOOL}])}
    shared["chat_template_kwargs"] = {"enable_thinking": True}
    rows = [
        {"prompt": asked, "completion": [calling], **shared},
        {"prompt": [*asked, calling, result], "completion": [thinking], **shared},
    ]
    ours, theirs = both(qwen, rows)
    assert "Tromsø" in qwen.decode(ours[0][0])
    assert ours == without_break_after_end(qwen, theirs)


def test_the_empty_reasoning_before_a_plain_answer_is_scored_as_in_trl(both, qwen):
    ours, theirs = both(qwen, [{"prompt": talk[:-1], "completion": talk[-1:]} for talk in TALKS])
    assert ours == without_break_after_end(qwen, theirs)


def test_plain_prompts_and_texts_equal_trls_after_our_start_token(both):
    plain = load_tokenizer(Model(path=DISTILGPT2))
    pairs = [("The sky is", " blue."), ("Q: 1+1\n", "2"), ("Done?", " Yes<|endoftext|>")]
    ours, theirs = both(plain, [{"prompt": prompt, "completion": answer} for prompt, answer in pairs])
    assert ours == [([plain.bos_token_id, *ids], [place + 1 for place in scored]) for ids, scored in theirs]
    ours, theirs = both(plain, [{"text": prompt + answer} for prompt, answer in pairs])
    assert ours == [([plain.bos_token_id, *ids], [*range(1, len(ids) + 1)]) for ids, _ in theirs]


def test_text_that_is_already_templated_equals_trls(both, chatty):
    rows = [{"text": chatty.apply_chat_template(talk, tokenize=False).strip()} for talk in TALKS]
    ours, theirs = both(chatty, rows)
    assert ours == theirs


def test_published_conversations_equal_trls(both, chatty, data_dir):
    published = json.loads((data_dir / "instructions" / "kto_en_demo.json").read_text())
    talks = [
        row["messages"] for row in published[:60] if sum(len(t["content"]) for t in row["messages"]) < 2_500
    ]
    ours, theirs = both(chatty, [{"messages": talk} for talk in talks], assistant_only_loss=True)
    assert len(ours) > 30
    assert ours == without_break_after_end(chatty, theirs)
