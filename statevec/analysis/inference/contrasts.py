"""An effect of any order, as a contrast between states."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from statevec.study.sets import DatasetSet

Parts = tuple[DatasetSet, ...]
"""What an effect is of: one set for an individual effect, two or more for an interaction."""


@dataclass(frozen=True)
class Term:
    """An effect at one reference: the states at its corners, each with a sign."""

    reference: DatasetSet
    corners: tuple[tuple[DatasetSet, int], ...]

    def lacks(self, states: Collection[DatasetSet]) -> list[DatasetSet]:
        return [state for state, _ in self.corners if state not in states]


@dataclass(frozen=True)
class Contrast:
    """The mean of `terms`, less the mean of `less`, with the labels of its row."""

    datasets: str
    reference: str
    terms: tuple[Term, ...]
    less: tuple[Term, ...] = ()

    def weighted_terms(self) -> Iterator[tuple[float, Term]]:
        yield from ((1 / len(self.terms), term) for term in self.terms)
        yield from ((-1 / len(self.less), term) for term in self.less)


def term_of(parts: Parts, reference: DatasetSet) -> Term:
    """Inclusion and exclusion: S(X+I) - S(I) for one part, S(X+Y+I) - S(X+I) - S(Y+I) + S(I) for two."""
    corners = []
    for chosen in product((False, True), repeat=len(parts)):
        state = reference.union(*(part for part, taken in zip(parts, chosen, strict=True) if taken))
        corners.append((state, (-1) ** chosen.count(False)))
    return Term(reference, tuple(corners))


def term_against(part: DatasetSet, other: DatasetSet, reference: DatasetSet) -> Term:
    """Adding `part` to the reference, against adding `other`."""
    return Term(reference, ((reference | other, -1), (reference | part, 1)))


def measured_combinations(
    names: Sequence[str], order: int, reference: DatasetSet, states: Collection[DatasetSet]
) -> list[Parts]:
    """The combinations of `order` datasets that have every corner among `states`.

    Only complete combinations are extended, so the work follows the states and not the 2^n sets.
    """
    singles = [name for name in names if name not in reference and reference | {name} in states]
    complete: list[tuple[int, ...]] = [(index,) for index in range(len(singles))]
    for size in range(2, min(order, len(singles) + 1) + 1):
        smaller = set(complete)
        longer = ((*chosen, last) for chosen in complete for last in range(chosen[-1] + 1, len(singles)))
        complete = [
            chosen
            for chosen in longer
            if reference.union(singles[index] for index in chosen) in states
            and smaller.issuperset(combinations(chosen, size - 1))
        ]
    return [tuple(frozenset({singles[index]}) for index in chosen) for chosen in complete]


def measured_pairs_of_sets(reference: DatasetSet, states: Iterable[DatasetSet]) -> list[Parts]:
    """The pairs of disjoint sets that have every corner among `states`."""
    added = dict.fromkeys(state - reference for state in states if state > reference)
    return [(x, y) for x, y in combinations(added, 2) if x.isdisjoint(y) and x | y in added]
