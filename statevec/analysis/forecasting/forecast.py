"""The forecast of a mixture's score from the trained states that share its earlier stages.

The initial state is left out: the step from no training to any training says nothing about the step from one
mixture to the next. Nothing is tuned to a study. The priors are averaged over, each by its evidence.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import ParamSpec, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from statevec.analysis.forecasting.points import Axes
from statevec.analysis.forecasting.priors import amount_priors, set_priors
from statevec.analysis.forecasting.regression import Fit, Observed, expected, left_out, likely
from statevec.analysis.inference.estimates import critical_value
from statevec.analysis.panels import RunGrid
from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.results.store.results import DatasetSize
from statevec.study.states import Portion, State

FEW_STATES = 100
"""Up to so many states, a fit is cheap enough to repeat for each panel, and for each held-out fold."""
MAX_STATES_WITH_AMOUNTS = 2_000
# The scatter between seeds only hints at what the regression leaves over, so it counts as a few states.
_SEED_EVIDENCE = 4

P = ParamSpec("P")
T = TypeVar("T")


def on_one_thread(function: Callable[P, T]) -> Callable[P, T]:
    """Keep BLAS to one thread. On matrices this small, more gain nothing, and stall on a busy machine."""

    @wraps(function)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> T:
        with threadpool_limits(1, "blas"):
            return function(*arguments, **keywords)

    return limited


@dataclass(frozen=True)
class Trained:
    """The trained states of some panels: a row for each state, and a column for each panel."""

    states: tuple[State, ...]
    means: Floats
    runs: Floats
    squares: Floats
    """The squares of each state's runs about its mean, when each seed's common effect is taken out."""
    run_df: int
    """The degrees of freedom of all these squares together."""
    sizes: Mapping[str, DatasetSize] = field(default_factory=dict)

    @cached_property
    def axes(self) -> Axes:
        return Axes.of(self.states, self.sizes)

    @cached_property
    def portions(self) -> frozenset[Portion]:
        return frozenset(portion for state in self.states for portion in state.last)

    @property
    def are_sets(self) -> bool:
        """Whether each dataset is in or out, and never at two amounts."""
        return len(self.portions) == len(self.axes.names)

    @property
    def run_variance(self) -> Floats:
        """The variance between a state's runs in each panel. It is 0 where no state was repeated."""
        return np.asarray(self.squares.sum(axis=0) / max(self.run_df, 1))

    def is_set(self, mixture: State) -> bool:
        """Whether the mixture is forecast as a set of datasets, and not from its amounts."""
        return self.are_sets and mixture.last <= self.portions

    def obstacle(self, mixture: State, itself: bool = False) -> str:
        """Why there is no forecast of a mixture, or nothing. With `itself`, it is one of the states."""
        if unseen := [name for name in mixture.amounts if self._holding[name] <= itself]:
            stages = " after the same earlier stages" * bool(mixture.before_last)
            return f"no other trained state holds {min(unseen)}{stages}"
        if not self.is_set(mixture) and (foreign := self.axes.foreign(mixture)):
            usual = "percentages" if foreign[0].dataset in self.axes.in_percent else "plain numbers"
            return f"the size of {foreign[0].dataset} is not known, and its other amounts are {usual}"
        counts = {size for size, count in self._by_size.items() if count > (itself and size == mixture.size)}
        untested_size = len(counts) == 1 and mixture.size not in counts and (self.are_sets or counts == {1})
        if len(self.states) - itself < 3 or untested_size:
            return "it takes three trained states, of two sizes, to show how datasets combine"
        return ""

    def observed(self, points: Floats) -> Observed:
        usual, seed_df = np.median(self.runs), min(self.run_df, _SEED_EVIDENCE)
        return Observed(points, self.means, self.runs / usual, seed_df * self.run_variance / usual, seed_df)

    @cached_property
    def _holding(self) -> Counter[str]:
        return Counter(name for state in self.states for name in state.amounts)

    @cached_property
    def _by_size(self) -> Counter[int]:
        return Counter(state.size for state in self.states)


def trained_of(
    grid: RunGrid, scores: Floats, states: Sequence[State], sizes: Mapping[str, DatasetSize] | None = None
) -> Trained:
    """These states' means. One that lacks a seed is corrected by what that seed does to the other states."""
    if not states:
        return Trained((), scores[:0], np.zeros(0), scores[:0], 0)
    runs = [grid.runs[state] for state in states]
    counts = np.array([len(own) for own in runs])
    owner = np.repeat(np.arange(len(states)), counts)
    seeds, uses = np.unique(labels := [seed or 0 for own in runs for seed in own], return_counts=True)
    shared = (np.array(labels)[:, None] == seeds[uses > 1]) * 1.0
    values = scores[[index for own in runs for index in own.values()]]
    starts = np.cumsum(counts) - counts
    mean_values, mean_shared = (np.add.reduceat(x, starts) / counts[:, None] for x in (values, shared))
    by_seed, _, rank, _ = np.linalg.lstsq(shared - mean_shared[owner], values - mean_values[owner], 1e-9)
    means = mean_values - mean_shared @ by_seed
    df = int(len(owner) - len(states) - rank)
    left = values - means[owner] - shared @ by_seed
    return Trained(tuple(states), means, counts * 1.0, np.add.reduceat(left**2, starts), df, sizes or {})


