"""What a results folder lacks of a plan, and which of its checkpoints are no longer needed."""

from dataclasses import dataclass, replace

from statevec.planning.plan import Plan
from statevec.planning.runs import Run
from statevec.store.entries import Entry
from statevec.store.inventory import take_inventory
from statevec.store.location import Location


@dataclass(frozen=True)
class Work:
    runs: list[Run]
    """Each with only what is still to do."""
    stored: int
    """The number of scores that are there already."""
    damaged: list[str]

    @property
    def trainings(self) -> list[Run]:
        return [run for run in self.runs if run.to_train]

    @property
    def probings(self) -> int:
        return sum(len(step.probes) for run in self.runs for step in run.steps.values())

    def without_training(self) -> "Work":
        """Only the probing of checkpoints that are stored."""
        runs = (
            replace(run, steps={label: step for label, step in run.steps.items() if not step.to_train})
            for run in self.runs
        )
        return replace(self, runs=[run for run in runs if run.steps])


def find_work(plan: Plan, location: Location) -> Work:
    steps = [step for run in plan.runs.values() for step in run.steps.values()]
    scores = take_inventory(location, "scores", (key for step in steps for key in (*step.probes, *step.own)))
    wanted = {step.checkpoint for step in steps if not scores.whole.issuperset(step.probes)}
    wanted |= {run.teacher.checkpoint for run in plan.runs.values() if run.teacher}
    checkpoints = take_inventory(location, "checkpoints", filter(None, wanted))

    def lacking(run: Run) -> Run:
        return run.lacking(scores.whole.__contains__, checkpoints.whole.__contains__)

    runs = dict(plan.runs)
    for student in plan.runs.values():
        if student.teacher and lacking(student).to_train:
            run, label = runs[student.teacher.run], student.teacher.step
            runs[run.key] = replace(run, steps={**run.steps, label: replace(run.steps[label], teaches=True)})
    left = [run for run in map(lacking, runs.values()) if run.steps]
    return Work(left, len(scores.whole), [*scores.damaged.values(), *checkpoints.damaged.values()])


def to_retrain(plan: Plan, work: Work) -> int:
    """The number of runs that were trained and scored before, and whose checkpoints are gone."""

    def scores(run: Run) -> int:
        return sum(len(step.probes) + len(step.own) for step in run.steps.values())

    return sum(scores(run) < scores(plan.runs[run.key]) for run in work.trainings)


def drop_checkpoints(plan: Plan, work: Work, location: Location) -> None:
    """Delete the plan's checkpoints, but for those that `work` still needs."""
    needed = {step.checkpoint for run in work.runs for step in run.steps.values()}
    needed |= {run.teacher.checkpoint for run in work.trainings if run.teacher}
    planned = {step.checkpoint for run in plan.runs.values() for step in run.steps.values()}
    stored = take_inventory(location, "checkpoints", filter(None, planned - needed))
    for key in (*stored.whole, *stored.damaged):
        Entry(location, "checkpoints", key).delete()
