"""A whole study on one core and on more: where its time goes, and how well `plan` foresaw it. For Linux.

    python -m benchmarks.sweep [STUDY] [--cores 2 1] [--set KEY=VALUE]

Work is the time that the workers' manifests give to training and probing, less the processor time that the
driver and Ray took from them meanwhile. It includes reading a model and writing its weights.
All the rest of the cores' time is overhead, idle cores too.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from numpy.typing import NDArray

STUDY = Path(__file__).parents[1] / "configs" / "glue-small.yaml"
WORKERS = ("ray::train_task", "ray::probe_task")


@dataclass(frozen=True)
class Timeline:
    wall: float
    spans: NDArray[np.float64]
    """When each fine-tune and each probe began and ended, in seconds from the start of the command."""
    is_training: NDArray[np.bool_]
    others: float
    """The processor time of all but the workers, between the first span and the last."""


def statevec(cores: int, *arguments: object) -> list[str]:
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    return ["taskset", "-c", allowed, sys.executable, "-m", "statevec", *map(str, arguments)]


def watch(command: list[str], out: Path) -> Timeline:
    began, process = time.time(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    samples: list[tuple[float, dict[int, float]]] = []
    used: dict[int, float] = {}
    workers = set()
    while True:
        with suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)]:
                used[each.pid] = sum(each.cpu_times()[:2])
                if each.name().startswith(WORKERS):
                    workers.add(each.pid)
        samples.append((time.time() - began, dict(used)))
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(1):
                sys.exit(f"the sweep ended with status {status}")
            break
    wall = time.time() - began

    # A fine-tune is known by its scores on its own datasets, the last of which has all of its time.
    spans = {}
    for file in sorted(out.glob("scores/*/manifest.json"), key=lambda file: file.stat().st_mtime):
        made, ended = json.loads(file.read_bytes())["made"], file.stat().st_mtime - began
        if made["threads"] * made["workers"] > 1:
            sys.exit("this benchmark takes one core for each trial and probe; remove `resources`")
        trained = "from_step" in made
        spans[made["run"] if trained else file] = (ended - made["seconds"], ended, trained)
    table = np.array(list(spans.values()))
    others = [sum(cpu for pid, cpu in seen.items() if pid not in workers) for _, seen in samples]
    first, last = np.interp([table[:, 0].min(), table[:, 1].max()], [at for at, _ in samples], others)
    return Timeline(wall, table[:, :2], table[:, 2] > 0, last - first)


def measure(cores: int, study: Sequence[object]) -> float:
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "results")
        plan = subprocess.check_output(statevec(cores, "plan", *study, "--out", out), text=True)
        line = watch(statevec(cores, "run", *study, "--out", out), out)
    seconds, first, last = np.diff(line.spans)[:, 0], line.spans.min(), line.spans.max()
    overhead = {
        "before the first step": first,
        "the driver and Ray meanwhile": line.others / cores,
        "storing, and idle cores": last - first - seconds.sum() / cores,
        "after the last score": line.wall - last,
    }
    print(f"\nCores: {cores}. Wall time: {line.wall:.0f} s, of which overhead is", end=" ")
    print(f"{sum(overhead.values()) / line.wall:.1%}")
    for name, part in overhead.items():
        print(f"  {name:30}{part:6.1f} s")
    print(
        f"Training {seconds[line.is_training].sum():.0f} s, probing {seconds[~line.is_training].sum():.0f} s"
    )
    print("`plan` said:", *re.findall(r"^Time +(.*)", plan, re.MULTILINE), flush=True)
    return line.wall


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?", default=STUDY, help="by default glue-small")
    parser.add_argument("--cores", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    if not all(0 < cores <= len(os.sched_getaffinity(0)) for cores in given.cores):
        parser.error(f"--cores takes 1 to {len(os.sched_getaffinity(0))} on this machine")
    arguments = [given.study, *(f"--set={each}" for each in given.set)]
    walls = {cores: measure(cores, arguments) for cores in given.cores}
    for cores in walls.keys() - {min(walls)}:
        print(f"\n{cores} cores are {walls[min(walls)] / walls[cores]:.2f} times as fast as {min(walls)}")
