"""How well a search spends its runs: replayed on published tables, and on simulated studies.

python -m benchmarks.search replay DATA_DIR [--draws N]
python -m benchmarks.search simulated [--draws N]
python -m benchmarks.search speed
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

import statevec
from benchmarks.markdown_table import print_row
from statevec.analysis.results import Results
from statevec.analysis.search.rounds import next_round_of_study
from statevec.common.metrics import Floats, Metric
from statevec.results.search_record import Round, SearchRecord
from statevec.results.store.results import SCORES, About, DatasetSize
from statevec.study.states import parse_state

BATCH, LIMIT, EXAMPLES = 4, 4.0, 1_000
ADMIRE_MEAN = "ADMIRE, given only the mean of its benchmarks"
Truth = Callable[[Floats], tuple[float, float]]
"""The true scores on P and on Q, from the shares of the base and of each other dataset."""


@dataclass
class SimulatedStudy:
    """A search at fixed tokens whose runs are made up: the truth, plus noise with a deviation of 1.

    The aim is to raise P, and to lose at most `LIMIT` of Q. With `large`, that model confirms.
    Each dataset's draw under a seed is lucky or not, alike in every mixture. `from_draws` is that
    luck's share of the noise's variance.
    """

    truth: Truth
    seed: int
    runs: int = 24
    datasets: Sequence[str] = ("z", "a", "b", "c")
    large: Truth | None = None
    from_draws: float = 0
    rows: list[tuple] = field(default_factory=list)
    record: SearchRecord = field(default_factory=SearchRecord)

    def shares(self, label: str) -> Floats:
        amounts = parse_state(label).amounts
        examples = [float(amounts[name].of(EXAMPLES)) if name in amounts else 0 for name in self.datasets]
        return np.array(examples) / sum(examples)

    def train(self, runs: Iterable[tuple[str, int]], model: str = "small") -> None:
        truth = self.large if self.large and model == "large" else self.truth
        for label, seed in runs:
            noise = np.random.default_rng([self.seed, seed, *f"{model}{label}".encode()]).normal(size=2)
            shares = self.shares(label)
            luck = np.sqrt(shares) @ np.random.default_rng([self.seed, seed]).normal(size=(len(shares), 2))
            noise = (1 - self.from_draws) ** 0.5 * noise + self.from_draws**0.5 * luck
            for probe, score in zip("PQ", 50 + noise + truth(shares), strict=True):
                key = f"{model} {label} {seed} {probe}"
                self.rows.append((model, "default", label, seed, "final", probe, "last", "score", score, key))

    @property
    def results(self) -> Results:
        models = ["small", *["large"] * bool(self.large)]
        study = {
            "models": dict.fromkeys(models),
            "seeds": [42, 1, 1234],
            "aim": {"improve": ["P"], "protect": {"Q": LIMIT}},
            "search": {"runs": self.runs, "confirm": {"model": "large"} if self.large else None},
        }
        about = About(
            "simulated", "", tuple(self.datasets), ("z",), (), {}, {}, {"default": {}}, (), study, {}
        )
        about = replace(
            about,
            sizes={"default": dict.fromkeys(self.datasets, DatasetSize(EXAMPLES, EXAMPLES))},
            token_shares={"default": dict.fromkeys(models, dict.fromkeys(self.datasets, 1 / EXAMPLES))},
            search=self.record,
        )
        scores = pl.DataFrame(self.rows, SCORES, orient="row").with_columns(once=False)
        return Results("simulated", scores, about.datasets, {"score": Metric("points", True, "none")}, about)

    def search(self, size: int = BATCH) -> statevec.Decision:
        while isinstance(chosen := next_round_of_study(self.results, size), Round):
            self.train(chosen.runs, "large" if chosen.on_large_model else "small")
            self.record = SearchRecord((*self.record.rounds, chosen))
        self.record = replace(self.record, stopped=chosen)
        return statevec.decide(self.results)[0]

    def fixed_design(self) -> statevec.Decision:
        """The base and well-spread mixtures, under three seeds each."""
        opening = next_round_of_study(replace(self, runs=2_000).results, self.runs // 3)
        assert isinstance(opening, Round)
        self.train((label, seed) for label, _ in opening.runs for seed in (42, 1, 1234))
        return statevec.decide(self.results)[0]


def truth_of(shape: str, draw: int) -> Truth:
    """One dataset raises P, by 3 at best and at no cost. Another lowers Q, and the third does nothing."""
    random = np.random.default_rng(draw)
    (useful, harmful, _), best = 1 + random.permutation(3), random.uniform(0.2, 0.6)

    def truth(shares: Floats) -> tuple[float, float]:
        part = shares[useful] / best
        gains = {"no gain": 0, "a plateau": min(part, 1), "a peak": part * (2 - part)}
        return 3 * gains[shape], -3 * LIMIT * shares[harmful] * (shape != "no gain")

    return truth


def trade_off(draw: int) -> Truth:
    """One dataset raises P by up to 15 and lowers Q, so the limit decides how much of it to take."""
    random = np.random.default_rng(draw)
    useful, reach, cost = 1 + random.integers(3), random.uniform(0.15, 0.5), random.uniform(1.2, 3)
    return lambda shares: (15 * (1 - np.exp(-shares[useful] / reach)), -cost * LIMIT * shares[useful])


def one_of_eight(draw: int, runs: int = 24) -> SimulatedStudy:
    """A study in which one of eight datasets raises P by up to 12, and each of the others lowers it."""
    useful = 1 + np.random.default_rng(draw).integers(8)

    def truth(shares: Floats) -> tuple[float, float]:
        return 12 * min(shares[useful] / 0.4, 1) - 14 * (1 - shares[0] - shares[useful]), 0

    return SimulatedStudy(truth, draw, runs, tuple("zabcdefgh"))


def is_right(study: SimulatedStudy, decision: statevec.Decision) -> bool:
    gain, change = study.truth(study.shares(decision.ranking[0].datasets))
    return gain > 0 and change >= -LIMIT


def print_simulated(draws: int) -> None:
    print_row("Truth", "Method", "Train, rightly, %", "Train, wrongly, %", "True gain of it", "Runs")
    for shape in ("no gain", "a plateau", "a peak", "one of eight", "a trade-off"):
        for method in (SimulatedStudy.search, SimulatedStudy.fixed_design):
            found = []
            for draw in range(draws):
                if shape == "a trade-off":
                    study = SimulatedStudy(trade_off(draw), draw, from_draws=0.9)
                elif shape == "one of eight":
                    study = one_of_eight(draw)
                else:
                    study = SimulatedStudy(truth_of(shape, draw), draw)
                decision = method(study)
                trains, right = decision.verdict == "train", is_right(study, decision)
                gain = study.truth(study.shares(decision.ranking[0].datasets))[0] if trains else np.nan
                found.append(
                    (100 * (trains and right), 100 * (trains and not right), gain, len(study.rows) / 2)
                )
            print_row(shape, method.__name__, *np.nanmean(found, axis=0))


def published(folder: Path, name: str) -> pl.DataFrame:
    """Each run's state, and the scores whose mean is to be raised."""
    if name == "RegMix":
        mixtures, losses = (
            pl.read_csv(folder / "regmix" / f"train_{n}_1m.csv") for n in ("mixture", "pile_loss")
        )
        runs = mixtures.join(losses, on="index")
        table, shares = runs.select("^train_.*$", P=-pl.col("metric/the_pile_pile_cc_val_loss")), "train_*"
    else:
        runs, scores = pl.read_csv(folder / "admire" / "runs_0.5B.csv"), pl.col("^metric_.*$")
        scores = scores.exclude("^metric_avg.*$")
        scores = pl.mean_horizontal(scores).alias("P") if name == ADMIRE_MEAN else scores
        table, shares = runs.select("^ratio_.*$", scores), "ratio_*"
    long = statevec.load_results(table, read={"shares": shares}).scores
    return long.pivot("probe", index="datasets", values="score", aggregate_function="first")


