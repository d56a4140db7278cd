"""How good forecasts and recommendations of amounts are: on RegMix's runs, and on simulated studies.

python -m benchmarks.mixtures regmix DATA_DIR
python -m benchmarks.mixtures recommend [--draws N]
python -m benchmarks.mixtures speed DATA_DIR

In `recommend`, a run's noise is 0.3 of the deviation between the mixtures' true scores, and 30% of its
variance goes with the seed. The possible gain is from the mean of the trained mixtures to the best of all
shares.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import spearmanr

import statevec
from benchmarks.command_time import command_seconds
from benchmarks.markdown_table import print_row
from statevec.common.metrics import Floats
from statevec.study.designs.mixtures import mixtures_design

PILE_CC = "metric/the_pile_pile_cc_val_loss"


def regmix_runs(folder: Path, part: str, rows: slice = slice(None)) -> statevec.Results:
    """Some of the `train` or `test` runs that Liu et al. (2024) published for their 1M model."""
    scores, shares = (
        pl.read_csv(folder / f"{part}_{name}_1m.csv")[rows] for name in ("pile_loss", "mixture")
    )
    return statevec.load_results(scores, read={"shares": shares})


def forecast_quality(known: statevec.Results, unseen: statevec.Results) -> dict[str, float]:
    """In percent: Spearman's correlation on Pile-CC and on average, and the share inside their intervals."""
    forecasts = statevec.predict(known, list(unseen.states.values()))
    labels = {label: known.label(state) for label, state in unseen.states.items()}
    truth = unseen.scores.select(pl.col("datasets").replace_strict(labels), "probe", "score")
    rows = truth.join(forecasts, on=["datasets", "probe"])
    assert len(rows) == len(truth)
    ranks = {probe: spearmanr(own["estimate"], own["score"])[0] for (probe,), own in rows.group_by("probe")}
    covered = rows["score"].is_between(rows["ci_low"], rows["ci_high"]).to_numpy().mean()
    return {
        "Pile-CC": 100 * ranks[PILE_CC],
        "mean": 100 * np.mean([*ranks.values()]),
        "covered": 100 * covered,
    }


Truth = Callable[[np.random.Generator, int], Callable[[Floats], Floats]]
"""Draws a score as a function of the shares, which have a column for each of so many datasets."""


def _diminishing(random: np.random.Generator, count: int) -> Callable[[Floats], Floats]:
    weights, offset = random.dirichlet(np.ones(count)), 10 ** random.uniform(-2, -1)
    return lambda shares: np.log(shares + offset) @ weights


def _peaked(random: np.random.Generator, count: int) -> Callable[[Floats], Floats]:
    best, weights = random.dirichlet(np.full(count, 2)), random.uniform(0.5, 2, count)
    return lambda shares: -((shares - best) ** 2) @ weights


def _mixing_law(random: np.random.Generator, count: int) -> Callable[[Floats], Floats]:
    """The mean of a loss for each dataset, which falls exponentially with its own share and some others'."""
    transfer = np.diag(random.uniform(2, 6, count)) + random.normal(0.3, 0.5, (count, count))
    return lambda shares: -np.exp(-shares @ transfer).mean(axis=1)


def _linear(random: np.random.Generator, count: int) -> Callable[[Floats], Floats]:
    slopes = random.normal(size=count)
    return lambda shares: shares @ slopes


def _nothing(random: np.random.Generator, count: int) -> Callable[[Floats], Floats]:
    return lambda shares: np.zeros(len(shares))


TRUTHS: dict[str, Truth] = {
    "Diminishing returns": _diminishing,
    "One peak": _peaked,
    "Exponential losses": _mixing_law,
    "One dataset is best": _linear,
    "Nothing matters": _nothing,
}


@dataclass(frozen=True)
class Simulated:
    """A study of the `mixtures` design. `noise` is a run's deviation, against that of the true scores."""

    datasets: int = 4
    mixtures: int = 32
    seeds: int = 3
    noise: float = 0.3


STUDIES = [Simulated(), Simulated(datasets=8, mixtures=64, seeds=1)]


@cache
def designed_shares(datasets: int, mixtures: int) -> Floats:
    """The shares that `design: {mixtures: N}` trains."""
    return np.array(mixtures_design(mixtures, 1000, [1.0] * datasets, datasets)) / 1000


def recommendations(truth: Truth, study: Simulated, draws: int) -> dict[str, float]:
    """In percent: the gain recovered, the intervals that cover, and the studies said to tell mixtures apart.

    The possible gain is from the mean of the trained mixtures to the best of all shares. `best tried` is what
    picking the highest measured mean recovers.
    """
    found = [_recommendation(truth, study, draw) for draw in range(draws)]
    gain, picked, possible, covered, distinct = np.mean(found, axis=0)
    shares = {"recovered": gain / possible, "best tried": picked / possible} if possible else {}
    return {name: 100 * value for name, value in {**shares, "covered": covered, "distinct": distinct}.items()}


