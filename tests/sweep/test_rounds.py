"""Searches through one real Ray."""

import shutil
import sys
import time

import pytest
from click.testing import CliRunner

import statevec
from statevec.cli.decided_state import decided_state
from statevec.cli.main import main
from statevec.common.errors import InputError
from statevec.planning.plan import make_plan
from statevec.results.store.heartbeat import Heartbeat
from statevec.results.store.location import Location
from statevec.results.store.reader import open_results
from statevec.study.file import load_study
from statevec.sweep import rounds
from statevec.sweep.checking import check_study
from statevec.sweep.connection import connected
from tests.studies import Project, all_numbers, make_project, manifests, save_model, source

pytestmark = pytest.mark.slow

KEYS = {
    "datasets": {name: source(name) for name in "abc"},
    "base": ["a"],
    "train": {"epochs": 1, "learning_rate": 0.01, "tokens": 900},
    "aim": {"improve": ["P"]},
    "search": {"runs": 14},
}


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    with connected(None):
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, local_ray):
    project = make_project(tmp_path_factory.mktemp("search"), **KEYS)
    # The probe asks for what `b` teaches.
    project.change(probes={"P": source("b")})
    result = CliRunner().invoke(main, ["run", str(project.study), "--out", str(project.out)])
    assert result.exit_code == 0, result.output
    return project, result.output


def copy_of(finished, tmp_path):
    return Project(shutil.copytree(finished[0].folder, tmp_path / "copy"))


def record(project):
    return open_results(project.out).about.search


def test_a_search_shows_each_round_and_ends_with_a_decision_and_its_figure(finished):
    project, output = finished
    assert [each.purpose for each in record(project).rounds][:3] == ["explore", "explore", "confirm"]
    assert "Round 1: exploring with 4 runs." in output and "After 8 of 14 runs" in output
    assert "It stopped after 14 of 14 runs" in output and len(manifests(project.out, "checkpoints")) == 14
    assert 'id="search"' in (project.out / "report.html").read_text()
    assert not check_study(project.study, project.out, None, ()).work.runs


def test_a_search_that_is_killed_in_every_round_ends_as_an_undisturbed_one(finished, tmp_path, monkeypatch):
    project, compute = copy_of(finished, tmp_path), rounds.compute
    shutil.rmtree(project.out)
    for place, count in enumerate((1, 0, 3), 1):

        def killed(checked, cluster, console, skipped, place=place, count=count):
            if len(checked.plan.about.search.rounds) < place:
                return compute(checked, cluster, console, skipped=skipped)
            compute(checked, cluster, console, skipped={run.key for run in checked.work.trainings[count:]})
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(rounds, "compute", killed)
            statevec.run(project.study, project.out)
        lacking = statevec.suggest(project.out).select("datasets", "seed").rows()
        assert {*lacking} <= {*record(finished[0]).rounds[place - 1].runs} and lacking
    statevec.run(project.study, project.out)
    assert record(project) == record(finished[0])
    assert all_numbers(project.out) == all_numbers(finished[0].out)


def test_a_larger_budget_goes_on_with_the_runs_that_suggest_names(finished, tmp_path):
    project = copy_of(finished, tmp_path)
    before, named = manifests(project.out, "checkpoints"), statevec.suggest(project.out, budget=28)
    statevec.run(project.study, project.out, overrides={"search.runs": 28})
    assert record(project).rounds[:3] == record(finished[0]).rounds
    assert record(project).rounds[3].runs == tuple(named.select("datasets", "seed").rows())
    after = manifests(project.out, "checkpoints")
    assert before.items() < after.items() and len(after) <= 28


def test_only_the_runs_that_a_change_leaves_alone_are_taken_over(finished, tmp_path):
    project = copy_of(finished, tmp_path).change(datasets=KEYS["datasets"] | {"c": source("c", weight=2)})
    kept = check_study(project.study, project.out, None, ()).plan.about.search.rounds
    earlier = [run for each in record(project).rounds for run in each.runs]
    assert (
        [run for each in kept for run in each.runs]
        == [run for run in earlier if "c" not in run[0]]
        != earlier
    )


