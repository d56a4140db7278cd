"""States, individual effects, interactions, and the effects that persist across references."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from math import comb

import polars as pl

from statevec.analysis.inference.contrasts import (
    Contrast,
    Parts,
    Term,
    measured_combinations,
    measured_pairs_of_sets,
    term_against,
    term_of,
)
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import Method, estimate, tested, with_units
from statevec.analysis.panels import Place
from statevec.analysis.results import Results, ResultsLike, load_results
from statevec.analysis.selection import Selection, Where, parse_reference, select, states_in
from statevec.analysis.verdicts import Margin, with_spill_overs, with_verdicts
from statevec.errors import InputError
from statevec.notes import first_few, note
from statevec.study.sets import AVERAGE, NONE, DatasetSet

PLACEBO = "placebo"

States = Collection[DatasetSet]
References = Sequence[DatasetSet | None]
"""None stands for the average over all references."""


def states(results: ResultsLike, *, where: Where | None = None) -> pl.DataFrame:
    """The state table: a row for each score of each run."""
    results = load_results(results)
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
) -> pl.DataFrame:
    """What adding each dataset does to each probe, averaged over its references unless one is chosen.

    `where={"datasets": "a+b"}` asks for the effect of a set. `against` names a dataset, or `placebo`, to
    add in its place, which takes out what any fine-tuning does. `margin` adds a verdict.
    """
    results = load_results(results)
    selection = select(results, where)
    panels = selection.panels()
    known = states_in(panels, results)
    references = references_of(selection, reference, by_reference, known, default=None)
    contrasts = effect_contrasts(selection, known, references, against, required=bool(reference))
    rows = tested(results, estimate(results, panels, contrasts, method), method, correction)
    if against:
        rows = rows.with_columns(against=pl.lit(results.label(_other(results, against))))
    return selection.shown(with_verdicts(with_spill_overs(results, rows), margin))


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
) -> pl.DataFrame:
    """How far datasets together differ from the sum of their effects, at the initial state or the base.

    `sets` adds every interaction between two sets, and `where={"datasets": "a:b+c"}` asks for one.
    `against_shift` takes from each interaction the mean of all of them, and gives that mean as `shift`.
    """
    results = load_results(results)
    selection = select(results, where)
    panels = selection.panels()
    known = states_in(panels, results)
    references = references_of(selection, reference, by_reference, known, default=results.base)
    contrasts = interaction_contrasts(selection, known, references, order, sets, required=bool(reference))
    rows = estimate(results, panels, contrasts, method)
    if not against_shift:
        return selection.shown(with_verdicts(tested(results, rows, method, correction), margin))

    if method == "paper" or sets or None in references or any(len(p) != order for p in selection.datasets):
        raise InputError(
            "--against-shift compares the interactions of one order at one reference, by the default method; "
            "leave out --method paper, --sets and --reference average, and give --order"
        )
    peers = {
        at: tuple(term_of(parts, at) for parts in measured_combinations(results.datasets, order, at, known))
        for at in {contrast.terms[0].reference for contrast in contrasts}
    }
    contrasts = [replace(c, less=peers[c.terms[0].reference]) for c in contrasts]
    shifted = tested(results, estimate(results, panels, contrasts), method, correction)
    shifted = shifted.with_columns(shift=rows["estimate"] - pl.col("estimate"))
    return selection.shown(with_verdicts(shifted, margin))


def persistent(
    results: ResultsLike,
    *,
    where: Where | None = None,
    share: float = 0.7,
    method: Method = "default",
    correction: Correction = "bh",
) -> pl.DataFrame:
    """The effects that are significant, with one sign, from at least `share` of their references."""
    if not 0 < share <= 1:
        raise InputError(f"--share is {share}; give a share above 0 and at most 1, such as 0.7")
    results = load_results(results)
    selection = select(results, where)
    asked = selection.before_rows(where)
    rows = effects(results, where=asked, by_reference=True, method=method, correction=correction)
    alone = rows.filter(pl.len().over("datasets", *Place._fields) == 1)
    if lone := [row["datasets"] for row in alone.iter_rows(named=True) if not results.head_of(row["probe"])]:
        note(f"one reference cannot show persistence, which leaves out {first_few(dict.fromkeys(lone))}")
    return selection.shown(persistent_among(rows, share))


def persistent_among(by_reference: pl.DataFrame, share: float = 0.7) -> pl.DataFrame:
    labels = ("model", "variant", "datasets", *Place._fields[2:])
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


def effect_contrasts(
    selection: Selection,
    known: States,
    references: References,
    against: str | None = None,
    required: bool = False,
) -> list[Contrast]:
    results = selection.results
    if any(len(parts) != 1 or not parts[0] for parts in selection.datasets):
        raise InputError("an effect is of a dataset or a set, as `a` or `a+b`; for `a:b` use `interactions`")
    other = _other(results, against) if against else frozenset()
    declared_base = results.base if results.about else frozenset()
    singles = [(frozenset({name}),) for name in results.datasets if name not in declared_base | other]
    asked = selection.datasets or singles

    def term(parts: Parts, at: DatasetSet) -> Term | None:
        return term_against(parts[0], other, at) if other.isdisjoint(at | parts[0]) else None

    contrasts = _contrasts(
        results, known, references, lambda at: asked, term, required or bool(selection.datasets)
    )
    for at in references if len(references) == 1 else [None]:
        formed = {contrast.datasets for contrast in contrasts}
        left = [p for p in asked if _label(results, p) not in formed and (at is None or term(p, at))]
        left = [parts for parts in left if at is None or parts[0].isdisjoint(at)]
        if left and at is None:
            names = first_few(_label(results, parts) for parts in left)
            difference = f"that in place of {against}" if against else "just that"
            note(f"left out: {names}, since no two states differ by {difference}")
        elif left and at is not None:
            _note_lacking(results, known, ((p, term_against(p[0], other, at)) for p in left), len(left))
    return contrasts


def interaction_contrasts(
    selection: Selection,
    known: States,
    references: References,
    order: int,
    sets: bool,
    required: bool = False,
) -> list[Contrast]:
    results = selection.results
    if order < 2 or (sets and order != 2):
        raise InputError("an interaction has an --order of 2 or more, and --sets goes with order 2 only")
    if any(len(parts) < 2 for parts in selection.datasets):
        raise InputError("an interaction is written with a colon, as `a:b` or `a:b+c`")

    def candidates(at: DatasetSet) -> list[Parts]:
        if selection.datasets:
            return selection.datasets
        if sets:
            return measured_pairs_of_sets(at, known)
        return measured_combinations(results.datasets, order, at, known)

    contrasts = _contrasts(
        results, known, references, candidates, term_of, required or bool(selection.datasets)
    )
    formed = {contrast.datasets for contrast in contrasts}
    at = references[0] if len(references) == 1 else None
    free = [
        frozenset({name}) for name in results.datasets if name not in (results.base if at is None else at)
    ]
    expected = selection.datasets or combinations(free, order)
    count = (len(selection.datasets) or comb(len(free), order)) - sum(
        bool(selection.datasets) or "+" not in label for label in formed
    )
    left = (parts for parts in expected if _label(results, parts) not in formed)
    if count > 0:
        _note_lacking(
            results, known, ((p, term_of(p, results.base if at is None else at)) for p in left), count
        )
    elif not contrasts:
        note(f"an interaction of order {order} needs {order} datasets beside the reference")
    return contrasts


def _contrasts(
    results: Results,
    known: States,
    references: References,
    candidates: Callable[[DatasetSet], Iterable[Parts]],
    term: Callable[[Parts, DatasetSet], Term | None],
    required: bool,
) -> list[Contrast]:
    """A contrast for each candidate at each reference that has all its states."""
    everywhere = [results.base, *known] if None in references else references
    terms: dict[Parts, dict[DatasetSet, Term]] = defaultdict(dict)
    lacking = []
    for at in dict.fromkeys(at for at in everywhere if at is not None):
        for parts in candidates(at):
            if at.isdisjoint(frozenset().union(*parts)) and (found := term(parts, at)):
                if found.lacks(known):
                    lacking.append((parts, found))
                else:
                    terms[parts][at] = found
    if required and not terms:
        cause = f": {_lacks(results, known, *lacking[0])}" if lacking else " from these states"
        raise InputError(
            f"what was asked for cannot be formed{cause}; train what is lacking, or ask for another"
        )
    contrasts = []
    for parts in sorted(terms, key=lambda parts: (sum(map(len, parts)), [*map(results.rank, parts)])):
        for wanted in references:
            if wanted is None:
                contrasts.append(Contrast(_label(results, parts), AVERAGE, tuple(terms[parts].values())))
            elif wanted in terms[parts]:
                contrasts.append(
                    Contrast(_label(results, parts), results.label(wanted), (terms[parts][wanted],))
                )
    return contrasts


def references_of(
    selection: Selection, reference: str | None, by_reference: bool, known: States, default: DatasetSet | None
) -> References:
    if reference and (by_reference or selection.references):
        raise InputError("--reference chooses one reference; leave out --by-reference and --where reference")
    if named := [reference] if reference else selection.references:
        return list(dict.fromkeys(parse_reference(selection.results, text) for text in named))
    return list(dict.fromkeys([selection.results.base, *known])) if by_reference else [default]


def _other(results: Results, against: str) -> DatasetSet:
    if against != PLACEBO or PLACEBO in results.datasets:
        return results.parse(against)
    if len(results.placebos) != 1:
        fix = f"name one of {first_few(results.placebos)}" if results.placebos else "name the dataset itself"
        raise InputError(f"the results have {len(results.placebos)} datasets with `shuffle_labels`; {fix}")
    return frozenset(results.placebos)


def _label(results: Results, parts: Parts) -> str:
    return ":".join(map(results.label, parts))


def _lacks(results: Results, known: States, parts: Parts, term: Term) -> str:
    missing = [f"no {results.label(state)}" for state in term.lacks(known)[:1]] or ["it is in the reference"]
    return f"{_label(results, parts)} at {results.label(term.reference)} ({missing[0]})"


def _note_lacking(results: Results, known: States, left: Iterable[tuple[Parts, Term]], count: int) -> None:
    note(f"left out: {first_few((_lacks(results, known, *pair) for pair in left), count)}")
