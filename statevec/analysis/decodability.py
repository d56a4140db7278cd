"""Whether a drop between two states is won back by a stronger probe, or by more data.

In a row, `estimate` is the change under the ordinary probe, and `small_sample` and `strongest` are those
under the other two. `recovered` is the share of the drop that was won back, and is below 0 where the gap
widens.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from statevec.analysis.compare import column_of, compare
from statevec.analysis.effects import effects
from statevec.analysis.inference.contrasts import additions
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.families import corrected, stars
from statevec.analysis.inference.table import LABELS, Method
from statevec.analysis.item_noise import ItemReader
from statevec.analysis.opening import load_results
from statevec.analysis.panels import PanelLabels, panels_of
from statevec.analysis.recovery import NO_DROP, UNDECIDED, Change, Changes, judge, presence
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Selection, Where, parse_reference, select, states_in
from statevec.common.errors import InputError
from statevec.common.notes import collected_notes, first_few, note
from statevec.study.states import INITIAL, State

Weights = Mapping[str, float]
"""A weight for each probe, by the prefix of its metric; the ordinary probe has none."""

_PREFIXES = ("small_sample_", "", "strongest_")
_CHANGES: dict[str, Weights] = {
    "small_sample": {"small_sample_": 1},
    "ordinary": {"": 1},
    "strongest": {"strongest_": 1},
    "by_data": {"": 1, "small_sample_": -0.5},
    "by_strength": {"strongest_": 1, "": -0.5},
}
_TESTED = ("small_sample", "ordinary", "strongest")
_RUN = ["model", "variant", "datasets", "seed", "step", "probe", "layer"]

_BOUNDS = {"surplus_length_at_least": "surplus_length", "examples_needed_more_than": "examples_needed"}
_MEASURES = ("presence_p", "compression", "code_length", "selectivity", *_BOUNDS.values())


def measured(results: Results) -> bool:
    """Whether any probe of these results had `decodability: true`."""
    return not _ordinary_scores(results).is_empty()


def decodability(
    results: ResultsLike,
    first: str | None = None,
    second: str | None = None,
    *,
    by: str | None = None,
    where: Where | None = None,
    reference: str | None = None,
    correction: Correction = "bh",
    method: Method = "default",
) -> pl.DataFrame:
    """For each drop: `harder to decode`, `not recovered` by any probe that was tried, or `undecided`.

    Each state is set against `reference`, by default the initial state or the base. With `first` and
    `second`, two variants, steps, models or layers, each state is set against itself, as in `compare`.
    No verdict says that information is absent.
    """
    results = load_results(results)
    if method == "paper":
        raise InputError("the paper's test has no place in `decodability`; choose default or paired")
    if not measured(results):
        raise InputError(
            "no probe of these results measures decodability; give one `decodability: true`, and run the "
            "study again"
        )
    ordinary = _weighted(results, _CHANGES["ordinary"])
    selection = select(ordinary, where)
    asked = selection.before_rows(where)
    if first is None and second is None and by is None:
        at, asked = _single_reference(selection, asked, reference)
        changes = _changes(results, lambda one: effects(one, where=asked, method=method), correction)
    elif first is None or second is None or reference:
        raise InputError("give both FIRST and SECOND, as `epoch:1 final`, and then no --reference")
    else:
        at, by = INITIAL, by or column_of(ordinary, str(first), str(second))
        changes = _changes(
            results, lambda one: compare(one, first, second, by=by, where=asked, method=method), correction
        )
    rows = _with_measures(results, changes["ordinary"], selection, at, by)
    return selection.shown(_with_verdicts(results, rows, changes))


def states_by_addition(results: Results, reference: State) -> dict[str, State]:
    """The states that are set against a reference, by the `datasets` of their rows."""
    found = additions(reference, results.states.values())
    return {results.label(added): state for added, state in found.items()}


def _single_reference(selection: Selection, asked: Where, reference: str | None) -> tuple[State, Where]:
    """The reference, and the `where` under which `effects` sets each larger state against it."""
    results = selection.results
    named = [parse_reference(results, text) for text in (reference, *selection.references) if text]
    at, *others = named or [results.base_state]
    if at is None or others:
        raise InputError(
            "a drop is between two states; give one reference, such as none or a+b, and not average"
        )
    added = list(additions(at, states_in(selection.panels(), results)))
    if not added:
        raise InputError(
            f"no state adds a dataset to {results.label(at)}; choose another --reference, or give two "
            "layers, steps, variants or models to compare"
        )
    staged = (state for state in results.states.values() if len(state.stages) > 1 and state.minus(at) is None)
    if left := [results.label(state) for state in staged]:
        note(f"left out, since they have other stages than {results.label(at)}: {first_few(left, most=8)}")
    datasets = {} if selection.datasets else {"datasets": added}
    return at, {**asked, **datasets, "reference": at}


def _changes(
    results: Results, contrast: Callable[[Results], pl.DataFrame], correction: Correction
) -> dict[str, pl.DataFrame]:
    """The same rows for each of `_CHANGES`. Any of three probes can show a drop, so q covers them all."""
    found = {"ordinary": contrast(_weighted(results, _CHANGES["ordinary"]))}
    # The others would only repeat the notes of the first.
    with collected_notes():
        found |= {name: contrast(_weighted(results, w)) for name, w in _CHANGES.items() if name not in found}
    q = corrected(pl.concat(found[name] for name in _TESTED), "p", correction)
    count = len(found["ordinary"])
    for number, name in enumerate(_TESTED):
        found[name] = found[name].with_columns(q=q.slice(number * count, count))
    return found


def _ordinary_scores(results: Results) -> pl.DataFrame:
    """The ordinary probe's scores, wherever the other two probes have theirs."""
    scores = results.scores
    for prefix in filter(None, _PREFIXES):
        scores = _joined(scores, _rows_of_probe(results.scores, prefix), [*_RUN, "metric"], "semi")
    return scores


