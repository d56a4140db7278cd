"""What each task is doing, so that one which hangs or dies can be named."""

import time
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Activity:
    """A stretch of a task's work, and the place of what its process writes meanwhile."""

    run: str
    score: str | None
    """The key of the score that it computes. None while it starts, loads a model or trains."""
    name: str
    node: str
    worker: str
    logs: dict[str, int]
    """Ray's files for the process's output, each with its length when this began."""


@dataclass
class Activities:
    """The coordinator's record of activities, by a name that all attempts of a task share."""

    current: dict[str, tuple[Activity, float]] = field(default_factory=dict)
    unended: dict[str, list[Activity]] = field(default_factory=lambda: defaultdict(list))

    def begin(self, task: str, activity: Activity) -> None:
        """Begin an activity, which ends the task's last one."""
        self.current[task] = activity, time.monotonic()

    def end(self, task: str) -> None:
        self.current.pop(task, None)

    def deaths(self, task: str) -> list[Activity]:
        """What the task was doing each time that its process died. Ask only between its attempts."""
        if task in self.current:
            self.unended[task].append(self.current.pop(task)[0])
        return self.unended.get(task, [])

    def probes(self) -> list[tuple[Activity, float]]:
        """The probes that have begun and not ended, each with its seconds, the longest first."""
        now = time.monotonic()
        probes = [(each, now - began) for each, began in self.current.values() if each.score]
        return sorted(probes, key=lambda probe: -probe[1])
