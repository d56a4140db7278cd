"""The scores of a probe's slices, which are added up from the stored items of the whole probe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from statevec.analysis.item_noise import Reader, in_batches
from statevec.common.metrics import Metric
from statevec.results.held_items import HeldItems
from statevec.results.store.results import About


@dataclass(frozen=True)
class SlicedScores:
    """Scores in which each slice is a probe, `PROBE/SLICE`, with results of its own, `RESULT/PROBE/SLICE`."""

    scores: pl.DataFrame
    members: pl.DataFrame
    """Each `item` of each `slice`."""

    def with_slices(self, read: Reader) -> Reader:
        """A reader of items or of answers that knows the slices' results too."""

        def read_sliced(results: Iterable[str]) -> pl.DataFrame:
            parts = [(each, *each.partition("/")[::2]) for each in dict.fromkeys(results)]
            asked = pl.DataFrame(parts, dict.fromkeys(("asked", "result", "slice"), pl.String), orient="row")
            rows = read(asked["result"].unique(maintain_order=True))
            whole = rows.join(asked.filter(slice=""), on="result", how="semi", maintain_order="left")
            wanted = asked.join(self.members, on="slice")
            sliced = rows.join(wanted, on=("result", "item"), maintain_order="left")
            sliced = sliced.with_columns(result="asked").sort("result", maintain_order=True)
            return pl.concat([whole, sliced.select(rows.columns)])

        return read if self.members.is_empty() else read_sliced


def slice_scores(
    scores: pl.DataFrame,
    slices: Mapping[str, Mapping[str, Sequence[str]]],
    read_items: Reader,
    metrics: Mapping[str, Metric],
) -> SlicedScores:
    """The scores, with each slice's after its probe's. `slices` has the items' ids by probe and slice.

    A metric that is no ratio of sums over items, such as a code length, has no slices.
    """
    listed = [
        (p, f"{p}/{name}", item) for p, each in slices.items() for name, ids in each.items() for item in ids
    ]
    members = pl.DataFrame(listed, dict.fromkeys(("probe", "slice", "item"), pl.String), orient="row")
    scales = {name: metric.scale for name, metric in metrics.items() if metric.items == "ratio"}
    numbered = scores.with_row_index()
    parts = [numbered]
    for probe in slices:
        own = numbered.filter(pl.col("metric").is_in(list(scales)), probe=probe)
        for results in in_batches(own["result"]):
            sums = (
                read_items(results)
                .join(members.filter(probe=probe), on="item")
                .group_by("result", "layer", "metric", "slice")
                .agg(pl.col("x", "y").sum())
                .filter(pl.col("y") != 0)
            )
            added = own.join(sums, on=("result", "layer", "metric")).with_columns(
                probe="slice",
                result=pl.concat_str("result", "slice", separator="/"),
                score=pl.col("metric").replace_strict(scales) * pl.col("x") / pl.col("y"),
            )
            parts.append(added.select(numbered.columns))
    joined = pl.concat(parts).sort("index", "probe").drop("index") if slices else scores
    return SlicedScores(joined, members.select("slice", "item"))


def held_in_slices(about: About) -> dict[str, HeldItems]:
    """For each slice that has any, its items that training rows hold."""
    found = {}
    for probe, held in about.overlap.items():
        for name, ids in about.probe_slices.get(probe, {}).items():
            own = {dataset: tuple(sorted(set(ids) & set(each))) for dataset, each in held.by_dataset.items()}
            if any(own.values()):
                found[f"{probe}/{name}"] = HeldItems(
                    len(ids), {key: each for key, each in own.items() if each}
                )
    return found
