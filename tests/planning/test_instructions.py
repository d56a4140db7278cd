"""The keys and the warnings that a plan gives instruction data."""

import json

import pytest
import yaml
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.planning.plan import make_plan
from statevec.study.file import load_study
from tests.models import DISTILGPT2, SMOLLM

ROWS = {
    "templated text": lambda n: {"text": f"<|im_start|>user\nHi {n}<|im_end|>"},
    "templated prompt": lambda n: {"prompt": f"<|im_start|>user\nHi {n}", "completion": "Yo"},
    "ended answer": lambda n: {"prompt": f"Hi {n}", "completion": "Yo<|im_end|>"},
    "html": lambda n: {"text": f"<p>Hi {n}</p>"},
}


@pytest.fixture
def study(tmp_path):
    """A study with one file as its dataset and as its probe."""

    def written(rows, model, **keys):
        (tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        source = {"path": "d.jsonl", **keys}
        blocks = {"datasets": {"d": source}, "probes": {"P": {**source, "max_tokens": 128}}}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump({"models": [model], "seeds": [1], **blocks}))
        return tmp_path / "study.yaml"

    return written


def every_key(path):
    plan = make_plan(load_study(path))
    scores = {score.key for row in plan.rows for score in row.scores}
    return scores | {key for formers in plan.former_keys.values() for key in formers}


@pytest.mark.parametrize("model", [SMOLLM, DISTILGPT2])
@pytest.mark.parametrize("layout", ROWS)
def test_only_data_with_the_models_own_special_tokens_gets_new_keys(study, monkeypatch, layout, model):
    path = study(map(ROWS[layout], range(4)), model)
    now = every_key(path)
    monkeypatch.setattr("statevec.planning.sources.is_templated", lambda edges, model: False)
    released = every_key(path)
    assert now.isdisjoint(released) if model == SMOLLM and layout != "html" else now == released


def test_a_plan_counts_skipped_rows_and_what_the_template_drops(study, tmp_path):
    def row(n):
        asked = {"role": "user", "content": "so " * 200 * (n == 1) + f"{n}?"}
        answer = {"role": "assistant", "content": "" if n == 2 else "Yes", "reasoning_content": "Hm"}
        return {"messages": [asked, answer], "split": "dev" if n > 4 else "train"}

    small = {"path": SMOLLM, "init": "random", "config": {"num_hidden_layers": 1}}
    path = study(map(row, range(7)), SMOLLM, skip_bad_rows=True)
    flags = ["--no-time", "--out", str(tmp_path / "out"), "--set", f"models={json.dumps({'small': small})}"]
    printed = CliRunner().invoke(main, ["plan", str(path), *flags]).output
    assert "left out 1 of 5 rows (line 3), with no answer" in printed
    assert "line 2), in which the limit of 128 tokens cuts off the whole answer" in printed
    for where, count in (("dataset d, train split", 3), ("probe P", 2)):
        assert (
            f"{where}: in {count} of {count} examples, the model's chat template leaves out an answer's"
            in printed
        )
    assert "statevec show" in printed