def _recommendation(truth: Truth, study: Simulated, draw: int) -> list[float]:
    random = np.random.default_rng([draw, study.datasets, study.mixtures, study.seeds])
    score = truth(random, study.datasets)
    names = [f"d{number}" for number in range(study.datasets)]
    shares = designed_shares(study.datasets, study.mixtures)
    unit = score(shares).std() or 1
    everywhere = np.vstack(
        [np.eye(len(names)), *(random.dirichlet(np.full(len(names), a), 10_000) for a in (0.3, 3))]
    )
    # Of a run's noise, 30% is what its seed does to all mixtures, or to all that hold much of some dataset.
    common, by_dataset = random.normal(size=study.seeds), random.normal(size=(study.datasets, study.seeds))
    noise = np.sqrt(0.7) * random.normal(size=(len(shares), study.seeds))
    noise += np.sqrt(0.15) * (common + np.sqrt(shares) @ by_dataset)
    runs = score(shares)[:, None] / unit + study.noise * noise
    rows = [(*own, seed, runs[row, seed]) for row, own in enumerate(shares) for seed in range(study.seeds)]
    table = pl.DataFrame(rows, [*names, "seed", "P"], orient="row")
    results = statevec.load_results(table, read={"shares": names})
    row = statevec.recommend(results, "P").row(0, named=True)
    amounts = results.parse_state(row["datasets"]).amounts
    chosen = np.array([[float(amounts[name].value) if name in amounts else 0 for name in names]])
    picked = shares[[runs.mean(axis=1).argmax()]]
    gain, by_luck, possible = (
        (score(x).max() - score(shares).mean()) / unit for x in (chosen, picked, everywhere)
    )
    return [gain, by_luck, max(possible, gain), row["ci_low"] <= gain <= row["ci_high"], row["distinct"]]


def pairs_table(datasets: int = 30, seeds: int = 3, probes: int = 9) -> pl.DataFrame:
    """The scores of every single dataset and pair."""
    random = np.random.default_rng(0)
    effects = random.normal(size=(datasets, probes))
    states = [chosen for size in range(3) for chosen in combinations(range(datasets), size)]
    rows = [
        (
            "+".join(f"d{n}" for n in state) or "none",
            seed,
            *effects[list(state)].sum(axis=0) + random.normal(size=probes),
        )
        for state in states
        for seed in range(seeds)
    ]
    return pl.DataFrame(rows, ["datasets", "seed", *(f"P{n}" for n in range(probes))], orient="row")


def print_regmix(folder: Path) -> None:
    print_row("Trained on", "Forecasting", "Pile-CC", "Mean of 13", "Covered")
    print_row("---", "---", *["---:"] * 3)
    test = regmix_runs(folder, "test")
    for count in (32, 64, 512):
        found = forecast_quality(regmix_runs(folder, "train", slice(count)), test)
        print_row(f"The first {count}", "The 256 test runs", *found.values())
    blocks = [regmix_runs(folder, "train", slice(start, start + 64)) for start in range(0, 512, 64)]
    across = [forecast_quality(block, blocks[number - 1]) for number, block in enumerate(blocks)]
    print_row(
        "Each 64 in turn", "Another 64 of the 512", *np.mean([[*each.values()] for each in across], axis=0)
    )


def print_recommendations(draws: int) -> None:
    columns = ("recovered", "best tried", "covered", "distinct")
    print_row(
        "Truth", "Datasets", "Mixtures", "Seeds", "Noise", "Recovered", "Best tried", "Covered", "Told apart"
    )
    print_row("---", *["---:"] * 8)
    for name, truth in TRUTHS.items():
        for study in STUDIES:
            found = recommendations(truth, study, draws)
            print_row(name, *vars(study).values(), *(round(found[c]) if c in found else "" for c in columns))


def print_speed(folder: Path) -> None:
    """The CPU time of the whole command, with its table of held-out errors."""
    with tempfile.TemporaryDirectory() as scratch:
        pairs_table().write_csv(pairs := Path(scratch, "pairs.csv"))
        shares = f"shares={folder / 'train_mixture_1m.csv'}"
        mix = "train_the_pile_pile_cc@0.6+train_the_pile_github@0.4"
        for name, arguments in (
            ("RegMix, 512 runs", [folder / "train_pile_loss_1m.csv", "--read", shares, "--mix", mix]),
            ("30 datasets in pairs", [pairs, "--mix", "d1+d2+d3"]),
        ):
            print_row(name, command_seconds("predict", *arguments))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["regmix", "recommend", "speed"])
    parser.add_argument(
        "data_dir", nargs="?", type=Path, default=Path(), help="The folder that holds regmix/."
    )
    parser.add_argument("--draws", type=int, default=30)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", statevec.AnalysisNote)
    if arguments.what == "recommend":
        print_recommendations(arguments.draws)
    else:
        (print_regmix if arguments.what == "regmix" else print_speed)(arguments.data_dir / "regmix")
