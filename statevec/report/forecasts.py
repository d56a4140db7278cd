"""Forecasts of the nearest mixtures that were not trained, beside their error on those that were."""

from itertools import combinations, islice
from typing import Any

from statevec.analysis.findings import Row, measure_of, setting_of
from statevec.analysis.forecasting.changes import has_amounts
from statevec.analysis.forecasting.predict import forecast_errors, predict
from statevec.analysis.inference.contrasts import additions
from statevec.analysis.panels import ModelVariantStep
from statevec.common.errors import InputError
from statevec.common.notes import note
from statevec.report.content import Content
from statevec.report.phrasing import decimals, joined, number
from statevec.report.scores import score_digits, tables_by_state
from statevec.report.tables import Cell, PageTable
from statevec.study.states import State

MOST_MIXTURES = 8


def untrained_mixtures(content: Content) -> list[State]:
    """The smallest sets that were not trained, at most one dataset larger than those that were.

    The held-out errors test no longer leap than that.
    """
    base = content.results.base_state
    states = {state for panel in content.leading.values() for state in panel.grid.runs}
    trained = {added.datasets for added in additions(base, states) if added.is_plain}
    largest = max(map(len, trained), default=0)
    if largest < 2 or has_amounts(content.results, list(content.leading.values())):
        return []
    names = [
        n
        for n in content.results.datasets
        if n not in content.results.placebos and any(n in s for s in trained)
    ]
    mixtures = (frozenset(chosen) for size in range(2, largest + 2) for chosen in combinations(names, size))
    untrained = (base.plus(State.of(mixture)) for mixture in mixtures if mixture not in trained)
    return list(islice(untrained, MOST_MIXTURES))


def forecast_tables(content: Content) -> list[PageTable]:
    """The forecasts and their errors. Of amounts, only the errors.

    No forecast is shown unless its error could be measured. Nor is one made across models, where a state's
    mean depends on which models have it.
    """
    if content.results.models_as_seeds:
        return []
    mixtures = untrained_mixtures(content)
    if not mixtures and not has_amounts(content.results, list(content.leading.values())):
        return []
    probed = [measure for measure in content.measures if not content.is_own(measure)]
    where: dict[str, Any] = {key.strip().lower(): value for key, value in (content.where or {}).items()}
    where |= {
        "step": list({setting.step for setting in content.settings}),
        "probe": list({measure.probe for measure in probed}),
        "layer": list({measure.layer for measure in probed}),
    }
    try:
        errors = forecast_errors(content.results, where=where).rows(named=True)
        if not errors or not mixtures:
            return [_errors(content, errors)] if errors else []
        rows = content.leading_rows(predict(content.results, mixtures, where=where))
    except InputError as error:
        note(str(error))
        return []
    by_label = {content.results.label(mixture): mixture for mixture in mixtures}
    columns: dict[Any, dict[tuple[ModelVariantStep, State], Cell]] = {}
    for measure in probed:
        if own := [row for row in rows if measure_of(row) == measure]:
            digits = score_digits(content.unit(measure), [row["estimate"] for row in own])
            columns[measure] = {(setting_of(r), by_label[r["datasets"]]): _cell(r, digits) for r in own}
    return [*tables_by_state(content, columns, "Mixture"), _errors(content, errors)]


def _cell(row: Row, digits: int) -> Cell:
    half = "" if row["ci_high"] is None else f"±{number(row['ci_high'] - row['estimate'], digits)}"
    return number(row["estimate"], digits), half


def _errors(content: Content, errors: list[Row]) -> PageTable:
    names = {
        "forecast": "This forecast",
        "additive": "Effects added up",
        "mean": "Mean of other states",
        "noise": "Noise of seeds",
    }
    names = {name: title for name, title in names.items() if any(row[name] is not None for row in errors)}
    rows = []
    for row in errors:
        if setting_of(row) in content.settings:
            digits = decimals((row[name] for name in names if row[name] is not None), 50)
            layer = "" if row["layer"] == "last" else f"layer {row['layer']}"
            about = joined(content.setting_name(setting_of(row)), layer, row["unit"])
            cells = ["" if row[name] is None else number(row[name], digits) for name in names]
            cells.append("" if row["covered"] is None else f"{row['covered']:.0%}")
            rows.append(
                [(f"{row['held_out']} ({row['mixtures']:,})", about), *((cell, "") for cell in cells)]
            )
    header = [("Held out", ""), *((title, "RMSE") for title in names.values()), ("Inside their interval", "")]
    return PageTable(header, rows, "How well it forecasts trained mixtures that were held out")
