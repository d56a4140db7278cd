"""How often a decision is wrong, and how often it finds a true gain: on real noise, and in simulation.

python -m benchmarks.decisions admire DATA_DIR [--draws N]
python -m benchmarks.decisions repeats DATA_DIR [--draws N]
python -m benchmarks.decisions simulated [--draws N]
python -m benchmarks.decisions speed DATA_DIR
"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import statevec
from benchmarks.command_time import command_seconds
from benchmarks.markdown_table import print_row
from statevec.common.metrics import Floats

AHEAD, LIMIT = 5, 10
"""In standard errors of a change: the planted state's gain, and the limit on a probe that nothing changes."""


class Outcome(NamedTuple):
    """One decision beside the truth, or the mean of many."""

    train: float
    """Whether the verdict is `train`; where a state is ahead, whether it is to train that one."""
    above: float
    """Whether the interval of the named state's gain lies wholly above the truth."""
    promised: float


Trial = Callable[[np.random.Generator], Outcome]


def rates(trial: Trial, draws: int) -> Outcome:
    return Outcome(*np.mean([trial(np.random.default_rng(draw)) for draw in range(draws)], axis=0))


def _outcome(decision: statevec.Decision, ahead: str | None = None, gain: float = 0) -> Outcome:
    first = decision.ranking[0]
    truth = gain if first.datasets == ahead else 0
    trains = decision.verdict == "train" and ahead in (None, decision.state)
    return Outcome(trains, first.gain_low is not None and first.gain_low > truth, first.gain)


def of_runs(runs: Floats, deviations: Floats, ahead: bool) -> Outcome:
    """Decide among states that are alike, but for one that is `ahead`. `runs` is states by seeds by probes.

    The first state is the base. Without a gain there is no limit, which could only make `train` rarer.
    """
    states, seeds, _ = runs.shape
    gain, limit = np.array([AHEAD * ahead, LIMIT]) * deviations * np.sqrt(2 / seeds)
    rows = [
        (
            "z" + f"+d{state}" * bool(state),
            seed,
            runs[state, seed, 0] + gain * (state == 1),
            runs[state, seed, 1],
        )
        for state in range(states)
        for seed in range(seeds)
    ]
    table = pl.DataFrame(rows, ["datasets", "seed", "P", "Q"], orient="row").with_columns(
        unit=pl.lit("points")
    )
    (decision,) = statevec.decide(table, "P", {"Q": limit} if ahead else None)
    return _outcome(decision, "z+d1" if ahead else None, gain)


def simulated(states: int, seeds: int, noisy: int, ahead: bool, random: np.random.Generator) -> Outcome:
    """Normal noise, and each seed's effect on all states. The last `noisy` have four times the noise."""
    scale = np.where(np.arange(states) < states - noisy, 1, 4)[:, None, None]
    runs = 50 + scale * random.normal(size=(states, seeds, 2)) + 0.5 * random.normal(size=(seeds, 2))
    return of_runs(runs, np.ones(2), ahead)


@cache
def _repeats(folder: Path) -> list[Floats]:
    """For each model, its 20 runs by the tasks on which all have scores, and not all the same."""
    table = pl.read_csv(folder / "repeats" / "runs.csv")
    models = (own.pivot("probe", index="seed", values="score") for own in table.partition_by("model"))
    scores = (model.drop("seed").to_numpy() for model in models)
    return [own[:, own.std(axis=0) > 1e-9] for own in scores]


def repeats(folder: Path, states: int, seeds: int, ahead: bool, random: np.random.Generator) -> Outcome:
    """Repeats of one fine-tune, dealt out at random as if they were different states."""
    scores = _repeats(folder)[random.integers(len(_repeats(folder)))]
    scores = scores[:, random.choice(scores.shape[1], 2, replace=False)]
    runs = random.permutation(scores)[: states * seeds].reshape(states, seeds, 2)
    return of_runs(runs, scores.std(axis=0, ddof=1), ahead)


