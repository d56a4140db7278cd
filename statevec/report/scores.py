"""The tables of the scores, which every effect is a difference of."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from statevec.analysis.findings import Measure, panel_labels
from statevec.analysis.panels import ModelVariantStep
from statevec.report.content import Content
from statevec.report.phrasing import decimals, number
from statevec.report.tables import Cell, Labels, PageTable, tables_by_probe
from statevec.study.states import INITIAL, State

Column = Mapping[tuple[ModelVariantStep, State], Cell]


def score_tables(content: Content) -> list[PageTable]:
    """The mean over seeds and its standard deviation; the datasets' own scores come first."""
    tables = []
    for own, title in ((True, "The datasets' own scores"), (False, "Probes")):
        columns = {m: _scores(content, m) for m in content.measures if content.is_own(m) == own}
        tables += tables_by_state(content, columns, "State", title)
    return tables


def tables_by_state(
    content: Content, columns: Mapping[Measure, Column], label: str, title: str = ""
) -> list[PageTable]:
    shared, order = _start_is_shared(content), {setting: at for at, setting in enumerate(content.settings)}
    keys = {key for column in columns.values() for key in column}
    lines: dict[Labels, dict[Measure, Cell]] = defaultdict(dict)
    for setting, state in sorted(keys, key=lambda key: (order[key[0]], content.results.rank(key[1]))):
        name = content.results.label(state), content.setting_name(setting, bool(state) or not shared)
        lines[name,] |= {
            m: column[setting, state] for m, column in columns.items() if (setting, state) in column
        }
    return tables_by_probe(content, [label], lines, title)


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


def _scores(content: Content, measure: Measure) -> Column:
    runs = {
        (setting, state): panel.runs_of(state)
        for setting in content.settings
        if (panel := content.leading.get(panel_labels(setting, measure)))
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
