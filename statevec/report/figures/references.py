"""One dataset's effect from each of its references, with a column for each probe."""

from collections import defaultdict
from functools import partial
from operator import itemgetter

from statevec.analysis.findings import Row, measure_of, setting_of
from statevec.analysis.panels import ModelVariantStep
from statevec.report.content import Content
from statevec.report.figures.drawing import Figure
from statevec.report.figures.forest import forest
from statevec.report.phrasing import count, joined
from statevec.report.tables import interval_tables

_MOST_REFERENCES = 40


def reference_figures(content: Content) -> list[Figure]:
    groups: dict[tuple[str, ModelVariantStep], list[Row]] = defaultdict(list)
    for row in [*content.average_effects, *content.by_reference]:
        if not content.is_own(measure_of(row)):
            groups[row["datasets"], setting_of(row)].append(row)
    figures = []
    for (dataset, setting), rows in groups.items():
        if any(row["references"] > 1 for row in rows):
            references = list(dict.fromkeys(row["reference"] for row in rows))
            caption = joined(f"Adding {dataset} to each state", content.setting_name(setting))
            if hidden := len(references[_MOST_REFERENCES + 1 :]):
                caption += f" (the average also counts {count(hidden, 'reference')} not shown)"
            shown = [row for row in rows if row["reference"] in references[: _MOST_REFERENCES + 1]]
            figures.append(
                Figure(
                    "references",
                    joined(dataset, content.setting_name(setting)),
                    caption,
                    partial(forest, content, shown, itemgetter("reference")),
                    partial(
                        interval_tables, content, rows, ["Added to"], lambda row: ((row["reference"], ""),)
                    ),
                )
            )
    return figures
