"""The commands of the manual's worked example, on the published files, with a much smaller model."""

import json
import re
import shutil

import pytest
import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import statevec
from tests.installing import ROOT, git_url, shell_with
from tests.models import SMOLLM

PAGE = (ROOT / "docs/worked-example.md").read_text()
SCRIPT = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
STUDY = yaml.safe_load((ROOT / "examples/assistant/study.yaml").read_text())
FILES = {
    "chat.json": "instructions/alpaca_en_demo.json",
    "code.json": "instructions/code_alpaca_2k.json",
    "seq.in": "snips/train/seq.in",
    "label": "snips/train/label",
}


def save_small_chat_model(folder):
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(SMOLLM, num_hidden_layers=1, hidden_size=36, intermediate_size=64)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOLLM).save_pretrained(folder)


def without_sizes(study):
    probes = {name: probe | {"sizes": None} for name, probe in study["probes"].items()}
    return {key: study[key] for key in ("datasets", "base", "search", "aim")} | {"probes": probes}


def smaller(study):
    """So that a model of random weights learns something in a few short runs.

    The draft's recipe follows from a timing, its batch size included, so the page's takes its place.
    """
    study["search"], study["aim"]["protect"] = {"runs": 10}, {"chat_held_out": 5}
    study["train"] = STUDY["train"] | {"lora": None, "learning_rate": 3e-2, "tokens": 1_000}
    for probe in study["probes"].values():
        probe["sizes"]["test"] = 8
    return study


def test_the_readmes_way_to_a_mixture_is_the_pages():
    section = (ROOT / "README.md").read_text().partition("\n## ")[0]
    shown = re.findall(r"^\$ (.*)", section, re.MULTILINE)
    assert [line.split()[1] for line in shown] == ["init", "run", "export"]
    assert set(shown) <= set(SCRIPT.splitlines())


@pytest.mark.slow
def test_installed_from_git_the_pages_commands_lead_from_the_files_to_the_decisions_rows(tmp_path, data_dir):
    work = tmp_path / "work"
    run = shell_with(git_url(tmp_path), tmp_path / "site", work)
    for name, file in FILES.items():
        shutil.copy(data_dir / file, work / name)
    save_small_chat_model(work / "small")
    drafting, the_rest = re.split(r"--time \w+\n", SCRIPT)

    assert "that takes about" in run(drafting + "--time 5m --model small")
    drafted = yaml.safe_load((work / "study.yaml").read_text())
    assert without_sizes(drafted) == without_sizes(STUDY)
    (work / "study.yaml").write_text(yaml.safe_dump(smaller(drafted), sort_keys=False))
    printed = run(the_rest)

    results = statevec.load_results(work / "results/study")
    (decision,) = statevec.decide(results)
    chosen = results.parse_state(decision.state).datasets
    rows = [json.loads(line) for line in (work / "mix.jsonl").read_text().splitlines()]
    assert "code" in chosen and {row["dataset"] for row in rows} == chosen
    assert f"The decision's state is {decision.state}" in printed
    assert (work / "results/study/report.html").is_file()
