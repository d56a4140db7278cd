"""Training in stages: one order against the other, each against mixing, and what a later stage undoes."""

from collections.abc import Collection, Iterator

import polars as pl

from statevec.analysis.across import Across, with_replicates
from statevec.analysis.inference.contrasts import Contrast, term_between
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import ContrastTable, Method, estimate, tested
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where, select, states_in
from statevec.analysis.verdicts import Margin, with_verdicts
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.study.states import INITIAL, State

OTHER_ORDER, MIXED, FIRST_STAGE = "other order", "mixed", "stage before"


def order(
    results: ResultsLike,
    *,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
    across: Across = "seed",
) -> pl.DataFrame:
    """The score of each state with stages, less that of its `reference`.

    `comparison` says what the reference is: the `other order`, the same datasets `mixed`, or the `stage
    before`, which shows what the last stage made the model forget. `where={"datasets": "a+b"}` picks a pair.
    """
    loaded, where = with_replicates(results, where, across)
    return order_table(loaded, where, method, correction, margin).rows


def order_table(
    results: Results,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
) -> ContrastTable:
    """The table of `order`, with its contrasts."""
    selection = select(results, where)
    panels = selection.panels()
    known = states_in(panels, results)
    if not (staged := [state for state in known if len(state.stages) > 1]):
        raise InputError(
            "no state with scores has stages; train some, as `design: orders` or `a then b` does"
        )
    if any(len(parts) > 1 for parts in selection.datasets):
        raise InputError("write a state as `a then b`, or a pair as `a+b`; there is no interaction of orders")
    asked = [state for (state,) in selection.datasets]
    references = [results.parse_state(text) for text in selection.references]
    found = [
        (name, state, other)
        for name, state, other in _comparisons(results, staged, known, keep=asked)
        if (not asked or any(_is_asked(state, each) for each in asked))
        and (not references or other in references)
    ]
    if not found:
        raise InputError(
            "no state with stages has a comparison that matches; train its other order, or ask for another"
        )
    contrasts = [
        Contrast(results.label(state), results.label(other), (term_between(other, state),), parts=(state,))
        for _, state, other in found
    ]
    rows = tested(results, estimate(results, panels, contrasts, method), method, correction)
    names = {(c.datasets, c.reference): name for c, (name, _, _) in zip(contrasts, found, strict=True)}
    comparison = [names[labels] for labels in rows.select("datasets", "reference").iter_rows()]
    rows.insert_column(rows.columns.index("reference") + 1, pl.Series("comparison", comparison, pl.String))
    return ContrastTable(selection.shown(with_verdicts(results, rows, margin)), contrasts)


def _is_asked(state: State, asked: State) -> bool:
    return state == asked if len(asked.stages) > 1 else asked.datasets <= state.datasets


def _comparisons(
    results: Results, staged: list[State], known: Collection[State], keep: Collection[State]
) -> Iterator[tuple[str, State, State]]:
    """Each state with those that it is set against. Two orders are compared once, from `keep` if they can."""
    lacking: dict[State, None] = {}
    compared = set()
    for state in sorted(staged, key=lambda state: state not in keep):
        others = {}
        if rearranged := _rearranged(state, results.base_state, known):
            others[OTHER_ORDER], others[MIXED] = rearranged
        others[FIRST_STAGE] = state.before_last
        for name, other in others.items():
            if other not in known:
                lacking[other] = None
            elif (other, state) not in compared:
                compared.add((state, other))
                yield name, state, other
    if lacking:
        note(f"not compared, since they have no scores: {first_few(map(results.label, lacking), most=8)}")


def _rearranged(state: State, base: State, known: Collection[State]) -> tuple[State, State] | None:
    """The state with its last two stages swapped, and with them mixed; None if they share a dataset.

    A base that is part of the earlier of the two stays there, so all three states see the same examples.
    """
    earlier, second = state.before_last, INITIAL.then(state.last)
    if not earlier.can_add(second):
        return None
    swapped = [earlier.before_last.then(state.last).then(earlier.last)]
    if first := earlier.minus(base):
        swapped.insert(0, base.plus(second).then(first.last))
    return next((each for each in swapped if each in known), swapped[0]), earlier.plus(second)
