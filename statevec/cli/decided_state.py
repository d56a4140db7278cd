"""What `export` takes from results: the decision's state, if it is about this study, and a search's seeds."""

from statevec.analysis.decision.decide import decide
from statevec.analysis.opening import read_results
from statevec.common.errors import InputError
from statevec.common.notes import collected_notes
from statevec.planning.plan import Plan
from statevec.planning.search import with_stored_rounds
from statevec.results.store.folder import PlannedRun, holds_results, latest_plan
from statevec.results.store.location import Location
from statevec.study.states import NONE, State, parse_state
from statevec.study.study import Study

_OR_A_STATE = "or name the state to export, as in `statevec export STUDY a+b`"


def decided_state(plan: Plan, location: Location, model: str, variant: str) -> tuple[str, str | None]:
    """The decision's state, with a warning unless it is proven. Raises `InputError` if there is none."""
    aim, more = plan.study.aim, f"`statevec decide {location.uri}` says why"
    if not aim:
        raise InputError(f"it has no `aim`, and so no decision; give it one, {_OR_A_STATE}")
    if not (stored := latest_plan(location) if holds_results(location) else None):
        raise InputError(
            f"{location.uri} holds no results; run the study, give its folder as --results, {_OR_A_STATE}"
        )
    planned = with_stored_rounds(plan, location) if plan.study.search else plan
    if stored.about.base != plan.about.base or not _measured(stored.runs) <= _measured(planned.rows):
        raise InputError(
            f"the study or its data has changed since {location.uri} was decided; run it again, "
            f"repeat the run's --set, {_OR_A_STATE}"
        )
    with collected_notes():
        decisions = decide(read_results(location.uri), aim.improve, aim.protect)
    decision = next((each for each in decisions if (each.model, each.variant) == (model, variant)), None)
    if decision is None:
        raise InputError(f"there is no decision for {model} in variant {variant}; run it, {_OR_A_STATE}")
    if decision.state is None:
        raise InputError(f"the decision is withheld, and {more}; mend that, {_OR_A_STATE}")
    if decision.state == NONE:
        raise InputError(f"the decision is to train on nothing, and {more}; accept that, {_OR_A_STATE}")
    warnings = {
        "try": f"{decision.state} is not proven: it is only the most promising mixture, and {more}",
        "keep": f"these rows are your base alone: no mixture was worth leaving it for, and {more}",
    }
    return decision.state, warnings.get(decision.verdict)


def searched_seeds(location: Location, study: Study, model: str, state: State) -> list[int]:
    """The seeds under which a study's search has trained a state."""
    stored = latest_plan(location) if holds_results(location) else None
    return [
        run.seed
        for run in (stored.runs if stored else ())
        if run.model == model and run.seed is not None and parse_state(run.datasets, study.datasets) == state
    ]


def _measured(runs: list[PlannedRun]) -> set[tuple[str, str]]:
    """Each state's label with the keys of its scores, which hold its data, recipe and probes."""
    return {(run.datasets, score.key) for run in runs for score in run.scores}
