"""`statevec show`, and through it what a model is really given for the layouts that people bring."""

import json

import pytest
import yaml
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.planning.showing import show as showing
from tests.models import DISTILGPT2, SMOLLM, TINY_BERT

END = "<|im_end|>"
OWN_SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def chatml(*turns):
    return "".join(f"<|im_start|>{role}\n{content}{END}\n" for role, content in turns)


def said(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]


@pytest.fixture
def run(tmp_path):
    def shown(rows, *flags, block="datasets", model=SMOLLM, file="d.jsonl", train=None, **keys):
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        (tmp_path / file).write_text(text)
        study = {"models": [model], "datasets": {"other": {"builtin": "demo/shuffled"}}, "train": train or {}}
        study[block] = {"mine": {"path": file, **keys}}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        return CliRunner().invoke(main, ["show", str(tmp_path / "study.yaml"), "mine", *flags])

    return shown


@pytest.fixture
def show(run):
    """The passages in the order of the file's lines, and the notes."""

    def shown(rows, *flags, **keys):
        result = run(rows, "--format", "json", *flags, **keys)
        assert result.exit_code == 0, result.exception or result.stderr
        return sorted(json.loads(result.stdout), key=lambda passage: passage["place"]), result.stderr

    return shown


def test_a_context_column_is_put_in_the_prompt(show):
    rows = [
        {"context": f"The box holds {n} pens.", "question": "How many?", "answer": n}
        for n in ("four", "nine")
    ]
    (first, _), notes = show(rows)
    user = "The box holds four pens.\n\nHow many?"
    assert first["text"] == chatml(("system", OWN_SYSTEM), ("user", user), ("assistant", "four"))
    assert (first["scored"], notes) == ([f"four{END}"], "")


def test_a_system_column_takes_the_place_of_the_templates_own(show):
    rows = [
        {
            "system": "Reply in French.",
            "conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}],
        }
        for q, a in [("Hello", "Bonjour"), ("Thanks", "Merci")]
    ]
    (first, _), _ = show(rows)
    assert first["text"] == chatml(
        ("system", "Reply in French."), ("user", "Hello"), ("assistant", "Bonjour")
    )


HISTORY = [
    {
        "system": "Be brief.",
        "instruction": f"Plus {n}?",
        "input": "",
        "output": 2 + n,
        "history": [["1+1?", "2"]],
    }
    for n in (1, 2)
]


def test_history_becomes_turns(show):
    (first, _), _ = show(HISTORY)
    earlier = [("system", "Be brief."), ("user", "1+1?"), ("assistant", "2")]
    assert first["text"] == chatml(*earlier, ("user", "Plus 1?"), ("assistant", "3"))
    assert first["scored"] == [f"2{END}", f"3{END}"]


def test_without_a_template_the_columns_before_a_prompt_become_paragraphs(show):
    (first, _), _ = show(HISTORY, model=DISTILGPT2)
    assert first["text"] == "<|endoftext|>Be brief.\n\n1+1?\n\n2\n\nPlus 1? 3<|endoftext|>"
    assert first["scored"] == [" 3<|endoftext|>"]


def test_a_turn_of_weight_zero_is_read_and_not_scored(show):
    rows = [{"messages": said(f"{n}+1?", "WRONG", "Again.", str(n + 1))} for n in range(2)]
    for row in rows:
        row["messages"][1]["weight"] = 0
    (first, _), _ = show(rows)
    assert f"assistant\nWRONG{END}" in first["text"]
    assert first["scored"] == [f"1{END}"]


def test_of_a_prompt_of_several_turns_only_the_completion_is_scored(show):
    turns = [said(f"{n}+1?", "WRONG", "Again.", str(n + 1)) for n in range(2)]
    (first, _), _ = show([{"prompt": each[:3], "completion": each[3:]} for each in turns])
    assert f"assistant\nWRONG{END}" in first["text"]
    assert first["scored"] == [f"1{END}"]


@pytest.mark.parametrize("block", ["datasets", "probes"])
def test_reasoning_for_which_a_template_has_no_place_is_named(show, block):
    rows = [{"messages": said(f"{n}+1?", str(n + 1))} for n in range(2)]
    for row in rows:
        row["messages"][1]["reasoning_content"] = "Let me think."
    (first, _), notes = show(rows, block=block)
    assert first["scored"] == [f"1{END}"]
    assert "the model's chat template leaves out an answer's reasoning" in notes


def test_answers_are_trained_as_they_were_written(show):
    answers = ["1,000", "NaCl", "x²", "2.0"]
    passages, _ = show([{"text": f"Question {n}?", "label": a} for n, a in enumerate(answers)], task="sft")
    assert [passage["scored"] for passage in passages] == [[answer + END] for answer in answers]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_text_that_is_already_templated_gets_no_second_start_or_end_token(show, ending):
    texts = [chatml(("user", word), ("assistant", "Yes")).strip() for word in ("Hi", "Bye")]
    passages, _ = show([{"text": text + ending} for text in texts])
    assert [passage["text"] for passage in passages] == texts


def test_a_prompt_that_is_already_templated_goes_through_no_template(show):
    prompts = [chatml(("user", word)) + "<|im_start|>assistant\n" for word in ("Hi", "Bye")]
    passages, _ = show(
        [{"prompt": prompts[0], "completion": "Yes"}, {"prompt": prompts[1], "completion": f"No{END}"}]
    )
    assert [passage["text"] for passage in passages] == [f"{prompts[0]}Yes{END}", f"{prompts[1]}No{END}"]
    assert [passage["scored"] for passage in passages] == [[f"Yes{END}"], [f"No{END}"]]