def _weighted(results: Results, weights: Weights) -> Results:
    """Results whose scores, and test items, are a weighted sum of the probes'.

    A contrast of such sums is the sum of their contrasts, and its test allows for shared runs and items.
    """
    scores = _ordinary_scores(results)
    metrics = {name: results.metrics[name] for name in scores["metric"].unique()}
    stored = results.items

    def read(keys: Iterable[str]) -> pl.DataFrame:
        assert stored
        items = stored.read(keys)
        ordinary = items.filter(pl.col("metric").is_in(list(metrics)))
        return _weighted_sum(ordinary, items, ["result", "layer", "metric", "item"], "x", weights)

    summed = _weighted_sum(scores, results.scores, [*_RUN, "metric"], "score", weights)
    items = stored and ItemReader(read, metrics)
    return replace(
        results, scores=summed, metrics=metrics, items=items, derived_from=results, are_sums=len(weights) > 1
    )


def _weighted_sum(
    rows: pl.DataFrame, source: pl.DataFrame, on: list[str], value: str, weights: Weights
) -> pl.DataFrame:
    rows = rows.with_columns(pl.lit(0.0).alias(value))
    for prefix, weight in weights.items():
        rows = _joined(rows, _rows_of_probe(source, prefix).select(*on, part=value), on, "inner")
        rows = rows.with_columns(pl.col(value) + weight * pl.col("part")).drop("part")
    return rows


def _rows_of_probe(rows: pl.DataFrame, prefix: str) -> pl.DataFrame:
    metric = pl.col("metric").str
    return rows.filter(metric.starts_with(prefix)).with_columns(metric.strip_prefix(prefix))


def _joined(rows: pl.DataFrame, other: pl.DataFrame, on: list[str], how: Any) -> pl.DataFrame:
    return rows.join(other, on=on, how=how, nulls_equal=True, maintain_order="left")


def _with_measures(
    results: Results, rows: pl.DataFrame, selection: Selection, at: State, by: str | None
) -> pl.DataFrame:
    """Each measure on both sides: its mean over seeds, and for the permutation test the largest p."""
    metric = pl.col("metric")
    is_bound = results.scores.filter(metric.is_in([*_BOUNDS, *_BOUNDS.values()])).with_columns(
        score=metric.is_in(list(_BOUNDS)).cast(pl.Float64), metric=metric.replace(_BOUNDS) + "_is_bound"
    )
    scores = pl.concat([results.scores.with_columns(metric.replace(_BOUNDS)), is_bound])
    keep = {name: labels for name, labels in selection.labels.items() if name in ("probe", "seed")}
    panels = {panel.place: panel for panel in panels_of(replace(results, scores=scores), keep)}
    states = results.states if by else states_by_addition(results, at)

    def runs(row: Mapping[str, Any], side: str, name: str) -> list[float] | None:
        place, state = PanelLabels(*(row[label] for label in PanelLabels._fields)), states[row["datasets"]]
        if side == "before":
            place, state = (place._replace(**{by: row["reference"]}), state) if by else (place, at)
        panel = panels.get(place if name == "score" else place._replace(metric=name))
        return panel.runs_of(state).tolist() if panel and state in panel.grid.runs else None

    def column(side: str, name: str) -> pl.Series:
        return pl.Series(
            [runs(row, side, name) for row in rows.iter_rows(named=True)], dtype=pl.List(pl.Float64)
        )

    columns = {}
    for name in ("score", *_MEASURES):
        for side in ("before", "after"):
            values = column(side, name).list
            columns[f"{name}_{side}"] = values.max() if name == "presence_p" else values.mean()
            if name in _BOUNDS.values():
                columns[f"{name}_{side}_is_bound"] = column(side, f"{name}_is_bound").list.max() > 0
    kept = (*LABELS, "estimate", "se", "ci_low", "ci_high", "p", "q", "seeds", "items", "unit", "better")
    return rows.select(kept).with_columns(**columns)


def _with_verdicts(results: Results, rows: pl.DataFrame, changes: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    tests = {
        name: frame.select("estimate", "ci_low", "ci_high", "q").rows() for name, frame in changes.items()
    }
    judged: list[tuple[str, float | None, str]] = []
    for index, row in enumerate(rows.iter_rows(named=True)):
        if spoilt := results.spoilt(row["probe"], row["metric"]):
            judged.append((UNDECIDED, None, f"Training rows hold items of this probe: {spoilt}."))
            continue
        verdict, share, why = judge(Changes(**{name: Change(*test[index]) for name, test in tests.items()}))
        judged.append((verdict, share, why if verdict == NO_DROP else f"{why} {presence(row)}".strip()))
    schema = pl.Schema({"verdict": pl.String, "recovered": pl.Float64, "evidence": pl.String})
    rows = rows.hstack(pl.DataFrame(judged, schema, orient="row")).with_columns(
        stars=stars("q"),
        **{
            name + suffix: changes[name][column]
            for name in ("small_sample", "strongest")
            for suffix, column in (("", "estimate"), ("_low", "ci_low"), ("_high", "ci_high"))
        },
    )
    return rows.select(*LABELS, "verdict", pl.exclude(*LABELS, "verdict", "evidence"), "evidence")
