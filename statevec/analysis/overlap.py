"""Leaving out of every state's score the test items that a training row holds.

The plan names those items, and each score is stored with its items. So the clean scores are added up again
when results are opened, and nothing is probed again when a new dataset holds further items.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from statevec.analysis.item_noise import Reader, in_batches
from statevec.common.metrics import Metric, add_up
from statevec.common.notes import first_few, note
from statevec.results.held_items import HeldItems, too_few_clean

Spoilt = Literal["too few clean items", "cannot leave items out"]
"""Why a metric of a probe gives no verdict."""

_SCORE = ("result", "layer", "metric")
# In a group of lm-eval's tasks, an item's id is `TASK/ID`.
_ITEM = pl.col("item").str.replace("^.*/", "")
_TASK = pl.col("item").str.extract("^(.*)/")


@dataclass(frozen=True)
class ProbeOverlap:
    """The test items of one probe that the study's training rows hold, and what follows for its metrics."""

    items: int
    """All of the probe's test items."""
    left_out: int
    """Those that a training row holds."""
    by_dataset: Mapping[str, int]
    """How many of them each dataset holds, the most first. Two datasets may hold the same item."""
    left_out_of: Mapping[str, int]
    """By metric, the items that its scores do not count. A metric may be of some of the items only.
    It is 0 where a score would have no item left or is no sum of items, and so stays as it was measured."""
    spoilt: Mapping[str, Spoilt]
    """The metrics that give no verdict, each with the reason."""

    @property
    def clean(self) -> int:
        return self.items - self.left_out


@dataclass(frozen=True)
class AsMeasured:
    """What results were before any item was left out."""

    scores: Mapping[tuple[str, ...], float]
    """By result, layer and metric, the scores that have lost items since."""
    items: Reader
    answers: Reader


@dataclass(frozen=True)
class CleanScores:
    """Scores without the items that training rows hold."""

    scores: pl.DataFrame
    overlap: dict[str, ProbeOverlap]
    unwanted: Mapping[tuple[str, str], pl.Series]
    """By result and metric, the ids that are not counted."""
    measured: Mapping[tuple[str, ...], float]
    """By result, layer and metric, each score that lost items, as it was with them."""

    def without_them(self, read: Reader) -> Reader:
        """A reader of items or of answers that gives only the clean ones."""

        def read_clean(results: Iterable[str]) -> pl.DataFrame:
            rows = read(results)
            parts = [
                _without(part, self.unwanted[result, metric]) if (result, metric) in self.unwanted else part
                for (result, metric), part in rows.group_by("result", "metric", maintain_order=True)
            ]
            return pl.concat([rows.clear(), *parts])

        return read_clean if self.unwanted else read


def clean_scores(
    scores: pl.DataFrame, held: Mapping[str, HeldItems], read_items: Reader, metrics: Mapping[str, Metric]
) -> CleanScores:
    """The scores added up again without the `held` items, which are given by probe."""
    overlap = {}
    unwanted: dict[tuple[str, str], pl.Series] = {}
    values: dict[tuple[str, ...], float] = {}
    for probe, found in held.items():
        own = scores.filter(probe=probe).unique(_SCORE, maintain_order=True)
        if own.is_empty():
            continue
        ids = pl.Series(sorted(found.ids))
        by_metric, scored = _added_up_again(own, ids, read_items, metrics)
        left_out_of: dict[str, int] = {}
        spoilt: dict[str, Spoilt] = {}
        for metric, sums in by_metric.items():
            known = [each for each in sums.values() if each]
            if len(known) < len(sums):
                spoilt[metric] = "cannot leave items out"
            elif any(too_few_clean(each.clean + each.left_out, each.left_out) for each in known):
                spoilt[metric] = "too few clean items"
            is_cleaned = len(known) == len(sums) and all(each.clean for each in known)
            left_out_of[metric] = max(each.left_out for each in known) if is_cleaned else 0
            if left_out_of[metric]:
                values |= {(*source, metric): each.score for source, each in zip(sums, known, strict=True)}
                unwanted |= {(result, metric): ids for result, _ in sums}
        # Not every item need be scored, as under `held_out_examples`.
        lost = found.ids & scored if scored else found.ids
        if lost:
            counts = Counter({name: len(lost.intersection(each)) for name, each in found.by_dataset.items()})
            by_dataset = dict((+counts).most_common())
            overlap[probe] = ProbeOverlap(
                len(scored) or found.items, len(lost), by_dataset, left_out_of, spoilt
            )
    if not values:
        return CleanScores(scores, overlap, {}, {})
    rows = scores.select(*_SCORE, "score").rows()
    again = pl.Series([values.get(row[:-1], row[-1]) for row in rows], dtype=pl.Float64)
    measured = {row[:-1]: row[-1] for row in rows if row[:-1] in values}
    return CleanScores(scores.with_columns(score=again), overlap, unwanted, measured)


