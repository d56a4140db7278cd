"""`export` writes the rows that a run trains on."""

import json

import pytest
import yaml
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.sweep.checking import check_study
from statevec.training.draws import batches, draw
from statevec.training.job import RunDataset
from tests.models import DISTILGPT2, SMOLLM
from tests.studies import Project, make_project, source


def export(project, state, *options, out="rows.jsonl"):
    arguments = ["export", project.study, state, "--out", project.folder / out, *options]
    return CliRunner().invoke(main, [str(each) for each in arguments])


def rows_in(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def trained_on(project, state, seed):
    """The examples of a run's first epoch as the training loop takes them: a batch after another."""
    checked = check_study(project.study, project.out, None, {"design": [state], "seeds": [seed]})
    maker = checked.work.runs[-1].fine_tune
    datasets = [
        RunDataset(d.key, checked.prepared.datasets[d.input], d.settings, d.examples) for d in maker.datasets
    ]
    drawn, examples = [draw(each, seed) for each in datasets], []
    for batch in batches(datasets, maker.train, seed):
        examples += [drawn[number].take(batch.indices[[n]]) for n, number in enumerate(batch.datasets)]
        if len(examples) == sum(maker.sizes):
            return examples


@pytest.mark.parametrize("way", ["by_dataset", "mixed"])
def test_the_rows_are_the_runs_own_in_its_order_repeats_included(tmp_path, way):
    from transformers import AutoTokenizer

    project = make_project(tmp_path, train={"examples": 40, "batch_size": 8, "batches": way})

    result = export(project, "a@25%+b@400", "--seed", 2)

    assert "Wrote 410 rows" in result.stdout and "400 of b, 10 of a" in result.stdout, result.output
    rows, tokenizer = rows_in(tmp_path / "rows.jsonl"), AutoTokenizer.from_pretrained(tmp_path / "model")
    expected = trained_on(project, "a@25%+b@400", 2)
    assert [tokenizer(row["text"]).input_ids for row in rows] == [
        each.tokens.ids.tolist() for each in expected
    ]
    assert [int(row["label"] == "without") for row in rows] == [
        each.targets["example"][0] for each in expected
    ]
    assert sum(row["dataset"] == "a" for row in rows) == 10


def test_each_stage_has_a_file_and_replays_rows_that_the_first_stage_saw(tmp_path):
    assert export(make_project(tmp_path, train={"examples": 40}), "a then b+a@10%").exit_code == 0
    first, second = (rows_in(tmp_path / f"rows.stage{number}.jsonl") for number in (1, 2))
    replayed = [row for row in second if row["dataset"] == "a"]
    assert (len(first), len(second), len(replayed)) == (40, 44, 4) and all(row in first for row in replayed)


def test_a_budget_of_steps_writes_only_the_rows_that_those_steps_reach(tmp_path):
    result = export(make_project(tmp_path, train={"steps": 2, "batch_size": 8, "examples": 64}), "a")
    assert len(rows_in(tmp_path / "rows.jsonl")) == 16 and "0.25 epochs" in result.stderr


@pytest.mark.parametrize(
    ("state", "out", "message"),
    [
        ("a+z", "rows.jsonl", "no dataset 'z'"),
        ("none", "rows.jsonl", "trained on nothing"),
        ("a+p", "rows.jsonl", "p is a placebo"),
        ("a", "a.csv", "would change the study's own data"),
        ("a", "rows.jsonl.gz", "another format"),
        ("a", "rows.parquet", "another format"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_no_file_changes(tmp_path, state, out, message):
    project = make_project(tmp_path, datasets={"a": source("a"), "p": source("a", shuffle_labels=True)})
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    result = export(project, state, out=out)
    assert result.exit_code == 2 and message in result.stderr
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before


def instructions(folder, model):
    sums = [{"question": f"What is {n} + {n}?", "answer": f"It is {2 * n}."} for n in range(30)]
    echoes = [{"system": "Repeat.", "prompt": f"Say é{n}", "completion": f"é{n}"} for n in range(30)]
    for name, rows in (("sums", sums), ("echoes", echoes)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    datasets = {name: {"path": f"{name}.jsonl", "task": "sft"} for name in ("sums", "echoes")}
    small = {"n_embd": 8, "n_layer": 1, "n_head": 1}
    if model == SMOLLM:
        small = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8}
        small |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
    study = {"models": {"small": {"path": model, "init": "random", "config": small}}, "datasets": datasets}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"seeds": [1], "train": {"batch_size": 4}}))
    return Project(folder), small


@pytest.mark.parametrize(
    ("model", "layout"), [(SMOLLM, "messages"), (SMOLLM, "prompt-completion"), (DISTILGPT2, "messages")]
)
def test_trls_trainer_takes_a_step_on_an_exported_file_and_reads_our_tokens(tmp_path, model, layout):
    from datasets import Dataset
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    project, small = instructions(tmp_path, model)
    assert export(project, "sums@6+echoes@3", "--layout", layout).exit_code == 0
    network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model, **small)).float()
    before = network.get_input_embeddings().weight.clone()
    settings = SFTConfig(
        tmp_path / "trl", max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no"
    )
    data = Dataset.from_json(str(tmp_path / "rows.jsonl"), cache_dir=str(tmp_path / "cache"))
    trainer = SFTTrainer(
        network, settings, train_dataset=data, processing_class=AutoTokenizer.from_pretrained(model)
    )

    assert trainer.train().global_step == 1 and not network.get_input_embeddings().weight.equal(before)

    # TRL gives GPT-2 no start token.
    ours = [
        each.tokens.ids.tolist()[model == DISTILGPT2 :] for each in trained_on(project, "sums@6+echoes@3", 1)
    ]
    assert list(trainer.train_dataset["input_ids"]) == ours


