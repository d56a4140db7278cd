"""Whether a screen finds the source that does harm, and how often the regression's intervals cover.

    python -m benchmarks.screen real DATA_DIR [--out FOLDER]
    python -m benchmarks.screen simulated [--draws N]

`real` deals SNIPS's training requests into one file of twelve sources, and spoils one of them with a space
between all letters, as a bad extraction from PDF does. The others are alike, so any harm that is found in
them is a false alarm. A source is named if it harms the aim with q < 0.05.
"""

import argparse
import json
import random
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import statevec
from benchmarks.markdown_table import print_row
from statevec.common.metrics import Floats
from statevec.study.designs.screen import screen_design

SOURCES, SPOILT, AIM = 12, 7, "dev:clean"
STUDY = {
    "name": "screen",
    "models": ["google/bert_uncased_L-2_H-128_A-2"],
    "datasets": {
        "clean": {"path": {"train": "train.jsonl", "dev": "dev.jsonl"}, "task": "masked_lm", "examples": 16},
        "mix": {
            "path": "mix.jsonl",
            "task": "masked_lm",
            "slices": "source",
            "examples": 100,
            "held_out_examples": 16,
        },
    },
    "base": ["clean"],
    "design": {"screen": 32},
    "train": {"epochs": 2, "batches": "mixed", "learning_rate": 1e-3, "schedule": "linear"},
    "aim": {"improve": [AIM]},
    "keep_checkpoints": False,
}


def write_study(data_dir: Path, folder: Path) -> Path:
    """The study and its files. The base is a few rows of SNIPS's test split, scored on its dev split."""

    def requests(split: str) -> list[str]:
        lines = (data_dir / "snips" / split / "seq.in").read_text().splitlines()
        return list(dict.fromkeys(" ".join(line.split()) for line in lines))

    def write(name: str, rows: list[dict[str, str]]) -> None:
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    rng, rows = random.Random(0), []
    for text in requests("train"):
        source = 1 + int(rng.random() * SOURCES)
        spaced = " ".join(text.replace(" ", ""))
        rows.append({"text": spaced if source == SPOILT else text, "source": f"s{source:02}"})
    write("mix", rows)
    write("train", [{"text": text} for text in requests("test")])
    write("dev", [{"text": text} for text in requests("dev")])
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder / "study.yaml"


def print_real(data_dir: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results = statevec.run(write_study(data_dir, folder), folder / "results")
    rows = statevec.effects(results, where={"probe": AIM, "metric": "loss"})
    with pl.Config(tbl_rows=SOURCES):
        print(rows.select("datasets", "share", "estimate", "ci_low", "ci_high", "q"))
    named = rows.filter(pl.col("q") < 0.05, pl.col("estimate") > 0)["datasets"]
    print(f"Spoilt: mix/s{SPOILT:02}. Named: {', '.join(named) or 'none'}.")


@dataclass(frozen=True)
class Simulated:
    """A screen in which the first dataset costs 2 points, and no other matters. A run's noise is 1 point."""

    datasets: int = 12
    halves: int = 36
    seeds: int = 0
    """The seeds that all halves share. With 0, each half has one of its own."""
    draw: float = 0.0
    """The deviation of what a seed's draw of a dataset adds to each run that has both."""
    pairs: float = 0.0
    """The deviation of the interactions, which a fifth of the pairs have."""
    noisy: float = 1.0
    """The factor on the noise of the runs that have the first dataset."""


SCREENS = {
    "12 datasets, 36 halves": Simulated(),
    "12 datasets, 16 halves": Simulated(halves=16),
    "30 datasets, 90 halves": Simulated(datasets=30, halves=90),
    "Pairs interact": Simulated(pairs=1),
    "The harmful one triples the noise": Simulated(noisy=3),
    "Three seeds for all": Simulated(seeds=3),
    "Draws differ": Simulated(draw=0.5),
    "Draws differ, with one seed for all": Simulated(draw=0.5, seeds=1),
    "Draws differ, with three seeds for all": Simulated(draw=0.5, seeds=3),
}


def simulated(study: Simulated, draws: int) -> dict[str, float]:
    """In percent: the intervals that cover, and the studies in which the harmful dataset has p < 0.05."""
    rng, count = np.random.default_rng(0), study.datasets
    held = np.zeros((study.halves, count))
    for row, half in enumerate(screen_design(study.halves, count, count // 2)):
        held[row, list(half)] = 1
    first, second = np.triu_indices(count, 1)
    pairs = study.pairs * rng.normal(size=(len(first), draws)) * (rng.random((len(first), draws)) < 0.2)

    def score(sets: Floats) -> Floats:
        return np.asarray(-2 * sets[:, :1] + (sets[:, first] * sets[:, second]) @ pairs)

    names, frames = np.array([f"d{number:03}" for number in range(count)]), []
    for seed in range(max(study.seeds, 1)):
        luck = study.draw * rng.normal(size=(1 if study.seeds else study.halves, count, draws))
        noise = rng.normal(size=(study.halves, draws)) * np.where(held[:, :1], study.noisy, 1)
        scores = 50 + score(held) + (held[:, :, None] * luck).sum(axis=1) + noise
        frames.append(
            pl.DataFrame(scores, [f"P{draw}" for draw in range(draws)], orient="row").with_columns(
                datasets=pl.Series(["+".join(names[row > 0]) for row in held]),
                seed=pl.lit(seed) if study.seeds else pl.int_range(study.halves),
            )
        )
    with warnings.catch_warnings(action="ignore", category=statevec.AnalysisNote):
        rows = statevec.effects(pl.concat(frames)).filter(reference="the others")
    truth = _with_less_without(score, count, rng)
    true = truth[rows["datasets"].str.slice(1).cast(int), rows["probe"].str.slice(1).cast(int)]
    covered = (rows["ci_low"].to_numpy() <= true) & (true <= rows["ci_high"].to_numpy())
    found = rows.filter(datasets="d000").select((pl.col("p") < 0.05) & (pl.col("estimate") < 0))
    return {"covered": 100 * covered.mean(), "found": 100 * found.to_numpy().mean()}


def _with_less_without(score: Callable[[Floats], Floats], count: int, rng: np.random.Generator) -> Floats:
    """For each dataset, the mean score of random halves that have it, less that of those that do not."""
    sets = (rng.random((10_000, count)).argsort(axis=1) < count // 2) * 1.0
    return np.asarray((sets / sets.sum(axis=0) - (1 - sets) / (1 - sets).sum(axis=0)).T @ score(sets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["real", "simulated"])
    parser.add_argument("data_dir", type=Path, nargs="?")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--draws", type=int, default=300)
    options = parser.parse_args()
    if options.what == "simulated":
        for name, study in SCREENS.items():
            found = simulated(study, options.draws)
            print_row(name, found["covered"], round(found["found"]))
    elif not options.data_dir:
        parser.error("`real` needs DATA_DIR, the folder that holds snips/")
    else:
        with tempfile.TemporaryDirectory() as folder:
            print_real(options.data_dir, options.out or Path(folder))


if __name__ == "__main__":
    main()