def replay(table: pl.DataFrame, runs: int, draw: int) -> tuple[float, bool]:
    """The regret of the best run that a search finds, and whether it is in the top 5%."""
    seen = set(table["datasets"][np.random.default_rng(draw).choice(len(table), BATCH, replace=False)])
    # A label lists its datasets in the order of its own table.
    labels, probes = {parse_state(label): label for label in table["datasets"]}, table.columns[1:]
    while len(seen) < runs:
        known = pl.col("datasets").is_in(seen)
        results = statevec.load_results(
            table.filter(known).with_columns(unit=pl.lit("any")), read={"notation": True}
        )
        rest = table.filter(~known)["datasets"].to_list()
        chosen = statevec.suggest(results, probes, runs=BATCH, candidates=rest)["datasets"]
        seen |= {labels[parse_state(label)] for label in chosen}
    scores = table[probes].mean_horizontal().to_numpy()
    found = scores[table["datasets"].is_in(seen).to_numpy()].max()
    return (scores.max() - found) / (scores.max() - scores.mean()), found >= np.quantile(scores, 0.95)


def print_replay(folder: Path, draws: int) -> None:
    print_row("Table", "Runs", "Regret", "Its standard error", "In the top 5%, %")
    for name, runs in (("ADMIRE", 16), (ADMIRE_MEAN, 16), ("RegMix", 12)):
        table = published(folder, name)
        regret, top = np.array([replay(table, runs, draw) for draw in range(draws)]).T
        print_row(name, runs, f"{regret.mean():.3f}", f"{regret.std() / draws**0.5:.3f}", 100 * top.mean())


def print_speed() -> None:
    names = ("z", *(f"d{number}" for number in range(19)))
    study = SimulatedStudy(lambda shares: (20 * shares[1:4].sum(), -10 * shares[5]), 0, 500, names)
    for size in (96, BATCH):
        chosen = next_round_of_study(study.results, size)
        assert isinstance(chosen, Round)
        study.train(chosen.runs)
    results, began = study.results, time.process_time()
    next_round_of_study(results)
    print(f"{time.process_time() - began:.2f} CPU seconds to choose a round, at {len(study.rows) // 2} runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["replay", "simulated", "speed"])
    parser.add_argument("data_dir", nargs="?", type=Path, default=Path(), help="The folder that holds them.")
    parser.add_argument("--draws", type=int, default=40)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.what == "replay":
        print_replay(given.data_dir, given.draws)
    elif given.what == "simulated":
        print_simulated(given.draws)
    else:
        print_speed()
