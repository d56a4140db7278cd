"""Each dataset's effect on each probe, as a mark with its interval and its number."""

from collections.abc import Sequence
from functools import partial

from statevec.report.content import Content, Row, by_setting, improves, measure_of, significant
from statevec.report.figures.drawing import LIMIT, Figure, Tile, legend
from statevec.report.figures.forest import MARKS, forest
from statevec.report.phrasing import joined


def interval_figures(content: Content, caption: str) -> list[Figure]:
    """A figure for each model and variant. The heat map's table has the same numbers, so these have none."""
    aimed = content.aim.probes if content.aim else ()
    probed = (row for row in content.effects if row["probe"] in aimed or not content.is_own(measure_of(row)))
    figures = []
    for setting, rows in by_setting(probed).items():
        name, tested = content.setting_name(setting), any(row["ci_low"] is not None for row in rows)
        said = joined(caption, "with 95% intervals" * tested) + f": {name}" * bool(name)
        figures.append(Figure("intervals", name, said, partial(_tiles, content, rows)))
    return figures


def _tiles(content: Content, rows: Sequence[Row]) -> list[Tile]:
    cells = {(row["datasets"], measure_of(row)): row for row in rows}
    labels, present = list(dict.fromkeys(label for label, _ in cells)), {measure for _, measure in cells}
    columns = {m: [cells.get((label, m)) for label in labels] for m in content.measures if m in present}
    used = {("better" if improves(row) else "worse") if significant(row) else "unclear" for row in rows}
    entries = [(name, look) for name, look in MARKS.items() if name in used]
    entries += [("the aim's limit", LIMIT)] * (not present.isdisjoint(content.limits))
    return [*forest(content, labels, columns, significant, content.limits, numbered=True), legend(entries)]
