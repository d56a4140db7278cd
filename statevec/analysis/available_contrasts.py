"""Which effects and interactions the measured states allow, with a note on those that they do not."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from math import comb

from statevec.analysis.inference.contrasts import (
    Contrast,
    Parts,
    Term,
    measured_combinations,
    measured_pairs_of_sets,
    swapped_in,
    term_against,
    term_between,
    term_of,
)
from statevec.analysis.results import Results
from statevec.analysis.selection import Selection, parse_reference
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.study.states import AVERAGE, INITIAL, Stage, State

PLACEBO = "placebo"

States = Collection[State]
References = Sequence[State | None]
"""The references that are wanted. None stands for the average over all of them."""


def effect_contrasts(
    selection: Selection,
    known: States,
    references: References,
    against: str | None = None,
    required: bool = False,
    regressed: Collection[Parts] = (),
) -> list[Contrast]:
    """The effects that were asked for, or else those of each dataset at each of its amounts.

    With `required`, it is an error if the measured states allow none. What is `regressed` has its effect
    from elsewhere, and is not missed.
    """
    results = selection.results
    if any(len(parts) != 1 or not parts[0] for parts in selection.datasets):
        raise InputError("an effect is of a dataset or a set, as `a` or `a+b`; for `a:b` use `interactions`")
    if any(len(part.stages) > 1 for (part,) in selection.datasets):
        raise InputError(
            "an effect is of what is mixed into a reference's last stage; for stages use `order`"
        )
    other = added_instead(results, against) if against else INITIAL
    asked = selection.datasets or _single_datasets(results, known, other)

    def term(parts: Parts, at: State) -> Term | None:
        apart = at.can_add(other) and other.can_add(parts[0])
        return term_against(parts[0], other, at) if apart else None

    swaps = [] if against or {None, results.base_state}.isdisjoint(references) else _swaps(selection, known)
    required = (required or (bool(selection.datasets) and not regressed)) and not swaps
    contrasts = _contrasts(results, known, references, lambda at: asked, term, required) + swaps
    asked = [parts for parts in asked if label_of(results, parts) not in {each.datasets for each in swaps}]
    at = references[0] if len(references) == 1 else None
    available = {*(contrast.parts for contrast in contrasts), *regressed}
    left = [parts for parts in asked if parts not in available]
    if not selection.datasets:
        # A dataset that has an effect at some amounts lacks nothing for having none at others.
        shown = {part.datasets for (part,) in available}
        shown |= {frozenset({name}) for name in results.base_state.amounts if swaps}
        shown |= {frozenset({name}) for name in results.base_state.amounts if not results.base_state.is_plain}
        left = [(part,) for (part,) in left if part.datasets not in shown]
    if staged := [state for state in known if len(state.stages) > 1 and not selection.datasets]:
        used = {state for contrast in contrasts for term in contrast.terms for state, _ in term.corners}
        used |= {
            state for state in staged if regressed and state.before_last == results.base_state.before_last
        }
        if unused := [results.label(state) for state in staged if state not in used]:
            note(f"no effect here uses {first_few(unused, most=4)}; `order` compares states with stages")
    if at is not None:
        lacking = [(p, found) for p in left if at.can_add(p[0]) and (found := term(p, at))]
        if lacking:
            _note_lacking(results, known, lacking, len(lacking))
    elif left:
        names = first_few(label_of(results, parts) for parts in left)
        difference = f"that in place of {against}" if against else "just that"
        varied = not (contrasts or against) and None in references and any(s.size > 1 for s in known)
        fix = "; a regression needs more mixtures than datasets, with amounts that vary apart" * varied
        note(f"left out: {names}, since no two states differ by {difference}{fix}")
    return contrasts


def interaction_contrasts(
    selection: Selection,
    known: States,
    references: References,
    order: int,
    sets: bool,
    required: bool = False,
) -> list[Contrast]:
    """The interactions that were asked for, or else all of this order that have their states."""
    results = selection.results
    if order < 2 or (sets and order != 2):
        raise InputError("an interaction has an --order of 2 or more, and --sets goes with order 2 only")
    if any(len(parts) < 2 for parts in selection.datasets):
        raise InputError("an interaction is written with a colon, as `a:b` or `a:b+c`")

    def candidates(at: State) -> list[Parts]:
        if selection.datasets:
            return selection.datasets
        if sets:
            return measured_pairs_of_sets(at, known)
        return measured_combinations(results.portions, order, at, known)

    contrasts = _contrasts(
        results, known, references, candidates, term_of, required or bool(selection.datasets)
    )
    at = references[0] if len(references) == 1 and references[0] is not None else results.base_state
    free = [single for name in results.datasets if at.can_add(single := State.of([name]))]
    available = {contrast.parts for contrast in contrasts}
    if not selection.datasets:
        # Datasets that interact at some amounts are not missed at their whole ones.
        singles = (parts for parts in available if all(part.size == 1 for part in parts))
        available = {tuple(State.of(part.datasets) for part in parts) for parts in singles}
    left = (parts for parts in selection.datasets or combinations(free, order) if parts not in available)
    if (count := (len(selection.datasets) or comb(len(free), order)) - len(available)) > 0:
        _note_lacking(results, known, ((p, _term_if_addable(p, at)) for p in left), count)
    elif not contrasts:
        note(f"an interaction of order {order} needs {order} datasets beside the reference")
    return contrasts


def references_of(
    selection: Selection, reference: str | None, by_reference: bool, known: States, default: State | None
) -> References:
    """The references that the options name: one, several, every state, or else `default`."""
    if reference and (by_reference or selection.references):
        raise InputError("--reference chooses one reference; leave out --by-reference and --where reference")
    if named := [reference] if reference else selection.references:
        return list(dict.fromkeys(parse_reference(selection.results, text) for text in named))
    return list(dict.fromkeys([selection.results.base_state, *known])) if by_reference else [default]


def added_instead(results: Results, against: str) -> State:
    """What `--against` names: a set, or the placebo."""
    if against == PLACEBO and PLACEBO not in results.datasets:
        if len(results.placebos) == 1:
            return State.of(results.placebos)
        fix = f"name one of {first_few(results.placebos)}" if results.placebos else "name the dataset itself"
        raise InputError(f"the results have {len(results.placebos)} datasets with `shuffle_labels`; {fix}")
    if len((other := results.parse_state(against)).stages) > 1:
        raise InputError("--against is mixed into the reference's last stage, so it has no stages itself")
    return other


def label_of(results: Results, parts: Parts) -> str:
    """The label of an effect, as `a+b`, or of an interaction, as `a:b`."""
    return ":".join(map(results.label, parts))


def _swaps(selection: Selection, known: States) -> list[Contrast]:
    """The change from the base of each state that adds one dataset, and changes the base's own amounts."""
    results, base, swaps = selection.results, selection.results.base_state, []
    for state in sorted(known if base in known else (), key=results.rank):
        added = swapped_in(base, state)
        if added.size == 1 and (not selection.datasets or (state,) in selection.datasets):
            term = term_between(base, state)
            swaps.append(Contrast(results.label(state), results.label(base), (term,), (), (added,), True))
    return swaps


