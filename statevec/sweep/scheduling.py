"""The order of the runs, and how their probes are split among tasks, so that no core idles at the end."""

import math
from collections.abc import Mapping, Sequence

from statevec.planning.graph import Run


def starting_order(runs: Sequence[Run], costs: Mapping[str, float], slots: int) -> list[Run]:
    """The runs in the order in which they start, as far as their parents allow.

    What needs no training comes first, and the very last fine-tunes go longest first. The others keep the
    plan's order, so that a sweep that is stopped early has whole comparisons.
    """
    trainings, ending = [run for run in runs if run.to_train], -2 * slots
    trainings[ending:] = sorted(trainings[ending:], key=lambda run: -costs[run.key])
    return [run for run in runs if not run.to_train] + trainings


def trials_at_once(slots: int) -> int:
    """The number of trials that may be alive at once.

    It is a few more than can train, so that no slot idles while a trial waits for its last probe. With only
    one to spare, the last fine-tune can queue behind all the others' probes, and then runs alone.
    """
    return slots + max(min(slots, 2), slots // 4)


def probe_task_counts(runs: Sequence[Run], slots: int, on_gpus: bool) -> dict[str, int]:
    """For each of the runs, which start in this order, the most tasks that probe one of its checkpoints.

    Each task loads the model, so there are several only where slots would idle: in a sweep of few
    checkpoints, and at the end of any. A GPU probes about as fast as it loads, and gains nothing at the end.
    """
    if slots == 1:
        return {run.key: 1 for run in runs}
    counts = {run.key: sum(bool(each.probes) for each in run.checkpoints.values()) for run in runs}
    tasks = dict.fromkeys(counts, math.ceil(2 * slots / max(1, sum(counts.values()))))
    if not on_gpus:
        tasks |= {run.key: math.ceil(4 * slots / max(1, counts[run.key])) for run in runs[-slots:]}
    return tasks


def split_probes(probes: Mapping[str, str], passes: Mapping[str, str], tasks: int) -> list[list[str]]:
    """The scores' keys for each task. Probes that share a pass over their text stay together."""
    sharing: dict[str, list[str]] = {}
    for key, name in probes.items():
        sharing.setdefault(passes[name], []).append(key)
    groups = list(sharing.values())
    return [
        [key for group in groups[task::tasks] for key in group] for task in range(min(tasks, len(groups)))
    ]
