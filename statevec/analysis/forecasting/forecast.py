"""A Bayesian regression from a mixture's datasets to its score.

For a mixture of k datasets,

    score = level + trend(k) + (sum of its datasets' terms) / k^d + (sum of its pairs' terms) / k^2d + noise.

At dilution d = 0 datasets add up, and at d = 1 they average. The initial state is left out: the step from no
training to any training says nothing about the step from one mixture to the next. Nothing is tuned. The
dilution and the sizes of the terms are averaged over, each by how well it explains the trained states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import softmax

from statevec.analysis.inference.estimates import critical_value
from statevec.analysis.panels import RunGrid
from statevec.metrics import Floats
from statevec.study.states import State

_DILUTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Variances, against that of a dataset's term. Pairs are expected to matter no more than datasets do.
_PAIRS = (0.0, 0.1, 1.0)
_TRENDS = (0.3, 30.0)
# Two measured sizes cannot tell these trends apart, so the interval has to allow for each.
_CURVES = (np.reciprocal, np.log, np.positive)
# The variance of a dataset's term against that of the noise.
_SIGNALS = 2.0 ** np.arange(-5, 17)
# The scatter between seeds only hints at what the regression leaves over, so it counts as a few states.
_SEED_EVIDENCE = 4

_Shape = tuple[float, float, float, int]
"""The dilution, the variances of pairs and trend, and the number of the trend's curve."""


@dataclass(frozen=True)
class Trained:
    """The trained states of some panels: a row for each state, and a column for each panel."""

    states: tuple[State, ...]
    means: Floats
    runs: Floats
    run_variance: Floats
    run_df: int

    @cached_property
    def datasets(self) -> frozenset[str]:
        return frozenset(name for state in self.states for name in state.datasets)

    @cached_property
    def sizes(self) -> set[int]:
        return {state.size for state in self.states}

    def obstacle(self, mixture: State) -> str:
        """Why there is no forecast of a mixture, or nothing."""
        if not mixture.is_plain or not all(state.is_plain for state in self.states):
            return "amounts and stages cannot be forecast"
        if unseen := mixture.datasets - self.datasets:
            return f"no other trained state holds {min(unseen)}"
        if len(self.states) < 3 or (len(self.sizes) == 1 and mixture.size not in self.sizes):
            return "it takes three trained states, of two sizes, to show how datasets combine"
        return ""


def trained_of(grid: RunGrid, scores: Floats, states: Sequence[State]) -> Trained:
    """Each state's mean. One that lacks a seed is corrected by what that seed does to the other states."""
    if not states:
        return Trained((), scores[:0], np.zeros(0), np.zeros(scores.shape[1]), 0)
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
    return Trained(tuple(states), means, counts * 1.0, (left**2).sum(axis=0) / max(df, 1), df)


@dataclass(frozen=True)
class _Fit:
    """One shape of the regression, at every signal. The axes are signal, direction and panel."""

    shape: _Shape
    centre: Floats
    directions: Floats
    explained: Floats
    coefficients: Floats
    noise: Floats
    evidence: Floats


def forecast(trained: Trained, mixtures: Sequence[State]) -> tuple[Floats, Floats]:
    """The mean that training each mixture with the same seeds would give, and half its 95% interval.

    With one seed the interval is NaN.
    """
    known, asked = _Terms.of(trained.states, trained), _Terms.of(mixtures, trained)
    usual = np.median(trained.runs)
    weights = trained.runs / usual
    level = weights @ trained.means / weights.sum()
    seed_df = min(trained.run_df, _SEED_EVIDENCE)
    df = len(trained.states) - 1 + seed_df
    scores = (trained.means - level) * np.sqrt(weights)[:, None]
    squares = (scores**2).sum(axis=0) + seed_df * trained.run_variance / usual

    fits = [
        _fit(known, shape, weights, scores, squares, df)
        for shape in product(_DILUTIONS, _PAIRS, _TRENDS, range(len(_CURVES)))
    ]
    beliefs = softmax(np.stack([fit.evidence for fit in fits]), axis=(0, 1))
    mean, second_moment = np.zeros((2, len(mixtures), len(level)))
    for fit, belief in zip(fits, beliefs, strict=True):
        terms = asked.matrix(*fit.shape) - fit.centre
        along = terms @ fit.directions.T
        unknown = (terms**2).sum(axis=1)[:, None] - along**2 @ fit.explained.T
        second_moment += (1 + 1 / weights.sum() + _SIGNALS * unknown) @ (belief * fit.noise)
        for share, coefficients in zip(belief, fit.coefficients, strict=True):
            expected = along @ coefficients
            mean += share * expected
            second_moment += share * expected**2
    half = critical_value(df) * np.sqrt(np.maximum(second_moment - mean**2, 0))
    # Without repeated runs noise passes for the terms of pairs, and in simulation the interval covers 86%.
    return level + mean, half if seed_df else np.full_like(half, np.nan)


@dataclass(frozen=True)
class _Terms:
    datasets: Floats
    pairs: Floats
    trend: Floats
    relative_size: Floats

    @staticmethod
    def of(states: Sequence[State], trained: Trained) -> "_Terms":
        names = sorted(trained.datasets)
        held = np.array([[name in state.datasets for name in names] for state in states], dtype=np.float64)
        first, second = np.triu_indices(len(names), 1)
        sizes, measured = held.sum(axis=1), np.array([state.size for state in trained.states], dtype=float)
        trend = np.stack([curve(sizes) / (np.ptp(curve(measured)) or 1) for curve in _CURVES], axis=1)
        size = sizes[:, None] / measured.mean()
        return _Terms(held, held[:, first] * held[:, second], trend, size)

    def matrix(self, dilution: float, pairs: float, trend: float, curve: int) -> Floats:
        share = self.relative_size**-dilution
        columns = [self.datasets * share, self.trend[:, [curve]] * np.sqrt(trend)]
        return np.hstack([*columns, self.pairs * share**2 * np.sqrt(pairs)] if pairs else columns)


def _fit(
    known: _Terms,
    shape: _Shape,
    weights: Floats,
    scores: Floats,
    squares: Floats,
    df: int,
) -> _Fit:
    """Ridge regression with the level and the noise integrated out. One SVD serves every signal."""
    terms = known.matrix(*shape)
    centre = weights @ terms / weights.sum()
    left, spread, directions = np.linalg.svd(
        (terms - centre) * np.sqrt(weights)[:, None], full_matrices=False
    )
    along = left.T @ scores
    inflation = 1 + _SIGNALS[:, None] * spread**2
    explained = 1 - 1 / inflation
    noise = np.maximum(squares - explained @ along**2, np.finfo(np.float64).tiny) / df
    evidence = -0.5 * (np.log(inflation).sum(axis=1)[:, None] + df * np.log(noise))
    coefficients = (_SIGNALS[:, None] * spread / inflation)[:, :, None] * along
    return _Fit(shape, centre, directions, explained, coefficients, noise, evidence)
