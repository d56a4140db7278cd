"""`init` on benchmarks and instruction sets as they are published, with `show` as the proof of its reading.

What each example should be comes from the files themselves, read here with `json` alone.
"""

import json
from itertools import groupby, takewhile

import pytest
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.data.load import load_dataset, load_probe
from statevec.study.file import load_study

pytestmark = pytest.mark.slow

END = "<|im_end|>"


def records(path):
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def joined(*parts):
    return "\n\n".join(part for part in parts if part.strip())


def gsm8k(path):
    return [(row["question"], row["answer"]) for row in records(path)]


def bbh(path):
    return [(row["input"], row["target"]) for row in records(path)["examples"]]


def piqa(path):
    labels = path.with_name("valid-labels.lst").read_text().split()
    return [(row["goal"], row[f"sol{int(n) + 1}"]) for row, n in zip(records(path), labels, strict=True)]


def xquad(path):
    paragraphs = (paragraph for article in records(path)["data"] for paragraph in article["paragraphs"])
    return [
        (joined(each["context"].strip(), qa["question"]), qa["answers"][0]["text"])
        for each in paragraphs
        for qa in each["qas"]
    ]


def alpaca(path):
    rows = (row for row in records(path) if row["output"].strip())
    return [(joined(row["instruction"], row["input"].strip()), row["output"]) for row in rows]


def self_instruct(path):
    return [
        (joined(row["instruction"], each["input"].strip()), each["output"])
        for row in records(path)
        for each in row["instances"]
    ]


def kto(path):
    return [tuple(turn["content"] for turn in row["messages"][-2:]) for row in records(path) if row["label"]]


# Each file's prompts with their answers; and its task and its kind, when given as a dataset and as a probe.
ANSWERS, CHOICES = ("sft", "loss"), ("multiple_choice", "multiple_choice")
QUESTIONS = ("sft", "generation")
FILES = {
    "gsm8k/train.jsonl": (gsm8k, QUESTIONS),
    "gsm8k/test.jsonl": (gsm8k, ("generation", "generation")),
    "bbh/boolean_expressions.json": (bbh, CHOICES),
    "bbh/date_understanding.json": (bbh, CHOICES),
    "bbh/object_counting.json": (bbh, QUESTIONS),
    "bbh/word_sorting.json": (bbh, QUESTIONS),
    "piqa/valid.jsonl": (piqa, CHOICES),
    "xquad/xquad.en.json": (xquad, QUESTIONS),
    "instructions/alpaca_en_demo.json": (alpaca, ANSWERS),
    "instructions/code_alpaca_2k.json": (alpaca, ANSWERS),
    "instructions/seed_tasks.jsonl": (self_instruct, ANSWERS),
    "instructions/kto_en_demo.json": (kto, ANSWERS),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


def drafted(path, as_probe):
    """The task or kind that `init` gives a file, its number of examples, and some of them from `show`."""
    result = command("init", *["--probe"] * as_probe, path)
    assert result.exit_code == 0, result.output
    study = load_study("study.yaml")
    name, entry = next(iter((study.datasets or study.probes).items()))
    loaded = (load_dataset if study.datasets else load_probe)(name, entry, None)
    shown = command("show", "study.yaml", name, "--format", "json", "--examples", 10)
    assert shown.exit_code == 0, shown.output
    count = sum(map(len, loaded.corpus.splits.values()))
    return entry.task if study.datasets else entry.kind, count, json.loads(shown.stdout)


@pytest.mark.parametrize("as_probe", [False, True])
@pytest.mark.parametrize("file", FILES)
def test_the_model_reads_each_prompt_and_is_scored_on_its_answer(data_dir, file, as_probe):
    read, uses = FILES[file]
    expected = [(prompt.strip(), answer.strip()) for prompt, answer in read(data_dir / file)]
    use, count, passages = drafted(data_dir / file, as_probe)
    assert (use, count) == (uses[as_probe], len(expected))
    right = [each for each in passages if uses != CHOICES or each["target"] == "right"]
    assert len(right) == 10
    for passage in right:
        if use == "generation":
            # The last turn before the model's own is the question; the earlier ones are shots.
            *_, before, opening = passage["text"].split(END)
            assert opening == "\n<|im_start|>assistant\n"
            scored = passage["target"].strip()
        else:
            scored = passage["scored"][-1].removesuffix(END).strip()
            before = passage["text"].rpartition(passage["scored"][-1])[0]
        assert any(prompt in before for prompt, answer in expected if answer == scored), passage


@pytest.mark.parametrize("as_probe", [False, True])
def test_a_file_of_labels_is_refused_with_the_name_of_their_questions(data_dir, as_probe):
    result = command("init", *["--probe"] * as_probe, data_dir / "piqa/valid-labels.lst")
    assert result.exit_code == 2 and "valid.jsonl; give that file" in result.stderr


TAGGED = ["wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", "wnut17/emerging.test.annotated"]
PREFERENCES = "instructions/dpo_en_demo.json"


@pytest.mark.parametrize("file", TAGGED)
def test_each_word_of_a_conll_file_has_its_own_tag(data_dir, file):
    lines = (data_dir / file).read_text().split("\n")
    blocks = groupby((line.split() for line in lines), key=bool)
    sentences = [list(words) for is_filled, words in blocks if is_filled]
    use, count, passages = drafted(data_dir / file, as_probe=False)
    assert (use, count, len(passages)) == ("tagging", len(sentences), 10)
    for passage in passages:
        # The place names the line of the sentence's first word.
        start = int(passage["place"].rpartition(" ")[2]) - 1
        words = [line.split() for line in takewhile(str.strip, lines[start:])]
        assert passage["tags"] == [tag for _, tag in words], passage


def test_both_answers_of_a_preference_are_scored_and_none_is_taken_for_the_other(data_dir):
    rows = records(data_dir / PREFERENCES)
    use, count, passages = drafted(data_dir / PREFERENCES, as_probe=False)
    assert (use, count, len(passages)) == ("preference", len(rows), 20)
    for passage in passages:
        row = rows[int(passage["place"].rpartition(" ")[2]) - 1]
        [scored] = passage["scored"]
        assert row["conversations"][-1]["value"].strip() in passage["text"]
        assert row[passage["target"]]["value"].strip().startswith(scored.partition(END)[0].strip()), passage


@pytest.mark.parametrize("file", [*TAGGED, PREFERENCES])
def test_what_no_probe_reads_is_refused_as_one_with_the_way_on(data_dir, file):
    result = command("init", "--probe", data_dir / file)
    assert result.exit_code == 2 and "give it without --probe" in result.stderr
