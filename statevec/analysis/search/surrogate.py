"""What the runs so far say of any mixture, and which mixtures to train next.

The forecasts' own regression is fitted to each probe of the aim apart, since each has its own few datasets
that move it. A mixture is worth

    (its forecast gain + one standard deviation) * the chance that a confirmation shows it to keep the limits

and each one that joins a round lowers the deviation of its neighbours, as its run will (Desautels, Krause and
Burdick 2014). The forecasts only choose runs. No verdict rests on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from statevec.analysis.decision.aims import AimedScores
from statevec.analysis.decision.confirmation import LOOKS, half_width, item_halves
from statevec.analysis.forecasting.forecast import Regression, Trained, trained_of
from statevec.analysis.forecasting.regression import expected, likely
from statevec.analysis.panels import RunGrid
from statevec.analysis.search.space import Space
from statevec.common.metrics import Floats
from statevec.study.states import State

FEWEST_STATES = 4
"""With fewer, mixtures are spread out and nothing is fitted."""
USUAL_LOOK = 6
_MOST_OF_LIMIT = 0.75
"""No more of a limit is set aside for a confirmation's margin of error."""
_CHOSEN_AMONG = 1_000


class Choice(NamedTuple):
    """The points of a round, and how the best new mixture compares with the best that is trained."""

    points: list[Floats]
    may_do_better: bool
    """With luck, by a tenth of the gain and by a quarter of a run's noise."""
    is_far_better: bool
    """As forecast, by the whole gain and by a run's noise."""


