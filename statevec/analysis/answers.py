"""What a model wrote for each question before and after a dataset, seed by seed."""

from collections.abc import Iterator
from typing import Literal

import polars as pl

from statevec.analysis.opening import load_results
from statevec.analysis.panels import Panel
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where, select
from statevec.common.errors import InputError
from statevec.common.notes import note
from statevec.study.states import State

Turned = Literal["wrong", "right", "any"]

PLACE = ("probe", "metric", "model", "variant", "step", "datasets", "reference")


def answers(
    results: ResultsLike,
    datasets: str,
    *,
    reference: str | None = None,
    turned: Turned = "wrong",
    where: Where | None = None,
) -> pl.DataFrame:
    """The generated answers that `datasets` turned `wrong` or `right`, or with `any` all of them.

    `datasets` are added to `reference`, which by default is the study's base, or else `none`. A state that
    cannot be added to it, such as `a then b`, is set against it as it is. There is a row for each item,
    seed and sample. `turned` says which way the item's mean outcome moved under that seed, and `seeds` in
    how many of the `runs` it moved that way. The items that moved in most seeds come first. Under a judge,
    `reason_before` and `reason_after` are its replies, and an outcome is null where it gave no verdict.
    """
    if turned not in ("wrong", "right", "any"):
        raise InputError(f"`turned` is {turned!r}; give wrong, right or any")
    results = load_results(results)
    selection = select(results, where)
    if selection.datasets or selection.references:
        raise InputError("--where cannot choose the datasets or the reference; give them as arguments")
    added = results.parse_state(datasets)
    before = results.base_state if reference is None else results.parse_state(reference)
    after = before.plus(added) if before.can_add(added) else added
    for state in (before, after):
        if state not in results.states.values():
            raise InputError(
                f"the results have no run of {results.label(state)}; `statevec states` lists theirs"
            )
    frames = [frame for panel in selection.panels() for frame in _pairs(results, panel, before, after)]
    if not frames:
        raise InputError(
            "these scores have no generated answers; they come from a results folder's probes of kind "
            "generation"
        )
    rows = pl.concat(frames).with_columns(
        datasets=pl.lit(results.label(added)), reference=pl.lit(results.label(before))
    )
    rows = selection.shown(rows.select(*PLACE, pl.exclude(PLACE)))
    return rows if turned == "any" else rows.filter(turned=turned)


def _pairs(results: Results, panel: Panel, before: State, after: State) -> Iterator[pl.DataFrame]:
    """The panel's answers under both states, if it has any. A state that has no seed pairs with each."""
    first, second = ({m.seed: m.result for m in panel.measurements if m.state == s} for s in (before, after))
    # A search explores each mixture under a seed that the base does not have.
    is_unpaired = bool(first) and None not in (*first, *second) and first.keys().isdisjoint(second)
    stand_in = next(iter(first.values())) if is_unpaired else first.get(None)
    seeds: list[int | None] = [seed for seed in second if seed is not None] or [*first]
    found = [(seed, first.get(seed, stand_in), second.get(seed, second.get(None))) for seed in seeds]
    runs = [(seed, one, other) for seed, one, other in found if one and other]
    if not (runs and results.answers):
        return
    written = results.answers(str(key) for run in runs for key in run[1:]).filter(metric=panel.place.metric)
    if written.is_empty():
        return
    if is_unpaired:
        note(
            f"{results.label(after)} shares no seed with {results.label(before)}, whose answers are "
            f"therefore those of seed {next(iter(first))}"
        )

    def side(name: str) -> pl.DataFrame:
        named = {"result": f"result_{name}", "text": name}
        return written.rename(named | {each: f"{each}_{name}" for each in ("outcome", "cut_off", "reason")})

    # Rounded, since the same outcomes in another order may have another mean in its last bit.
    change = (pl.col("outcome_after").mean() - pl.col("outcome_before").mean()).over("item", "seed").round(9)
    schema = pl.Schema({"seed": pl.Int64, "result_before": pl.String, "result_after": pl.String})
    yield (
        pl.DataFrame(runs, schema, orient="row")
        .join(side("before"), on="result_before")
        .join(side("after").drop("metric", "question", "expected"), on=["result_after", "item", "sample"])
        .with_columns(turned=pl.when(change < 0).then(pl.lit("wrong")).when(change > 0).then(pl.lit("right")))
        .select(
            *(
                pl.lit(getattr(panel.place, name)).alias(name)
                for name in PLACE
                if name in panel.place._fields
            ),
            *("item", "seed", "turned"),
            pl.col("turned")
            .filter(pl.col("sample") == 1)
            .count()
            .over("item", "turned")
            .cast(pl.Int64)
            .alias("seeds"),
            pl.lit(len(runs), pl.Int64).alias("runs"),
            *("question", "expected", "before", "after"),
            *("outcome_before", "outcome_after", "cut_off_before", "cut_off_after"),
            *("sample", "reason_before", "reason_after"),
        )
        .sort("seeds", "item", "seed", "sample", descending=[True, False, False, False])
    )