def _single_datasets(results: Results, known: States, other: State) -> list[Parts]:
    """Each dataset whole, and at each amount by which two states differ."""
    varied = {portion.dataset for state in known for portion in state.last - results.base_state.last}
    taken = other.datasets | (results.base_state.amounts.keys() - varied if results.about else set())
    differing = {
        portion
        for state in known
        if not state.is_plain
        for portion in state.last
        if (rest := state.before_last.then(state.last - {portion})).can_add(other)
        and rest.plus(other) in known
    }
    singles = (State.of([portion]) for portion in results.portions if portion.dataset not in taken)
    return [(single,) for single in singles if single.is_plain or single.last <= differing]


def _contrasts(
    results: Results,
    known: States,
    references: References,
    candidates: Callable[[State], Iterable[Parts]],
    term: Callable[[Parts, State], Term | None],
    required: bool,
) -> list[Contrast]:
    """A contrast for each candidate at each reference that has all its states."""
    everywhere = [results.base_state, *known] if None in references else references
    terms: dict[Parts, dict[State, Term]] = defaultdict(dict)
    lacking = []
    for at in dict.fromkeys(at for at in everywhere if at is not None):
        for parts in candidates(at):
            if all(map(at.can_add, parts)) and (found := term(parts, at)):
                if found.lacks(known):
                    lacking.append((parts, found))
                else:
                    terms[parts][at] = found
    if required and not terms:
        cause = f": {_describe_lacking(results, known, *lacking[0])}" if lacking else " from these states"
        raise InputError(
            f"what was asked for cannot be computed{cause}; train what is lacking, or ask for another"
        )
    averaged = _averaged_terms(results, terms) if None in references else {}
    contrasts = []
    for parts in sorted(terms, key=lambda parts: (sum(p.size for p in parts), [*map(results.rank, parts)])):
        label = label_of(results, parts)
        for wanted in references:
            if wanted is None and averaged[parts]:
                contrasts.append(Contrast(label, AVERAGE, averaged[parts], parts=parts))
            elif wanted is not None and wanted in terms[parts]:
                contrasts.append(Contrast(label, results.label(wanted), (terms[parts][wanted],), parts=parts))
    return contrasts


