"""The tables behind a decision, a report or a card. They are the commands' own, with the same q."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from statevec.analysis.decodability import decodability, measured
from statevec.analysis.effects import effect_table, interaction_table, leading_reference, persistent_among
from statevec.analysis.inference.contrasts import additions
from statevec.analysis.inference.estimates import ALPHA, Correction
from statevec.analysis.inference.table import ContrastTable, Method
from statevec.analysis.orders import order_table
from statevec.analysis.panels import ModelVariantStep, Panel, PanelLabels, panels_by_setting
from statevec.analysis.plateaus import curves_of
from statevec.analysis.results import Results
from statevec.analysis.selection import Where, select
from statevec.analysis.share_effects import share_effect_table
from statevec.analysis.shown import is_shown
from statevec.common.errors import InputError
from statevec.common.notes import collected_notes, note
from statevec.results.store.results import RunProblem

Row = dict[str, Any]
"""A table's row, by column. That of an effect or an interaction also has its `Contrast`, as `contrast`."""

HELPS, HARMS, MAY_HELP, MAY_HARM = "helps", "harms", "may help", "may harm"
SEEMS_TO_HELP, SEEMS_TO_HARM, UNCLEAR, UNCHANGED = "seems to help", "seems to harm", "unclear", "unchanged"
PERSISTENT_SHARE = 0.7
NEGLIGIBLE = 1e-9
"""What the rounding of floats may leave of a change of zero."""
# With fewer pairs, each is so large a part of their mean that taking it away says nothing.
_PAIRS_FOR_SHIFT = 6


class Measure(NamedTuple):
    """What a column of scores measures: a probe, at one layer, by one metric."""

    probe: str
    layer: str
    metric: str


def setting_of(row: Row) -> ModelVariantStep:
    return ModelVariantStep(row["model"], row["variant"], row["step"])


def measure_of(row: Row) -> Measure:
    return Measure(row["probe"], row["layer"], row["metric"])


def key_of(row: Row) -> tuple[ModelVariantStep, str, Measure]:
    """What an average effect shares with its effects by reference."""
    return setting_of(row), row["datasets"], measure_of(row)


def panel_labels(setting: ModelVariantStep, measure: Measure) -> PanelLabels:
    return PanelLabels(*setting, *measure)


def significant(row: Row) -> bool:
    return bool(row["stars"])


def nearly_significant(row: Row) -> bool:
    """Whether the interval leaves out zero, and only the correction for many tests withholds a star."""
    return row["p"] is not None and row["p"] < ALPHA and not significant(row)


def improvement(row: Row) -> float:
    """A row's estimate, with the sign that makes better positive."""
    return float(row["estimate"] if row["better"] == "higher" else -row["estimate"])


def worst_and_best(row: Row) -> tuple[float, float]:
    """The ends of a row's interval, as improvements. Without an interval, anything is possible."""
    if row["ci_low"] is None:
        return -math.inf, math.inf
    low, high = row["ci_low"], row["ci_high"]
    return (low, high) if row["better"] == "higher" else (-high, -low)


def finding(row: Row) -> str:
    """What a tested change shows, in the words that text and figures share."""
    better = improvement(row) > 0
    if significant(row):
        return HELPS if better else HARMS
    if nearly_significant(row):
        return MAY_HELP if better else MAY_HARM
    if row["p"] is not None:
        return UNCLEAR
    return UNCHANGED if unchanged(row) else SEEMS_TO_HELP if better else SEEMS_TO_HARM


def unchanged(row: Row) -> bool:
    """Whether an estimate is zero."""
    return bool(abs(row["estimate"]) <= NEGLIGIBLE)


def strength(row: Row) -> tuple[float, float]:
    """A key that sorts the surest large estimates first: by size if in points, and otherwise by p."""
    if row["p"] is None:
        return 2, -abs(row["estimate"])
    if row["unit"] in ("points", None) and significant(row):
        return 0, -min(abs(row["ci_low"]), abs(row["ci_high"]))
    if row["unit"] in ("points", None) and nearly_significant(row):
        return 0.5, -abs(row["estimate"])
    return 1, row["p"]


