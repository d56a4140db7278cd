"""`probing.server`: what a server is asked, how it fails, its key, and a real one beside the engine."""

import json
import os
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
import yaml
from click.testing import CliRunner
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from statevec.cli.main import main
from statevec.common.errors import InputError, StatevecError
from statevec.grading.reasoning import Reasoning
from statevec.model.engine.prompts import Prompt
from statevec.planning.graph import PinnedCommand
from statevec.planning.plan import make_plan
from statevec.results.store.reader import open_results
from statevec.study.file import load_study
from statevec.study.models import Model
from statevec.sweep.checking import check_study
from statevec.sweep.server import serving
from statevec.training.command.saved import checkpoint_of
from tests.models import SMOLLM
from tests.probes.lm_eval.tasks import CHOOSING, SUMS, WRITING, metrics, write_task
from tests.studies import Project, statevec_command

MOCK = Path(__file__).with_name("mock_server.py")
PROJECT = Path(__file__).parents[1] / "release/project"
VLLM = ["vllm", "serve", "{model}", "--port", "{port}"]
COPY = ["sh", "-c", 'cp "$0"/* "$2"', "{model}", "{data}", "{out}", "{seed}"]


def is_running(pid):
    return psutil.pid_exists(int(pid)) and psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE


@contextmanager
def mocked(text="good", fault="none", model=PROJECT / "llama"):
    """A writer, and a list whose last entry is the server's output. No process is left afterwards."""
    command = PinnedCommand((sys.executable, str(MOCK), "{model}", "{port}", text, fault), {}, (), "")
    log = []
    try:
        with serving(
            command, Model(path=str(model)), 0, os.environ, lambda _, text: log.append(text)
        ) as writer:
            yield writer, log
    finally:
        assert not is_running(re.search(r"pid (\d+)", log[-1])[1])


def requests_in(log):
    """Without the first, which only finds out what the server takes."""
    return [json.loads(line.removeprefix("asked ")) for line in log[-1].splitlines()[2:]]


def test_a_server_is_sent_the_prompts_own_tokens_and_all_that_decides_a_draw():
    with mocked() as (writer, log):
        (answer,) = writer([Prompt([1, 7, 8], 9, temperature=0.6, seed=5)])
    (asked,) = requests_in(log)
    wanted = {"prompt": [1, 7, 8], "max_tokens": 9, "temperature": 0.6, "seed": 5, "top_p": 1, "top_k": -1}
    assert asked.items() >= wanted.items() and (answer.text, answer.cut_off) == ("good", False)


@pytest.mark.parametrize(
    ("written", "is_open", "text", "requests"),
    [
        ("12\n\nMore", False, "12", 1),
        ("<think>Two.\n\nSix.</think>12\n\nMore", False, "<think>Two.\n\nSix.</think>12", 2),
        ("<think>Two.</think>\n\n12\n\nMore", False, "<think>Two.</think>\n\n12", 2),
        ("Two.\n\nSix.</think>12\n\nMore", True, "Two.\n\nSix.</think>12", 1),
    ],
)
def test_a_stop_string_ends_an_answer_but_not_its_reasoning(written, is_open, text, requests):
    with mocked(written) as (writer, log):
        (answer,) = writer([Prompt([1], 9, ("\n\n",), Reasoning(is_open=is_open))])
    assert (answer.text, len(requests_in(log))) == (text, requests)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("dies", "status 3 after printing 'RuntimeError: CUDA out of memory'"),
        ("cannot start", "status 1 after printing 'ValueError: no such architecture'"),
        ("adds a token", "a prompt of 2 tokens as 3"),
        ("aborts", "gave up on an answer"),
        ("has a short context", "after 5 of 9 new tokens"),
    ],
)
def test_a_server_that_fails_gives_no_answers_and_says_why(fault, message):
    with pytest.raises(StatevecError, match=message), mocked(fault=fault) as (writer, _):
        writer([Prompt([1, 7], 9)] * 4)


