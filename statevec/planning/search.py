"""A search's rounds as part of a plan, and the runs that it takes over from a results folder."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace

from statevec.common.errors import InputError
from statevec.planning.amounts import CanonicalStates
from statevec.planning.builder import GraphBuilder, ModelVariant
from statevec.planning.plan import Plan
from statevec.results.search_record import Round, SearchRecord
from statevec.results.store.entries import stored_keys
from statevec.results.store.folder import RunName, StoredPlan
from statevec.results.store.history import stored_plans
from statevec.results.store.location import Location
from statevec.study.search import ENOUGH_TO_CONFIRM
from statevec.study.states import NONE, format_state, parse_state


def with_round(plan: Plan, chosen: Round) -> Plan:
    """The plan with a round's runs too. The round keeps only the runs that the plan lacked."""
    assert plan.about.search
    (variant,), study = plan.sources.variants, plan.sources.variants[0].study
    builder = GraphBuilder(plan.sources, list(plan.rows), dict(plan.runs))
    model = ModelVariant(plan.sources, variant, model_of(plan, chosen), None)
    canonical = CanonicalStates(plan.sources.sizes(study), study.base_state)
    for label in dict.fromkeys(row.datasets for row in plan.rows):
        canonical.of(parse_state(label, study.datasets))
    planned, runs = {(row.model, row.datasets, row.seed) for row in plan.rows}, []
    for written, seed in chosen.runs:
        state = canonical.of(parse_state(written, study.datasets))
        if (run := (model.name, format_state(state, study.datasets), seed)) in planned:
            continue
        planned.add(run)
        runs.append(run[1:])
        if state:
            builder.add_trained(model, state, seed)
        else:
            builder.add_existing(
                RunName(model.name, variant.name, NONE, seed), model.model, study, weights_seed=seed
            )
    rounds = (*plan.about.search.rounds, *[replace(chosen, runs=tuple(runs))] * bool(runs))
    about = replace(plan.about, search=SearchRecord(rounds), notes=tuple(plan.sources.notes))
    return replace(plan, about=about, rows=builder.rows, runs=builder.runs)


def with_stored_rounds(plan: Plan, location: Location) -> Plan:
    """The plan with the runs of the folder's latest search, or else with the finished runs of its last plan.

    Only runs that this study would train alike are taken, so a search begins anew after a change of recipe.
    """
    plans = [each for _, each in stored_plans(location) if each.about.base == plan.about.base]
    if searched := next((each for each in plans if each.about.search), None):
        assert searched.about.search
        earlier, rounds = searched, searched.about.search.rounds
    elif plans:
        earlier, stored = plans[0], stored_keys(location, "scores")
        finished = [run for run in earlier.runs if all(score.key in stored for score in run.scores)]
        runs = dict.fromkeys((run.datasets, run.seed) for run in finished if run.seed is not None)
        rounds = (Round("stored", tuple(runs)),)
    else:
        return plan
    assert plan.study.search
    for each in rounds:
        if each.on_large_model and not plan.study.search.confirm:
            # The model that confirmed may be the one that searches now.
            each = Round("stored" if each.purpose == "shortlist" else each.purpose, each.runs)
        plan = with_round(plan, replace(each, runs=tuple(_unchanged(plan, each, earlier))))
    return plan


def budget_notes(plan: Plan) -> list[str]:
    """Warnings on a search's budget. Raises `InputError` if the study's own design is beyond it."""
    assert plan.study.search
    search = plan.study.search
    designed = sum(row.datasets != NONE for row in plan.rows)
    if plan.study.design_entries and designed > search.searching_runs:
        raise InputError(
            f"search.runs is a total, and `design` alone has {designed:,} runs; raise it, list fewer "
            "`seeds`, or remove `design`, which a search does not need"
        )
    too_few = f"search.runs is under {ENOUGH_TO_CONFIRM}, which leaves no runs to confirm the best mixture"
    return [too_few] * (search.runs < ENOUGH_TO_CONFIRM and not search.confirm)


def model_of(plan: Plan, chosen: Round) -> str:
    """The model that a round trains."""
    assert plan.study.search
    return plan.study.search.in_turn(plan.study.models)[-1 if chosen.on_large_model else 0]


def _unchanged(plan: Plan, chosen: Round, earlier: StoredPlan) -> Iterable[tuple[str, int]]:
    """The round's runs whose keys in this study are those that the earlier plan had."""
    study, keys = plan.sources.variants[0].study, {run.key for run in earlier.runs}
    # Trying a run must leave no note behind.
    sources = copy(plan.sources)
    sources.notes = {}
    model = ModelVariant(sources, sources.variants[0], model_of(plan, chosen), None)
    for label, seed in chosen.runs:
        with suppress(InputError):
            state, builder = parse_state(label, study.datasets), GraphBuilder(sources)
            if state and state.datasets <= study.datasets.keys():
                builder.add_trained(model, state, seed)
            if builder.rows[0].key in keys if builder.rows else chosen.purpose == "confirm" and not state:
                yield label, seed
