"""The decision's state: what it is made of, and how it compares with the next in rank."""

from collections.abc import Sequence
from functools import partial

from statevec.analysis.decision.value import Candidate, Decision, Ingredient
from statevec.analysis.findings import Row
from statevec.report.content import Content
from statevec.report.figures.drawing import BLUE, FAINT, SMALL, Area, Figure, Tile, room_for, shortened
from statevec.report.figures.forest import forest
from statevec.report.phrasing import count, joined
from statevec.report.tables import Labels, PageTable, interval_tables

_MOST_RANKED = 8
_BAR, _TOP, _TILE = 22, 24, 400
_LIMITS = {"met": "keeps the limits", "broken": "breaks a limit", "undecided": "may break a limit"}


def mixture_figure(content: Content, decision: Decision) -> Figure:
    name, shown = content.setting_name(decision.setting), decision.ranking[:_MOST_RANKED]
    caption = joined("The best states for the aim", name)
    tiles = partial(_tiles, content, decision, shown)
    return Figure("mixture", name, caption, tiles, partial(_tables, content, shown))


def _tiles(content: Content, decision: Decision, shown: Sequence[Candidate]) -> list[Tile]:
    labels = {each.datasets: each.datasets + " (forecast)" * (not each.runs) for each in shown}
    rows = (row for each in shown for row in each.changes)
    compared = forest(content, rows, lambda row: labels[row["datasets"]], content.limits)
    return [_recipe(decision.recipe), *compared] if decision.recipe else compared


def _recipe(stages: Sequence[Sequence[Ingredient]]) -> Tile:
    """A bar for each dataset of each stage: grey for the base's, and blue for what is added."""
    bars = [each for stage in stages for each in stage]
    names = [
        f"stage {number}: " * (len(stages) > 1) + each.dataset
        for number, stage in enumerate(stages, 1)
        for each in stage
    ]
    colours = [FAINT if each.in_base else BLUE for each in bars]
    amounts = [each.amount if each.examples is None else count(each.examples, "example") for each in bars]
    left = room_for(names, 170) + 12
    width = _TILE - left - room_for(amounts, 130, SMALL) - 20
    largest = max(each.quantity for each in bars) or 1

    def paint(area: Area) -> None:
        area.text(4, 15, "The first in rank" + ", with the base in grey" * (FAINT in colours), size=SMALL)
        axes = area.axes(left, _TOP, width, _BAR * len(bars))
        axes.barh(range(len(bars)), [each.quantity for each in bars], 0.7, color=colours)
        axes.set(xlim=(0, largest), ylim=(len(bars) - 0.5, -0.5))
        axes.set_axis_off()
        for index, (name, each, amount) in enumerate(
            zip(shortened(names, left - 11), bars, amounts, strict=True)
        ):
            baseline = _TOP + _BAR * index + 15
            area.text(left - 8, baseline, name, ha="right")
            area.text(left + width * each.quantity / largest + 5, baseline, amount, 130, SMALL, color=FAINT)

    return Tile(_TILE, _TOP + _BAR * len(bars) + 10, paint)


def _tables(content: Content, shown: Sequence[Candidate]) -> list[PageTable]:
    states = {each.datasets: each for each in shown}

    def labels(row: Row) -> Labels:
        state = states[row["datasets"]]
        limits = _LIMITS[state.limits] * bool(content.limits)
        return ((state.datasets, joined("measured" if state.runs else "forecast", limits)),)

    return interval_tables(content, [row for each in shown for row in each.changes], ["State"], labels)
