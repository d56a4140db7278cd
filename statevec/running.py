"""Running a study: plan it, compute what its results folder lacks, and write the report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Console

from statevec.analysis.results import Results, load_results
from statevec.errors import InputError, StatevecError, named
from statevec.planning.plan import Plan, make_plan
from statevec.planning.prepare import Prepared, prepare
from statevec.planning.work import Work, drop_checkpoints, find_work, to_retrain
from statevec.report.formats.grid import visible
from statevec.store import folder
from statevec.store.entries import delete_abandoned
from statevec.store.location import Location
from statevec.study.file import load_study

REPORT = "report.html"
Overrides = Sequence[str] | Mapping[str, Any]


class RunsFailed(StatevecError):
    """Some runs have no result. All the others are stored, and can be analysed."""


@dataclass(frozen=True)
class Outlook:
    """A study set against its results folder."""

    plan: Plan
    location: Location
    work: Work
    prepared: Prepared

    @property
    def warnings(self) -> list[str]:
        found = [*self.plan.about.notes, *(note for notes in self.prepared.notes.values() for note in notes)]
        return list(dict.fromkeys(found))

    @property
    def upkeep(self) -> list[str]:
        """What will be computed a second time, and why."""
        again = to_retrain(self.plan, self.work)
        retrained = [f"{again:,} runs will be trained again, since their checkpoints are no longer stored"]
        return [*self.work.damaged, *(retrained if again else [])]


def look_ahead(
    study: str | Path, out: str | Path | None, data_dir: str | Path | None, overrides: Overrides
) -> Outlook:
    """Open every file and every model that the work needs, and write nothing."""
    loaded = load_study(study, overrides)
    name = re.sub(r"[^\w-]+", "-", loaded.name).strip("-")[:100] or "study"
    location = Location.at(out or Path("results", name))
    folder.check_usable(location)
    with named(str(study)):
        plan = make_plan(loaded, Path(data_dir) if data_dir else None)
        work = find_work(plan, location)
        return Outlook(plan, location, work, prepare(plan, work, _known_notes(location)))


def run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    address: str | None = None,
    data_dir: str | Path | None = None,
    overrides: Overrides = (),
) -> Results:
    """Run a study, computing only what `out` lacks, and return its results.

    `overrides` change the study by dotted keys, as `{"train.epochs": 1}`. Without `address`, the work goes
    to the Ray that this program has started, or else to a private one on this machine.
    Raises `RunsFailed` if any run has no result; `load_results(out)` then gives the rest.
    """
    outlook = look_ahead(study, out, data_dir, overrides)
    failures = carry_out(outlook, address)
    if failures:
        raise RunsFailed("\n".join(failures))
    return load_results(outlook.location.uri)


def carry_out(outlook: Outlook, address: str | None, training: bool = True) -> list[str]:
    """Returns a line for each run that still lacks a score."""
    plan, location = outlook.plan, outlook.location
    work = outlook.work if training else outlook.work.without_training()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    for line in (*outlook.warnings, *outlook.upkeep):
        console.print(f"warning: {visible(line)}")
    console.print(
        f"{len(work.trainings):,} runs to train, {work.probings:,} probes to score, "
        f"{work.stored:,} scores already stored in {visible(location.uri)}"
    )

    def begin() -> str:
        about = replace(plan.about, notes=tuple(outlook.warnings))
        name = folder.save_plan(
            location, folder.StoredPlan(about=about, runs=plan.rows, token_notes=outlook.prepared.notes)
        )
        for key in folder.failure_causes(location).keys() & {run.key for run in work.runs}:
            folder.clear_failure(location, key)
        return name

    untrained = [] if training else outlook.work.trainings
    causes = {run.key: "it has no stored checkpoint to probe" for run in untrained}
    if work.runs:
        from statevec.sweep.driver import sweep_work

        causes |= sweep_work(
            work,
            outlook.prepared,
            location,
            address=address,
            keep_checkpoints=plan.keep_checkpoints,
            begin=begin,
            console=console,
        )
        work = find_work(plan, location)
    else:
        begin()
        work = outlook.work
    if not plan.keep_checkpoints:
        drop_checkpoints(plan, work, location)
    for shelf in ("checkpoints", "resume", "models"):
        delete_abandoned(location, shelf)
    names = {row.key: str(row) for row in reversed(plan.rows)}
    lost = "its files went missing while the sweep ran"
    failures = [f"{names.get(run.key, 'a teacher')} failed: {causes.get(run.key, lost)}" for run in work.runs]
    return failures + _write_report(location, console)


def _write_report(location: Location, console: Console) -> list[str]:
    from statevec.report.page import render_report

    try:
        location.write(REPORT, render_report(location.uri).encode())
    except (OSError, StatevecError) as error:
        return [f"cannot write {location.show(REPORT)}: {error}"]
    console.print(f"Report: {visible(location.show(REPORT))}")
    return []


def _known_notes(location: Location) -> dict[str, list[str]]:
    try:
        earlier = folder.latest_plan(location)
    except InputError:
        return {}  # A damaged plan, which this run's own will follow.
    return earlier.token_notes if earlier else {}
