"""A small program that runs a user's command, and ends all its processes when it or the worker ends.

    python supervisor.py SCRATCH PROGRAM ARGUMENT...

Its standard input is a socket whose other end the worker holds. The kernel closes that end however the worker
dies, which no signal handler could promise. The answer on it is the command's exit status, or why it could
not start. It imports nothing of statevec, so that it starts at once.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_GRACE_SECONDS = 3.0
_PR_SET_CHILD_SUBREAPER = 36


def supervise(scratch: str, arguments: list[str]) -> None:
    # Ray kills a worker's children with the worker, so this must be none of them.
    if os.fork():
        os._exit(0)
    os.setsid()
    if psutil.LINUX:
        # A process whose parent has ended then becomes a child of this one, and can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        command = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        os.write(0, str(error.strerror).encode())
        return
    abandoned = False
    while command.poll() is None and not abandoned:
        abandoned = bool(select.select([0], [], [], 0.05)[0])
    _end_all(command.pid)
    if abandoned:
        shutil.rmtree(scratch, ignore_errors=True)
    else:
        os.write(0, str(command.returncode).encode())


def _end_all(group: int) -> None:
    """Ask every descendant to end, and kill those that do not. torchrun's have sessions of their own."""
    deadline = time.monotonic() + _GRACE_SECONDS
    asked = set[psutil.Process]()
    while left := [each for each in asked.union(psutil.Process().children(recursive=True)) if _runs(each)]:
        for process in left:
            with suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(left)
        time.sleep(0.05)
    # Outside Linux, an orphan is known by its group alone.
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _runs(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    supervise(sys.argv[1], sys.argv[2:])