def with_dataset(folder, row):
    """The project of `instructions`, with a further dataset called `own`."""
    project, _ = instructions(folder, SMOLLM)
    (folder / "own.jsonl").write_text("".join(json.dumps(row(n)) + "\n" for n in range(10)))
    return project, ("--set", "datasets.own={path: own.jsonl}")


def turns(*contents):
    return [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]


def test_a_pair_keeps_its_history_in_its_prompt_and_all_the_turns_of_each_answer(tmp_path):
    chosen, rejected = turns("Sky?", "Blue", "Sure?", "Yes"), turns("Sky?", "Red")
    project, options = with_dataset(
        tmp_path, lambda n: {"history": [[f"Hi {n}", "Yo"]], "chosen": chosen, "rejected": rejected}
    )
    assert export(project, "own", *options).exit_code == 0
    row = rows_in(tmp_path / "rows.jsonl")[0]
    assert (row["prompt"][1:], row["chosen"], row["rejected"]) == (
        turns("", "Yo", "Sky?")[1:],
        chosen[1:],
        rejected[1:],
    )


@pytest.mark.parametrize(
    ("row", "layout", "warning"),
    [
        (
            lambda n: {"prompt": f"Say {n}", "chosen": "Blue", "rejected": "Red"},
            "prompt-completion",
            "mixes layouts",
        ),
        (
            lambda n: {"prompt": turns(f"Say {n}", "No", "Again"), "completion": "Yes"},
            "messages",
            "9 rows of",
        ),
    ],
)
def test_rows_that_another_trainer_would_misread_get_a_warning(tmp_path, row, layout, warning):
    project, options = with_dataset(tmp_path, row)
    assert warning in export(project, "own+sums", "--layout", layout, *options).stderr
    assert warning not in export(project, "echoes+sums", "--layout", layout).stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("study.yaml", None),
        ("train.py", "print('mine')\n"),
        ("mine.jsonl", '{"text": "mine", "label": "x"}\n'),
        ("other.jsonl", '{"text": "mine", "dataset": "flan"}\n'),
        ("labelled.jsonl", '{"text": "x", "dataset": "a"}\n{"text": "y", "dataset": "a", "checked": true}\n'),
    ],
)
def test_a_file_that_is_no_export_is_never_replaced(tmp_path, name, content):
    project, file = make_project(tmp_path), tmp_path / name
    file.write_text(content := content or file.read_text())
    result = export(project, "a", out=name)
    assert result.exit_code == 2 and "is not an export" in result.stderr and file.read_text() == content


def test_an_earlier_export_is_replaced(tmp_path):
    project = make_project(tmp_path)
    assert [export(project, state).exit_code for state in ("a+b", "b@7")] == [0, 0]
    assert [row["dataset"] for row in rows_in(tmp_path / "rows.jsonl")] == ["b"] * 7


def test_trl_reads_a_file_in_which_only_some_rows_set_a_variable_of_the_template(tmp_path):
    from datasets import Dataset
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    project, options = with_dataset(
        tmp_path, lambda n: {"messages": turns(f"Say {n}", "No"), "chat_template_kwargs": {"mood": "calm"}}
    )
    assert export(project, "own@2+sums@3", *options).exit_code == 0
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    tokenizer.chat_template = "{{ mood if mood is defined else 'unset' }}" + tokenizer.chat_template
    small = AutoConfig.from_pretrained(SMOLLM, **instructions(tmp_path, SMOLLM)[1])
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_config(small),
        SFTConfig(tmp_path / "trl", use_cpu=True, bf16=False, report_to=[]),
        train_dataset=Dataset.from_json(str(tmp_path / "rows.jsonl"), cache_dir=str(tmp_path / "cache")),
        processing_class=tokenizer,
    )
    moods = [tokenizer.decode(ids).partition("<")[0] for ids in trainer.train_dataset["input_ids"]]
    assert sorted(moods) == ["calm"] * 2 + ["unset"] * 3
