"""Tables with a probe to a column, and first that of the scores which every effect is a difference of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from statevec.report.content import Content, Measure, Setting, place_of
from statevec.report.drawing import evenly
from statevec.report.phrasing import decimals, joined, number
from statevec.study.states import INITIAL, State

Cell = tuple[str, str]
"""A main text and a fainter part."""
Column = Mapping[tuple[Setting, State], Cell]

MOST_ROWS = 300
MOST_COLUMNS = 9


@dataclass(frozen=True)
class PageTable:
    """A table of the page. Its first `labels` columns hold words; `rest` counts the rows left out."""

    header: list[Cell]
    rows: list[list[Cell]]
    title: str = ""
    labels: int = 1
    rest: int = 0


def score_tables(content: Content) -> list[PageTable]:
    """The mean over seeds and its standard deviation; the datasets' own scores come first."""
    tables = []
    for own, title in ((True, "The datasets' own scores"), (False, "Probes")):
        columns = {m: _scores(content, m) for m in content.measures if content.is_own(m) == own}
        tables += tables_by_probe(content, columns, "State", title)
    return tables


def tables_by_probe(
    content: Content, columns: Mapping[Measure, Column], label: str, title: str = ""
) -> list[PageTable]:
    tables = []
    shared = _start_is_shared(content)
    bands = evenly(list(columns), MOST_COLUMNS)
    for part, band in enumerate(bands, 1):
        keys = sorted(
            {key for measure in band for key in columns[measure]},
            key=lambda key: (content.settings.index(key[0]), content.results.rank(key[1])),
        )
        rows = [
            [
                (content.results.label(state), content.setting_name(setting, bool(state) or not shared)),
                *(columns[measure].get((setting, state), ("", "")) for measure in band),
            ]
            for setting, state in keys
        ]
        rows = list(map(list, dict.fromkeys(map(tuple, rows))))
        header = [(label, ""), *(heading(content, measure) for measure in band)]
        named = joined(title, f"part {part} of {len(bands)}" * (len(bands) > 1))
        tables.append(PageTable(header, rows[:MOST_ROWS], named, rest=len(rows[MOST_ROWS:])))
    return tables


def score_digits(unit: str, scores: Iterable[float]) -> int:
    largest = max(map(abs, scores))
    return 1 if unit == "points" or 10 <= largest <= 100 else decimals([largest], 500)


def _start_is_shared(content: Content) -> bool:
    """Whether all variants of a model have one initial state, which then needs only one row."""
    starts: dict[object, set[tuple[float, ...]]] = {}
    for place, panel in content.leading.items():
        if INITIAL in panel.grid.runs:
            starts.setdefault(place._replace(variant="", step=""), set()).add(tuple(panel.runs_of(INITIAL)))
    return all(len(found) == 1 for found in starts.values())


def heading(content: Content, measure: Measure) -> Cell:
    """A measure's name at the head of a column, with its details, unit and direction."""
    name, details = content.measure_parts(measure)
    unit = "" if content.unit(measure) == "points" else content.unit(measure)
    return name, joined(details, unit, "" if content.higher_is_better(measure) else "lower is better")


def _scores(content: Content, measure: Measure) -> Column:
    runs = {
        (setting, state): panel.runs_of(state)
        for setting in content.settings
        if (panel := content.leading.get(place_of(setting, measure)))
        for state in panel.grid.runs
    }
    digits = score_digits(content.unit(measure), (scores.mean() for scores in runs.values()))
    return {
        key: (
            number(scores.mean(), digits),
            f"±{number(scores.std(ddof=1), digits)}" if len(scores) > 1 else "",
        )
        for key, scores in runs.items()
    }