TRAINER = """
import json, shutil, sys
model, data, seed, out = sys.argv[1:]
rows = [json.loads(line) for line in open(data)]
if any(row["dataset"] == "c" for row in rows) and not any(row["dataset"] == "b" for row in rows):
    sys.exit("this mixture diverged")
shutil.copytree(model, out, dirs_exist_ok=True)
import numpy as np
from safetensors.numpy import load_file, save_file
weights = load_file(f"{out}/model.safetensors")
random = np.random.default_rng([int(seed), len(rows)])
weights = {name: each + random.normal(0, 0.1, each.shape).astype("f") for name, each in weights.items()}
save_file(weights, f"{out}/model.safetensors")
"""


def test_a_users_trainer_searches_on_a_small_model_past_a_failed_run_and_a_large_one_decides(tmp_path):
    command = [sys.executable, "trainer.py", "{model}", "{data}", "{seed}", "{out}"]
    keys = {"models": {"small": "model", "large": "large"}, "design": ["b"], "seeds": [1]}
    keys |= {"train": {"command": command}, "search": {"runs": 10, "confirm": {"model": "large", "runs": 4}}}
    project = make_project(tmp_path, **KEYS | keys)
    (tmp_path / "trainer.py").write_text(TRAINER)
    save_model(tmp_path / "large", seed=1)
    with pytest.raises(statevec.RunsFailed, match="this mixture diverged"):
        statevec.run(project.study, project.out)
    trained = [run for run in open_results(project.out).plan.runs if run.datasets != "none"]
    assert [run.model for run in trained] == ["small"] * 6 + ["large"] * 4
    (decision,) = statevec.decide(project.out)
    assert decision.model == "large" and decision.search.agreement.small_model == "small"


def test_status_calls_lacking_runs_running_only_while_a_run_lives(finished, tmp_path):
    project = copy_of(finished, tmp_path)
    shutil.rmtree(project.out / "scores")
    beat = Heartbeat(doing="about 0:01:00 left", seconds_left=60, written=time.time())
    # The search has 14 runs, and the initial state is probed too.
    for silent, counts in ((0, "15 running or queued, 0 missing"), (61, "0 done, 15 missing")):
        beat.written -= silent
        (project.out / f"running-{'0' * 32}.json").write_text(beat.model_dump_json())
        said = CliRunner().invoke(main, ["status", str(project.out)]).stdout
        assert counts in said and ("Running: about 0:01:00 left." in said) == (not silent)


def test_the_state_to_export_is_the_decisions_unless_that_is_withheld_or_outdated(finished, tmp_path):
    project = copy_of(finished, tmp_path)

    def decided(*overrides):
        plan = make_plan(load_study(project.study, overrides), None)
        return decided_state(plan, Location.at(project.out), decision.model, decision.variant)

    (decision,) = statevec.decide(project.out)
    state, warning = decided()
    assert state == decision.state and (warning is None) == (decision.verdict == "train")
    with pytest.raises(InputError, match="has changed since"):
        decided("train.learning_rate=0.5")
    shutil.rmtree(project.out / "scores")
    with pytest.raises(InputError):
        decided()


def test_a_mixture_that_was_only_explored_is_exported_under_its_own_seed(finished, tmp_path):
    project = finished[0]
    label, seed = record(project).rounds[1].runs[0]

    def exported(*more):
        arguments = [project.study, label, "--results", project.out, "--out", tmp_path / "rows.jsonl", *more]
        return CliRunner().invoke(main, ["export", *map(str, arguments)])

    own = exported()
    assert seed > 10_000 and f"seed {seed}," in own.stdout and "has not measured" not in own.stderr
    assert f"no run of {label} under seed 42" in exported("--seed", 42).stderr


def test_a_search_has_no_slope_on_a_score_that_only_some_mixtures_have(finished):
    own, out = {"dev:b", "dev:c"}, finished[0].out
    assert own <= {*statevec.states(out)["probe"]}
    listed = {*statevec.effects(out).filter(reference="the others")["probe"]}
    (decision,) = statevec.decide(out)
    said = {row["probe"] for each in decision.datasets for row in each.share_effects}
    assert "P" in listed & said and not own & (listed | said)
