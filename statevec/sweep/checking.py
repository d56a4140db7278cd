"""Checking a study before it runs: its plan, the work that its results lack, and all that this work reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from statevec.analysis.opening import results_before_training
from statevec.analysis.search.rounds import ROUND_SIZE, next_round_of_study
from statevec.common.errors import InputError, named
from statevec.common.notes import collected_notes, first_few
from statevec.planning.judging import check_judges
from statevec.planning.other_studies import HiddenStudy, hidden_study, kept_by_others
from statevec.planning.plan import Plan, make_plan
from statevec.planning.prepare import Prepared, prepare
from statevec.planning.search import budget_notes, with_round, with_stored_rounds
from statevec.planning.work import Work, find_work, to_retrain
from statevec.results.search_record import Round
from statevec.results.store import folder
from statevec.results.store.history import origin_of
from statevec.results.store.location import Location
from statevec.study.file import load_study

Overrides = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class CheckedStudy:
    """A study that is ready to run: its plan, the work that its results lack, and that work's data."""

    plan: Plan
    location: Location
    work: Work
    prepared: Prepared
    origin: folder.Origin
    hidden: HiddenStudy | None
    notes: list[str]
    """Warnings about this work in this folder, which are not stored with the results."""
    judge_calls: Mapping[str, int]
    """The most calls that each judge will get."""
    before_opening: Plan | None = None
    """If `plan` has a search's first round, which is not stored yet, the plan without that round."""

    @property
    def data_warnings(self) -> list[str]:
        """The warnings about the study and its data, which are stored with the results."""
        found = [*self.plan.about.notes, *(note for notes in self.prepared.notes.values() for note in notes)]
        return list(dict.fromkeys(found))

    @property
    def warnings(self) -> list[str]:
        """The warnings about the data, and then about what will be computed a second time."""
        again = to_retrain(self.plan, self.work)
        retrained = [
            f"{again:,} runs will be trained again, since the checkpoints that they need are not stored; "
            "a run that was interrupted goes on from its last resume point"
        ]
        return [*self.data_warnings, *self.notes, *self.work.damaged, *(retrained if again else [])]

    def with_plan(self, plan: Plan) -> "CheckedStudy":
        """The same study, as a search's next round leaves it."""
        return _checked(plan, self.location, self.origin, chosen=True)


def check_study(
    study: str | Path, out: str | Path | None, data_dir: str | Path | None, overrides: Overrides
) -> CheckedStudy:
    """Plan a study, and open every file and every model that its work needs. Nothing is written."""
    loaded = load_study(study, overrides)
    location = folder.results_folder(loaded.name, out)
    folder.check_usable(location)
    origin = origin_of(study, location)
    with named(str(study)):
        plan, before_opening, notes = make_plan(loaded, Path(data_dir) if data_dir else None), None, []
        if loaded.search:
            notes, plan = budget_notes(plan), with_stored_rounds(plan, location)
        if plan.about.search and not (plan.about.search.rounds or loaded.design_entries):
            before_opening, plan = plan, opening_plan(plan, ROUND_SIZE)
        checked = _checked(plan, location, origin, chosen=bool(out))
        return replace(checked, notes=[*checked.notes, *notes], before_opening=before_opening)


def opening_plan(plan: Plan, size: int) -> Plan:
    """The plan with a search's first round, which needs no results."""
    with collected_notes():
        chosen = next_round_of_study(results_before_training(plan.about), size)
    if not isinstance(chosen, Round) or len((opened := with_round(plan, chosen)).rows) == len(plan.rows):
        raise InputError(
            "search: there is no mixture to try; list a dataset that the base lacks, or set `train.tokens`, "
            "under which the base's own datasets can take each other's place"
        )
    return opened


def _checked(plan: Plan, location: Location, origin: folder.Origin, chosen: bool) -> CheckedStudy:
    """The folder was `chosen` if the user named it."""
    hidden = hidden_study(plan, origin, location, chosen)
    keepers = {} if plan.study.keep_checkpoints else kept_by_others(plan, origin, location)
    kept = set().union(*keepers.values())
    work = find_work(plan, location, kept)
    if work.trainings:
        plan.study.tracking.check_installed()
    prepared, notes = prepare(plan, work, _latest_plan(location)), [hidden.warning] if hidden else []
    calls, on_judges = check_judges(plan, work, location)
    notes += on_judges
    if kept:
        plans = first_few(map(location.show, keepers))
        notes.append(
            f"keep_checkpoints is false, but {len(kept):,} of this study's checkpoints are not deleted, "
            f"since a plan that may be another study's keeps them; to let them go, delete {plans}"
        )
    if work.commands:
        from statevec.planning.exporting.for_command import add_lines

        notes += add_lines(plan, work, prepared)
    return CheckedStudy(plan, location, work, prepared, origin, hidden, notes, calls)


def _latest_plan(location: Location) -> folder.StoredPlan | None:
    try:
        return folder.latest_plan(location)
    except InputError:
        return None  # A damaged plan, which this run's own will follow.
