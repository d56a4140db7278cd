"""The one progress display: a bar in a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

import ray
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from statevec.common.notes import first_few, visible
from statevec.results.store.heartbeat import own_heartbeat
from statevec.sweep.activities import Activity
from statevec.sweep.coordinator import CoordinatorHandle, Phase, Status, Tally
from statevec.sweep.ray_private import living_workers

_POLL_SECONDS = 2
_LOG_SECONDS = 30
_SLOW_SECONDS = 30


def seconds_left(done: Mapping[Phase, Tally], totals: Mapping[Phase, Tally], working: float) -> float | None:
    """The seconds left if each phase keeps its pace. `working` is the wall time since the work began."""
    spent, cost = sum(each.seconds for each in done.values()), sum(each.cost for each in done.values())
    if not spent or not cost:
        return None
    left = 0.0
    for phase, total in totals.items():
        pace = done[phase].seconds / done[phase].cost if done[phase].cost else spent / cost
        left += max(0.0, total.cost - done[phase].cost) * pace
    return left * working / spent


def time_left(left: float, working: float, trainings: int, later_runs: int) -> str:
    """The time left in words. A search may train `later_runs` after this round, each at the round's pace."""

    def clock(seconds: float) -> timedelta:
        return timedelta(seconds=round(seconds))

    if not (later_runs and trainings):
        return f"about {clock(left)} left"
    whole = left + later_runs * (working + left) / trainings
    return f"about {clock(left)} left in this round, and {clock(whole)} if all runs are spent"


@contextmanager
def showing_progress(
    console: Console,
    coordinator: CoordinatorHandle,
    totals: Mapping[Phase, Tally],
    waiting: Callable[[], str],
    later_runs: int,
) -> Iterator[None]:
    """Show progress and the workers' notes while the block runs.

    `waiting` says why nothing can run at the moment, if that is so. `later_runs` is the most that a search
    may train after this work.
    """
    ended, said, beat = threading.Event(), set[str](), own_heartbeat()
    bar = Progress(
        BarColumn(20, table_column=Column(no_wrap=True)),
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        refresh_per_second=1,
    )

    def say(notes: Iterable[str]) -> None:
        for text in notes:
            if text not in said:
                said.add(text)
                warn(console, text)

    def watch() -> None:
        task, began, logged, reason = bar.add_task("starting", total=1), None, time.monotonic(), ""
        while not ended.wait(_POLL_SECONDS):
            with suppress(ray.exceptions.RayError):
                status, now = coordinator.status(_POLL_SECONDS), time.monotonic()
                say(status.notes)
                done = status.done
                if began is None and any(each.cost for each in done.values()):
                    began = now - max(each.seconds for each in done.values())
                working = 0.0 if began is None else now - began
                left = seconds_left(done, totals, working)
                before, reason = reason, waiting()
                timed = "" if left is None else time_left(left, working, totals["train"].finished, later_runs)
                line = visible(_line(status, totals, reason or timed))
                beat.doing, beat.seconds_left = line, left
                bar.update(
                    task, description=line, completed=0 if left is None else working / (working + left)
                )
                if not console.is_terminal and (now - logged >= _LOG_SECONDS or reason != before):
                    console.print(line, markup=False, highlight=False, soft_wrap=True)
                    logged = now

    thread = threading.Thread(target=watch, daemon=True)
    with bar:
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(3)
            beat.doing, beat.seconds_left = "grading and analysing the finished runs", None
        say(coordinator.status().notes)


def warn(console: Console, text: str) -> None:
    console.print(f"warning: {visible(text)}", markup=False, highlight=False, soft_wrap=True)


def _line(status: Status, totals: Mapping[Phase, Tally], outlook: str) -> str:
    done, failed = status.done, status.failed
    names: dict[Phase, str] = {"train": "runs trained", "probe": "probes scored"}
    parts = [
        f"{done[s].finished}/{total.finished} {names[s]}" for s, total in totals.items() if total.finished
    ]
    if failed:
        parts.append(f"{failed} failed")
    if outlook:
        parts.append(outlook)
    return ", ".join(parts) + _slow_probes(status.probes)


def _slow_probes(probes: Iterable[tuple[Activity, float]]) -> str:
    """The end of the line, which names the probe that has run for longest, if that is long."""
    slow = [(each, seconds) for each, seconds in probes if seconds >= _SLOW_SECONDS]
    # A probe whose process has died is not ended until its task's next attempt.
    alive = living_workers() if slow else set()
    running = [(each, seconds) for each, seconds in slow if each.worker in alive]
    if not running:
        return ""
    named = (f"{each.name} ({timedelta(seconds=round(seconds))})" for each, seconds in running)
    return f"; still running: {first_few(named, len(running), most=1)}"
