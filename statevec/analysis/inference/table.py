"""The table of tests: the contrasts that were measured, their tests, and q over all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from statevec.analysis.inference.contrasts import Contrast, Term
from statevec.analysis.inference.estimates import ALPHA, Correction, Estimates
from statevec.analysis.inference.families import corrected, stars, with_aim
from statevec.analysis.inference.limits import change_limits
from statevec.analysis.inference.moderated import Prior, moderated, sharing_of
from statevec.analysis.inference.paper import paper_test
from statevec.analysis.inference.variance_pool import VariancePool, variance_pool_for
from statevec.analysis.inference.within_seed import Operators, operators_of, shared_seeds, within_seed_test
from statevec.analysis.overlap_rows import OVERLAP_COLUMNS, with_overlap_estimates, without_spoilt_tests
from statevec.analysis.panels import (
    Panel,
    PanelLabels,
    RunGrid,
    by_grid,
    describe,
    influences_of,
    panels_by_setting,
    scores_of,
)
from statevec.analysis.results import Results
from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.common.notes import first_few, note
from statevec.study.states import AVERAGE

Method = Literal["default", "paired", "paper"]

LABELS = ("model", "variant", "datasets", "reference", "step", "probe", "layer", "metric")
_NUMBERS = ("estimate", "se", "ci_low", "ci_high", "p", "df")
_NOISE = ("seed_variance", "item_variance", "product_variance", "prior_df", "cautious_p")
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(LABELS, pl.String),
        **dict.fromkeys(_NUMBERS + _NOISE, pl.Float64),
        **dict.fromkeys(("seeds", "items", "references", "contrast", "panel"), pl.Int64),
    }
)
_REASONS = {
    "one seed": "a state has one seed, so the noise of training cannot be estimated; add seeds",
    "one model": "only one model has all of their states",
    "no variance": "the runs do not vary, so there is no noise to test against",
}
_CAUTIOUS_WEIGHT = 0.5
"""A star is firm if it stays when the prior has this share of its weight."""


@dataclass(frozen=True)
class ContrastTable:
    """A table with the contrasts behind its rows, so that no reader has to take a label apart."""

    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    contrasts: Sequence[Contrast] = ()

    def contrast_of(self, row: Mapping[str, Any]) -> Contrast:
        return self._by_labels[row["datasets"], row["reference"]]

    @cached_property
    def _by_labels(self) -> dict[tuple[str, str], Contrast]:
        return {(contrast.datasets, contrast.reference): contrast for contrast in self.contrasts}


def estimate(
    results: Results,
    panels: Sequence[Panel],
    contrasts: Sequence[Contrast],
    method: Method = "default",
    pool: VariancePool | None = None,
) -> pl.DataFrame:
    """A row for each contrast in each panel that has its states, with the sources of its variance.

    The default method estimates variances with the help of `pool`, which is by default all of the results.
    Except by the paper's method, an interval stays within what the range of the scores allows.
    """
    if method not in get_args(Method):
        raise InputError(f"there is no method {method!r}; choose default, paired or paper")
    if method == "paper" and results.replicates == "model":
        raise InputError("the paper's test cannot pair states by model; leave out --method paper or --across")
    pool = (pool or variance_pool_for(results, panels)) if method == "default" else None
    parts = [_SCHEMA.to_frame()]
    numbers = {panel: number for number, panel in enumerate(panels)}
    gaps: dict[str, list[Panel]] = defaultdict(list)
    for grid, group in by_grid(panels).items():
        measured, lacking = _measured(results, grid, contrasts)
        if lacking:
            # A dataset's own score exists only in the states that have its head; that is no gap.
            gaps[first_few(lacking)] += [
                p for p in group if not results.head_of(p.place.probe) and _has_trained_state(p)
            ]
        if not measured:
            continue
        sources: list[Floats] = []
        if method == "paper":
            found = paper_test(grid, list(measured.values()), scores_of(group))
        else:
            found, sources = _across_seeds(results, group, list(measured.values()), pool)
        ends = np.array([found.estimate - found.half_width, found.estimate + found.half_width])
        if method != "paper":
            ends = np.clip(ends, *change_limits(results, group, list(measured.values()), ends))
        parts.append(_rows(measured, {numbers[panel]: panel.place for panel in group}, found, ends, sources))
    for lacking_text, some in gaps.items():
        if some:
            note(f"left out{describe(some, panels)}: {lacking_text}")

    settings = [panel.place.setting for panel in panels]
    setting = pl.Series(np.cumsum([a != b for a, b in zip(settings, [None, *settings], strict=False)]))
    rows = pl.concat(parts)
    rows = rows.sort(setting.gather(rows["panel"]), "contrast", "panel").drop("contrast", "panel")
    plain: Method = "paper" if method == "paper" else "paired"
    return with_overlap_estimates(results, rows, panels, partial(estimate, contrasts=contrasts, method=plain))


def tested(results: Results, rows: pl.DataFrame, method: Method, correction: Correction) -> pl.DataFrame:
    """The rows with q, stars, each metric's unit and direction, and the reason where there is no p."""
    rows = with_aim(results, with_units(results, without_spoilt_tests(results, rows)))
    rows = rows.with_columns(q=corrected(rows, "p", correction))
    alone = pl.lit(f"one {results.replicates}")
    untested = pl.col("p").is_null()
    cause = pl.when(untested).then(pl.when(pl.col("seeds") == 1).then(alone).otherwise(pl.lit("no variance")))
    rows = rows.with_columns(
        stars=stars("p" if method == "paper" else "q"),
        note=pl.coalesce("note", cause) if "note" in rows.columns else cause,
    )
    # That a probe is spoilt was said when the results were opened.
    explained = untested & pl.col("note").is_in(list(_REASONS))
    for reason, count in rows.filter(explained)["note"].value_counts().sort("note").iter_rows():
        fix = ", or give --across model" * (reason == "one seed" and results.scores["model"].n_unique() > 1)
        if reason == "one seed" and rows.filter(note=reason)["items"].sum():
            fix += ". `statevec compare RESULTS STATE STATE` tests two checkpoints over their items"
        note(f"{count:,} of {len(rows):,} estimates have no interval and no p: {_REASONS[reason]}{fix}")
    without = rows.filter(pl.col("items") == 0, pl.col("p").is_not_null())["probe"].unique(
        maintain_order=True
    )
    if method != "paper" and len(without):
        lacking = f"no test items are stored for {first_few(without)}"
        note(
            f"{lacking if results.items else 'a state table has no test items'}, so the intervals count the "
            f"noise of {results.replicates}s only: they hold for these test sets, and may be too narrow for "
            "others like them"
        )
    if method == "default":
        firm = pl.lit(corrected(rows, "cautious_p", correction) < ALPHA)
        rows = rows.with_columns(firm=pl.when(pl.col("stars") > 0).then(firm))
    counts = ("df", "seeds", "items", "references")
    added = (name for name in ("aim", "firm", *OVERLAP_COLUMNS) if name in rows.columns)
    return rows.select(*LABELS, *_NUMBERS[:-1], "q", "stars", *counts, "unit", "better", "note", *added)