def test_marks_that_are_special_tokens_are_kept_and_a_server_that_drops_them_is_refused():
    prompts = [Prompt([1], 9, reasoning=Reasoning("<s>", "<unk>"))]
    with mocked("<s>bad<unk>good") as (writer, _):
        assert writer(prompts)[0].text == "<s>bad<unk>good"
    with pytest.raises(StatevecError, match="leaves special tokens out"), mocked("bad good") as (writer, _):
        writer(prompts)


def test_a_server_that_other_machines_could_reach_is_ended(monkeypatch):
    real = psutil.net_connections

    def on_every_address(kind):
        ports = [each.laddr.port for each in real(kind) if each.status == psutil.CONN_LISTEN]
        addresses = (SimpleNamespace(ip="0.0.0.0", port=port) for port in ports)
        return [SimpleNamespace(status=psutil.CONN_LISTEN, laddr=each) for each in addresses]

    monkeypatch.setattr(psutil, "net_connections", on_every_address)
    with pytest.raises(StatevecError, match=r"add --host 127\.0\.0\.1"), mocked():
        pass


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(PROJECT, tmp_path / "project")
    shutil.copy(MOCK, folder)
    study = {
        "models": {"llama": "llama"},
        "datasets": {"chats": {"path": "chats.jsonl"}},
        "seeds": [1],
        "probes": {
            "Writes": {"path": "other-answers.jsonl", "check": "exact", "max_new_tokens": 5},
            "Reads": {"path": "other-chats.jsonl"},
        },
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return Project(folder)


def planned(project, server, **more):
    return make_plan(load_study(project.study, {"probing.server": server, **more}), None)


def test_the_command_and_its_script_are_in_the_key_of_generated_answers_alone(project):
    def keys(server):
        row = planned(project, server).rows[-1]
        return {"run": row.key} | {score.probe: score.key for score in row.scores}

    script = ["python", MOCK.name, "{model}", "{port}"]
    found = [keys(None), keys(VLLM), keys([*VLLM, "--dtype", "half"]), keys(script)]
    (project.folder / MOCK.name).write_text("# changed")
    found.append(keys(script))
    assert [len({each[name] for each in found}) for name in ("Writes", "Reads", "run")] == [5, 1, 1]


def test_only_a_task_that_generates_goes_through_the_server(project):
    tasks = {
        "W": write_task(project.folder, "w", **WRITING, metric_list=metrics("exact_match")),
        "C": write_task(project.folder, "c", **CHOOSING, metric_list=metrics("acc")),
    }
    project.change(probes={name: {"harness": str(task)} for name, task in tasks.items()})
    plan = planned(project, VLLM)
    assert {plan.inputs[name].name for run in plan.runs.values() for name in run.servers} == {"W"}


def test_plan_shows_the_server_on_loopback_without_its_key_and_starts_nothing(project):
    project.change(probing={"server": [*VLLM, "--api-key", "a-plain-word"]}, resources={"probe": {"gpus": 4}})
    result = CliRunner().invoke(main, ["plan", str(project.study), "--out", str(project.out), "--no-time"])
    assert "--api-key '[hidden]' --host 127.0.0.1" in result.output and "a-plain-word" not in result.output
    assert "a-plain-word" not in str(make_plan(load_study(project.study), None).about)


@pytest.mark.parametrize(
    ("server", "more", "message"),
    [
        (["vllm", "serve", "{model}"], {}, "never told the port"),
        ([*VLLM, "{seed}"], {}, r"\{seed\} has no value"),
        ("vllm serve {model} --port {port}", {}, "no shell"),
        (None, {"resources.probe.gpus": 2}, "at most one GPU"),
        (VLLM, {"resources.probe.gpus": 1.5}, "whole number"),
    ],
)
def test_what_cannot_work_is_refused(project, server, more, message):
    with pytest.raises(InputError, match=message):
        planned(project, server, **more)


def test_with_a_trainer_and_a_server_the_driver_loads_no_model(project, monkeypatch):
    monkeypatch.setattr("statevec.model.loading._load_module", lambda *_: pytest.fail("it was loaded"))
    probes = yaml.safe_load(project.study.read_text())["probes"]
    project.change(probing={"server": VLLM}, train={"command": COPY}, probes={"Writes": probes["Writes"]})
    result = CliRunner().invoke(main, ["plan", str(project.study), "--out", str(project.out)])
    assert result.exit_code == 0 and "probing.server" in result.output, result.output
    work = check_study(project.study, project.out, None, ()).work
    assert not any(each.own for run in work.runs for each in run.checkpoints.values())


def test_what_a_trainer_saved_for_a_server_is_counted_and_not_loaded(project, monkeypatch):
    monkeypatch.setattr("statevec.model.loading._load_module", lambda *_: pytest.fail("it was loaded"))
    start, saved = Model(path=str(PROJECT / "llama")), project.folder / "llama"
    for name in ("whole", "part"):
        (project.folder / name).mkdir()
    assert (
        checkpoint_of(saved, start, start, project.folder / "whole", served=True) / "config.json"
    ).exists()
    weights = load_file(PROJECT / "llama/model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, saved / "model.safetensors")
    with pytest.raises(StatevecError, match="it saved 784 of the 792 weights"):
        checkpoint_of(saved, start, start, project.folder / "part", served=True)


def small_chat_model(folder):
    """Its settings ask for sampling from a few tokens, and for a penalty, as many published ones do."""
    words = ["What is 0 1 2 3 4 5 6 7 8 9 and? Q: A:\n user assistant system"]
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM).train_new_from_iterator(words * 2, 320)
    tokenizer.add_bos_token = True
    tokenizer.chat_template = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    config = AutoConfig.for_model("llama", vocab_size=len(tokenizer), initializer_range=0.3, **sizes, **ends)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    GenerationConfig(do_sample=True, top_k=5, repetition_penalty=1.3, **ends).save_pretrained(folder)


@pytest.mark.slow
def test_a_real_servers_greedy_answers_are_the_engines_and_one_that_dies_fails_only_its_own(tmp_path):
    small_chat_model(tmp_path / "model")
    shutil.copy(MOCK, tmp_path)
    task = write_task(tmp_path, "sums", **WRITING, metric_list=metrics("exact_match"))
    rows = [{"question": f"{n} and 7 is?", "answer": str(n + 7)} for n in range(20, 40)]
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    study = {
        "models": {"small": "model"},
        "datasets": {"more": {"path": "train.jsonl", "task": "sft"}},
        "seeds": [1],
        "train": {"lora": {"rank": 2}, "learning_rate": 0.05, "epochs": 2},
        "probes": {
            "Own": {"path": "sums.jsonl", "check": "number", "max_new_tokens": 12, "stop": ["e", "s"]},
            "Task": {"harness": task.name},
        },
        "variants": {
            "engine": {},
            "served": {"probing.server": ["transformers", "serve", "{model}", "--port", "{port}"]},
            "dies": {"probing.server": ["python", MOCK.name, "{model}", "{port}", "7", "dies"]},
        },
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    project = Project(tmp_path)

    result = statevec_command("run", project.study, "--out", project.out)

    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    stored = open_results(project.out)
    failed = [each for each in stored.statuses() if each.status != "done"]
    assert {each.run.variant for each in failed} == {"dies"}, result.stderr
    assert "probing.server: it ended with status 3" in failed[0].cause
    logs = "".join(log.read_text() for log in project.out.glob("logs/server-*.log"))
    pids = re.findall(r"Started server process \[(\d+)\]", logs)
    assert "out of memory" in logs and len(pids) == 2 and not any(map(is_running, pids))
    results = stored.scores().select("variant", "datasets", "probe", "result").unique()
    texts = {"engine": {}, "served": {}}
    for row in results.join(stored.answers(results["result"]), on="result").iter_rows(named=True):
        texts[row["variant"]][row["datasets"], row["probe"], row["item"]] = row["text"]
    assert len(texts["served"]) == 2 * 2 * len(SUMS) and texts["served"] == texts["engine"]
    assert len(set(texts["served"].values())) > 2 * len(SUMS)
