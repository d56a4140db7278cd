"""Designs: which sets of datasets a study trains on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, product

from statevec.errors import InputError
from statevec.study.budget import budget_design
from statevec.study.sets import DatasetSet, parse_set
from statevec.study.study import Budget, Study

MAX_RUNS = 100_000


def states(study: Study, groups: Mapping[str, str | None]) -> list[DatasetSet]:
    """The study's states, smaller sets first: the initial state, the base, and the base with each set."""
    base = frozenset(study.base)
    limit = MAX_RUNS // (len(study.seeds) * max(1, len(study.models)))
    sets = list(
        islice(_sets(study, [name for name in study.datasets if name not in base], groups), limit + 1)
    )
    if len(sets) > limit:
        raise too_many_runs()
    rank = {name: index for index, name in enumerate(study.datasets)}
    unique = {frozenset(), base, *(base.union(names) for names in sets)}
    return sorted(unique, key=lambda state: (len(state), sorted(rank[name] for name in state)))


def too_many_runs() -> InputError:
    return InputError(
        f"design: the study has more than {MAX_RUNS:,} runs; set `max_size`, or use `design: {{budget: N}}`"
    )


def _sets(study: Study, names: list[str], groups: Mapping[str, str | None]) -> Iterable[Iterable[str]]:
    cap = min(study.max_size or len(names), len(names))
    match study.design:
        case "singles":
            return _up_to(names, 1)
        case "pairs":
            return _up_to(names, min(2, cap))
        case "full":
            return _up_to(names, cap)
        case "grouped":
            return _grouped(names, groups, cap)
        case Budget(budget=budget):
            return budget_design(names, budget, study.max_size)
        case "leave-one-out":
            listed = [frozenset(names), *(frozenset(names) - {name} for name in names)]
        case texts:
            listed = [parse_set(text) - set(study.base) for text in texts]
    return [names for names in listed if len(names) <= cap]


def _up_to(names: Sequence[str], size: int) -> Iterator[tuple[str, ...]]:
    return chain.from_iterable(combinations(names, count) for count in range(1, size + 1))


def _grouped(names: Sequence[str], groups: Mapping[str, str | None], cap: int) -> Iterator[Iterable[str]]:
    """Every set with the same number of datasets from each group that it touches."""
    members: dict[str, list[str]] = {}
    for name in names:
        group = groups[name]
        if group is None:
            raise InputError(
                f"datasets.{name}: the `grouped` design needs a `group` for every dataset; add one"
            )
        members.setdefault(group, []).append(name)
    for each in range(1, cap + 1):
        large = [group for group in members.values() if len(group) >= each]
        for touched in chain.from_iterable(combinations(large, n) for n in range(1, cap // each + 1)):
            # `product` lists its arguments, so they are cut where the study would be refused anyway.
            for picks in product(*(islice(combinations(group, each), MAX_RUNS + 1) for group in touched)):
                yield chain.from_iterable(picks)
