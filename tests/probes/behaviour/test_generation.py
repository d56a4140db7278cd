"""Probes of generated answers, and shots: from a file to the prompts, the scores and the keys."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import statevec
from benchmarks import same_text
from statevec.common.errors import InputError
from statevec.data.load import load_probe
from statevec.model.configuration import load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.prompts import Generated, Prompt
from statevec.model.loading import load_network
from statevec.planning.keys import grader_key, probe_key
from statevec.probes.behaviour import generation
from statevec.probes.behaviour.grader import grader_of
from statevec.probes.measure import prepare_probe, probe_inputs
from statevec.study.file import load_study
from statevec.study.models import Model
from statevec.study.probing import Probe
from tests.judges import judged_text, serving
from tests.model.conftest import byte_tokenizer
from tests.models import DISTILGPT2, SMOLLM

SUMS = [{"question": f"What is {n} + 1?", "answer": n + 1} for n in range(8)]
SYSTEM = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
)


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def graded(corpus, probe, written):
    """The second step: the scores of what `measure` has written."""
    return grader_of("P", corpus, probe)[0].scores(written[0].answers)


@pytest.fixture
def read(tmp_path):
    """Rows, or a mapping of splits to rows, into a probe and its corpus."""

    def saved(name, rows):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(tmp_path / f"{name}.jsonl")

    def read(rows, kind="generation", **keys):
        path = {s: saved(s, each) for s, each in rows.items()} if isinstance(rows, dict) else saved("q", rows)
        probe = Probe(path=path, kind=kind, **keys)
        return probe, load_probe("P", probe, None).corpus

    return read


@pytest.fixture
def prompted(read):
    """The inputs of a probe, and the text of each sequence of its first example."""

    def prompted(rows, model, **keys):
        probe, corpus = read(rows, **keys)
        inputs = probe_inputs("P", probe.kind, corpus, probe, Model(path=model), corpus.splits["test"])
        return inputs, [load_tokenizer(Model(path=model)).decode(each.ids) for each in inputs.tested[0]]

    return prompted


@pytest.fixture(scope="module")
def gpt2():
    return Encoder(load_network(Model(path=DISTILGPT2), lm_head="causal"))


ONE_SHOT = {"train": SUMS[:1], "test": SUMS[1:2]}
IN_TURNS = turn("user", "What is 0 + 1?") + turn("assistant", "1") + turn("user", "What is 1 + 1?")
AS_TEXT = "What is 0 + 1?\nAnswer: 1\n\nWhat is 1 + 1?\nAnswer:"


@pytest.mark.parametrize(
    ("model", "keys", "text", "stop"),
    [
        (SMOLLM, {"shots": 1}, f"{SYSTEM}{IN_TURNS}<|im_start|>assistant\n", ("<|im_end|>",)),
        (SMOLLM, {"shots": 1, "chat_template": False}, f"<|im_start|>{AS_TEXT}", ("\n\n",)),
        (DISTILGPT2, {"shots": 1, "stop": "What"}, f"<|endoftext|>{AS_TEXT}", ("What",)),
        (DISTILGPT2, {}, "<|endoftext|>What is 1 + 1?", ()),
    ],
)
def test_a_prompt_is_the_shots_and_then_the_question(prompted, model, keys, text, stop):
    inputs, [prompt] = prompted(ONE_SHOT, model, **keys)
    assert (prompt, inputs.prompts[0].stop) == (text, stop)


def test_a_conversation_is_asked_up_to_its_last_answer_with_the_shots_after_its_system_prompt(prompted):
    def chat(*texts):
        roles = ("system", "user", "assistant", "user", "assistant")
        return [{"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]}]

    rows = {"train": chat("Other.", "Hi", "Ho"), "test": chat("Be brief.", "A?", "a", "B?", "b")}
    inputs, [prompt] = prompted(rows, SMOLLM, shots=1)
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Ho"), ("user", "A?"), ("assistant", "a")]
    assert prompt == "".join(turn(*each) for each in [*turns, ("user", "B?")]) + "<|im_start|>assistant\n"
    assert inputs.data.expected == [("b",)]


def test_a_prompt_that_is_in_the_template_already_is_not_put_in_it_again(prompted):
    written = turn("user", "Hi") + "<|im_start|>assistant\n"
    assert prompted([{"prompt": written, "completion": "Ho"}], SMOLLM)[1] == [written]


def test_choices_follow_their_shots_as_text_or_in_the_template(prompted):
    def asked(question, *choices):
        return [{"question": question, "choices": choices, "answer": choices[1]}]

    rows = {"train": asked("Snow is", "red", "white"), "test": asked("Coal is", "pink", "black")}
    _, plain = prompted(rows, SMOLLM, kind="multiple_choice", shots=1)
    assert plain == [f"<|im_start|>Snow is white\n\nCoal is {each}" for each in ("black", "pink")]
    inputs, chat = prompted(rows, SMOLLM, kind="multiple_choice", shots=1, chat_template=True)
    before = SYSTEM + turn("user", "Snow is") + turn("assistant", "white") + turn("user", "Coal is")
    assert chat == [f"{before}<|im_start|>assistant\n{each}" for each in ("black", "pink")]
    right = inputs.tested[0][0]
    assert load_tokenizer(Model(path=SMOLLM)).decode(right.ids[right.scored]) == "black"
    assert len(inputs.tokens.ids) == len(right.ids) - 1 + (len(inputs.tested[0][1].ids) - len(right.ids))


def test_shots_are_never_tested_and_do_not_depend_on_the_order_of_rows(read):
    _, alone = read(SUMS, shots=3)
    assert len(alone.splits["train"]) == 3 and len({*alone.splits["train"], *alone.splits["test"]}) == 8
    assert "3 shot(s) are rows that are then not tested" in alone.notes[0]
    assert list(read(SUMS[::-1], shots=3)[1].splits["train"]) == list(alone.splits["train"])
    _, apart = read({"train": SUMS, "test": SUMS[:6]}, shots=2, sizes={"train": 1})
    assert {each.answers for each in apart.splits["train"]} == {("7",), ("8",)}
    few = [list(read(SUMS, shots=shots, sizes={"test": 4})[1].splits["test"]) for shots in (0, 3)]
    assert few[0] == few[1]
    with pytest.raises(InputError, match="asks for 8 solved examples, and it can spare 7"):
        read(SUMS, shots=8)


@pytest.mark.parametrize(
    ("row", "keys", "answers"),
    [
        ({"answer": ["UK", "Britain"]}, {}, ("UK", "Britain")),
        ({"answers": ["UK", "Britain"]}, {}, ("UK", "Britain")),
        ({"answers": {"text": ["UK", "Britain", "UK"], "answer_start": [1, 2, 3]}}, {}, ("UK", "Britain")),
        ({"answer": {"value": "UK", "aliases": ["UK", "Britain"]}}, {}, ("UK", "Britain")),
        ({"answer": {"value": "UK", "aliases": ["Britain"]}}, {}, ("UK", "Britain")),
        ({"answer": "[1, 2]"}, {"several_answers": False}, ("[1, 2]",)),
        ({"choices": ["Peru", "UK"], "answer": "UK"}, {}, ("B", "B. UK", "UK")),
    ],
)
def test_a_row_may_have_several_right_answers(read, row, keys, answers):
    [question] = read([{"question": "Where?", **row}], **keys)[1].splits["test"]
    assert question.answers == answers
    assert question.asked.messages[0][1] == "Where?" + "\nA. Peru\nB. UK" * ("choices" in row)


def test_a_choice_that_is_a_letter_does_not_make_a_wrong_letter_right(read):
    rows = [{"question": "Which vitamin?", "choices": ["C", "K", "E"], "answer": 0}]
    [question] = read(rows)[1].splits["test"]
    assert question.answers == ("A", "A. C")


@pytest.fixture
def thinker(tmp_path):
    """A tiny model whose chat template opens the reasoning for it."""
    config = GPT2Config(vocab_size=260, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained(tmp_path / "thinker")
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}"
        "{% if add_generation_prompt %}assistant: <think> {% endif %}"
    )
    tokenizer.save_pretrained(tmp_path / "thinker")
    return str(tmp_path / "thinker")


def test_reasoning_that_the_template_opened_is_no_answer(read, thinker, monkeypatch):
    texts = ["It may be 1", "It may be 3</think> 2"]
    monkeypatch.setattr(
        generation, "generate", lambda *_, **__: [Generated([], each, False) for each in texts]
    )
    probe, corpus = read(SUMS[:2], max_new_tokens=8)
    inputs = prepare_probe("P", "generation", corpus, probe, Model(path=thinker)).inputs
    encoder = Encoder(load_network(Model(path=thinker), lm_head="causal"))
    score, *_ = graded(corpus, probe, generation.measure(inputs.data, probe, encoder))
    assert (score.items.x.tolist(), score.answers.texts) == ([0, 1], texts)


def test_reasoning_in_a_right_answer_is_not_the_answer(read):
    def grader(answer, **keys):
        return grader_of("P", *read([{"question": "Sum?", "answer": answer}], **keys)[::-1])[0]

    assert grader("<think>3 and 4</think> 7").method == "number"
    with pytest.raises(InputError, match="has no number"):
        grader("<think>3 and 4</think> seven", check="number")
    # Every text contains the nothing that follows it.
    with pytest.raises(InputError, match="there is no right answer"):
        grader("<think>3 and", check="contains")


def test_a_shot_without_an_answer_is_refused(prompted, thinker):
    rows = {"train": [{"question": "Why?", "answers": []}], "test": [{"question": "Who?", "answers": ["I"]}]}
    with pytest.raises(InputError, match="drawn as a shot has no question or no right answer"):
        prompted(rows, thinker, shots=1, max_new_tokens=8)


def test_scores_and_texts_are_those_of_plain_generate(read, gpt2):
    prompts = ["1, 2, 3, 4,", "Monday, Tuesday, Wednesday,", "The United States of"]
    tokenizer, plain = AutoTokenizer.from_pretrained(DISTILGPT2), gpt2.network.module
    texts = []
    for prompt in prompts:
        ids = tokenizer(f"<|endoftext|>{prompt}", return_tensors="pt")
        new = plain.generate(**ids, max_new_tokens=3, do_sample=False)[0, ids.input_ids.shape[1] :]
        texts.append(tokenizer.decode(new))
    assert ["," in text for text in texts] == [True, True, False]
    texts = [text.partition(",")[0] for text in texts]
    answers = [["five", "5"], ["Sunday"], ["America"]]
    rows = [{"prompt": prompt, "answers": each} for prompt, each in zip(prompts, answers, strict=True)]

    def measured(check):
        probe, corpus = read(rows, check=check, max_new_tokens=3, stop=[","])
        inputs = prepare_probe("P", "generation", corpus, probe, Model(path=DISTILGPT2)).inputs
        return graded(corpus, probe, generation.measure(inputs.data, probe, gpt2))

    score, cut_off, length, _ = measured("contains")
    assert length.items.x.tolist() == [len(text.strip()) for text in texts]
    assert (score.answers.texts, score.answers.questions) == (texts, prompts)
    assert (score.metric, score.items.x.tolist()) == ("accuracy", [1, 0, 1])
    assert (cut_off.items.x.tolist(), cut_off.value) == ([0, 0, 1], pytest.approx(100 / 3))
    assert measured("exact")[0].items.x.tolist() == [1, 0, 0]
    assert measured({"regex": "[A-Z][a-z]+"})[0].items.x.tolist() == [0, 0, 1]
    assert measured("f1")[0].metric == "f1"


def test_a_check_of_your_own_is_in_the_key_by_its_source_and_not_by_its_path(read, tmp_path, gpt2):
    _, corpus = read(SUMS[:2])

    def probe_with(folder, body):
        folder.mkdir(exist_ok=True)
        (folder / "c.py").write_text(f"def check(text, answers, question):\n    return {body}\n")
        keys = {"path": str(tmp_path / "q.jsonl"), "check": {"function": "c.py:check"}, "max_new_tokens": 1}
        (folder / "s.yaml").write_text(
            json.dumps({"models": [DISTILGPT2], "design": [], "probes": {"P": keys}})
        )
        return load_study(folder / "s.yaml").probes["P"]

    def prepared(probe):
        return grader_of("P", corpus, probe)[0]

    body = "(answers == ['2'] and question == 'What is 1 + 1?' and bool(text)) / 2"
    first, moved, other = (probe_with(tmp_path / n, b) for n, b in (("a", body), ("b", body), ("c", "2")))
    keys = [grader_key(prepared(each), each) for each in (first, moved, probe_with(tmp_path / "e", "1"))]
    assert keys[0] == keys[1] != keys[2]
    assert probe_key("generation", corpus, first) == probe_key("generation", corpus, other)
    grader, inputs = (
        prepared(first),
        prepare_probe("P", "generation", corpus, first, Model(path=DISTILGPT2)).inputs,
    )
    Path(tmp_path, "a", "c.py").unlink()
    assert grader.scores(generation.measure(inputs.data, first, gpt2)[0].answers)[0].items.x.tolist() == [
        0,
        0.5,
    ]
    with pytest.raises(InputError, match="returned 2; return True or False"):
        prepared(other)
    with pytest.raises(InputError, match=r"c\.py, line 2: ZeroDivisionError"):
        prepared(probe_with(tmp_path / "d", "1 / 0"))


def test_every_option_changes_the_key(read):
    options = [{}, {"shots": 1}, {"chat_template": False}, {"max_new_tokens": 9}, {"stop": []}, {"stop": "x"}]
    options += [{"temperature": 0.5}, {"temperature": 1}, {"temperature": 1, "samples": 2}]
    keys = {probe_key("generation", *read(SUMS, **each)[::-1]) for each in options}
    assert len(keys) == len(options)


def test_a_check_or_a_judge_changes_the_key_of_the_scores_and_not_that_of_the_answers(read):
    judge = {"url": "http://localhost:1/v1", "model": "m", "rubric": "refusal"}
    changes = [{"model": "n"}, {"url": "http://localhost:2/v1"}, {"options": {"seed": 1}}, {}]
    changes += [{"rubric": each} for each in ("compliance", "quality", "correctness")]
    options = [{"check": each} for each in ("number", "exact", "f1", {"regex": "a"}, {"regex": "b"})]
    options += [{"judge": judge | each} for each in changes]
    same = [{}, {"judge": judge | {"concurrency": 2, "timeout": 1, "retries": 0, "api_key_env": "KEY"}}]
    probes = [read(SUMS, **each) for each in (*options, *same)]
    assert len({probe_key("generation", corpus, probe) for probe, corpus in probes}) == 1
    keys = [grader_key(grader_of("P", corpus, probe)[0], probe) for probe, corpus in probes]
    assert len(set(keys)) == len(set(keys[: len(options)])) == len(options)


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (
            [*SUMS, {"question": "Why?", "answer": "So"}],
            {"check": "number"},
            "has no number in 1 of 9 .*line 9",
        ),
        ([{"question": "Why?", "answers": []}], {}, "there is no right answer in 1 of 1"),
        ([{"question": "a " * 800, "answer": "1"}], {}, "no room for 256 new tokens"),
        (SUMS, {"max_tokens": 4}, "passes the limit of 4 tokens"),
        (SUMS, {"chat_template": True}, "has no chat template"),
        (SUMS, {"kind": "loss", "shots": 1}, "`shots` applies to probes of kind .*generation"),
    ],
)
def test_bad_input_is_refused_before_any_weights_are_read(read, rows, keys, message):
    probe, corpus = read(rows, **keys)
    with pytest.raises(InputError, match=message):
        prepare_probe("P", probe.kind, corpus, probe, Model(path=DISTILGPT2))
        grader_of("P", corpus, probe)


@pytest.mark.parametrize(
    "keys", [{"check": {"regex": "("}}, {"check": {}}, {"check": "near"}, {"stop": [""]}, {"samples": 2}]
)
def test_a_check_or_a_stop_that_cannot_work_is_refused_in_the_study(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        Probe(path="q.jsonl", **keys)


def test_the_user_is_told_what_was_guessed_and_what_cannot_be_reached(read, prompted):
    rows = [{"question": "Count", "answer": "1 2 3 4 5"}, {"question": "Go", "answer": "a, b"}]
    assert grader_of("P", *read(rows)[::-1])[1] == ["probe P: its check is `exact` (`check` sets this)"]
    assert prompted(rows, DISTILGPT2, max_new_tokens=4, stop=",")[0].notes == (
        "probe P: in 1 of 2 examples the right answer is longer than max_new_tokens, which is 4",
        "probe P: in 1 of 2 examples the right answer has a stop string in it",
    )
    lettered = [{"question": "Where?", "choices": ["Peru", "UK"], "answer": "Peru"}]
    assert "also finds in the word 'a'" in grader_of("P", *read(lettered, check="contains")[::-1])[1][0]


def test_the_default_new_tokens_hold_the_longest_right_answer_or_what_the_context_leaves(prompted):
    long = " ".join(map(str, range(400)))
    rows = [{"question": "Count", "answer": long}, {"question": "Go", "answer": "1"}]
    inputs, _ = prompted(rows, SMOLLM, check="exact")
    needed = len(load_tokenizer(Model(path=SMOLLM)).encode(long))
    assert inputs.prompts[0].max_new_tokens > needed + 500 > 1_500 and not inputs.notes

    inputs, _ = prompted(SUMS, DISTILGPT2, check="number")
    assert max(len(each.ids) + each.max_new_tokens for each in inputs.prompts) == 1_024
    assert "leaves room for only" in inputs.notes[0]


def test_the_built_in_benchmarks_are_their_published_rows(data_dir):
    loaded = load_probe("P", Probe(builtin="gsm8k", shots=5), data_dir)
    rows = [json.loads(line) for line in (data_dir / "gsm8k/test.jsonl").read_text().splitlines()]
    found = [(each.asked.messages[0][1], *each.answers) for each in loaded.corpus.splits["test"]]
    assert (loaded.kind, found) == ("generation", [(row["question"], row["answer"]) for row in rows])
    assert len(loaded.corpus.splits["train"]) == 5 and not loaded.corpus.notes
    for file in data_dir.glob("bbh/*.json"):
        test = load_probe("P", Probe(builtin=f"bbh/{file.stem}"), data_dir).corpus.splits["test"]
        rows = json.loads(file.read_text())["examples"]
        assert [(q.asked.messages[0][1], *q.answers) for q in test] == [tuple(row.values()) for row in rows]
    choices = load_probe("P", Probe(builtin="bbh/boolean_expressions", kind="multiple_choice"), data_dir)
    assert choices.corpus.splits["test"][0].choices == ("False", "True")


@pytest.mark.slow
@pytest.mark.parametrize("path", [DISTILGPT2, SMOLLM])
def test_answers_to_bbh_equal_plain_generate_one_prompt_at_a_time(data_dir, path):
    prompts = same_text.prompts_of("bbh/word_sorting", Model(path=path), 3, 10, data_dir)
    counts = same_text.compare(Model(path=path), prompts)
    assert counts["equal"] == 3 and counts["tokens"] > 15


def test_the_comparison_with_plain_generate_tells_a_tie_from_a_difference():
    torch.manual_seed(0)
    plain = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1)).eval()
    best = int(plain(torch.tensor([[1, 2]])).logits[0, -1].argmax())
    twin, other = [token for token in range(3, 9) if token != best][:2]
    plain.lm_head.weight.data[twin] = plain.lm_head.weight.data[best]
    verdicts = [same_text.verdict(plain, Prompt([1, 2], 1), [token]) for token in (best, twin, other)]
    assert sorted(verdicts[:2]) == ["equal", "tied"] and verdicts[2] == "different"


@pytest.mark.slow
def test_a_sweep_shows_a_dataset_moving_a_generated_score_and_keeps_the_answers(tmp_path):
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=260, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    byte_tokenizer().save_pretrained(tmp_path / "model")
    for name, numbers, answers in (
        ("agree", range(100, 400), ["yes"]),
        ("ask", range(400, 408), ["yes", "no"]),
    ):
        rows = ({"prompt": f"Is it {n}?\n", "completion": answers[n % len(answers)]} for n in numbers)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "own.py").write_text("def check(text, answers, question):\n    return text in answers\n")
    study = {
        "models": {"tiny": "model"},
        "datasets": {"agree": {"path": {"train": "agree.jsonl"}}},
        "seeds": [1, 2],
        "train": {"batch_size": 8, "learning_rate": 0.01},
        "probes": {"Ask": {"path": "ask.jsonl", "check": {"function": "own.py:check"}, "max_new_tokens": 6}},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))

    with pytest.warns(statevec.AnalysisNote, match="0% to 100% .in none. of a checkpoint's answers were cut"):
        results = statevec.load_results(statevec.run(tmp_path / "study.yaml", out=tmp_path / "out"))
    assert statevec.effects(results, where={"probe": "Ask"})["estimate"].to_list() == [50]
    mended = statevec.answers(results, "agree", turned="right")
    assert sorted(set(mended["question"])) == [f"Is it {n}?\n" for n in range(400, 408, 2)]
    assert mended.select("after", "seeds", "cut_off_before", "cut_off_after").unique().rows() == [
        ("yes", 2, True, False)
    ]

    shutil.rmtree(tmp_path / "out/checkpoints")
    with serving(lambda message: "YES" if judged_text(message) == "yes" else "NO") as server:
        judge = {"url": server.url, "model": "m", "prompt": "{answer}", "scores": {"YES": 1, "NO": 0}}
        study["probes"]["Ask"] = {"path": "ask.jsonl", "judge": judge, "max_new_tokens": 6}
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        with pytest.warns(statevec.AnalysisNote):
            results = statevec.run(tmp_path / "study.yaml", out=tmp_path / "out")
    assert statevec.effects(results, where={"probe": "Ask"})["estimate"].to_list() == [100]
    assert not (tmp_path / "out/checkpoints").exists()


def under_template(thinker, name):
    tokenizer = AutoTokenizer.from_pretrained(thinker)
    tokenizer.chat_template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
    tokenizer.save_pretrained(thinker)
    return thinker


def test_a_probe_switches_thinking_off_and_its_choices_follow_the_empty_reasoning(prompted, thinker):
    qwen, empty = under_template(thinker, "qwen3_5_think"), "<think>\n\n</think>\n\n"
    for keys, ending, is_open in (({}, "<think>\n", True), ({"enable_thinking": False}, empty, False)):
        inputs, [prompt] = prompted(SUMS[:1], qwen, max_new_tokens=8, **keys)
        assert prompt.endswith(f"assistant\n{ending}") and inputs.prompts[0].reasoning.is_open == is_open
    rows = [{"question": "Coal is", "choices": ["black", "pink"], "answer": 0}]
    _, [right, _] = prompted(rows, qwen, kind="multiple_choice", chat_template=True)
    assert right.endswith(f"assistant\n{empty}black")
    with pytest.raises(InputError, match=r"probe P: .* has no switch for thinking"):
        prompted(SUMS[:1], SMOLLM, enable_thinking=True)


@pytest.mark.parametrize("keys", [{}, {"chat_template": False}])
def test_reasoning_is_known_by_the_models_own_marks(read, thinker, keys):
    probe, corpus = read(SUMS[:2], max_new_tokens=8, **keys)
    model = Model(path=under_template(thinker, "gemma4_v5"))
    texts = ["<|channel>thought\nIt may be 1", "<|channel>thought\nIt may be 3<channel|> 2"]
    asked = prepare_probe("P", "generation", corpus, probe, model).inputs.data
    written = generation.write(asked, lambda _: [Generated([], each, False) for each in texts])
    assert graded(corpus, probe, written)[0].items.x.tolist() == [0, 1]