def forecast(trained: Trained, mixtures: Sequence[State]) -> tuple[Floats, Floats]:
    """The mean that training each mixture with the same seeds would give, and half its 95% interval."""
    mean, half = np.zeros((2, len(mixtures), trained.means.shape[1]))
    are_sets = np.array([trained.is_set(mixture) for mixture in mixtures])
    for as_sets in set(are_sets.tolist()):
        rows = np.flatnonzero(are_sets == as_sets)
        points = trained.axes.points([mixtures[row] for row in rows.tolist()])
        plain = Regression.of(trained, as_sets)
        for panels, regression in plain.by_relevance(range(mean.shape[1])) or [(slice(None), plain)]:
            mean[rows, panels], half[rows, panels] = regression.forecast(points, noisy=True)
    return mean, half


def forecast_each(trained: Trained) -> tuple[Floats, Floats]:
    """The forecast of each trained state from all the others, for the price of one fit."""
    regression = Regression.of(trained, trained.are_sets)
    mean, variance = left_out(regression.fits(), regression.observed)
    if regression.without_pairs:
        variance = _wider(mean, variance, *left_out(regression.without_pairs, regression.observed))
    return mean, critical_value(regression.observed.df - 1) * np.sqrt(variance)


@dataclass(frozen=True)
class Regression:
    """The regression of some panels on sets, or on amounts. Without `kept` fits, each forecast makes its own.

    With `relevance`, it has one panel, and leans on the datasets that move that panel most.
    """

    observed: Observed
    as_sets: bool
    relevance: bool = False
    kept: Sequence[Fit] = ()

    @staticmethod
    def of(trained: Trained, as_sets: bool) -> "Regression":
        points = trained.axes.points(trained.states)
        if not as_sets and len(points) > MAX_STATES_WITH_AMOUNTS:
            raise InputError(
                f"{len(points):,} states have amounts, and a forecast's limit is "
                f"{MAX_STATES_WITH_AMOUNTS:,}; give it a table with fewer"
            )
        return Regression(trained.observed(np.sign(points) if as_sets else points), as_sets)

    def fits(self) -> Iterator[Fit]:
        if self.kept:
            return iter(self.kept)
        priors = set_priors(self.observed) if self.as_sets else amount_priors(self.observed, self.relevance)
        return (Fit(prior, self.observed) for prior in priors)

    @cached_property
    def without_pairs(self) -> list[Fit]:
        """For sets that each have one run, the fits in which all that the datasets leave over is noise.

        Without repeated runs, noise passes for the terms of pairs, and the usual interval covers only 86% in
        simulation. So there an interval must hold under these fits too.
        """
        if not self.as_sets or self.observed.seed_df:
            return []
        return likely(Fit(prior, self.observed) for prior in set_priors(self.observed) if not prior.pairs)

    def by_relevance(self, panels: Iterable[int]) -> list[tuple[slice, "Regression"]]:
        """A regression of its own for each of these panels, where few states vary in several amounts."""
        seen = self.observed
        if self.as_sets or len(seen.points) > FEW_STATES or _varied(seen) < 3:
            return []
        columns = (slice(panel, panel + 1) for panel in panels)
        own = ((c, replace(seen, means=seen.means[:, c], seed_squares=seen.seed_squares[c])) for c in columns)
        return [(column, Regression(observed, False, relevance=True)) for column, observed in own]

    def forecast(
        self, points: Floats, less: Floats | None = None, noisy: bool = False
    ) -> tuple[Floats, Floats]:
        """What `regression.expected` gives, with half a 95% interval in place of the variance."""
        if self.as_sets:
            points, less = np.sign(points), None if less is None else np.sign(less)
        mean, variance = expected(self.fits(), self.observed, points, less, noisy)
        if self.relevance:
            # The relevance of each dataset was fitted to these same scores, which flatters the fit.
            variance *= 1 + _varied(self.observed) / len(self.observed.points)
        if self.without_pairs:
            variance = _wider(
                mean, variance, *expected(self.without_pairs, self.observed, points, less, noisy)
            )
        return mean, critical_value(self.observed.df) * np.sqrt(variance)


def _varied(observed: Observed) -> int:
    return int((np.ptp(observed.points, axis=0) > 0).sum())


def _wider(mean: Floats, variance: Floats, other_mean: Floats, other_variance: Floats) -> Floats:
    """The larger of a forecast's own variance, and its mean square error if another forecast is right."""
    return np.maximum(variance, other_variance + (mean - other_mean) ** 2)