def note_overlap(overlap: Mapping[str, ProbeOverlap], metrics: Mapping[str, Metric]) -> None:
    """Say which probes give no verdict, and how many items the others have lost."""
    sound = []
    for probe, each in overlap.items():
        holders = first_few(each.by_dataset, most=5)
        if spoilt := {name: why for name, why in each.spoilt.items() if not metrics[name].diagnostic}:
            counted = [name for name in spoilt if not each.left_out_of[name]]
            # `decontaminate` looks for the items of probes, and not for those of a dataset's own score.
            fix = (
                "Give the dataset other rows to be scored on"
                if ":" in probe
                else "Set `decontaminate: true` on each such dataset, or remove it, or test on other items"
            )
            note(
                f"probe {probe} gives no verdict on {first_few(spoilt, most=5)} "
                f"({', '.join(dict.fromkeys(spoilt.values()))}): {each.left_out:,} of its {each.items:,} "
                f"items are in the training rows of {holders}"
                + f", and {first_few(counted, most=5)} still counts them" * bool(counted)
                + f". {fix}"
            )
        else:
            sound.append(f"{each.left_out:,} of {each.items:,} of {probe} (in {holders})")
    if sound:
        note(f"items that training rows hold are left out of every state's score: {first_few(sound, most=8)}")


@dataclass(frozen=True)
class _CleanSum:
    """One stored score without the held items. `score` means nothing if none is `clean`."""

    score: float
    clean: int
    left_out: int


def _added_up_again(
    scores: pl.DataFrame, ids: pl.Series, read_items: Reader, metrics: Mapping[str, Metric]
) -> tuple[dict[str, dict[tuple[str, str], _CleanSum | None]], set[str]]:
    """The sums by metric and then by result and layer, and the ids of all the items that were scored.

    A sum is None where the score is not that of stored items.
    """
    scored = pl.Series("item", dtype=pl.String)
    stored = {row[:-1]: row[-1] for row in scores.select(*_SCORE, "score").iter_rows()}
    sums: dict[str, dict[tuple[str, str], _CleanSum | None]] = defaultdict(dict)
    for result, layer, name in stored:
        sums[name][result, layer] = None
    for (result, layer, name), items in _items_by_score(scores, read_items):
        if (result, layer, name) not in stored or metrics[name].items == "none":
            continue
        if math.isclose(_sum(metrics[name], items), stored[result, layer, name], rel_tol=1e-5, abs_tol=1e-7):
            clean = _without(items, ids)
            # The results of a probe nearly always have the same items.
            if not items["item"].equals(scored.tail(len(items))):
                scored = pl.concat([scored.unique(), items["item"]])
            score = _sum(metrics[name], clean) if len(clean) else math.nan
            sums[name][result, layer] = _CleanSum(score, len(clean), len(items) - len(clean))
    return sums, set(scored.to_frame().select(_ITEM).to_series())


def _items_by_score(
    scores: pl.DataFrame, read_items: Reader
) -> Iterator[tuple[tuple[str, ...], pl.DataFrame]]:
    for results in in_batches(scores["result"]):
        yield from read_items(results).group_by(_SCORE)


def _sum(metric: Metric, items: pl.DataFrame) -> float:
    return add_up(metric, items["x"].to_numpy(), items["y"].to_numpy())


def _without(rows: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """The items or answers of one score, but for these. Tasks of equal weight in a group keep that weight."""
    if "/" not in rows["item"][0]:
        return rows.filter(~pl.col("item").is_in(ids.implode()))
    kept, weight = rows.filter(~_ITEM.is_in(ids.implode())), pl.col("y").sum().over(_TASK)
    if "y" in rows.columns and rows.select(((weight - 1).abs() < 1e-9).all()).item():
        return kept.with_columns(pl.col("x", "y") / weight)
    return kept
