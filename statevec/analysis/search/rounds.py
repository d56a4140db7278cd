"""The next round of a search, which follows from the results so far and from nothing else.

It explores while a new mixture might do clearly better and the budget allows. Then it freezes the best state
and confirms it, look by look, for as long as that may succeed.

Exploring ends early when no mixture may beat the best by a tenth of its gain, or by a quarter of a run's
noise. Before the first attempt, it takes the runs that were kept for confirming if there is nothing to
confirm. A round has up to four runs, or as many as can train at once if that is more.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statevec.analysis.decision.aims import AimedScores
from statevec.analysis.decision.confirmation import (
    LOOKS,
    MOST_ATTEMPTS,
    Confirmations,
    attempt_of,
    confirming_seeds,
)
from statevec.analysis.decision.progress import runs_spent, scores_of_model
from statevec.analysis.decision.ranking import Ranking, cautious_gain, rank
from statevec.analysis.findings import Findings
from statevec.analysis.forecasting.forecast import on_one_thread
from statevec.analysis.results import Results
from statevec.analysis.search.space import Space, space_of
from statevec.analysis.search.surrogate import FEWEST_STATES, USUAL_LOOK, Surrogate
from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.results.search_record import Purpose, Round, Stop
from statevec.study.designs.screen import FIRST_SEED
from statevec.study.search import ENOUGH_TO_CONFIRM
from statevec.study.states import NONE, State
from statevec.study.study import DEFAULT_SEEDS
from statevec.study.variants import DEFAULT

ROUND_SIZE = 4
_ENOUGH_FOR_USUAL_LOOK = 20
_MOST_SHORTLISTED = 8


@dataclass(frozen=True)
class Searcher:
    """Chooses the runs of one model and variant. `scores` is None before any trained state has them.

    `budget` counts all runs, and `size` is how many may train at once.
    """

    results: Results
    model: str
    variant: str
    scores: AimedScores | None
    size: int = ROUND_SIZE
    budget: int | None = None
    candidates: Sequence[State] | None = None
    confirms: bool = True

    @on_one_thread
    def next_round(self) -> Round | Stop:
        scores = self.scores
        if scores and any(self.results.spoilt(p.place.probe, p.place.metric) for p in scores.panels):
            return "spoilt"
        going_on = self._next_look()
        if going_on and sum(label != NONE for label, _ in going_on.runs) <= self._left:
            return going_on
        if not going_on and (chosen := self._explore() or self._freeze()):
            return chosen
        if self._proven is not None:
            return "settled"
        # The other two reasons tell the user to stop, so they must hold under any budget.
        if going_on or (
            self.budget is not None and isinstance(replace(self, budget=None).next_round(), Round)
        ):
            return "budget"
        return (
            "out_of_reach" if self._ranking and self._ranking.is_promising(self._ranking.first) else "no_gain"
        )

    def best_first(self) -> list[State]:
        """The trained states but the base, by what they promise within the limits."""
        if not self._ranking:
            return []
        trained = [c for c in self._ranking.candidates if c.runs and c.state != self.results.base_state]
        chances = {}
        if surrogate := self._surrogate:
            chances = dict(zip(surrogate.states, surrogate.chance(surrogate.points), strict=True))

        def worth(at: int) -> tuple[bool, float]:
            each = trained[at]
            chance = 1 if each.limits == "met" else chances.get(each.state, 0.5)
            return each.is_acceptable, each.gain * chance if each.gain > 0 else each.gain

        return [trained[at].state for at in sorted(range(len(trained)), key=worth, reverse=True)]

    def _explore(self) -> Round | None:
        left, is_overdue = self._room_to_explore()
        if left <= 0:
            return None
        base, space = self.results.base_state, self._space
        tried = [state for state in {*self._tried, base} if self._has_place(state, space)]
        # Some runs are left for a second round, which can learn from the first.
        most = left if self._tried - {base} else max(-(-2 * left // 3), min(ROUND_SIZE, left))
        count = int(min(self.size, most))
        states = [base] * bool(base and base not in self._tried)
        # A state with other stages cannot be forecast, so only a run can show what it does.
        states += [s for s in self.candidates or () if s not in self._tried and not self._has_place(s, space)]
        known = space.axes.points(sorted(tried, key=self.results.rank))
        if not len(space.points):
            points = list[Floats]()
        elif surrogate := self._surrogate:
            points, may_do_better, is_far_better = surrogate.choose(count, known)
            has_looked = len(surrogate.states) >= 2 * max(FEWEST_STATES, len(space.axes.names))
            # Without a base there is nothing to confirm, and so no reason to stop.
            may_do_better |= not has_looked or not surrogate.scores.has_base
            points *= is_far_better if is_overdue else may_do_better
            if surrogate.scores.has_base and self._has_no_lead:
                points = [*surrogate.overlooked(known), *points]
        else:
            points = space.spread(known, count)
        new = [
            state for state in dict.fromkeys([*states, *map(space.state, points)]) if state not in self._tried
        ]
        return self._round("explore", self._with_seeds(new[:count]))

    def _room_to_explore(self) -> tuple[float, bool]:
        """The runs that exploring may take, and whether they are only for a far better mixture."""
        if (left := self._left - self._reserve) > 0:
            return left, False
        if self._attempted:
            return 0, False
        beside_first_look = self._left - self._cost(min(LOOKS))
        if self._has_no_lead:
            return (beside_first_look if beside_first_look > 0 else self._left), False
        # A confirmation would be wasted on a far worse mixture, so its later looks may yield their runs.
        return (beside_first_look if self._surrogate else 0), True

    def _with_seeds(self, states: Sequence[State]) -> list[tuple[State, int]]:
        """Each mixture with a seed that no run has had.

        Under one seed, all would have the same draw of each dataset. Their scores would then look far less
        noisy than a confirmation's, and the search would freeze a mixture too near a limit. States with
        earlier stages do share a seed, so that those stages are trained once.
        """
        used = {seed for _, seed in self._spent}
        unused = (seed for seed in itertools.count(FIRST_SEED) if seed not in used)
        return [(s, self.seeds[0] if s == self._base or s.before_last else next(unused)) for s in states]

    def _freeze(self) -> Round | None:
        """The first look of a new attempt, if there is a state for it and the budget allows."""
        number = 1 + max(
            (attempt_of(seed) or 0 for state, seed in self._spent if state != self._base), default=0
        )
        # A later attempt has a stricter level, at which its first look could hardly succeed.
        if number > MOST_ATTEMPTS or self._left < self._cost(USUAL_LOOK if number > 1 else min(LOOKS)):
            return None
        state = self._to_confirm if self.confirms else None
        return None if state is None else self._look(number, state, min(LOOKS))

    @cached_property
    def _to_confirm(self) -> State | None:
        """The best state that no attempt has had, if it might beat what is proven."""
        if not (self._ranking and self._ranking.scores.has_base):
            return None
        by_state = {each.state: each for each in self._ranking.candidates}
        for state in self.best_first():
            each = by_state[state]
            better = each.gain > 0 if self._proven is None else cautious_gain(each) > self._proven
            if each.is_acceptable and better and not each.proven and state not in self._attempted:
                return state
        return None

    def _next_look(self) -> Round | None:
        """The runs that the latest attempt lacks, unless it has succeeded or cannot."""
        if not (self.scores and self._confirmations and self._confirmations.attempts and self._ranking):
            return None
        latest = self._confirmations.attempts[-1]
        failed = (
            each for each in self.results.problems if each.status == "failed" and each.model == self.model
        )
        if any(attempt_of(each.seed) == latest.attempt for each in failed):
            return None
        is_proven = any(each.proven and each.state == latest.state for each in self._ranking.candidates)
        if is_proven or not (latest.next_look and latest.may_succeed(self.scores.limits)):
            return None
        return self._look(latest.attempt, latest.state, latest.next_look)

    def _look(self, attempt: int, state: State, seeds: int) -> Round | None:
        """The runs up to this look, or up to a later one where as many can train at once."""

        assert self.scores
        scored = self.scores.panels[0].grid.runs[self._base]

        def lacking(count: int) -> list[tuple[State, int]]:
            runs = ((each, seed) for seed in confirming_seeds(attempt, count) for each in (state, self._base))
            # An initial state that was measured once serves every seed.
            needed = (run for run in runs if run[0] or scored.keys().isdisjoint({None, run[1]}))
            return [run for run in needed if run not in self._spent]

        at_once = (count for count in LOOKS if len(lacking(count)) <= min(self.size, self._left))
        return self._round("confirm", lacking(max([seeds, *at_once])))

    def _round(self, purpose: Purpose, runs: Collection[tuple[State, int]]) -> Round | None:
        return Round(purpose, tuple((self.results.label(s), seed) for s, seed in runs)) if runs else None

    def _cost(self, seeds: int) -> int:
        """The runs of a confirmation. The initial state needs no training."""
        return seeds * (2 if self._base else 1)

    def _has_place(self, state: State, space: Space) -> bool:
        is_alike = bool(state) and state.before_last == self._base.before_last
        return is_alike and state.amounts.keys() <= {*space.axes.names} and not space.axes.foreign(state)

    @cached_property
    def seeds(self) -> Sequence[int]:
        """The study's seeds, or a table's from the most used. The base explores under the first."""
        if self.results.about:
            return list(self.results.about.study["seeds"])
        used = Counter(seed for _, seed in self._spent if seed is not None and not attempt_of(seed))
        return sorted(used, key=lambda seed: (-used[seed], seed)) or DEFAULT_SEEDS

    @property
    def _base(self) -> State:
        return self.results.base_state

    @cached_property
    def _spent(self) -> set[tuple[State, int | None]]:
        return runs_spent(self.results, self.model, self.variant)

    @cached_property
    def _tried(self) -> set[State]:
        return {state for state, _ in self._spent}

    @property
    def _left(self) -> float:
        return np.inf if self.budget is None else self.budget - len(self._spent)

    @property
    def _reserve(self) -> int:
        """The runs that exploring leaves for a confirmation."""
        budget, has_base = self.budget or 0, self.scores.has_base if self.scores else self.results.has_base
        if not (self.confirms and has_base) or budget < ENOUGH_TO_CONFIRM:
            return 0
        return self._cost(USUAL_LOOK if self._attempted or budget >= _ENOUGH_FOR_USUAL_LOOK else min(LOOKS))

    @cached_property
    def _confirmations(self) -> Confirmations | None:
        return Confirmations.of(self.scores) if self.scores else None

    @cached_property
    def _attempted(self) -> set[State]:
        """The states that have been frozen for a confirmation."""
        return {each.state for each in self._confirmations.attempts} if self._confirmations else set()

    @property
    def _has_no_lead(self) -> bool:
        """Whether nothing is proven, and an attempt has failed or no state is worth one."""
        return self._proven is None and (bool(self._attempted) or self._to_confirm is None)

    @cached_property
    def _ranking(self) -> Ranking | None:
        try:
            return rank(self.scores, forecasts=False) if self.scores else None
        except InputError:
            return None  # Only the base has scores.

    @cached_property
    def _proven(self) -> float | None:
        """The largest gain that is proven."""
        candidates = self._ranking.candidates if self._ranking else ()
        return max((each.gain for each in candidates if each.proven), default=None)

    @cached_property
    def _space(self) -> Space:
        def alike(states: Collection[State]) -> list[State]:
            return [state for state in states if state and state.before_last == self._base.before_last]

        tried = sorted(alike({*self._tried, self._base}), key=self.results.rank)
        candidates = None if self.candidates is None else alike(self.candidates)
        return space_of(self.results, self.model, self.variant, tried, candidates)

    @cached_property
    def _surrogate(self) -> Surrogate | None:
        if not self.scores:
            return None
        scored = {state for state, _ in self.scores.by_run}
        states = [state for state in scored if self._has_place(state, self._space)]
        states.sort(key=self.results.rank)
        return Surrogate(self.scores, self._space, states) if len(states) >= FEWEST_STATES else None


def next_round_of_study(results: Results, size: int = ROUND_SIZE, budget: int | None = None) -> Round | Stop:
    """The next round of a study's own search, on its small model and then on its large one.

    `budget` stands in for `search.runs`.
    """
    assert results.search
    assert results.aim
    search, findings, aim = results.search, Findings(results), results.aim
    small, *large = results.searched_models
    total = budget or search.runs

    def searcher(model: str, runs: int, candidates: Sequence[State] | None = None) -> Searcher:
        scores, confirms = scores_of_model(findings, aim, model), model == results.searched_models[-1]
        return Searcher(results, model, DEFAULT, scores, size, runs, candidates, confirms)

    first = searcher(small, total - (search.confirm.runs if search.confirm else 0))
    if isinstance(on_small := first.next_round(), Round) or not search.confirm or on_small == "spoilt":
        return on_small
    runs = min(search.confirm.runs, total - len(runs_spent(results, small)))
    shortlist = first.best_first()[:_MOST_SHORTLISTED]
    if runs_spent(results, large[0]):
        chosen = searcher(large[0], runs, shortlist).next_round()
    else:
        chosen = _shortlist_round(results, shortlist, runs, first.seeds)
    if isinstance(chosen, Round):
        return Round(chosen.purpose, chosen.runs, on_large_model=True)
    # The large model has seen only the shortlist, which the small one may not have finished.
    return "budget" if on_small == "budget" and chosen in ("no_gain", "out_of_reach") else chosen


def _shortlist_round(
    results: Results, shortlist: Sequence[State], runs: int, seeds: Sequence[int]
) -> Round | Stop:
    """The base and as many of the shortlist as can have three seeds each, or two in a small budget."""
    base = [results.base_state] * bool(results.base_state)
    count = 3 if runs >= 3 * (3 + len(base)) else 2
    states = [*shortlist[: max(runs // count - len(base), 0)], *base]
    if len(states) == len(base):
        return "budget"
    seeds = list(dict.fromkeys([*seeds, *DEFAULT_SEEDS]))[: max(count, min(runs // len(states), 5))]
    return Round("shortlist", tuple((results.label(state), seed) for seed in seeds for state in states))
