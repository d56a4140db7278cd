"""A search's rounds in a plan and a results folder, without Ray."""

from dataclasses import replace

import pytest

from statevec.analysis.decision.progress import progress_of
from statevec.analysis.opening import results_before_training
from statevec.common.errors import InputError
from statevec.planning.search import with_round
from statevec.results.search_record import Round
from statevec.sweep import computing
from statevec.sweep.checking import check_study
from statevec.sweep.rounds import _is_stuck
from tests.studies import make_project, save_model, source

KEYS = {"datasets": {name: source(name) for name in "abc"}, "base": ["a"], "aim": {"improve": ["P"]}}


@pytest.fixture
def shortlisted(tmp_path):
    """A search on two models, whose large one has a shortlist of the first mixture."""
    search = {"runs": 16, "confirm": {"model": "large"}}
    project = make_project(tmp_path, **KEYS, models={"small": "model", "large": "large"}, search=search)
    save_model(tmp_path / "large", seed=1)
    checked = check_study(project.study, project.out, None, ())
    label, _ = checked.plan.about.search.rounds[0].runs[0]
    chosen = Round("shortlist", tuple((each, seed) for seed in (1, 2) for each in (label, "a")), True)
    return project, checked.with_plan(with_round(checked.plan, chosen)), label


def test_the_large_model_can_go_on_to_search_by_itself_from_its_runs(shortlisted):
    project, checked, label = shortlisted
    computing.store_plan(checked)
    project.change(models={"large": "large"}, search={"runs": 24})
    plan = check_study(project.study, project.out, None, ()).plan
    assert {("large", label, 1), ("large", label, 2)} <= {(r.model, r.datasets, r.seed) for r in plan.rows}
    results = results_before_training(plan.about)
    assert progress_of(results, results.aim).agreement is None


def test_a_mixture_that_fails_stops_the_search_on_the_large_model_and_not_while_exploring(shortlisted):
    _, checked, label = shortlisted
    keys = {row.model: row.key for row in checked.plan.rows if row.datasets == label}
    assert [_is_stuck(checked, {keys[model]: "failed"}) for model in ("small", "large")] == [False, True]


def test_four_failures_in_a_row_stop_a_search_and_a_failed_round_of_one_does_not(tmp_path):
    project = make_project(tmp_path, **KEYS, search={"runs": 24})
    checked = check_study(project.study, project.out, None, ())
    checked = checked.with_plan(with_round(checked.plan, Round("explore", (("a+b+c", 5),))))
    keys = {(row.datasets, row.seed): row.key for row in checked.plan.rows}
    planned = [keys[run] for each in checked.plan.about.search.rounds for run in each.runs]
    stuck = [_is_stuck(checked, dict.fromkeys(planned[-count:], "failed")) for count in (1, 3, 4)]
    assert stuck == [False, False, True]


def test_the_bases_earlier_stage_is_kept_for_later_rounds_until_the_search_stops(tmp_path, monkeypatch):
    project = make_project(
        tmp_path, **KEYS | {"base": "a then c"}, search={"runs": 12}, keep_checkpoints=False
    )
    checked, kept = check_study(project.study, project.out, None, ()), []
    monkeypatch.setattr(computing, "delete_checkpoints", lambda plan, left, location, own: kept.append(own))
    for stopped in (None, "settled"):
        about = replace(checked.plan.about, search=replace(checked.plan.about.search, stopped=stopped))
        computing.drop_checkpoints(replace(checked, plan=replace(checked.plan, about=about)), checked.work)
    (first,) = (run for run in checked.plan.runs.values() if run.name.state == "a")
    assert kept == [{each.key for each in first.checkpoints.values()}, set()]


def test_an_aim_on_a_candidates_own_score_is_refused_since_the_base_lacks_it(tmp_path):
    keys = {"datasets": {name: source(name, hold_out=30) for name in "ab"}, "aim": {"improve": ["dev:b"]}}
    project = make_project(tmp_path, **KEYS | keys, search={"runs": 12})
    with pytest.raises(InputError, match="against the base, which has no such score"):
        check_study(project.study, project.out, None, ())
