"""Two states, variants, steps, models or layers, side by side."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from statevec.analysis.across import Across, with_replicates
from statevec.analysis.available_contrasts import effect_contrasts
from statevec.analysis.inference.checkpoints import with_item_intervals
from statevec.analysis.inference.contrasts import Contrast, Term, term_between, term_of
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import Method, estimate, tested
from statevec.analysis.inference.variance_pool import VariancePool, pool_panels
from statevec.analysis.panels import Panel, labels_of, panel_of
from statevec.analysis.results import Results, ResultsLike, spelt
from statevec.analysis.selection import Selection, Where, parse_reference, select, states_in
from statevec.analysis.verdicts import Margin, with_verdicts
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.data.tables.table import fold
from statevec.study.states import INITIAL, State

COMPARABLE = ("variant", "step", "model", "layer")


def compare(
    results: ResultsLike,
    first: str,
    second: str,
    *,
    by: str | None = None,
    effects: bool = False,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
    across: Across = "seed",
) -> pl.DataFrame:
    """Each state's score under `second`, less its score under `first`.

    `by` is the column that they are labels of; in the table it holds `second`, and `reference` holds `first`.
    With `effects`, each dataset's average effect is compared, and `agreement` says where the two agree.
    Two states may be compared too. Where each side has one run, the interval is over test items alone, and
    `note` says that it holds for those checkpoints only.
    """
    results, where = with_replicates(results, where, across)
    if by == "datasets" or (by is None and _are_states(results, str(first), str(second))):
        if effects:
            raise InputError("--effects compares two variants, steps, models or layers, and not two states")
        return _compare_states(select(results, where), first, second, method, correction, margin)
    by = by or column_of(results, str(first), str(second))
    if by not in COMPARABLE:
        raise InputError(f"there is no comparing by {by!r}; choose from {', '.join(COMPARABLE)}, datasets")
    first, second = (spelt(str(label), labels_of(results, by), by) for label in (first, second))
    selection = select(results, where)
    if first == second or by in selection.labels:
        raise InputError(f"give two different labels of {by}, and no --where on it")
    selection = replace(selection, labels={**selection.labels, by: [first, second]})

    # The second side's states are marked as if by one more dataset. A difference is then that dataset's
    # effect, and a difference of effects is its interaction.
    mark = State.of([f"{by}:{second}"])
    sides = _matched_with_note(selection.panels(), by, first, second)
    panels = [_joined(left, right, mark) for left, right in sides]
    known = states_in([panel for pair in sides for panel in pair], results)
    if effects:
        references = [parse_reference(results, text) for text in selection.references] or [None]
        if len(references) > 1:
            raise InputError("effects are compared at one reference; give one --where reference")
        plain = effect_contrasts(selection, known, references)
        contrasts = [
            replace(c, terms=tuple(_difference_between_sides(term, mark) for term in c.terms)) for c in plain
        ]
    else:
        if selection.references or any(len(parts) > 1 for parts in selection.datasets):
            raise InputError(
                "states are compared without a reference; write a set as `a+b`, or add --effects"
            )
        shared_start = all(_shares_initial_state(panel, mark) for panel in panels)
        asked = [state for (state,) in selection.datasets] or [s for s in known if s or not shared_start]
        contrasts = [Contrast(results.label(s), first, (term_of((mark,), s),), parts=(s,)) for s in asked]
    matched = _matching_panels(pool_panels(results, **{by: [first, second]}), by, first, second)
    pool = VariancePool([_joined(left, right, mark) for left, right in matched], mark)
    rows = estimate(results, panels, contrasts, method, pool)
    rows = tested(
        results,
        rows if effects else _with_checkpoint_intervals(results, rows, panels, contrasts, method),
        method,
        correction,
    )
    if effects:
        rows = _with_agreement(results, rows, sides, plain, method, correction)
    return selection.shown(with_verdicts(results, rows.with_columns(reference=pl.lit(first)), margin))


def _are_states(results: Results, first: str, second: str) -> bool:
    """Whether both name measured states, and are not also two labels of one column."""
    if _columns_with(results, first, second):
        return False
    try:
        return all(results.parse_state(text) in results.states.values() for text in (first, second))
    except InputError:
        return False


def _compare_states(
    selection: Selection,
    first: str,
    second: str,
    method: Method,
    correction: Correction,
    margin: Margin | None,
) -> pl.DataFrame:
    """The second state's scores less the first's."""
    results, panels = selection.results, selection.panels()
    before, after = map(results.parse_state, (first, second))
    if before == after or selection.datasets or selection.references:
        raise InputError("give two different states, and no --where on datasets or reference")
    term = term_between(before, after)
    contrasts = [Contrast(results.label(after), results.label(before), (term,), parts=(after,))]
    rows = _with_checkpoint_intervals(
        results, estimate(results, panels, contrasts, method), panels, contrasts, method
    )
    if rows.is_empty():
        raise InputError(f"{first!r} and {second!r} have no probe in common, so there is nothing to compare")
    return selection.shown(with_verdicts(results, tested(results, rows, method, correction), margin))


def _with_checkpoint_intervals(
    results: Results,
    rows: pl.DataFrame,
    panels: Sequence[Panel],
    contrasts: Sequence[Contrast],
    method: Method,
) -> pl.DataFrame:
    """The rows with intervals for single runs, where those are checkpoints' own scores with their items."""
    if method == "paper" or results.replicates == "model" or results.derived_from:
        return rows
    return with_item_intervals(results, rows, panels, contrasts)


