"""The metrics of a state table: each one's unit and direction, as stated or as its name implies."""

from collections.abc import Mapping, Sequence

import polars as pl

from statevec.common.errors import InputError, named
from statevec.common.metrics import METRICS, Metric
from statevec.common.notes import first_few, listing, note, quote
from statevec.data.tables.directions import UNNAMED, direction_in_name, refuse_doubtful_direction
from statevec.data.tables.table import Table, fold

Directions = Mapping[str, Sequence[str]]
"""The probes or metrics for which the user says that `lower`, or `higher`, is better."""

_LEAST_PERCENTAGE = 10


def with_directions(scores: pl.DataFrame, given: Directions, has_metrics: bool) -> pl.DataFrame:
    """The scores with the user's directions in their column `better`.

    A metric has one direction. So where the table names no metrics, a probe that goes against the others
    becomes a metric of its own.
    """
    names = list(dict.fromkeys([*scores["probe"], *scores["metric"]]))
    for direction, listed in given.items():
        for name in listed:
            if not (meant := [each for each in names if fold(each) == fold(name)]):
                raise InputError(f"--read {direction}={name}: choose a probe or metric from {listing(names)}")
            chosen = pl.col("probe").is_in(meant) | pl.col("metric").is_in(meant)
            scores = scores.with_columns(better=pl.when(chosen).then(pl.lit(direction)).otherwise("better"))
    probe, metric, better = pl.col("probe"), pl.col("metric"), pl.col("better")
    implied = probe.replace_strict({name: direction_in_name(name) for name in names}, return_dtype=pl.String)
    if has_metrics:
        _refuse_a_split_metric(scores, given)
        return scores
    unstated = (better == "").all().over("probe")
    lower = (better == "lower").any().over("probe") | (unstated & (implied == "lower"))
    scores = scores.with_columns(
        better=pl.when(unstated & lower & (metric == UNNAMED)).then(pl.lit("lower")).otherwise(better),
        lower=lower,
    )
    apart = (pl.col("lower").n_unique().over("metric") > 1) & (pl.col("lower") == (metric == UNNAMED))
    return scores.with_columns(metric=pl.when(apart).then(probe).otherwise(metric)).drop("lower")


def _refuse_a_split_metric(scores: pl.DataFrame, given: Directions) -> None:
    """A direction that is given for one probe would otherwise turn the others of its metric too."""
    listed = {fold(name) for names in given.values() for name in names}
    for metric, probes in scores.group_by("metric").agg(pl.col("probe").unique().sort()).iter_rows():
        left = [probe for probe in probes if fold(probe) not in listed]
        if fold(metric) not in listed and 0 < len(left) < len(probes):
            raise InputError(
                f"--read gives a direction to only some probes of the metric {quote(metric)}, and not to "
                f"{listing(left)}; name the metric itself, or give those probes different metrics"
            )


def table_metrics(table: Table, scores: pl.DataFrame) -> dict[str, Metric]:
    """Each metric of the scores, which have the columns `unit` and `better`, empty where unstated."""
    metrics = {}
    for own in scores.partition_by("metric", maintain_order=True):
        name, unit, better = own["metric"][0], set(own["unit"]) - {""}, set(own["better"]) - {""}
        if len(unit) > 1 or len(better) > 1 or better - {"higher", "lower"}:
            fix = "add a `metric` column" if name == UNNAMED else "give the metrics different names"
            raise InputError(
                f"{table.source}: the metric {quote(name)} needs one `unit`, and `better` as higher or "
                f"lower; it has {first_few(map(quote, sorted(unit | better)))}. Correct them, or {fix}"
            )
        with named(table.source):
            metrics[name] = _metric(name, own, "".join(unit), "".join(better))
        if not unit and metrics[name].higher_is_better:
            _refuse_two_scales(table, own)
    if hidden := sorted(name for name, metric in metrics.items() if metric.diagnostic):
        note(f"{first_few(hidden)}: a diagnostic metric is contrasted only under --where metric=NAME")
    return metrics


def assumed_higher(scores: pl.DataFrame) -> frozenset[tuple[str, str]]:
    """The probes and metrics whose direction neither the table nor their names settle."""
    metric = pl.col("metric")
    group = pl.when(metric == UNNAMED).then("probe").otherwise(metric)
    unstated = scores.filter((pl.col("better") == "").all().over(group)).select("probe", "metric").unique()
    return frozenset(
        (probe, metric)
        for probe, metric in unstated.iter_rows()
        if metric not in METRICS and not direction_in_name(probe if metric == UNNAMED else metric)
    )


def _metric(name: str, scores: pl.DataFrame, unit: str, better: str) -> Metric:
    """What the table states of a metric, or else what its name implies."""
    known = METRICS.get(name)
    # Our own `loss` is in nats per token and our `accuracy` in points; a user's need not be.
    if known and not unit and known.unit == "points":
        largest = scores.group_by("probe", maintain_order=True).agg(pl.col("score").abs().max())
        unit = _points_or_share(name, dict(largest.rows()))
    implied = known.higher_is_better if known else direction_in_name(name) != "lower"
    if name == UNNAMED:
        for probe in scores.filter((pl.col("better") == "").all().over("probe"))["probe"].unique().sort():
            refuse_doubtful_direction(probe)
    elif implied and not known and not better:
        refuse_doubtful_direction(name)
    return Metric(unit, better == "higher" if better else implied, "none", bool(known and known.diagnostic))


def _points_or_share(name: str, largest: Mapping[str, float]) -> str:
    """The unit of a metric such as accuracy, from each probe's largest score."""
    points = [probe for probe, score in largest.items() if score > 1]
    shares = [probe for probe, score in largest.items() if 0 < score <= 1]
    if points and shares:
        raise InputError(
            f"{name} looks like a percentage for {quote(points[0])} and like a share of 1 for "
            f"{quote(shares[0])}; put them on one scale, or if both are points say so in a `unit` column"
        )
    return "points" if points else "share"


def _refuse_two_scales(table: Table, scores: pl.DataFrame) -> None:
    """Refuse a probe whose scores are in two groups, of which one is about a hundredth of the other."""
    score = pl.col("score")
    shares, percentages = score.filter(score > 0, score <= 1), score.filter(score > 1)
    groups = scores.group_by("probe", maintain_order=True).agg(
        two=(score.is_between(0, 100).all() & (shares.min() < 1) & (percentages.min() >= _LEAST_PERCENTAGE))
        & (200 * shares.min() >= percentages.min())
        & (50 * shares.max() <= percentages.max()),
        share=shares.first(),
        share_row=pl.col("row").filter(score > 0, score <= 1).first(),
        percentage=percentages.first(),
        percentage_row=pl.col("row").filter(score > 1).first(),
    )
    for found in groups.filter("two").head(1).iter_rows(named=True):
        raise InputError(
            f"{table.place(found['share_row'])}: {quote(found['probe'])} seems to be on two scales, "
            f"a share of 1 here ({found['share']:g}) and a percentage at {table.unit} "
            f"{table.lines[found['percentage_row']]} ({found['percentage']:g}); put them on one scale, or if "
            "they are, say so with a `unit` column, such as points"
        )
