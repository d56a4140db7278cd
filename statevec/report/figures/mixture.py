"""The best mixture for the aim: what it is made of, and how it compares with the next in rank."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from statevec.report.content import Row, measure_of
from statevec.report.decision.ranking import Candidate, Ranking
from statevec.report.decision.wording import amount_words, examples_of, quantity_of
from statevec.report.figures.drawing import BLUE, FAINT, SMALL, Area, Figure, Tile, room_for
from statevec.report.figures.forest import forest
from statevec.report.phrasing import joined
from statevec.report.tables import Labels, PageTable, interval_tables
from statevec.study.states import Portion

MOST_RANKED = 8
_BAR, _TOP, _TILE = 22, 24, 400


def mixture_figure(ranking: Ranking) -> Figure:
    shown = ranking.candidates[:MOST_RANKED]
    name = ranking.content.setting_name(ranking.setting)
    caption = joined("The best mixtures for the aim", name)
    return Figure("mixture", name, caption, partial(_tiles, ranking, shown), partial(_tables, ranking, shown))


def _tiles(ranking: Ranking, shown: Sequence[Candidate]) -> list[Tile]:
    first = ranking.best.rows
    columns = {measure_of(first[probe]): [each.rows[probe] for each in shown] for probe in ranking.aim.probes}
    labels = [f"{each.summary['rank']}. {each.summary['datasets']}" for each in shown]
    compared = forest(ranking.content, labels, columns, lambda row: row["rank"] == 1, ranking.content.limits)
    return [_recipe(ranking), *compared] if ranking.best.state else compared


def _recipe(ranking: Ranking) -> Tile:
    """A bar for each dataset of each stage: grey for the base's, and blue for what is added."""
    content, setting, stages = ranking.content, ranking.setting, ranking.best.state.stages
    size = partial(quantity_of, content, setting)
    bars: list[tuple[str, Portion]] = [
        (f"stage {number}: " * (len(stages) > 1) + portion.dataset, portion)
        for number, stage in enumerate(stages, 1)
        for portion in sorted(stage, key=lambda portion: (-size(portion), portion.dataset))
    ]
    # The base's stages come first, so of two equal portions the earlier is the base's.
    of_base = Counter(portion for stage in content.results.base_state.stages for portion in stage)
    colours = []
    for _, portion in bars:
        colours.append(FAINT if of_base[portion] > 0 else BLUE)
        of_base[portion] -= 1
    amounts = [
        amount_words(content, setting, portion) if examples is None else f"{examples:,} examples"
        for _, portion in bars
        for examples in [examples_of(content, setting, portion)]
    ]
    left = room_for((label for label, _ in bars), 170) + 12
    width = _TILE - left - room_for(amounts, 130, SMALL) - 20
    largest = max(size(portion) for _, portion in bars) or 1

    def paint(area: Area) -> None:
        area.text(4, 15, "The first in rank" + ", with the base in grey" * (FAINT in colours), size=SMALL)
        axes = area.axes(left, _TOP, width, _BAR * len(bars))
        axes.barh(range(len(bars)), [size(portion) for _, portion in bars], 0.7, color=colours)
        axes.set(xlim=(0, largest), ylim=(len(bars) - 0.5, -0.5))
        axes.set_axis_off()
        for index, ((label, portion), amount) in enumerate(zip(bars, amounts, strict=True)):
            baseline = _TOP + _BAR * index + 15
            area.text(left - 8, baseline, label, left - 11, ha="right")
            area.text(left + width * size(portion) / largest + 5, baseline, amount, 130, SMALL, color=FAINT)

    return Tile(_TILE, _TOP + _BAR * len(bars) + 10, paint)


def _tables(ranking: Ranking, shown: Sequence[Candidate]) -> list[PageTable]:
    limits = {
        "met": "keeps the limits",
        "broken": "breaks a limit",
        "undecided": "may break a limit",
        None: "",
    }

    def labels(row: Row) -> Labels:
        return ((f"{row['rank']}. {row['datasets']}", joined(row["source"], limits[row["verdict"]])),)

    rows = [row for each in shown for row in each.rows.values()]
    return interval_tables(ranking.content, rows, ["Mixture"], labels)
