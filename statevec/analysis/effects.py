"""States, individual effects, interactions, and the effects that persist across references."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from statevec.analysis.across import Across, with_replicates
from statevec.analysis.available_contrasts import (
    added_instead,
    effect_contrasts,
    interaction_contrasts,
    references_of,
)
from statevec.analysis.inference.contrasts import (
    Contrast,
    additions,
    measured_combinations,
    swapped_in,
    term_of,
)
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import ContrastTable, Method, estimate, tested, with_units
from statevec.analysis.opening import load_results
from statevec.analysis.overlap_rows import without_spoilt_tests
from statevec.analysis.panels import Panel, PanelLabels
from statevec.analysis.plateaus import with_plateaus
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where, select, states_in
from statevec.analysis.share_effects import share_effect_table
from statevec.analysis.verdicts import Margin, with_spill_overs, with_verdicts
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.study.states import NONE


def states(results: ResultsLike, *, where: Where | None = None) -> pl.DataFrame:
    """The state table: a row for each score of each run."""
    results = load_results(results, where=where)
    selection = select(results, where)
    if selection.references or any(len(parts) > 1 for parts in selection.datasets):
        raise InputError("a state has no reference and is no interaction; write a set as `a+b`")
    keep = [pl.col(name).is_in(labels) for name, labels in selection.labels.items() if name != "step"]
    if "step" in selection.labels:
        keep.append(pl.col("step").is_in(selection.labels["step"]) | (pl.col("datasets") == NONE))
    if selection.datasets:
        keep.append(pl.col("datasets").is_in([results.label(state) for (state,) in selection.datasets]))
    return selection.shown(with_units(results, results.scores.filter(*keep, True).drop("result", "once")))


def effects(
    results: ResultsLike,
    *,
    where: Where | None = None,
    reference: str | None = None,
    by_reference: bool = False,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
    against: str | None = None,
    across: Across = "seed",
) -> pl.DataFrame:
    """What adding each dataset does to each probe, averaged over its references unless one is chosen.

    `where={"datasets": "a+b"}` asks for the effect of a set. `against` names a dataset, or `placebo`, to
    add in its place, which takes out what any fine-tuning does. `margin` adds a verdict. `across="model"`
    takes the models as replicates, in place of the seeds.

    A dataset that was added at several amounts has a row for each, and `curve` says where it levels off.

    Where too few states differ by just one dataset, further rows have the reference `the others`. Each is
    what a dataset does as it takes a `share` of the mixture from the others, by regression.
    """
    loaded, where = with_replicates(results, where, across)
    selection, shares = select(loaded, where), ContrastTable()
    asked = selection.before_rows(where)
    if not (reference or by_reference or against):
        shares = share_effect_table(loaded, asked, method, correction, margin)
    rows = effect_table(
        loaded, asked, reference, by_reference, method, correction, margin, against, shares.contrasts
    ).rows
    return selection.shown(
        pl.concat([rows, shares.rows], how="diagonal_relaxed") if shares.contrasts else rows
    )


def effect_table(
    results: Results,
    where: Where | None = None,
    reference: str | None = None,
    by_reference: bool = False,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
    against: str | None = None,
    regressed: Sequence[Contrast] = (),
) -> ContrastTable:
    """The direct effects with their contrasts. No note misses those that are `regressed`."""
    selection = select(results, where)
    panels = selection.panels()
    known = states_in(panels, results)
    references = references_of(selection, reference, by_reference, known, default=None)
    contrasts = effect_contrasts(
        selection, known, references, against, bool(reference), [each.parts for each in regressed]
    )
    rows = tested(results, estimate(results, panels, contrasts, method), method, correction)
    if against:
        rows = rows.with_columns(against=pl.lit(results.label(added_instead(results, against))))
    rows = with_verdicts(results, with_spill_overs(results, rows, contrasts), margin)
    # Where some amounts were left out by choice, a curve could seem to level off for want of them.
    if not selection.datasets:
        rows = without_spoilt_tests(results, with_plateaus(results, panels, contrasts, rows, method))
    return ContrastTable(selection.shown(rows), contrasts)


def leading_reference(results: Results, panels: Sequence[Panel]) -> str | None:
    """The label of the base, if some dataset was added to it. A summary leads with the effects there."""
    base = results.base_state
    for grid in {panel.grid for panel in panels}:
        added = [*additions(base, grid.runs), *filter(None, (swapped_in(base, each) for each in grid.runs))]
        if base in grid.runs and any(each.size == 1 for each in added):
            return results.label(base)
    return None


def interactions(
    results: ResultsLike,
    *,
    where: Where | None = None,
    reference: str | None = None,
    by_reference: bool = False,
    order: int = 2,
    sets: bool = False,
    against_shift: bool = False,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
    across: Across = "seed",
) -> pl.DataFrame:
    """How far datasets together differ from the sum of their effects, at the initial state or the base.

    `sets` adds every interaction between two sets, and `where={"datasets": "a:b+c"}` asks for one.
    `against_shift` takes from each interaction the mean of all of them, and gives that mean as `shift`.
    """
    return interaction_table(
        *with_replicates(results, where, across),
        reference,
        by_reference,
        order,
        sets,
        against_shift,
        method,
        correction,
        margin,
    ).rows


def interaction_table(
    results: Results,
    where: Where | None = None,
    reference: str | None = None,
    by_reference: bool = False,
    order: int = 2,
    sets: bool = False,
    against_shift: bool = False,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
) -> ContrastTable:
    """The table of `interactions`, with its contrasts."""
    selection = select(results, where)
    panels = selection.panels()
    known = states_in(panels, results)
    references = references_of(selection, reference, by_reference, known, default=results.base_state)
    contrasts = interaction_contrasts(selection, known, references, order, sets, required=bool(reference))
    rows = estimate(results, panels, contrasts, method)
    if not against_shift:
        rows = with_verdicts(results, tested(results, rows, method, correction), margin)
        return ContrastTable(selection.shown(rows), contrasts)

    if method == "paper" or sets or None in references or any(len(p) != order for p in selection.datasets):
        raise InputError(
            "--against-shift compares the interactions of one order at one reference, within seeds; "
            "leave out --method paper, --sets and --reference average, and give --order"
        )
    peers = {
        at: tuple(term_of(parts, at) for parts in measured_combinations(results.portions, order, at, known))
        for at in {contrast.terms[0].reference for contrast in contrasts}
    }
    contrasts = [replace(c, less=peers[c.terms[0].reference]) for c in contrasts]
    shifted = tested(results, estimate(results, panels, contrasts, method), method, correction)
    shifted = shifted.with_columns(shift=rows["estimate"] - pl.col("estimate"))
    return ContrastTable(selection.shown(with_verdicts(results, shifted, margin)), contrasts)


def persistent(
    results: ResultsLike,
    *,
    where: Where | None = None,
    share: float = 0.7,
    method: Method = "default",
    correction: Correction = "bh",
    across: Across = "seed",
) -> pl.DataFrame:
    """The effects that are significant, with one sign, from at least `share` of their references."""
    if not 0 < share <= 1:
        raise InputError(f"--share is {share}; give a share above 0 and at most 1, such as 0.7")
    results, where = with_replicates(results, where, across)
    selection = select(results, where)
    asked = selection.before_rows(where)
    rows = effects(results, where=asked, by_reference=True, method=method, correction=correction)
    alone = rows.filter(pl.len().over("datasets", *PanelLabels._fields) == 1)
    if lone := [row["datasets"] for row in alone.iter_rows(named=True) if not results.head_of(row["probe"])]:
        note(f"one reference cannot show persistence, which leaves out {first_few(dict.fromkeys(lone))}")
    return selection.shown(persistent_among(rows, share))


def persistent_among(by_reference: pl.DataFrame, share: float) -> pl.DataFrame:
    """The persistent effects in a table of effects by reference."""
    labels = ("model", "variant", "datasets", *PanelLabels._fields[2:])
    significant = pl.col("stars") > 0
    counts = by_reference.group_by(labels, maintain_order=True).agg(
        (significant & (pl.col("estimate") > 0)).sum().alias("+"),
        (significant & (pl.col("estimate") < 0)).sum().alias("-"),
        pl.col("estimate").mean(),
        pl.col("unit", "better").first(),
        pl.col("spill_over").max(),
        references=pl.len().cast(pl.Int64),
    )
    return (
        counts.with_row_index()
        .unpivot(
            ["+", "-"],
            index=["index", *(c for c in counts.columns if c not in ("+", "-"))],
            variable_name="sign",
        )
        .with_columns(share=pl.col("value") / pl.col("references"))
        .filter(pl.col("share") >= share - 1e-12, pl.col("references") > 1)
        .sort("index", "sign")
        .select(*labels, "sign", "share", "references", "estimate", "unit", "better", "spill_over")
    )