def _columns_with(results: Results, first: str, second: str) -> list[str]:
    return [
        name for name in COMPARABLE if {fold(first), fold(second)} <= set(map(fold, labels_of(results, name)))
    ]


def column_of(results: Results, first: str, second: str) -> str:
    labels = {name: labels_of(results, name) for name in COMPARABLE}
    fitting = _columns_with(results, first, second)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"{first!r} and {second!r} could be of {' or '.join(fitting)}; choose with --by")
    choices = "; ".join(f"{name}: {first_few(known)}" for name, known in labels.items() if len(known) > 1)
    raise InputError(
        f"{first!r} and {second!r} are not two variants, steps, models or layers of these results "
        f"({choices or 'they have only one of each'})"
    )


def _matching_panels(panels: list[Panel], by: str, first: str, second: str) -> list[tuple[Panel, Panel]]:
    """The pairs of panels that differ only in being under `first` and under `second`."""
    by_place = {panel.place: panel for panel in panels}
    return [
        (by_place[twin], panel)
        for panel in panels
        if getattr(panel.place, by) == second and (twin := panel.place._replace(**{by: first})) in by_place
    ]


def _matched_with_note(panels: list[Panel], by: str, first: str, second: str) -> list[tuple[Panel, Panel]]:
    """The matching pairs among these panels, with a note on the panels that have no match."""
    pairs = _matching_panels(panels, by, first, second)
    if not pairs:
        raise InputError(f"{first!r} and {second!r} have no probe in common, so there is nothing to compare")
    paired = {panel for pair in pairs for panel in pair}
    shown = {(name, getattr(panel.place, name)) for panel in paired for name in COMPARABLE}
    if alone := dict.fromkeys(_name_unmatched(panel, by, shown) for panel in panels if panel not in paired):
        note(f"left out: {first_few(alone)}")
    return pairs


def _name_unmatched(panel: Panel, by: str, shown: set[tuple[str, str]]) -> str:
    """A name for a panel without a match: a label that the table lacks altogether, or else the probe."""
    labels = [(name, getattr(panel.place, name)) for name in COMPARABLE if name != "layer"]
    apart = [f"{name} {label}" for name, label in labels if (name, label) not in shown]
    return f"{' '.join(apart) or panel.place.probe} ({getattr(panel.place, by)} only)"


def _joined(left: Panel, right: Panel, mark: State) -> Panel:
    """One panel with the runs of both sides, where `mark` is added to the states of the second."""
    marked = [(right.place.layer, m._replace(state=m.state.plus(mark))) for m in right.measurements]
    return panel_of(right.place, [*((left.place.layer, m) for m in left.measurements), *marked])


def _shares_initial_state(panel: Panel, mark: State) -> bool:
    """Whether both sides have one initial state, as variants and steps do. It then needs no row."""
    runs = panel.grid.runs
    starts = [panel.runs_of(state).tolist() if state in runs else None for state in (INITIAL, mark)]
    return starts[0] == starts[1]


def _difference_between_sides(term: Term, mark: State) -> Term:
    """The term on the second side, less the term on the first."""
    before = tuple((state, -sign) for state, sign in term.corners)
    return Term(term.reference, before + tuple((state.plus(mark), sign) for state, sign in term.corners))


def _with_agreement(
    results: Results,
    rows: pl.DataFrame,
    sides: list[tuple[Panel, Panel]],
    contrasts: list[Contrast],
    method: Method,
    correction: Correction,
) -> pl.DataFrame:
    """The rows with each side's own effect over their common references, and whether the two agree."""
    own = []
    for side in (0, 1):
        panels = []
        for pair in sides:
            shared = [m for m in pair[side].measurements if m.state in pair[1 - side].grid.runs]
            if shared:
                panels.append(pair[side].with_only(shared))
        own.append(estimate(results, panels, contrasts, method))
    both = tested(results, pl.concat(own), method, correction)
    first, second = both.head(len(rows)), both.tail(len(rows))
    rows = rows.with_columns(first=first["estimate"], second=second["estimate"])
    in_first, in_second = pl.lit(first["stars"] > 0), pl.lit(second["stars"] > 0)
    return rows.with_columns(
        agreement=pl.when(in_first & in_second & (pl.col("first") * pl.col("second") > 0))
        .then(pl.lit("agree"))
        .when(in_first & in_second)
        .then(pl.lit("oppose"))
        .when(in_first)
        .then(pl.lit("first only"))
        .when(in_second)
        .then(pl.lit("second only"))
        .otherwise(pl.lit("neither"))
    )
