"""`status` knows of a run from its first moment, and not for ever."""

import time

from click.testing import CliRunner

from statevec.cli.main import main
from statevec.results.store.heartbeat import Heartbeat, beating, heartbeats
from statevec.results.store.location import Location
from tests.report import studies


def status(folder):
    return CliRunner().invoke(main, ["status", str(folder)])


def test_a_run_shows_before_it_has_a_plan_and_leaves_nothing_behind(tmp_path):
    with beating(Location.at(tmp_path / "results/a")):
        result = status(tmp_path / "results/a")
    assert result.exit_code == 1 and result.stdout.startswith("Running: checking the study.")
    assert not list(tmp_path.iterdir())


def test_a_killed_run_is_not_running_and_the_next_one_takes_the_folder(tmp_path):
    location, name = Location.at(tmp_path), f"running-{'0' * 32}.json"
    location.write(name, Heartbeat(written=time.time() - 61).model_dump_json().encode())
    assert status(tmp_path).stdout.startswith("Not running: a run was last heard from at")
    with beating(location):
        assert [each.is_alive for each in heartbeats(location).values()] == [True]


def test_a_study_file_stands_for_its_results_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("models: [a/b]\nprobes: {P: {path: p.csv}}")
    with beating(Location.at(tmp_path / "results/mine")):
        assert status("mine.yaml").stdout.startswith("Running: checking the study.")


def test_a_study_file_stands_for_its_results_in_an_analysis_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("models: [a/b]\nprobes: {P: {path: p.csv}}")
    folder = studies.searched(tmp_path / "results/mine")
    by_file, by_folder = (CliRunner().invoke(main, ["decide", str(each)]) for each in ("mine.yaml", folder))
    assert "Train chat" in by_file.stdout and by_file.stdout == by_folder.stdout


def test_a_results_folder_that_is_named_like_a_study_file_opens(tmp_path):
    folder = studies.searched(tmp_path / "mine.yaml")
    assert "Train chat" in CliRunner().invoke(main, ["decide", str(folder)]).stdout
