"""Lending a node's idle cores to the probes that run on it.

Nothing is reserved. When Ray has other work for a core it starts that at once, and the probe that had the
core finds out within a second and a batch.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import ray

ASK_SECONDS = 1.0
# A probe that has not asked for this long is taken to have finished its batches.
_FORGET_SECONDS = 5.0


@dataclass
class IdleCores:
    """The coordinator's record of who borrows on each node, so that two probes do not take the same core."""

    asked: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))

    def share(self, node: str, task: str, threads: int, now: float) -> int:
        """This task's part of the spare threads of a node."""
        borrowers = self.asked[node] | {task: now}
        self.asked[node] = {each: at for each, at in borrowers.items() if now - at < _FORGET_SECONDS}
        each, rest = divmod(threads, len(self.asked[node]))
        return each + (sorted(self.asked[node]).index(task) < rest)


def spare_threads(unreserved: Mapping[str, float], cpus: int, memory: int) -> int:
    """How many more batches fit beside that of a task which has reserved these cores and this memory."""
    by_cores = unreserved.get("CPU", 0) // cpus
    # A thread shares the weights, but holds its batch, and under bf16 a rounded copy of them.
    by_memory = unreserved.get("memory", 0) // (memory / 4) if memory else by_cores
    return max(0, int(min(by_cores, by_memory)))


def borrowing(share: Callable[[str, int], int], cpus: int, memory: int) -> Callable[[], int]:
    """A function that gives the threads which this task may borrow now. `share` divides a node's."""
    node, asked, threads = ray.get_runtime_context().get_node_id(), -ASK_SECONDS, 0

    def spare() -> int:
        nonlocal asked, threads
        if time.monotonic() - asked >= ASK_SECONDS:
            unreserved = ray._private.state.available_resources_per_node().get(node, {})
            idle = spare_threads(unreserved, cpus, memory)
            asked, threads = time.monotonic(), share(node, idle) if idle else 0
        return threads

    return spare