@dataclass(frozen=True)
class Findings:
    """The effects, interactions and orders of some results, each table made when it is first needed.

    Tests run over all that `where` selects. The leading rows are those of the last step and layer.
    """

    results: Results
    where: Where | None = None
    method: Method = "default"
    correction: Correction = "bh"

    def __post_init__(self) -> None:
        allowed = (*PanelLabels._fields, "seed")
        for column in self.where or {}:
            if column.strip().lower() not in allowed:
                raise InputError(f"--where cannot choose by {column!r} here; use {', '.join(allowed)}")

    @cached_property
    def panels(self) -> list[Panel]:
        return [] if self.results.scores.is_empty() else select(self.results, self.where).panels()

    @cached_property
    def problems(self) -> list[RunProblem]:
        """The failed and missing runs among those that `where` selects."""
        return [each for each in self.results.problems if is_shown(each, self.where)]

    @cached_property
    def leading(self) -> dict[PanelLabels, Panel]:
        """The panels of each model's and variant's last step, at each probe's deepest layer."""
        steps = {panel.place[:2]: panel.place.step for panel in self.panels}
        deepest = {p.place._replace(layer=""): p for p in self.panels if p.place.step == steps[p.place[:2]]}
        return {panel.place: panel for panel in deepest.values()}

    @cached_property
    def settings(self) -> list[ModelVariantStep]:
        return list(dict.fromkeys(place.setting for place in self.leading))

    @cached_property
    def measures(self) -> list[Measure]:
        """What the leading panels measure: probes first, then the datasets' own scores."""
        measures = dict.fromkeys(Measure(*place[3:]) for place in self.leading)
        return sorted(measures, key=self.is_own)

    def panels_in(self, setting: ModelVariantStep) -> list[Panel]:
        """A setting's panels, at every layer."""
        return self._by_setting.get(setting, [])

    @cached_property
    def _by_setting(self) -> dict[ModelVariantStep, list[Panel]]:
        return panels_by_setting(self.panels)

    @cached_property
    def trained(self) -> bool:
        return any(state for panel in self.panels for state in panel.grid.runs)

    @cached_property
    def trained_settings(self) -> list[ModelVariantStep]:
        """The settings in which some trained state has a score."""
        trained = (place for place, panel in self.leading.items() if any(panel.grid.runs))
        return list(dict.fromkeys(place.setting for place in trained))

    @cached_property
    def reference(self) -> str | None:
        """The base, where the leading effects are those of adding to it, and not averages."""
        return leading_reference(self.results, self.panels)

    @cached_property
    def all_effects(self) -> ContrastTable:
        if not self.trained:
            return ContrastTable()
        regressed = self.all_share_effects.contrasts
        return effect_table(self.results, reference=self.reference, regressed=regressed, **self.options)

    @cached_property
    def all_share_effects(self) -> ContrastTable:
        return share_effect_table(self.results, **self.options) if self.trained else ContrastTable()

    @cached_property
    def share_effects(self) -> list[Row]:
        """What more of each dataset does at the others' expense, where direct effects fall short."""
        return self.leading_contrasts(self.all_share_effects)

    @cached_property
    def average_effects(self) -> list[Row]:
        """The effects averaged over their references, which are the leading ones unless there is a base."""
        if not self.reference:
            return self.effects
        with collected_notes() as notes:
            rows = self.leading_contrasts(
                effect_table(self.results, regressed=self.all_share_effects.contrasts, **self.options)
            )
        # With one reference each, these are no averages, and a note on averaging would only puzzle.
        if any(row["references"] > 1 for row in rows):
            for text in notes:
                note(text)
        return rows

    @cached_property
    def all_interactions(self) -> ContrastTable:
        sizes = {added.size for added in additions(self.results.base_state, self.results.states.values())}
        # A design that only a regression can read was not meant for interactions, and does not miss them.
        pairs = max(sizes, default=0) > 1 and (1 in sizes or not self.all_share_effects.contrasts)
        return interaction_table(self.results, **self.options) if self.trained and pairs else ContrastTable()

    @cached_property
    def effects(self) -> list[Row]:
        return self.leading_contrasts(self.all_effects)

    @cached_property
    def interactions(self) -> list[Row]:
        return self.leading_contrasts(self.all_interactions)

    @cached_property
    def interactions_less_shift(self) -> list[Row]:
        if self.method == "paper" or len({row["datasets"] for row in self.interactions}) < _PAIRS_FOR_SHIFT:
            return []
        return self.leading_contrasts(interaction_table(self.results, against_shift=True, **self.options))

    @cached_property
    def by_reference(self) -> list[Row]:
        return self.leading_contrasts(self.all_by_reference)

    @cached_property
    def curves(self) -> list[list[Row]]:
        """Each dataset's effects at its several amounts, in one setting and on top of one state.

        That state is the base, or else the one that the dataset was added to at the most amounts.
        """
        if len(self.results.portions) == len(self.results.datasets):
            return []
        base = self.results.label(self.results.base_state)
        chosen: dict[frozenset[str], str] = {}
        with collected_notes():
            found = curves_of(self.results, self.all_by_reference.contrasts)
        for curve in sorted(found, key=lambda curve: (curve[0].reference != base, -len(curve))):
            if chosen.setdefault(curve[0].parts[0].datasets, curve[0].reference) != curve[0].reference:
                found.remove(curve)
        rows = defaultdict(list)
        for row in self.by_reference:
            rows[row["datasets"], row["reference"]].append(row)
        points = (
            [row for point in curve for row in rows[point.datasets, point.reference]] for curve in found
        )
        return [own for curve in points for own in by_setting(curve).values()]

    @cached_property
    def all_orders(self) -> ContrastTable:
        if not any(len(state.stages) > 1 for panel in self.panels for state in panel.grid.runs):
            return ContrastTable()
        try:
            return order_table(self.results, **self.options)
        except InputError as error:
            note(f"order is left out: {error}")
            return ContrastTable()

    @cached_property
    def orders(self) -> list[Row]:
        return self.leading_contrasts(self.all_orders)

    @cached_property
    def persistent(self) -> list[Row]:
        if not self.by_reference:
            return []
        return self.leading_rows(persistent_among(self.all_by_reference.rows, PERSISTENT_SHARE))

    @cached_property
    def decodability(self) -> list[Row]:
        if not self.effects or not measured(self.results):
            return []
        try:
            method: Method = "default" if self.method == "paper" else self.method
            rows = decodability(self.results, where=self.where, correction=self.correction, method=method)
            return self.leading_rows(rows)
        except InputError as error:
            note(f"decodability is left out: {error}")
            return []

    @property
    def options(self) -> dict[str, Any]:
        return {"where": self.where, "method": self.method, "correction": self.correction}

    def leading_rows(self, table: pl.DataFrame) -> list[Row]:
        if table.is_empty():
            return []
        places = pl.DataFrame(list(self.leading), PanelLabels._fields, orient="row")
        return table.join(places, on=PanelLabels._fields, how="semi", maintain_order="left").rows(named=True)

    def leading_contrasts(self, table: ContrastTable) -> list[Row]:
        return [{**row, "contrast": table.contrast_of(row)} for row in self.leading_rows(table.rows)]

    def references_of(self, row: Row) -> list[Row]:
        """A leading effect's rows at each of its dataset's references."""
        return self._references[key_of(row)]

    def reversals(self, row: Row) -> int:
        """The number of references from which a leading effect is significant in the other direction."""
        rises = row["estimate"] > 0
        return sum(
            significant(other) and (other["estimate"] > 0) != rises for other in self.references_of(row)
        )

    def is_own(self, measure: Measure) -> bool:
        return self.results.head_of(measure.probe) is not None

    @cached_property
    def all_by_reference(self) -> ContrastTable:
        if not self.effects:
            return ContrastTable()
        return effect_table(self.results, by_reference=True, **self.options)

    @cached_property
    def _references(self) -> dict[tuple[ModelVariantStep, str, Measure], list[Row]]:
        rows = defaultdict(list)
        for row in self.by_reference:
            rows[key_of(row)].append(row)
        return rows


def by_setting(rows: Iterable[Row]) -> dict[ModelVariantStep, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[setting_of(row)].append(row)
    return dict(groups)
