"""The CPU time of a whole statevec command, with its imports."""

import resource
import subprocess
import sys
from pathlib import Path


def command_seconds(*arguments: object, cwd: Path | None = None) -> float:
    """Run `statevec ARGUMENTS` without showing its output, unless it fails."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "statevec", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"statevec {arguments[0]} ended with status {done.returncode}:\n{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
