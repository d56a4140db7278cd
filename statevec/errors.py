"""The errors that reach a user as one message, without a traceback."""


class StatevecError(Exception):
    """Something that was asked for could not be done."""


class InputError(StatevecError):
    """The input is wrong. The message names the file, the line or key, and the fix."""


class Stopped(KeyboardInterrupt):
    """SIGTERM, which ends a sweep as Ctrl-C does."""
