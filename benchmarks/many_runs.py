"""A sweep of very many trivial runs: its peak memory, and how soon `plan` and `status` answer.

python -m benchmarks.many_runs [RUNS]
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.studies import command, make_project, source


def main(folder: Path, runs: int) -> None:
    project = make_project(
        folder,
        seeds=list(range(runs // 3)),
        train={"steps": 1},
        probes={"P": source("P", l2=[0.01])},
        keep_checkpoints=False,
    )
    study = [project.study, "--out", project.out]
    for arguments in (["run", *study], ["plan", *study], ["status", project.out]):
        began, peak, other = time.monotonic(), 0, 0
        process = psutil.Popen(command(*arguments), stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
                other = max([other, *(child.memory_info().rss for child in process.children(recursive=True))])
            time.sleep(0.25)
        seconds = time.monotonic() - began
        print(
            f"{arguments[0]}: status {process.returncode}, {seconds:.1f} s, peak {peak / 1e9:.2f} GB, "
            f"and {other / 1e9:.2f} GB in any other process",
            flush=True,
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 3000)
