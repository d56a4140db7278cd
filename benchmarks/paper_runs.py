"""The first paper's runs on a GPU: the time that one takes, and what bf16 does to its scores.

    python -m benchmarks.paper_runs time [--at-once 4] [--every 1]
    python -m benchmarks.paper_runs precision

A run is what a sweep's workers do for it: train, score the dev splits, write the checkpoint, read it
back, and measure the nine probes. Ray and the store are left out.
"""

import argparse
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.workload import BERT, Workload, read_workload
from statevec.probes.measure import PreparedProbe, measure
from statevec.study.models import Model
from statevec.training.job import Job
from statevec.training.loop import fine_tune


@dataclass(frozen=True)
class Run:
    began: float
    training: float
    probing: float
    gigabytes: float
    scores: list[list[float]]
    """For each list of probes, their accuracies."""


def run(job: Job, *probe_lists: Sequence[PreparedProbe]) -> Run:
    began, times, scores = time.time(), [], []

    def probe(_label: str, folder: Path, _scores: object) -> None:
        times.append(time.time())
        for probes in probe_lists:
            found = dict(measure(Model(path=str(folder)), job.seed, probes, job.device))
            scores.append([found[index][0].value for index in range(len(probes))])

    fine_tune(job, on_step_saved=probe)
    return Run(
        began, times[0] - began, time.time() - times[0], torch.cuda.max_memory_reserved() / 1e9, scores
    )


def run_all(orders: list[tuple], at_once: int) -> list[Run]:
    """The workers are new, so their first runs pay for starting CUDA."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(at_once, spawn, torch.set_num_threads, (1,)) as pool:
        return list(pool.map(run, *zip(*orders, strict=True)))


def time_runs(workload: Workload, model: Model, at_once: int, every: int) -> None:
    datasets, probes = workload.run_datasets(model), workload.prepared_probes(model, "bf16")
    train, states = workload.train(precision="bf16"), workload.states[::every]
    jobs = [Job(model, train, 42, tuple(datasets[name] for name in state), device="cuda") for state in states]
    runs = run_all([(job, probes) for job in jobs], at_once)
    for state, each in zip(states, runs, strict=True):
        print(f"{'+'.join(state):18} training {each.training:5.1f} s, probing {each.probing:5.1f} s")
    wall = max(each.began + each.training + each.probing for each in runs) - min(each.began for each in runs)
    print(
        f"{len(runs)} runs of {np.mean([len(state) for state in states]):.2f} datasets, {at_once} at once: "
        f"{wall / len(runs):.1f} s a run, and at most {max(each.gigabytes for each in runs):.1f} GB a worker"
    )


def compare_precision(workload: Workload, model: Model, at_once: int, dataset: str = "cola") -> None:
    run_dataset, seeds = workload.run_datasets(model)[dataset], workload.study.seeds
    exact, rough = (workload.prepared_probes(model, precision) for precision in ("fp32", "bf16"))
    jobs = [
        Job(model, workload.train(precision=precision), seed, (run_dataset,), device="cuda")
        for precision in ("fp32", "bf16")
        for seed in seeds
    ]
    scores = np.array([each.scores for each in run_all([(job, exact, rough) for job in jobs], at_once)])
    # By the precision of training, that of probing, the seed and the probe.
    scores = scores.reshape(2, len(seeds), 2, -1).swapaxes(1, 2)
    columns = {
        "fp32": scores[0, 0].mean(0),
        "seed sd": scores[0, 0].std(0, ddof=1),
        "bf16 probing": (scores[0, 1] - scores[0, 0]).mean(0),
        "largest": np.abs(scores[:, 1] - scores[:, 0]).max((0, 1)),
        "bf16 both": (scores[1, 1] - scores[0, 0]).mean(0),
        "its se": (scores[1, 1] - scores[0, 0]).std(0, ddof=1) / len(seeds) ** 0.5,
    }
    print(f"After {dataset}, over {len(seeds)} seeds, in points; the last four are changes from fp32")
    print(" " * 12, *(f"{title:>13}" for title in columns))
    for index, name in enumerate(workload.probes):
        print(f"{name:12}", *(f"{values[index]:13.2f}" for values in columns.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["time", "precision"])
    parser.add_argument("--model", default=BERT)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--at-once", type=int, default=4, help="runs that share the GPU")
    parser.add_argument("--every", type=int, default=1, help="time only one state in so many")
    given = parser.parse_args()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    arguments = (read_workload(given.data_dir), Model(path=given.model), given.at_once)
    time_runs(*arguments, given.every) if given.what == "time" else compare_precision(*arguments)
