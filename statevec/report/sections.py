"""The report's figures, by section. A section that the results cannot fill is left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from statevec.report.content import Content, measure_of, significant
from statevec.report.drawing import Figure
from statevec.report.figures.curves import curve_figures
from statevec.report.figures.heat_map import heat_maps
from statevec.report.figures.references import reference_figures
from statevec.report.scores import Table

MOST_FIGURES = 60
"""In one section. Each is drawn into the file, and a study may have a thousand variants."""


@dataclass(frozen=True)
class Section:
    id: str
    heading: str
    text: str
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()


def contrast_sections(content: Content) -> list[Section]:
    level = "p" if content.method == "paper" else "q"
    stars = (
        f"Bold is significant: * {level} < 0.05, ** < 0.01, *** < 0.001. Point at a cell for its interval."
    )
    if all(row["p"] is None for row in content.effects):
        stars = "None of these estimates could be tested."
    averaged = any(row["references"] > 1 for row in content.effects)
    own = any(content.is_own(measure_of(row)) for row in content.effects)
    sections = [
        Section(
            "effects",
            "Effects",
            "The change in each score when a dataset is added to training"
            + ", averaged over its references: the states that it was added to" * averaged
            + ". A dataset's own score is compared only among states that train on it" * own
            + f". {stars}",
            heat_maps(content, content.effects, "effects"),
        ),
        Section(
            "interactions",
            "Interactions",
            f"How far two datasets together differ from the sum of their effects. {stars}{_shift(content)}",
            heat_maps(content, content.interactions, "interactions")
            + heat_maps(
                content, content.interactions_less_shift, "interactions", "less the mean of all pairs"
            ),
        ),
        Section(
            "references",
            "One dataset across its references",
            "The dataset's effect when it is added to each state on the left, with 95% intervals. Filled "
            "marks are significant. Where intervals lie apart, the effect depends on the rest of the mix.",
            reference_figures(content),
        ),
    ]
    return [section for section in sections if section.figures]


def score_sections(content: Content) -> list[Section]:
    sections = [
        Section(
            "curves",
            "Curves",
            "Each mark is a mean over seeds, and its whisker runs from the lowest seed to the highest. The "
            "measured points are spaced evenly, and every panel has its own vertical scale.",
            curve_figures(content),
        ),
    ]
    return [section for section in sections if section.figures or section.tables]


def _shift(content: Content) -> str:
    if not (rows := content.interactions_less_shift):
        return ""
    return (
        " A column of one colour is a shift that all pairs share, as when any first dataset moves a score "
        "and a second does not move it again. “Less the mean of all pairs” leaves what is particular to a "
        f"pair (significant there: {sum(map(significant, rows)):,} of {len(rows):,})."
    )
