"""The errors that reach a user as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class StatevecError(Exception):
    """Something that was asked for could not be done."""


class InputError(StatevecError):
    """The input is wrong. The message names the file, the line or key, and the fix."""


class Stopped(KeyboardInterrupt):
    """SIGTERM, which ends a sweep as Ctrl-C does."""


@contextmanager
def named(place: str) -> Iterator[None]:
    """Begin a message about bad input with the place that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