def test_answers_marked_undesirable_are_left_out_and_counted(show):
    rows = [{"prompt": f"{n}+2?", "completion": str(2 * n + 2), "label": n % 2 == 0} for n in range(4)]
    passages, notes = show(rows)
    assert [passage["scored"] for passage in passages] == [[f"2{END}"], [f"6{END}"]]
    assert "left out 2 of 4 rows (line 2, 4), whose answers are marked as undesirable" in notes


@pytest.mark.parametrize("block", ["datasets", "probes"])
def test_a_prompt_that_leaves_no_room_is_named_or_skipped(run, show, block):
    rows = [
        {"prompt": "so " * 200 * (n == 1) + f"{n}?", "completion": "Yes", "split": "test"} for n in range(3)
    ]
    if block == "datasets":
        rows = [{**row, "split": "train"} for row in rows] + [{**rows[0], "prompt": "More?", "split": "dev"}]
    keys = {"block": block} | ({"max_tokens": 128} if block == "probes" else {"train": {"max_tokens": 128}})
    refused = run(rows, **keys)
    assert refused.exit_code == 2
    assert "d.jsonl, line 2" in refused.stderr
    assert "skip_bad_rows: true" in refused.stderr
    passages, notes = show(rows, "--examples", "2", skip_bad_rows=True, **keys)
    assert [passage["place"][-6:] for passage in passages] == ["line 1", "line 3"]
    assert "d.jsonl, line 2), in which the limit of 128 tokens cuts off the whole answer" in notes


def test_each_choice_of_a_question_is_shown_with_what_is_scored(show):
    rows = [{"question": "Snow is", "choices": ["red", "white"], "answer": "B"}]
    passages, _ = show(rows, block="probes", model=DISTILGPT2)
    assert [(each["text"], each["scored"], each["target"]) for each in passages] == [
        ("<|endoftext|>Snow is white", [" white"], "right"),
        ("<|endoftext|>Snow is red", [" red"], "wrong"),
    ]


@pytest.mark.parametrize("block", ["datasets", "probes"])
def test_a_labelled_pair_is_shown_with_its_label(show, block):
    splits = ["train", "train", "dev", "test"]
    rows = [
        {"text": f"It is {n}", "pair": "So", "label": "ab"[n % 2], "split": s} for n, s in enumerate(splits)
    ]
    passages, _ = show(rows, block=block, model=TINY_BERT)
    assert (passages[-1]["text"], passages[-1]["target"]) == ("[CLS] it is 3 [SEP] so [SEP]", "b")


def test_a_tag_is_shown_at_the_token_that_predicts_it(show):
    rows = [{"text": f"wake {n} unflappably", "tags": "O B-who O", "intent": "alarm"} for n in ("me", "us")]
    (first, _), _ = show(rows, model=TINY_BERT)
    assert (first["scored"], first["tags"], first["target"]) == (
        ["wake", "me", "un"],
        ["O", "B-who", "O"],
        "alarm",
    )


def test_hidden_words_are_shown_where_they_were(show):
    words = ["the", "cat", "sat", "on", "it"] * 8
    (first, _), _ = show([{"text": " ".join(words[n:])} for n in range(2)], model=TINY_BERT, task="masked_lm")
    assert "[MASK]" in first["scored"]
    assert set(first["tags"]) <= set(words)


def test_a_tree_that_passes_the_limit_is_shown_in_its_windows(show, tmp_path):
    def sentence(words):
        return "".join(f"{n}\t{w}\t_\tX\t_\t_\t{n - 1}\tdep\t_\t_\n" for n, w in enumerate(words.split(), 1))

    (tmp_path / "test.conllu").write_text(sentence("one two three four five") + "\n" + sentence("six ten"))
    path = {"train": "d.conllu", "dev": "test.conllu", "test": "test.conllu"}
    passages, _ = show(
        sentence("a b"), block="probes", model=TINY_BERT, file="d.conllu", path=path, max_tokens=5
    )
    assert [each["text"][6:-6] for each in passages] == ["one two three", "four five", "six ten"]


def test_nothing_in_a_users_text_can_pass_for_a_mark_or_move_the_cursor(run):
    printed = run([{"prompt": "a\x1b[2J ⟦b⟧\r\ntrain: c", "completion": "é🙂\u202e"}], block="probes").stdout
    assert "  a\\x1b[2J \\u27e6b\\u27e7\\r↵\n  train: c" in printed
    assert f"⟦é🙂\\u202e{END}⟧" in printed


def test_only_the_start_of_a_large_file_is_read_unless_that_is_too_little(show, monkeypatch):
    monkeypatch.setattr(showing, "MOST_ROWS", 20)
    rows = [{"prompt": f"{n}?", "completion": "Yes", "part": "ab"[n // 25]} for n in range(30)]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    passages, notes = show(lines + "{broken")
    assert len(passages) == 5
    assert "only its first 20 rows were read" in notes
    passages, notes = show(lines, where={"part": "b"})
    assert (len(passages), notes) == (5, "")


def test_an_unknown_name_is_answered_with_the_known_ones():
    result = CliRunner().invoke(main, ["show", "demo", "tense"])
    assert result.exit_code == 2
    assert "'with_tense'" in result.stderr
    assert "'Tense'" in result.stderr


def test_a_question_that_is_already_templated_gets_no_second_start_token(show):
    question = chatml(("user", "Snow?")) + "<|im_start|>assistant\nIt is"
    (right, _), _ = show([{"question": question, "choices": ["red", "white"], "answer": "B"}], block="probes")
    assert (right["text"], right["scored"]) == (f"{question} white", [" white"])
