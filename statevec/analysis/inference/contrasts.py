"""An effect of any order, as a contrast between states."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, compress, product

from statevec.study.states import Portion, State

Parts = tuple[State, ...]
"""What an effect is of: one state of one stage for an individual effect, two or more for an interaction."""


@dataclass(frozen=True)
class Term:
    """An effect at one reference, as a signed sum of states' scores.

    `corners` are those states with their signs: ((I, -1), (X+I, +1)) for the effect of X at I.
    """

    reference: State
    corners: tuple[tuple[State, int], ...]

    def lacks(self, states: Collection[State]) -> list[State]:
        """The corners that are not among `states`."""
        return [state for state, _ in self.corners if state not in states]


@dataclass(frozen=True)
class Contrast:
    """The mean of `terms`, less the mean of `less`. `datasets` and `reference` label its row."""

    datasets: str
    reference: str
    terms: tuple[Term, ...]
    less: tuple[Term, ...] = ()
    parts: Parts = ()
    """What `datasets` is the label of."""
    is_swap: bool = False
    """Whether its one part takes the place of some of the base. `datasets` then labels the whole state."""

    def weighted_terms(self) -> Iterator[tuple[float, Term]]:
        """Each term with its weight in the contrast."""
        yield from ((1 / len(self.terms), term) for term in self.terms)
        yield from ((-1 / len(self.less), term) for term in self.less)


def swapped_in(base: State, state: State) -> State:
    """The datasets that a state has in place of some of the base. None, unless it is such a swap."""
    is_swap = base and state.before_last == base.before_last and state.minus(base) is None
    return State.of(each for each in state.last if is_swap and each.dataset not in base.amounts)


def term_of(parts: Parts, reference: State) -> Term:
    """The effect of adding `parts` to the reference's last stage, by inclusion and exclusion.

    That is S(X+I) - S(I) for one part, and S(X+Y+I) - S(X+I) - S(Y+I) + S(I) for two.
    """
    corners = []
    for chosen in product((False, True), repeat=len(parts)):
        state = reduce(State.plus, compress(parts, chosen), reference)
        corners.append((state, (-1) ** chosen.count(False)))
    return Term(reference, tuple(corners))


def term_between(reference: State, state: State) -> Term:
    """The change from the reference to any other state, S(state) - S(reference)."""
    return Term(reference, ((reference, -1), (state, 1)))


def term_against(part: State, other: State, reference: State) -> Term:
    """The effect of adding `part` to the reference, against adding `other`."""
    return Term(reference, ((reference.plus(other), -1), (reference.plus(part), 1)))


def additions(reference: State, states: Iterable[State]) -> dict[State, State]:
    """Each of `states` that adds datasets to the reference's last stage, by what it adds."""
    return {added: state for state in states if (added := state.minus(reference))}


def measured_combinations(
    portions: Sequence[Portion], order: int, reference: State, states: Collection[State]
) -> list[Parts]:
    """The combinations of `order` portions that have every corner among `states`.

    Only complete combinations are extended, so the work follows the states and not the 2^n sets.
    """
    added = {each.last for each in additions(reference, states)}
    singles = [portion for portion in portions if frozenset({portion}) in added]
    complete: list[tuple[int, ...]] = [(index,) for index in range(len(singles))]
    for size in range(2, min(order, len(singles) + 1) + 1):
        smaller = set(complete)
        longer = ((*chosen, last) for chosen in complete for last in range(chosen[-1] + 1, len(singles)))
        complete = [
            chosen
            for chosen in longer
            if frozenset(singles[index] for index in chosen) in added
            and smaller.issuperset(combinations(chosen, size - 1))
        ]
    return [tuple(State.of([singles[index]]) for index in chosen) for chosen in complete]


def measured_pairs_of_sets(reference: State, states: Iterable[State]) -> list[Parts]:
    """The pairs of disjoint sets that have every corner among `states`."""
    added = additions(reference, states)
    return [(x, y) for x, y in combinations(added, 2) if x.can_add(y) and x.plus(y) in added]
