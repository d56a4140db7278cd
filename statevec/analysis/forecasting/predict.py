"""Forecasts of mixtures that were never trained, and how good they are on mixtures that were."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from statevec.analysis.forecasting.forecast import forecast, trained_of
from statevec.analysis.inference.table import with_units
from statevec.analysis.panels import Panel, Place, RunGrid, by_grid, describe, scores_of
from statevec.analysis.results import Results, ResultsLike, load_results
from statevec.analysis.selection import Selection, Where, select
from statevec.errors import InputError
from statevec.metrics import Floats
from statevec.notes import first_few, note
from statevec.study.states import INITIAL, NONE, State

_FOLDS = 10
_LABELS = ("model", "variant", "datasets", "step", "probe", "layer", "metric")
_NUMBERS = ("estimate", "ci_low", "ci_high", "change", "measured")
_ERRORS = ("forecast", "additive", "mean", "noise")
_POOLED_BY = ("model", "variant", "step", "layer", "unit", "held_out")


def predict(
    results: ResultsLike,
    mixes: str | Sequence[str | State],
    *,
    where: Where | None = None,
    max_size: int | None = None,
) -> pl.DataFrame:
    """Each mixture's score, with a 95% interval for the mean that training it with these seeds would give.

    `change` is from the initial state, or the base. A mixture that was trained is forecast without its own
    runs, whose mean is `measured`. `max_size` forecasts from the states of at most so many datasets.
    """
    results = load_results(results)
    selection = select_scores(results, where, max_size)
    mixtures = list(dict.fromkeys(map(results.parse, [mixes] if isinstance(mixes, str) else mixes)))
    if not mixtures or not all(mixtures):
        raise InputError(f"give a mixture to forecast, as --mix a+b+c; `{NONE}` is no mixture")
    for mixture in mixtures:
        if lacking := results.base.datasets - mixture.datasets:
            note(f"{results.label(mixture)} lacks {results.label(lacking)}, which every trained state holds")
    panels = selection.panels()
    rows = []
    obstacles: dict[tuple[str, str], list[Panel]] = defaultdict(list)
    for grid, group in by_grid(panels).items():
        scores = scores_of(group)
        start = mean_of(grid, scores, results.base)
        # A dataset's own score exists only in the states that have its head.
        heads = {results.head_of(panel.place.probe) for panel in group}
        asked = [mixture for mixture in mixtures if None in heads or heads & mixture.datasets]
        for held_out in filter(None, [[m for m in asked if m not in grid.runs], *_each(asked, grid)]):
            trained = trained_of(grid, scores, _known(results, grid, max_size, held_out))
            for mixture in filter(trained.obstacle, held_out):
                obstacles[results.label(mixture), trained.obstacle(mixture)] += group
            if possible := [mixture for mixture in held_out if not trained.obstacle(mixture)]:
                for mixture, value, half in zip(possible, *forecast(trained, possible), strict=True):
                    numbers = (
                        value,
                        value - half,
                        value + half,
                        value - start,
                        mean_of(grid, scores, mixture),
                    )
                    rows += _rows(results, mixture, group, np.stack(numbers, axis=1))
    reasons = [f"{mix}{describe(some, panels)}: {why}" for (mix, why), some in obstacles.items()]
    if set(mixtures) - {mixture for mixture, _, _ in rows}:
        raise InputError(
            f"there is no forecast of {first_few(reasons, most=3) or 'these scores for these mixtures'}. "
            "Train more mixtures first, as `design: pairs` does"
        )
    for reason in reasons:
        note(f"there is no forecast of {reason}")
    rank = {panel: index for index, panel in enumerate(panels)}
    blocks = {panel.place[:3]: rank[panel] for panel in panels}
    rows.sort(key=lambda row: (blocks[row[1].place[:3]], mixtures.index(row[0]), rank[row[1]]))
    frame = pl.DataFrame(
        [(results.label(mixture), *panel.place, *numbers) for mixture, panel, numbers in rows],
        ["datasets", *Place._fields, *_NUMBERS],
        orient="row",
    )
    frame = with_units(results, frame.select(*_LABELS, *_NUMBERS).fill_nan(None))
    if count := frame["ci_low"].null_count():
        note(f"{count:,} of {len(frame):,} forecasts have no interval, which takes more than one seed")
    return selection.shown(frame)


def forecast_errors(
    results: ResultsLike, *, where: Where | None = None, max_size: int | None = None
) -> pl.DataFrame:
    """The root mean square error on trained mixtures that were held out, over the probes of one unit.

    Beside it are the errors of adding up individual effects (`additive`) and of the other states' `mean`, and
    the `noise` of the measured means themselves. `covered` is the share of them inside their interval.
    """
    results = load_results(results)
    panels = [
        p for p in select_scores(results, where, max_size).panels() if not results.head_of(p.place.probe)
    ]
    rows = []
    for grid, group in by_grid(panels).items():
        scores = scores_of(group)
        for name, held_out in _folds(results, _known(results, grid, max_size)):
            trained = trained_of(grid, scores, _known(results, grid, max_size, held_out))
            if not (possible := [mixture for mixture in held_out if not trained.obstacle(mixture)]):
                continue
            for mixture, value, half in zip(possible, *forecast(trained, possible), strict=True):
                runs = scores[list(grid.runs[mixture].values())]
                guesses = value, _added_up(grid, scores, mixture, results.base), trained.means.mean(axis=0)
                squares = [(guess - runs.mean(axis=0)) ** 2 for guess in guesses]
                noise = runs.var(axis=0, ddof=1) / len(runs) if len(runs) > 1 else np.nan * value
                numbers = np.stack([*squares, noise, np.heaviside(half**2 - squares[0], 1)], axis=1).tolist()
                label = results.label(mixture)
                rows += [(name, label, *p.place, *own) for p, own in zip(group, numbers, strict=True)]
    schema = dict.fromkeys(["held_out", "datasets", *Place._fields], pl.String)
    frame = pl.DataFrame(rows, {**schema, **dict.fromkeys([*_ERRORS, "covered"], pl.Float64)}, orient="row")
    frame = with_units(results, frame).with_columns(scale=pl.coalesce("unit", "metric"))
    models = list(dict.fromkeys(panel.place.model for panel in panels))
    return (
        frame.group_by(*_POOLED_BY, "scale", maintain_order=True)
        .agg(
            pl.col("datasets").n_unique().cast(pl.Int64).alias("mixtures"),
            # A naive error over only some of the mixtures could not be compared with ours, so NaN spreads.
            pl.col(_ERRORS[:-1]).mean().sqrt(),
            pl.col("noise").fill_nan(None).mean().sqrt(),
            pl.col("covered").mean(),
        )
        .with_columns(unit="scale")
        .drop("scale")
        .fill_nan(None)
        .sort(pl.col("model").cast(pl.Enum(models)), maintain_order=True)
    )


def select_scores(results: Results, where: Where | None, max_size: int | None) -> Selection:
    selection = select(results, where)
    if selection.datasets or selection.references:
        raise InputError(
            "mixtures are forecast from all trained states; leave out --where datasets and reference"
        )
    if max_size is not None and max_size < 1:
        raise InputError(f"--max-size is {max_size}; give a number of datasets, from 1")
    return selection


def mean_of(grid: RunGrid, scores: Floats, state: State) -> Floats:
    """NaN for a state that was not measured."""
    if state not in grid.runs:
        return np.full(scores.shape[1], np.nan)
    return scores[list(grid.runs[state].values())].mean(axis=0)


def _each(mixtures: Sequence[State], grid: RunGrid) -> list[list[State]]:
    return [[mixture] for mixture in mixtures if mixture in grid.runs]


def _known(
    results: Results, grid: RunGrid, max_size: int | None, held_out: Sequence[State] = ()
) -> list[State]:
    left_out = {INITIAL, *held_out}
    small = (
        state for state in grid.runs if max_size is None or len(state.last - results.base.last) <= max_size
    )
    return [state for state in small if state not in left_out]


def _rows(
    results: Results, mixture: State, panels: Sequence[Panel], numbers: Floats
) -> list[tuple[State, Panel, list[float]]]:
    rows = zip(panels, numbers.tolist(), strict=True)
    return [
        (mixture, p, own) for p, own in rows if results.head_of(p.place.probe) in {None, *mixture.datasets}
    ]


def _folds(results: Results, states: Sequence[State]) -> Iterator[tuple[str, list[State]]]:
    """Every mixture in turn, and then all the largest at once, which is the test of forecasting upwards."""
    mixtures = [state for state in states if len(state.last - results.base.last) > 1]
    for fold in range(min(_FOLDS, len(mixtures))):
        yield "each mixture", mixtures[fold::_FOLDS]
    if mixtures:
        largest = max(mixture.size for mixture in mixtures)
        yield "the largest", [mixture for mixture in mixtures if mixture.size == largest]


def _added_up(grid: RunGrid, scores: Floats, mixture: State, base: State) -> Floats:
    start = mean_of(grid, scores, base)
    return start + sum(
        mean_of(grid, scores, State.of({*base.last, portion})) - start
        for portion in sorted(mixture.last - base.last)
    )