@dataclass(frozen=True)
class Surrogate:
    """The regressions of the aim's scores, each with the sign that makes better positive."""

    scores: AimedScores
    space: Space
    states: Sequence[State]
    """The trained states that have all the aim's scores, and a place in the space."""

    @cached_property
    def points(self) -> Floats:
        return self.space.axes.points(self.states)

    def gain(self, points: Floats) -> tuple[Floats, Floats]:
        """The forecast gain over the base, and the variance of the mixture's own score."""
        mean, variance = self._weighted(points)
        return mean - self._start @ self.scores.weights, variance

    def chance(self, points: Floats) -> Floats:
        """That each mixture keeps every limit, with room for a confirmation's margin of error."""
        chance = np.ones(len(points))
        for column, room in zip(self._limited, self._rooms, strict=True):
            mean, variance = self._forecast(column, points, self._base_point)
            change = mean - self._start[column] * (self._base_point is None)
            chance *= ndtr((change + room) / np.sqrt(variance + 1e-24))
        return chance

    def choose(self, count: int, tried: Floats) -> Choice:
        """The most promising points that are not among those `tried`."""

        def value(points: Floats) -> Floats:
            mean, variance = self.gain(points)
            return self._worth(mean + np.sqrt(variance), self.chance(points))

        points = self.space.promising(value, self.points)
        points = self._scorable(points[self.space.is_new(points, tried)])
        if not len(points):
            return Choice([], False, False)
        points = points[np.argsort(-value(points), kind="stable")[:_CHOSEN_AMONG]]
        (mean, variance), chance = self.gain(points), self.chance(points)
        left, free = variance, np.ones(len(points), dtype=bool)
        factors, chosen = list[Floats](), list[Floats]()
        while free.any() and len(chosen) < count:
            at = np.where(free, self._worth(mean + np.sqrt(left), chance), -np.inf).argmax()
            chosen.append(points[at])
            free &= self.space.is_new(points, points[at : at + 1])
            # One step of a Cholesky factorisation. The covariances follow from the variances of differences.
            shared = (variance + variance[at] - self._weighted(points, points[at])[1]) / 2
            shared -= sum(factor * factor[at] for factor in factors)
            factors.append(shared / np.sqrt(left[at] + self._noise_of_gain**2 + 1e-24))
            left = np.maximum(left - factors[-1] ** 2, 0)
        worth = self._worth(self.gain(self.points)[0], self.chance(self.points))
        best = max(worth.max(), 0)
        lead = np.sqrt(self._weighted(points, self.points[worth.argmax()])[1])
        return Choice(
            chosen,
            bool(self._worth(mean + lead, chance).max() - best > max(best / 10, self._noise_of_gain / 4)),
            bool(self._worth(mean, chance).max() - best > max(best, self._noise_of_gain)),
        )

    def overlooked(self, tried: Floats) -> list[Floats]:
        """A mixture for each dataset that no run has had a quarter of its largest amount of.

        It has about half that amount, and little else but the base. Where most datasets do harm, the
        forecasts expect the same of such a one, and would never choose it.
        """
        if not len(points := self._scorable(self.space.points)):
            return []
        places = self.space.coordinates(points)
        base = self.space.axes.points([self.scores.results.base_state])
        most, chosen = places.max(axis=0), []
        # Coordinates are square roots, so half of one is a quarter of the amount.
        for at in np.flatnonzero(self.space.coordinates(tried).max(axis=0) < most / 2):
            gaps = places * (base == 0)
            gaps[:, at] = np.where(places[:, at] < most[at] / 2, np.inf, places[:, at] - most[at] * 0.5**0.5)
            chosen.append(points[np.linalg.norm(gaps, axis=1).argmin()])
        return chosen

    def _scorable(self, points: Floats) -> Floats:
        """The points that would have all the aim's scores. A dataset's own score needs that dataset."""
        heads = {self.scores.results.head_of(panel.place.probe) for panel in self.scores.panels}
        needed = [name in heads for name in self.space.axes.names]
        return np.asarray(points[(points[:, needed] > 0).all(axis=1)])

    def _worth(self, gain: Floats, chance: Floats) -> Floats:
        spread = (self._trained.means @ self.scores.weights).std()
        return np.where(gain > 0, gain * chance, gain - (1 - chance) * spread)

    def _weighted(self, points: Floats, less: Floats | None = None) -> tuple[Floats, Floats]:
        """The sum of the forecasts that the aim weighs, and its variance."""
        columns = np.flatnonzero(weights := self.scores.weights)
        means, variances = zip(
            *(self._forecast(column, points, less) for column in columns.tolist()), strict=True
        )
        return weights[columns] @ np.array(means), weights[columns] ** 2 @ np.array(variances)

    def _forecast(
        self, column: int, points: Floats, less: Floats | None = None, noisy: bool = False
    ) -> tuple[Floats, Floats]:
        own = self._regressions[column]
        if own.as_sets:
            points, less = np.sign(points), None if less is None else np.sign(less)
        mean, variance = expected(own.kept, own.observed, points, less, noisy)
        return mean[:, 0], variance[:, 0]

    @cached_property
    def _limited(self) -> list[int]:
        return np.flatnonzero(np.isfinite(self.scores.limits)).tolist()

    @cached_property
    def _trained(self) -> Trained:
        by_run = self.scores.by_run
        grid = RunGrid(tuple((*run, number) for number, run in enumerate(by_run)))
        return trained_of(grid, np.array(list(by_run.values())) * self.scores.signs, self.states)

    @cached_property
    def _regressions(self) -> list[Regression]:
        as_sets, found = self.space.as_sets, []
        seen = self._trained.observed(np.sign(self.points) if as_sets else self.points)
        for at in (slice(column, column + 1) for column in range(seen.means.shape[1])):
            plain = Regression(
                replace(seen, means=seen.means[:, at], seed_squares=seen.seed_squares[at]), as_sets
            )
            own = next((each for _, each in plain.by_relevance([0])), plain)
            found.append(replace(own, kept=likely(own.fits())))
        return found

    @cached_property
    def _base_point(self) -> Floats | None:
        base = self.scores.results.base_state
        return self.points[self.states.index(base)] if base in self.states else None

    @cached_property
    def _start(self) -> Floats:
        """The base's level in each column, or without a base the mean of the states."""
        if self._base_point is not None:
            columns = range(len(self._regressions))
            return np.array([self._forecast(column, self._base_point[None])[0][0] for column in columns])
        if not self.scores.has_base:
            return np.asarray(self._trained.means.mean(axis=0))
        means = [panel.runs_of(self.scores.results.base_state).mean() for panel in self.scores.panels]
        return np.array(means) * self.scores.signs

    @cached_property
    def _noise(self) -> Floats:
        """The deviation of one run about the regression, in each column."""
        variances = [
            [self._forecast(column, self.points[:1], noisy=noisy)[1][0] for noisy in (False, True)]
            for column in range(len(self._regressions))
        ]
        return np.asarray(np.sqrt(np.maximum(np.diff(variances)[:, 0], 0)))

    @property
    def _noise_of_gain(self) -> float:
        return float(np.linalg.norm(self._noise * self.scores.weights))

    @cached_property
    def _rooms(self) -> Floats:
        """Each limit, less the margin of error that a confirmation is likely to have."""
        if not self._limited:
            return np.zeros(0)
        scores, others = self.scores, [s for s in self.states if s != self.scores.results.base_state]
        shared = ((s, set.intersection(*({*p.grid.seeds(s)} for p in scores.panels))) for s in others[:8])
        items = np.median([item_halves(scores, state, sorted(seeds)) for state, seeds in shared], axis=0)
        margins = half_width(
            LOOKS[USUAL_LOOK], USUAL_LOOK, self._noise[self._limited] * 2**0.5, items[self._limited]
        )
        limits = scores.limits[self._limited]
        return np.asarray(limits - np.minimum(margins, _MOST_OF_LIMIT * limits))
