"""Forecasts of mixtures that were never trained, and how good they are on mixtures that were."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from statevec.analysis.forecasting.basis import Basis, Forecast, added_size, bases_of, select_scores
from statevec.analysis.forecasting.forecast import on_one_thread
from statevec.analysis.inference.table import with_units
from statevec.analysis.opening import load_results
from statevec.analysis.panels import Panel, PanelLabels, describe
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where, states_in
from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.common.notes import first_few, note
from statevec.study.states import NONE, State

FOLDS = 10
_LABELS = ("model", "variant", "datasets", "step", "probe", "layer", "metric")
_NUMBERS = ("estimate", "ci_low", "ci_high", "change", "measured")
_ERRORS = ("forecast", "additive", "mean", "noise")
_POOLED_BY = ("model", "variant", "step", "layer", "unit", "held_out")


@on_one_thread
def predict(
    results: ResultsLike,
    mixes: str | Sequence[str | State],
    *,
    where: Where | None = None,
    max_size: int | None = None,
) -> pl.DataFrame:
    """Each mixture's score, with a 95% interval for the mean that training it with these seeds would give.

    A mixture may have any amounts, and rows keep the order of `mixes`. `change` is from the initial state, or
    the base. A mixture that was trained is forecast without its own runs, whose mean is `measured`.
    `max_size` forecasts from the states of at most so many datasets.
    """
    results = load_results(results, where=where)
    selection = select_scores(results, where, max_size)
    mixtures = list(dict.fromkeys(map(results.parse_state, [mixes] if isinstance(mixes, str) else mixes)))
    if not mixtures or not all(mixtures):
        raise InputError(f"give a mixture to forecast, as --mix a+b+c; `{NONE}` is no mixture")
    for mixture in mixtures:
        if lacking := results.base_state.datasets - mixture.datasets:
            note(f"{results.label(mixture)} lacks {results.label(lacking)}, which the base holds")
    panels = selection.panels()
    rows: list[tuple[State, Panel, list[float]]] = []
    obstacles: dict[tuple[str, str], list[Panel]] = defaultdict(list)
    for basis, found in _forecasts(results, panels, mixtures, max_size):
        if found.obstacle:
            obstacles[results.label(found.mixture), found.obstacle] += basis.panels
        else:
            rows += _rows(results, basis, found)
    reasons = [f"{mix}{describe(some, panels)}: {why}" for (mix, why), some in obstacles.items()]
    if set(mixtures) - {mixture for mixture, _, _ in rows}:
        raise InputError(
            f"there is no forecast of {first_few(reasons, most=3) or 'these scores for these mixtures'}. "
            "Train more mixtures first, as `design: pairs` does, or write the amounts as the results do"
        )
    for reason in reasons:
        note(f"there is no forecast of {reason}")
    rank = {panel: index for index, panel in enumerate(panels)}
    settings = {panel.place.setting: rank[panel] for panel in panels}
    asked = {mixture: (index, results.label(mixture)) for index, mixture in enumerate(mixtures)}
    rows.sort(key=lambda row: (settings[row[1].place.setting], asked[row[0]], rank[row[1]]))
    frame = pl.DataFrame(
        [(asked[mixture][1], *panel.place, *numbers) for mixture, panel, numbers in rows],
        ["datasets", *PanelLabels._fields, *_NUMBERS],
        orient="row",
    )
    frame = with_units(results, frame.select(*_LABELS, *_NUMBERS).fill_nan(None))
    return selection.shown(frame)


@on_one_thread
def forecast_errors(
    results: ResultsLike, *, where: Where | None = None, max_size: int | None = None
) -> pl.DataFrame:
    """The root mean square error on trained mixtures that were held out, over the probes of one unit.

    Beside it are the errors of adding up individual effects (`additive`) and of the other states' `mean`, and
    the `noise` of the measured means themselves. `covered` is the share of them inside their interval.
    """
    results = load_results(results, where=where)
    selected = select_scores(results, where, max_size).panels()
    panels = [p for p in selected if not results.head_of(p.place.probe)] or selected
    rows = []
    for earlier in dict.fromkeys(state.before_last for state in states_in(panels, results)):
        for basis in bases_of(results, panels, earlier, max_size):
            for name, found in _held_out(results, basis):
                runs, label = basis.runs_of(found.mixture), results.label(found.mixture)
                guesses = found.mean, _added_up(basis, found.mixture, results.base_state), found.naive
                squares = [(guess - runs.mean(axis=0)) ** 2 for guess in guesses]
                noise = runs.var(axis=0, ddof=1) / len(runs) if len(runs) > 1 else np.nan * found.mean
                covered = np.heaviside(found.half**2 - squares[0], 1)
                numbers = np.stack([*squares, noise, covered], axis=1).tolist()
                rows += [(name, label, *p.place, *own) for p, own in zip(basis.panels, numbers, strict=True)]
    schema = dict.fromkeys(["held_out", "datasets", *PanelLabels._fields], pl.String)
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


def _forecasts(
    results: Results, panels: Sequence[Panel], mixtures: Sequence[State], max_size: int | None
) -> Iterator[tuple[Basis, Forecast]]:
    for earlier in dict.fromkeys(mixture.before_last for mixture in mixtures):
        for basis in bases_of(results, panels, earlier, max_size):
            # A dataset's own score exists only in the states that have its head.
            heads = {results.head_of(panel.place.probe) for panel in basis.panels}
            asked = [m for m in mixtures if m.before_last == earlier and heads & {None, *m.datasets}]
            known = set(basis.states)
            trained, new = [m for m in asked if m in known], [m for m in asked if m not in known]
            found = [*basis.together(new), *basis.in_turn(trained, folds=len(trained))]
            _note_untried(results, basis, [each.mixture for each in found if not each.obstacle])
            yield from ((basis, each) for each in found)


def _note_untried(results: Results, basis: Basis, mixtures: Sequence[State]) -> None:
    """Name the mixtures whose amounts lie far from every trained one, where the forecast has no support."""
    trained = basis.trained()
    if not (by_amounts := [mixture for mixture in mixtures if not trained.is_set(mixture)]):
        return
    if trained.are_sets:
        note("no dataset was trained at two amounts, so a forecast of another amount only interpolates")
    known, points = trained.axes.points(trained.states), trained.axes.points(by_amounts)
    totals, tried = points.sum(axis=1), known.sum(axis=1)
    beyond = (points > 1.25 * known.max(axis=0)).any(axis=1) | (points < 0.8 * known.min(axis=0)).any(axis=1)
    beyond |= (totals < 0.8 * tried.min()) | (totals > 1.25 * tried.max())
    if far := [results.label(by_amounts[row]) for row in np.flatnonzero(beyond)]:
        note(f"an amount or the total is beyond those trained, in {first_few(far, most=3)}; trust it less")


def _rows(results: Results, basis: Basis, found: Forecast) -> list[tuple[State, Panel, list[float]]]:
    mixture, mean = found.mixture, found.mean
    change = mean - basis.mean_of(results.base_state)
    numbers = np.stack([mean, mean - found.half, mean + found.half, change, basis.mean_of(mixture)], axis=1)
    rows = zip(basis.panels, numbers.tolist(), strict=True)
    return [
        (mixture, p, own) for p, own in rows if results.head_of(p.place.probe) in {None, *mixture.datasets}
    ]


def _held_out(results: Results, basis: Basis) -> Iterator[tuple[str, Forecast]]:
    """Every mixture in turn; and for sets, all the largest at once, which tests forecasting upwards."""
    are_sets = basis.trained().are_sets
    mixtures = [state for state in basis.states if not are_sets or added_size(results, state) > 1]
    largest = max((mixture.size for mixture in mixtures if are_sets), default=0)
    for name, forecasts in (
        ("each mixture", basis.in_turn(mixtures, FOLDS)),
        ("the largest", basis.together([mixture for mixture in mixtures if mixture.size == largest])),
    ):
        yield from ((name, found) for found in forecasts if not found.obstacle)


def _added_up(basis: Basis, mixture: State, base: State) -> Floats:
    """The base plus the effect of each portion alone; NaN unless that takes two or more measured effects."""
    added, start = mixture.minus(base), basis.mean_of(base)
    if added is None or added.size < 2:
        return start * np.nan
    return start + sum(basis.mean_of(base.plus(State.of([each]))) - start for each in sorted(added.last))
