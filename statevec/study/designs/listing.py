"""The list of a study's states, from its base and its design."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, combinations, islice, permutations, product

from statevec.common.errors import InputError
from statevec.common.notes import first_few
from statevec.study.design import DesignSettings
from statevec.study.designs.budget import budget_design
from statevec.study.designs.mixtures import mixtures_design
from statevec.study.designs.screen import FIRST_SEED, screen_design
from statevec.study.states import (
    INITIAL,
    WHOLE,
    Amount,
    Portion,
    State,
    format_state,
    parse_amount,
    sort_key,
    written_stages,
)
from statevec.study.study import Study

MAX_RUNS = 100_000
MAX_STAGES = 50


@dataclass(frozen=True)
class DatasetFacts:
    """What some designs must know of a dataset's files. Each function takes the dataset's name."""

    group: Callable[[str], str | None] = lambda name: None
    mean_tokens: Callable[[str], float] = lambda name: 1.0


def planned_states(study: Study, facts: DatasetFacts) -> tuple[list[State], list[str]]:
    """The study's states, smaller ones first, and warnings about the design.

    They include the initial state, the base, and the earlier stages of every state, which are trained anyway.
    """
    design = _Design(study, facts, [])
    limit = MAX_RUNS // (len(study.seeds) * max(1, len(study.models)))
    states = list(islice(chain.from_iterable(map(design.states_of, study.design_entries)), limit + 1))
    if len(states) > limit:
        raise too_many_runs()
    stages = max(len(state.stages) for state in (study.base_state, *states))
    if stages > MAX_STAGES:
        raise InputError(f"design: a state has {stages:,} stages, and the limit is {MAX_STAGES}; merge some")
    notes = []
    if study.train.steps and len({len(state.stages) for state in states if state}) > 1:
        notes.append(
            "train.steps applies to each stage, so `a then b` trains twice as long as `a+b`, and a "
            "comparison of the two includes that; with `epochs` they train equally long"
        )
    if design.too_large:
        labels = first_few((format_state(state, study.datasets) for state in design.too_large), most=5)
        if not states:
            raise InputError(
                f"`max_size: {study.max_size}` leaves out every state of the design ({labels}); "
                "raise or remove it"
            )
        notes.append(f"`max_size: {study.max_size}` leaves these states out of the design: {labels}")
    with_earlier = {
        State(state.stages[:count])
        for state in (study.base_state, *states)
        for count in range(len(state.stages) + 1)
    }
    order = list(study.datasets)
    return sorted(with_earlier, key=lambda state: sort_key(state, order)), notes


def screened_datasets(study: Study) -> list[str]:
    """The datasets of the study's screen, if it has one: those beside the base, or else the base's own."""
    if not any(map(_is_screen, study.design_entries)):
        return []
    return [name for name in study.datasets if name not in study.base_state.amounts] or list(study.datasets)


def screen_seeds(study: Study, facts: DatasetFacts) -> dict[State, tuple[int, ...]]:
    """The seeds of a screen's halves, where the study gives none: one for each half, and each another.

    Under one seed, all halves would have the same draw of a dataset in the same order, and the regression
    would take the luck of that draw for the dataset's doing. A listed half also has the usual seeds.
    """
    if not _halves_have_own_seeds(study):
        return {}
    design, entries = _Design(study, facts, []), study.design_entries
    listed = {state for entry in entries if not _is_screen(entry) for state in design.states_of(entry)}
    return {
        state: (seed, *study.seeds * (state in listed))
        for entry in filter(_is_screen, entries)
        for seed, state in enumerate(design.states_of(entry), FIRST_SEED)
    }


def design_seeds(study: Study) -> set[int]:
    """The study's own seeds, and those of its screen's halves."""
    screens = (entry.screen or 0 for entry in study.design_entries if isinstance(entry, DesignSettings))
    halves = max(screens) if _halves_have_own_seeds(study) else 0
    return {*study.seeds, *range(FIRST_SEED, FIRST_SEED + halves)}


def _halves_have_own_seeds(study: Study) -> bool:
    return "seeds" not in study.model_fields_set and bool(screened_datasets(study))


def _is_screen(entry: str | DesignSettings) -> bool:
    return isinstance(entry, DesignSettings) and entry.screen is not None


def too_many_runs() -> InputError:
    return InputError(
        f"design: the study has more than {MAX_RUNS:,} runs; set `max_size`, or `design: {{budget: N}}` with "
        "a small N"
    )


def listed_state(text: str, study: Study) -> State:
    """A state as `design` lists it, with the base added to its first stage.

    It may spell the base out, earlier stages included, and may give a dataset of the base another amount.
    """
    base, written = study.base_state, written_stages(text, study.datasets)
    state, count = base.before_last, len(base.before_last.stages)
    spelt_out = [{portion.dataset for portion in stage} for stage in written[:count]]
    if len(written) > count and spelt_out == [{each.dataset for each in stage} for stage in state.stages]:
        state, written = State.in_stages(written[:count]), written[count:]
    first, *later = written or [[]]
    for stage in ({portion.dataset: portion for portion in (*base.last, *first)}.values(), *later):
        state = state.then(stage)
    return state


@dataclass(frozen=True)
class _Design:
    """Lists the states of each entry of `design`, and remembers the listed ones that `max_size` drops."""

    study: Study
    facts: DatasetFacts
    too_large: list[State]

    @property
    def names(self) -> list[str]:
        """The datasets that can be added: all but those in the base's last stage."""
        held = {portion.dataset for portion in self.study.base_state.last}
        return [name for name in self.study.datasets if name not in held]

    @property
    def most(self) -> int:
        return min(self.study.max_size or len(self.names), len(self.names))

    def states_of(self, entry: str | DesignSettings) -> Iterable[State]:
        names = self.names
        if isinstance(entry, DesignSettings):
            return self._screen(entry.screen) if entry.screen else self._added(self._with_settings(entry))
        if not self.study.names_a_design(entry):
            return self._within_max_size([listed_state(entry, self.study)])
        match entry:
            case "grouped":
                return self._added(_grouped(names, self.facts.group, self.most))
            case "leave-one-out":
                sets = [names, *([name for name in names if name != left] for left in names)]
                return self._within_max_size(self._added(sets))
            case "orders":
                if self.most < 2:
                    raise InputError(
                        "design: `orders` needs two datasets beside the base, and no `max_size` below 2"
                    )
                in_turn = permutations(names, 2)
                base = self.study.base_state
                staged = (base.plus(State.of([first])).then([Portion(second)]) for first, second in in_turn)
                return chain(self.states_of_size(2), staged)
        return self.states_of_size({"singles": 1, "pairs": 2, "full": self.most}[entry])

    def states_of_size(self, largest: int) -> Iterator[State]:
        sizes = range(1, min(largest, self.most) + 1)
        return self._added(chain.from_iterable(combinations(self.names, size) for size in sizes))

    def _screen(self, number: int) -> Iterator[State]:
        base, names = self.study.base_state, screened_datasets(self.study)
        portions = [Portion(name, base.amounts.get(name, WHOLE)) for name in names]
        kept = base.last.difference(portions)
        size = min(len(names) // 2, self.study.max_size or len(names))
        for half in screen_design(number, len(names), size):
            yield base.before_last.then([*kept, *(portions[index] for index in half)])

    def _with_settings(self, design: DesignSettings) -> Iterable[Iterable[str | Portion]]:
        names = self.names
        if design.budget:
            return budget_design(names, design.budget, self.study.max_size)
        if design.amounts:
            if not names:
                raise InputError(
                    "design: `amounts` adds datasets to the base, which has them all already; take one out "
                    "of `base`, or list states with other amounts, as [a@50%]"
                )
            amounts = list(filter(None, (parse_amount(str(amount)) for amount in design.amounts)))
            if not any(amount.value for amount in amounts):
                raise InputError("design: every one of the `amounts` is zero; give one above zero")
            return ([Portion(name, amount)] for name, amount in product(names, amounts))
        if len(names) < 2:
            raise InputError("design: `mixtures` needs two datasets beside the base; for one, use `amounts`")
        assert design.mixtures
        costs = [self.facts.mean_tokens(name) if design.tokens else 1.0 for name in names]
        return (
            [Portion(name, Amount(Decimal(count))) for name, count in zip(names, examples, strict=True)]
            for examples in mixtures_design(
                design.mixtures, design.examples or design.tokens or 0, costs, self.most
            )
        )

    def _added(self, mixtures: Iterable[Iterable[str | Portion]]) -> Iterator[State]:
        base = self.study.base_state
        return (base.plus(State.of(mixture)) for mixture in mixtures)

    def _within_max_size(self, states: Iterable[State]) -> Iterator[State]:
        base = self.study.base_state
        for state in states:
            added = State(state.stages[len(base.before_last.stages) :]) if state else INITIAL
            if len(added.datasets.intersection(self.names)) <= self.most:
                yield state
            else:
                self.too_large.append(state)


def _grouped(
    names: Sequence[str], group_of: Callable[[str], str | None], most: int
) -> Iterator[Iterable[str]]:
    """Every set with the same number of datasets from each group that it touches."""
    members: dict[str, list[str]] = {}
    for name in names:
        group = group_of(name)
        if group is None:
            raise InputError(
                f"datasets.{name}: the `grouped` design needs a `group` for every dataset; add one"
            )
        members.setdefault(group, []).append(name)
    for each in range(1, most + 1):
        large = [group for group in members.values() if len(group) >= each]
        for touched in chain.from_iterable(combinations(large, n) for n in range(1, most // each + 1)):
            # `product` lists its arguments, so they are cut where the study would be refused anyway.
            for picks in product(*(islice(combinations(group, each), MAX_RUNS + 1) for group in touched)):
                yield chain.from_iterable(picks)
