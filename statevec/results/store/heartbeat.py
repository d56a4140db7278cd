"""A run's heartbeat: a small file in its results folder, which says that it is alive and how far it is."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pydantic import BaseModel, ValidationError

from statevec.results.store.folder import HEARTBEAT, check_usable
from statevec.results.store.location import Location

BEAT_SECONDS = 5.0
SILENT_SECONDS = 60
"""A run that has not written for this long was killed."""


class Heartbeat(BaseModel):
    """What a run is doing. The run changes these fields, and a thread stores them."""

    doing: str = "checking the study"
    seconds_left: float | None = None
    """Of the stored plan's work, which in a search is the present round."""
    written: float = 0.0

    @property
    def is_alive(self) -> bool:
        return time.time() - self.written < SILENT_SECONDS


_current: ContextVar[Heartbeat] = ContextVar("heartbeat")


def own_heartbeat() -> Heartbeat:
    """The heartbeat of the enclosing `beating` block. Outside one, nothing reads it."""
    return _current.get(None) or Heartbeat()


@contextmanager
def beating(location: Location) -> Iterator[None]:
    """Keep a heartbeat in the folder while the block runs. A block that stores nothing leaves no folder."""
    check_usable(location)
    root, name = Path(location.root), f"{HEARTBEAT}{uuid.uuid4().hex}.json"
    made = [each for each in (root, *root.parents) if location.is_local and not each.exists()]
    beat, ended = Heartbeat(), threading.Event()

    def write() -> None:
        beat.written = time.time()
        # A folder that cannot be written is reported by the run, which has more to lose.
        with suppress(OSError):
            location.write(name, beat.model_dump_json().encode())

    def keep_writing() -> None:
        while not ended.wait(BEAT_SECONDS):
            write()

    thread, token = threading.Thread(target=keep_writing, daemon=True), _current.set(beat)
    thread.start()
    try:
        write()
        with suppress(OSError):
            for killed in [file for file, each in heartbeats(location).items() if not each.is_alive]:
                location.delete(killed)
        yield
    finally:
        _current.reset(token)
        ended.set()
        thread.join(BEAT_SECONDS)
        with suppress(OSError):
            location.delete(name)
            for each in made:
                each.rmdir()  # It fails at the first that holds anything.


def heartbeats(location: Location) -> dict[str, Heartbeat]:
    """Those of the folder's living runs and of its killed ones, by their files' names."""
    found = {}
    with suppress(OSError):
        for name in (info.base_name for info in location.entries() if info.base_name.startswith(HEARTBEAT)):
            with suppress(ValidationError):  # Its run has just ended.
                found[name] = Heartbeat.model_validate_json(location.read(name) or b"")
    return found
