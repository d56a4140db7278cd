"""statevec installed from a wheel. test_worked_example.py installs it from a git URL."""

import re
import tomllib

import pytest

import statevec
from tests.installing import ROOT, shell_with, wheel


def test_a_plain_install_can_train_the_adapters_that_init_drafts():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert "peft" in {re.split("[<>=]", each)[0] for each in needed}


@pytest.mark.slow
def test_a_wheel_runs_the_demo_which_finds_what_was_planted(tmp_path):
    printed = shell_with(wheel(tmp_path), tmp_path / "site", tmp_path / "elsewhere")("statevec run demo")

    results = tmp_path / "elsewhere/results/demo"
    assert "Helps" in printed and "- Together:" in printed and (results / "report.html").is_file()
    effects = statevec.effects(results, where={"probe": ["Tense", "Structure"]})
    raised = effects.filter(effects["estimate"] > 0, effects["p"] < 0.05)
    assert set(raised.select("datasets", "probe").rows()) == {
        ("with_tense", "Tense"),
        ("with_structure", "Structure"),
    }
    assert raised["stars"].min() > 0
    assert statevec.states(results, where={"datasets": "none"})["score"].is_between(60, 90).all()
