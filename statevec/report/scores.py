"""The states' own scores, which every effect is a difference of."""

from dataclasses import dataclass

from statevec.report.content import Content, Measure, Setting, place_of
from statevec.report.figures.heat_map import evenly
from statevec.report.words import decimals, joined, number
from statevec.study.sets import DatasetSet

_MOST_ROWS = 300
_MOST_COLUMNS = 9


@dataclass(frozen=True)
class Table:
    """A heading or a cell is its main text and a fainter part. The first `labels` columns are words."""

    header: list[tuple[str, str]]
    rows: list[list[tuple[str, str]]]
    labels: int = 1
    rest: int = 0


def score_tables(content: Content) -> list[Table]:
    """The mean over seeds and its standard deviation; the datasets' own scores come first."""
    tables = []
    for own in (True, False):
        for band in evenly([m for m in content.measures if content.is_own(m) == own], _MOST_COLUMNS):
            columns = [_column(content, measure) for measure in band]
            keys = sorted(
                {key for column in columns for key in column},
                key=lambda key: (content.settings.index(key[0]), content.results.rank(key[1])),
            )
            rows = [
                [
                    (content.results.label(key[1]), content.setting_name(key[0])),
                    *(c.get(key, ("", "")) for c in columns),
                ]
                for key in keys[:_MOST_ROWS]
            ]
            header = [("State", ""), *(_heading(content, measure) for measure in band)]
            tables.append(Table(header, rows, rest=len(keys) - len(rows)))
    return tables


def _heading(content: Content, measure: Measure) -> tuple[str, str]:
    name, details = content.measure_parts(measure)
    unit = "" if content.unit(measure) == "points" else content.unit(measure)
    return name, joined(details, unit, "" if content.higher_is_better(measure) else "lower is better")


def _column(content: Content, measure: Measure) -> dict[tuple[Setting, DatasetSet], tuple[str, str]]:
    runs = {
        (setting, state): panel.runs_of(state)
        for setting in content.settings
        if (panel := content.leading.get(place_of(setting, measure)))
        for state in panel.layout.runs
    }
    largest = max(abs(scores).max() for scores in runs.values())
    digits = 1 if content.unit(measure) == "points" or 10 <= largest <= 100 else decimals([largest], 500)
    return {
        key: (
            number(scores.mean(), digits),
            f"±{number(scores.std(ddof=1), digits)}" if len(scores) > 1 else "",
        )
        for key, scores in runs.items()
    }