def _averaged_terms(
    results: Results, terms: Mapping[Parts, Mapping[State, Term]]
) -> dict[Parts, tuple[Term, ...]]:
    """The terms of each average, which all add to the same stage.

    Replaying a dataset is another matter than first learning it, so all its amounts keep to one stage.
    """
    starts: dict[frozenset[str], set[State]] = defaultdict(set)
    names = {parts: frozenset(name for part in parts for name in part.datasets) for parts in terms}
    for parts, own in terms.items():
        starts[names[parts]].update(at.before_last for at in own)
    chosen = {datasets: _stages_to_average_over(results, datasets, own) for datasets, own in starts.items()}
    averaged, left = {}, []
    for parts, own in terms.items():
        earlier = chosen[names[parts]]
        averaged[parts] = tuple(term for at, term in own.items() if at.before_last == earlier)
        left += [
            f"{label_of(results, parts)} at {results.label(at)}" for at in own if at.before_last != earlier
        ]
    if left:
        note(f"an average keeps to one stage, and leaves out {first_few(left, most=8)}; see --by-reference")
    return averaged


def _stages_to_average_over(results: Results, datasets: frozenset[str], starts: Collection[State]) -> State:
    """Of these earlier stages, those after which the datasets were added at the most amounts.

    In a tie the base's come first, and then the fewest. All measured states count, so that an average is the
    same whichever rows were asked for.
    """
    amounts: dict[State, set[Stage]] = defaultdict(set)
    states = set(results.states.values()) if len(starts) > 1 else set()
    for state in states:
        added = frozenset(portion for portion in state.last if portion.dataset in datasets)
        rest = state.before_last.then(state.last - added)
        if len(added) == len(datasets) and rest.before_last == state.before_last and rest in states:
            amounts[state.before_last].add(added)
    of_base = results.base_state.before_last
    return min(starts, key=lambda start: (-len(amounts[start]), start != of_base, results.rank(start)))


def _term_if_addable(parts: Parts, at: State) -> Term:
    """The interaction's term, or one without corners if the reference already holds a part."""
    return term_of(parts, at) if all(map(at.can_add, parts)) else Term(at, ())


def _describe_lacking(results: Results, known: States, parts: Parts, term: Term) -> str:
    """A phrase for a term that is left out, as `a at b (no a+b)`."""
    missing = [f"no {results.label(state)}" for state in term.lacks(known)[:1]] or ["it is in the reference"]
    return f"{label_of(results, parts)} at {results.label(term.reference)} ({missing[0]})"


def _note_lacking(results: Results, known: States, left: Iterable[tuple[Parts, Term]], count: int) -> None:
    note(f"left out: {first_few((_describe_lacking(results, known, *pair) for pair in left), count)}")
