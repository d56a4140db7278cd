"""The one progress display: a bar in a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

import ray
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from statevec.sweep.coordinator import CoordinatorHandle, Phase, Tally

_POLL_SECONDS = 2
_LOG_SECONDS = 30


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


@contextmanager
def showing_progress(
    console: Console,
    coordinator: CoordinatorHandle,
    totals: Mapping[Phase, Tally],
    waiting: Callable[[], str],
) -> Iterator[None]:
    """Show progress while the block runs. `waiting` says why nothing can run at the moment, if that is so."""
    ended = threading.Event()
    bar = Progress(
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        refresh_per_second=1,
    )

    def watch() -> None:
        task, began, logged, reason = bar.add_task("starting", total=1), None, time.monotonic(), ""
        while not ended.wait(_POLL_SECONDS):
            with suppress(ray.exceptions.RayError):
                (done, failed), now = coordinator.progress(), time.monotonic()
                if began is None and any(each.cost for each in done.values()):
                    began = now - max(each.seconds for each in done.values())
                working = 0.0 if began is None else now - began
                left = seconds_left(done, totals, working)
                before, reason = reason, waiting()
                line = _line(done, totals, failed, left, reason)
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


def _line(
    done: Mapping[Phase, Tally], totals: Mapping[Phase, Tally], failed: int, left: float | None, reason: str
) -> str:
    names: dict[Phase, str] = {"train": "runs trained", "probe": "probes scored"}
    parts = [
        f"{done[s].finished}/{total.finished} {names[s]}" for s, total in totals.items() if total.finished
    ]
    if failed:
        parts.append(f"{failed} failed")
    if reason or left is not None:
        parts.append(reason or f"about {timedelta(seconds=round(left or 0))} left")
    return ", ".join(parts)
