"""The report's figures and tables, by section. A section that the results cannot fill is left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from statevec.analysis.findings import Row, measure_of, setting_of, significant
from statevec.report.content import Content
from statevec.report.decodability import MEANINGS, drop_summary, drop_tables
from statevec.report.figures.amounts import amount_figures
from statevec.report.figures.curves import curve_figures
from statevec.report.figures.drawing import Figure
from statevec.report.figures.heat_map import heat_maps
from statevec.report.figures.intervals import interval_figures
from statevec.report.figures.mixture import mixture_figure
from statevec.report.figures.planes import plane_figures
from statevec.report.figures.references import reference_figures
from statevec.report.figures.search import search_figure
from statevec.report.figures.spread import spread_figures
from statevec.report.figures.stages import stage_figures
from statevec.report.forecasts import MOST_MIXTURES, forecast_tables, untrained_mixtures
from statevec.report.phrasing import percent, persistence
from statevec.report.scores import score_tables
from statevec.report.significance import AT_THE_OTHERS_EXPENSE, star_key, summary_with_earlier
from statevec.report.tables import MOST_ROWS, Labels, PageTable, interval_tables

MOST_FIGURES = 60
"""Of one kind. Each is drawn into the file, and a study may have a thousand variants."""
_MOST_PLANES = 6
_MOST_OWN_SCORES = 10


@dataclass(frozen=True)
class Section:
    """A part of the report: a heading, a paragraph on how to read it, and its figures and tables."""

    id: str
    heading: str
    text: str
    figures: Sequence[Figure] = ()
    tables: Sequence[PageTable] = ()

    @property
    def most_shown(self) -> int:
        """The figures of one kind that the page holds."""
        return _MOST_PLANES if self.id == "planes" else MOST_FIGURES

    @property
    def galleries(self) -> list[list[Figure]]:
        """Of the figures of one kind, a reader sees one at a time."""
        kinds = dict.fromkeys(figure.kind for figure in self.figures)
        return [[figure for figure in self.figures if figure.kind == kind] for kind in kinds]


def sections(content: Content, probes: Sequence[str] = ()) -> list[Section]:
    """`probes` are the two on which the arrows and parallelograms are drawn."""
    before = [
        _search(content),
        _mixture(content),
        _effects(content),
        _share_effects(content),
        _amounts(content),
        _orders(content),
        _interactions(content),
        _references(content),
    ]
    after = [_curves(content), _decodability(content), _forecasts(content), _scores(content)]
    # A study of one dataset is about its curves.
    if len(content.results.datasets) < 2:
        before, after = before + after[:2], after[2:]
    return [each for each in (*before, _planes(content, probes), *after) if each.figures or each.tables]


def _search(content: Content) -> Section:
    text = (
        "While the search explores, each mixture has one run, so the best so far is partly luck. The runs "
        "under new seeds are free of that, and only they can prove a mixture. A whisker is the "
        "decision's own interval."
    )
    searched = (each for each in content.decisions.values() if each.ranking)
    figures = [search_figure(content, d, d.search) for d in searched if d.search and d.search.rounds]
    return Section("search", "The search", text, figures[-1:])


def _mixture(content: Content) -> Section:
    text = (
        "The first states of the decision's ranking, each with its change on the aim's probes. The intervals "
        "allow for the luck of picking the best, and a dashed line is a limit."
    )
    decisions = (each for each in content.decisions.values() if each.state and each.aim and each.aim.improve)
    return Section("mixture", "The ranking", text, [mixture_figure(content, each) for each in decisions])


def _effects(content: Content) -> Section:
    text = f"The change in each score when a dataset is added to {content.reference or 'training'}"
    caption = f"Effects of adding each dataset to {content.reference or 'training'}"
    averaged = "Effects of adding each dataset, averaged over its references"
    if any(row["references"] > 1 for row in content.effects):
        text += ", averaged over its references: the states that it was added to"
        caption = averaged
    if any(content.is_own(measure_of(row)) for row in content.effects):
        text += ". A dataset's own score is compared only among the states that train on it"
    lines = (row for each in content.decisions.values() for own in each.datasets for row in own.effects)
    figures = interval_figures(content, lines, "intervals", caption)
    figures += heat_maps(content, content.effects, "effects", caption)
    if content.reference and any(row["references"] > 1 for row in content.average_effects):
        text += ". “Averaged over references” also counts adding it to the other states, and may differ"
        figures += heat_maps(
            content, content.average_effects, "effects", averaged, "averaged over references"
        )
    if content.aimed and any(figure.kind == "intervals" for figure in figures):
        text += ". On the aim's probes the intervals are the ranking's, so the heat map may differ from them"
    counted = summary_with_earlier(content, "effect", content.effects, content.all_effects)
    return Section("effects", "Effects", f"{text}. {counted} {star_key(content, content.effects)}", figures)


def _share_effects(content: Content) -> Section:
    rows = [
        row | {"datasets": f"{row['datasets']} ({percent(row['share'])})"} for row in content.share_effects
    ]
    caption = "The change for each share, in brackets, that a dataset takes from the others"
    figures = interval_figures(content, rows, "share intervals", caption)
    # The datasets' own scores grow with the square of their number.
    few = len(content.results.datasets) <= _MOST_OWN_SCORES
    shown = [r for r in rows if few or measure_of(r) in content.aimed or not content.is_own(measure_of(r))]
    figures += heat_maps(content, shown, "share effects", caption)
    counted = summary_with_earlier(content, "effect", rows, content.all_share_effects)
    text = f"{AT_THE_OTHERS_EXPENSE} {counted} {star_key(content, rows)}"
    text += " “statevec effects” also has the datasets' own scores." * (len(shown) < len(rows))
    return Section("shares", "At the others' expense", text, figures)


def _amounts(content: Content) -> Section:
    text = (
        "Each dataset's effect at each amount, with its 95% interval. A curve “levels off” where the "
        "intervals put every larger amount within a fifth of its largest sure effect, and is “still moving” "
        "where a larger amount differs by more. “Undecided” is no plateau: the intervals are too wide to "
        "tell."
    )
    return Section("amounts", "Amounts", text, amount_figures(content))


def _orders(content: Content) -> Section:
    counted = summary_with_earlier(content, "stage comparison", content.orders, content.all_orders)
    text = (
        "The figure follows each order from stage to stage, with whiskers over the range of the seeds. "
        "The table gives each state with stages less the other order, the same datasets mixed, and the stage "
        "before, with 95% intervals. Against the stage before, a change for the worse is what the last stage "
        f"made the model forget. {counted}"
    )

    def labels(row: Row) -> Labels:
        return (row["datasets"], content.setting_name(setting_of(row))), (row["reference"], row["comparison"])

    tables = interval_tables(content, content.orders, ["State", "Less"], labels, MOST_ROWS)
    return Section("order", "Order", text, stage_figures(content), tables)


def _interactions(content: Content) -> Section:
    counted = summary_with_earlier(content, "interaction", content.interactions, content.all_interactions)
    text = f"How far two datasets together differ from the sum of their effects. {counted} "
    text += star_key(content, content.interactions)
    if rows := content.interactions_less_shift:
        text += (
            " A column of one colour is a shift that all pairs share, as when any first dataset moves a "
            "score and a second does not move it again. “Less the mean of all pairs” leaves what is "
            f"particular to a pair (significant there: {sum(map(significant, rows)):,} of {len(rows):,})."
        )
    on_top = f" on top of {content.reference}" * bool(content.reference)
    caption = f"Interactions{on_top}: each pair less the sum of its two effects"
    figures = heat_maps(content, content.interactions, "interactions", caption)
    shifted = f"Interactions{on_top}, each less the mean interaction of all pairs"
    figures += heat_maps(content, rows, "interactions", shifted, "less the mean of all pairs")
    return Section("interactions", "Interactions", text, figures)


def _references(content: Content) -> Section:
    text = (
        "The dataset's effect when it is added to each state on the left, with 95% intervals. Filled marks "
        "are significant. Where intervals lie apart, the effect depends on the rest of the mix."
    )
    rows = [
        [
            (row["datasets"], content.setting_name(setting_of(row))),
            (content.measure_name(measure_of(row)), ""),
            *((words, "") for words in persistence(row)),
        ]
        for row in content.persistent
    ]
    header = [(title, "") for title in ("Persistent effect of", "On", "Direction", "References")]
    table = PageTable(header, rows[:MOST_ROWS], "Persistent effects", 2, len(rows[MOST_ROWS:]))
    tables = [table] if rows else []
    return Section("references", "One dataset in each mixture", text, reference_figures(content), tables)


def _planes(content: Content, probes: Sequence[str]) -> Section:
    text = (
        "Small marks are seeds and large ones their means. An effect is the arrow from one state to another. "
        "An interaction is the gap between where two effects would end if they added up, the open corner of "
        "the parallelogram, and where the mixture really is. The clearest cases come first, each on its two "
        "clearest probes, so they are not typical; --probes chooses the two."
    )
    return Section("planes", "Two probes at a time", text, plane_figures(content, probes))


def _curves(content: Content) -> Section:
    text = (
        "Each mark is a mean over seeds, and its whisker runs from the lowest seed to the highest. The "
        "measured points are spaced evenly, and every probe has its own vertical scale."
    )
    return Section("curves", "Curves", text, curve_figures(content))


def _decodability(content: Content) -> Section:
    start = content.results.label(content.results.base_state)
    text = (
        f"A lower score may mean only that information has become harder to read. Each state is set against "
        f"{start} under three probes: the ordinary one on an eighth of its data, the ordinary one, and the "
        "strongest that was tried; ± is the 95% interval. "
        + " ".join(
            f"{verdict.capitalize()}: {text[0].lower()}{text[1:]}" for verdict, text in MEANINGS.items()
        )
        + " A small presence p shows that the information is there; a large one cannot show that it is gone."
    )
    text = f"{drop_summary(content)} {text}" if content.decodability else text
    return Section("decodability", "Decodability", text, tables=drop_tables(content))


def _forecasts(content: Content) -> Section:
    text = (
        f"The scores expected of mixtures that were not trained (the first {MOST_MIXTURES} at most), ± a 95% "
        "interval for the mean that these seeds would give. “statevec predict” forecasts any other, and "
        "“statevec recommend” ranks them all."
    )
    if not untrained_mixtures(content):
        text = (
            "“statevec predict” forecasts any amounts, and “statevec recommend” searches them for an aim. "
            "The table gives the forecast's typical error (RMSE) on trained mixtures that were held out."
        )
    return Section("forecasts", "Forecasts", text, tables=forecast_tables(content))


def _scores(content: Content) -> Section:
    text = (
        f"Each state's mean over {content.results.replicates}s, ± their standard deviation. “none” is the "
        "model before fine-tuning."
    )
    figures = [] if content.effects else spread_figures(content)
    return Section("scores", "Scores", text, figures, score_tables(content))