@cache
def _admire(folder: Path) -> pl.DataFrame:
    """The shares of each run, and `P`: its mean over the 17 benchmarks, in points."""
    runs = pl.read_csv(folder / "admire" / "runs_0.5B.csv")
    benchmarks = pl.col("^metric_.*$").exclude("^metric_avg.*$")
    return runs.select("^ratio_.*$", P=100 * pl.mean_horizontal(benchmarks))


def admire(
    folder: Path, runs: int, seeds: int, with_base: bool, shuffled: bool, random: np.random.Generator
) -> Outcome:
    """Some of ADMIRE's mixtures. Shuffled scores do not depend on the mixture, so every true gain is zero."""
    table = _admire(folder)
    rows = random.choice(len(table), runs // seeds, replace=False).repeat(seeds)
    scores = table["P"][random.choice(len(table), runs, replace=False) if shuffled else rows]
    chosen = table[rows].with_columns(P=scores, seed=pl.int_range(runs) % seeds)
    results = statevec.load_results(chosen, read={"shares": "ratio_*"})
    base = str(random.choice(list(results.states))) if with_base else None
    return _outcome(statevec.decide(results, "P", base=base)[0])


def print_admire(folder: Path, draws: int) -> None:
    print_row(
        "Runs", "Seeds", "Base", "Train, %", "Above the truth, %", "Promised", "Promised on real scores"
    )
    for runs in (16, 32):
        for seeds, with_base in ((1, False), (1, True), (2, True)):
            found = rates(partial(admire, folder, runs, seeds, with_base, True), draws)
            real = (
                ""
                if with_base
                else f"{rates(partial(admire, folder, runs, 1, False, False), draws // 4).promised:.2f}"
            )
            base = "a mixture" if with_base else "none"
            print_row(runs, seeds, base, 100 * found.train, 100 * found.above, f"{found.promised:.2f}", real)


def print_designs(trial: Callable[..., Outcome], designs: dict[str, tuple[int, ...]], draws: int) -> None:
    print_row(
        "Design", "No gain: train, %", "Above the truth, %", "One ahead: train it, %", "Above the truth, %"
    )
    for name, design in designs.items():
        alike, ahead = (rates(partial(trial, *design, each), draws) for each in (False, True))
        print_row(name, *(100 * share for found in (alike, ahead) for share in found[:2]))


def print_speed(folder: Path) -> None:
    """The CPU seconds of the whole command on RegMix's 512 runs."""
    scores, shares = (folder / "regmix" / f"train_{name}_1m.csv" for name in ("pile_loss", "mixture"))
    losses = pl.read_csv(scores).columns[1:]
    for aim in (["metric/the_pile_pile_cc_val_loss"], losses):
        flags = ["--read", f"shares={shares}", *(f"--improve={name}" for name in aim)]
        print_row(f"{len(aim)} to improve", command_seconds("decide", scores, *flags))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["admire", "repeats", "simulated", "speed"])
    parser.add_argument("data_dir", nargs="?", type=Path, default=Path(), help="The folder that holds them.")
    parser.add_argument("--draws", type=int, default=400)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", statevec.AnalysisNote)
    if arguments.what == "admire":
        print_admire(arguments.data_dir, arguments.draws)
    elif arguments.what == "repeats":
        dealt = {
            f"{states} states, {seeds} seeds": (states, seeds) for states, seeds in ((6, 3), (4, 5), (2, 3))
        }
        print_designs(partial(repeats, arguments.data_dir), dealt, arguments.draws)
    elif arguments.what == "simulated":
        sizes = ((5, 3, 0), (9, 3, 0), (5, 3, 1), (9, 3, 4))
        named = {"{} states, {} seeds, {} noisy".format(*size): size for size in sizes}
        print_designs(simulated, named, arguments.draws)
    else:
        print_speed(arguments.data_dir)
