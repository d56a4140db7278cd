"""A study's search: round after round on one Ray, each chosen from the stored results."""

import math
from dataclasses import replace

from rich.console import Console

from statevec.analysis.decision.progress import progress_of
from statevec.analysis.opening import read_results
from statevec.analysis.results import Results
from statevec.analysis.search.rounds import ROUND_SIZE, next_round_of_study
from statevec.common.notes import collected_notes, visible
from statevec.planning.search import model_of, with_round
from statevec.planning.work import find_work
from statevec.report.content import Content
from statevec.report.sentences.search import round_line, starting_line
from statevec.results.search_record import Round, SearchRecord
from statevec.sweep.checking import CheckedStudy, opening_plan
from statevec.sweep.cluster import Cluster
from statevec.sweep.computing import compute, drop_checkpoints, store_plan


def run_search(checked: CheckedStudy, cluster: Cluster, console: Console) -> list[str]:
    """Finish the planned runs, and go on until no round comes next. Returns a line for each failed run.

    A round is stored with the plan before it trains, so a search that was killed finishes that very round.
    """
    failures, size, said = dict[str, str](), None, set(checked.warnings)
    if checked.before_opening:
        size = _round_size(checked, cluster)
        if size != ROUND_SIZE:
            checked = checked.with_plan(opening_plan(checked.before_opening, size))
    while True:
        assert checked.plan.about.search
        rounds = checked.plan.about.search.rounds
        if rounds and {run.key for run in checked.work.trainings} - failures.keys():
            console.print(visible(starting_line(len(rounds), rounds[-1], len(checked.work.trainings))))
        for warning in (each for each in checked.data_warnings if each not in said):
            console.print(f"warning: {visible(warning)}")
        said.update(checked.data_warnings)
        failures |= compute(checked, cluster, console, skipped=failures.keys())
        if _is_stuck(checked, failures):
            return list(failures.values())
        with collected_notes():
            results = read_results(checked.location.uri)
            if checked.work.runs and (line := _progress(results)):
                console.print(visible(line))
            chosen = next_round_of_study(results, size or ROUND_SIZE)
            if isinstance(chosen, Round) and size is None:
                size = _round_size(checked.with_plan(with_round(checked.plan, chosen)), cluster)
                chosen = next_round_of_study(results, size)
        if isinstance(chosen, Round):
            plan = with_round(checked.plan, chosen)
            if len(plan.rows) > len(checked.plan.rows):
                checked = checked.with_plan(plan)
                continue
            chosen = "no_gain"  # Whole examples make the round's mixtures the same as earlier ones.
        about = replace(checked.plan.about, search=SearchRecord(rounds, chosen))
        checked = replace(checked, plan=replace(checked.plan, about=about), hidden=None)
        store_plan(checked)
        drop_checkpoints(checked, find_work(checked.plan, checked.location))
        return list(failures.values())


def _round_size(checked: CheckedStudy, cluster: Cluster) -> int:
    """The fewest runs that fill the cluster, once or several times over, and are enough for a round."""
    if not checked.work.trainings:
        return ROUND_SIZE
    from statevec.sweep.driver import training_slots

    slots = training_slots(checked.work, checked.prepared, cluster)
    return slots * math.ceil(ROUND_SIZE / slots)


def _is_stuck(checked: CheckedStudy, failures: dict[str, str]) -> bool:
    """Whether a run has failed that the search cannot do without. It can spare some that explore."""
    assert checked.plan.about.search
    plan, rounds = checked.plan, checked.plan.about.search.rounds
    runs = {each: [(model_of(plan, each), *run) for run in each.runs] for each in rounds}
    failed = {(row.model, row.datasets, row.seed) for row in plan.rows if row.key in failures}
    exploring = {run for each in rounds if each.purpose == "explore" for run in runs[each]}
    # A whole round that fails shows a fault of the study, but a short one may be a single bad mixture.
    latest = [run for each in rounds for run in runs[each]]
    latest = latest[-max(ROUND_SIZE, len(rounds[-1].runs)) :] if rounds else []
    return bool(failed - exploring) or bool(latest and failed.issuperset(latest))


def _progress(results: Results) -> str:
    assert results.aim
    progress = progress_of(results, results.aim)
    return round_line(Content(results), progress) if progress and progress.rounds else ""