def with_units(results: Results, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with their metric's `unit`, and whether higher or lower is `better`."""
    units = {name: metric.unit or None for name, metric in results.metrics.items()}
    better = {name: "higher" if m.higher_is_better else "lower" for name, m in results.metrics.items()}
    return rows.with_columns(
        unit=pl.col("metric").replace_strict(units, return_dtype=pl.String),
        better=pl.col("metric").replace_strict(better, return_dtype=pl.String),
    )


def _has_trained_state(panel: Panel) -> bool:
    return any(panel.grid.runs)


def _measured(
    results: Results, grid: RunGrid, contrasts: Sequence[Contrast]
) -> tuple[dict[int, Contrast], list[str]]:
    """The contrasts whose states this grid has, by their number, and a phrase for all that is left out."""
    measured, lacking = {}, []
    for number, contrast in enumerate(contrasts):
        terms = {term: _lacking(results, grid, term) for term in contrast.terms}
        lone = {t for t, gap in terms.items() if not gap and not _has_replicates(results, grid, t)}
        if contrast.reference == AVERAGE and any(not gap and t not in lone for t, gap in terms.items()):
            # One unrepeated reference would leave the whole average without a test.
            terms |= dict.fromkeys(lone, f"one {results.replicates}")
        lacking += [
            f"{contrast.datasets} at {results.label(t.reference)} ({gap})" for t, gap in terms.items() if gap
        ]
        if kept := tuple(term for term, gap in terms.items() if not gap):
            less = tuple(term for term in contrast.less if not _lacking(results, grid, term))
            measured[number] = replace(contrast, terms=kept, less=less)
    return measured, lacking


def _lacking(results: Results, grid: RunGrid, term: Term) -> str:
    """What the grid lacks for this term, or the empty string if it lacks nothing."""
    if lacks := term.lacks(grid.runs):
        return f"no {results.label(lacks[0])}"
    return "no model in common" if results.replicates == "model" and not shared_seeds(term, grid) else ""


def _has_replicates(results: Results, grid: RunGrid, term: Term) -> bool:
    if results.replicates == "model":
        return len(shared_seeds(term, grid)) > 1
    return all(len(grid.seeds(state)) != 1 for state, _ in term.corners)


def _across_seeds(
    results: Results, panels: Sequence[Panel], contrasts: Sequence[Contrast], pool: VariancePool | None
) -> tuple[Estimates, list[Floats]]:
    """The paired test of panels with one grid, or with `pool` the default; and the `_NOISE` columns."""
    # Models differ by far more than datasets move them, so a state is never set against other models' scores.
    maps = operators_of(panels[0].grid, contrasts, always_paired=results.replicates == "model")
    paired, noise = within_seed_test(maps, scores_of(panels), influences_of(results, panels))
    prior = _prior(panels, maps, pool)
    found, cautious = moderated(paired, noise, prior), moderated(paired, noise, prior, _CAUTIOUS_WEIGHT)
    # Finding a p is slow, and only those that could earn a star need finding again.
    near = (found.p < ALPHA) & (prior.df > 0)
    cautious_p = np.where(near, replace(cautious, se=np.where(near, cautious.se, np.nan)).p, found.p)
    return found, [noise.seeds, noise.items, noise.product, prior.df, cautious_p]


def _prior(panels: Sequence[Panel], maps: Operators, pool: VariancePool | None) -> Prior:
    """The prior of each contrast in panels with one grid, each from its own setting. Its weight may be 0."""
    parts = np.zeros((3, len(maps.seeds), len(panels)))
    if pool and (sharing := sharing_of(panels[0].grid, maps, pool.mark)):
        column = {panel: number for number, panel in enumerate(panels)}
        for shown in panels_by_setting(panels).values():
            prior, own = sharing.prior(*pool.scores_with(shown)), [column[panel] for panel in shown]
            parts[:, :, own] = np.stack([prior.variance, prior.df, prior.own_df])[:, :, : len(own)]
    return Prior(*parts)


def _rows(
    contrasts: dict[int, Contrast],
    places: dict[int, PanelLabels],
    found: Estimates,
    ends: Floats,
    sources: list[Floats],
) -> pl.DataFrame:
    numbers = [found.estimate, found.se, *ends, found.p, found.df]
    numbers += sources or [np.full_like(found.se, np.nan)] * len(_NOISE)
    by_contrast = pl.DataFrame(
        [(number, c.datasets, c.reference, len(c.terms)) for number, c in contrasts.items()],
        ["contrast", "datasets", "reference", "references"],
        orient="row",
    ).with_columns(seeds=found.seeds)
    by_panel = pl.DataFrame(list(places.values()), PanelLabels._fields, orient="row").with_columns(
        panel=pl.Series(list(places)), items=found.items
    )
    columns = zip(_NUMBERS + _NOISE, numbers, strict=True)
    rows = by_contrast.join(by_panel, how="cross", maintain_order="left_right")
    rows = rows.with_columns(pl.Series(name, values.ravel(), nan_to_null=True) for name, values in columns)
    return rows.select(_SCHEMA.names())
