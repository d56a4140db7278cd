"""Contrasts of a least-squares fit to the states' means, tested against the scatter about that fit.

With X the design, l a contrast and y the means, the estimate is a'y, where a = X (X'X)^+ l. Its variance is

    sum over the states of a^2 e^2 / (1 - h)

for the residuals e and the leverages h (HC2), with the degrees of freedom of Bell and McCaffrey (2002). The
residuals hold the runs' noise and all that the fit misses, so one run of each state is enough. They cannot
hold noise that follows the design, as a seed's draw of a dataset or a test item's liking for it does. That is
measured across seeds and across items, and added. A few residuals may also be small by chance, so where
states' repeated runs have more degrees of freedom and give a wider 95% interval, their test is taken.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statevec.analysis.inference.estimates import Estimates, critical_value, standard_error
from statevec.common.metrics import Floats

_ROUNDING = 1e-8
_STATES_AT_ONCE = 512


@dataclass(frozen=True)
class LeastSquares:
    """The contrasts that a design can estimate and test, as linear maps."""

    kept: NDArray[np.bool_]
    """Which of the contrasts that were asked for these are."""
    weights: Floats
    """Contrasts by states: each contrast's a."""
    span: Floats
    """States by the design's rank: orthonormal columns that span it."""

    @staticmethod
    def of(design: Floats, contrasts: Floats) -> "LeastSquares":
        """`design` has a row for each state and `contrasts` one for each contrast, with the same columns."""
        scale = np.linalg.norm(design, axis=0)
        span, spread, directions = np.linalg.svd(design / scale, full_matrices=False)
        real = spread > _ROUNDING * spread[0]
        contrasts = contrasts / scale
        along = contrasts @ directions[real].T
        outside = np.linalg.norm(contrasts - along @ directions[real], axis=1)
        kept = (outside < 1e-6 * np.linalg.norm(contrasts, axis=1)) & (len(design) > real.sum())
        return LeastSquares(kept, along[kept] / spread[real] @ span[:, real].T, span[:, real])

    def variance(self, columns: Floats) -> Floats:
        """Each contrast's variance by the residuals of each column."""
        return self._of_squares @ (columns - self.span @ (self.span.T @ columns)) ** 2

    def unseen(self, noise: Floats) -> Floats:
        """The square of what each column of noise adds to each estimate, less what `variance` sees of it."""
        return (self.weights @ noise) ** 2 - self.variance(noise)

    @cached_property
    def df(self) -> Floats:
        """Satterthwaite's degrees of freedom of each variance, if all states are equally noisy."""
        own = self._of_squares
        spread = (own**2) @ (1 - 2 * self._leverage)
        for start in range(0, len(self.span), _STATES_AT_ONCE):
            some = slice(start, start + _STATES_AT_ONCE)
            spread += (own[:, some] @ (self.span[some] @ self.span.T) ** 2 * own).sum(axis=1)
        return np.asarray((self.weights**2).sum(axis=1) ** 2 / spread)

    @cached_property
    def _leverage(self) -> Floats:
        return np.asarray((self.span**2).sum(axis=1))

    @cached_property
    def _of_squares(self) -> Floats:
        """The weights of the squared residuals. A state that the fit must pass through takes their mean."""
        free, squares = 1 - self._leverage, self.weights**2
        exact = free < _ROUNDING
        pooled = squares[:, exact].sum(axis=1, keepdims=True) / free.sum()
        return np.where(exact, 0, squares / np.maximum(free, _ROUNDING) + pooled)


class Repeats(NamedTuple):
    """The noise of the states' means, as the states with several runs show it."""

    variance: Floats
    """States by panels."""
    df: int
    """It is 0 where no state was repeated."""


def least_squares_test(
    fit: LeastSquares,
    means: Floats,
    repeats: Repeats,
    scatter: Floats,
    influences: Iterable[Floats | None],
    runs: int,
) -> Estimates:
    """Each contrast's estimate in each panel.

    `means` is states by panels. `scatter` is states by shared seeds by panels: each run less its state's
    mean. `influences` has a matrix of states by items, or None, for each panel. `runs` is a state's fewest.
    """
    variance = fit.variance(means)
    # The degrees of freedom are a harmonic mean of the sources', weighted by their variances.
    doubt = variance / fit.df[:, None]
    if (seeds := scatter.shape[1]) > 1:
        by_seed = sum(fit.unseen(scatter[:, seed]) for seed in range(seeds)) / (seeds * (seeds - 1))
        # A few seeds often agree on one contrast by chance, so each gets at least its part of what all show.
        size = (fit.weights**2).sum(axis=1, keepdims=True)
        usual = np.maximum(size * np.mean(by_seed / size, axis=0), 0)
        own = np.maximum(by_seed - usual, 0)
        variance, doubt = variance + usual + own, doubt + (usual / len(size) + own) / (seeds - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        df = np.where(doubt > 0, variance / doubt, fit.df[:, None])
    if repeats.df:
        repeated = fit.weights**2 @ repeats.variance
        is_wider = critical_value(repeats.df) ** 2 * repeated > critical_value(df) ** 2 * variance
        taken = is_wider & (repeats.df > df)
        variance, df = np.where(taken, repeated, variance), np.where(taken, repeats.df, df)
    of_items, items = np.zeros_like(variance), np.zeros(means.shape[1], dtype=np.int64)
    for column, influence in enumerate(influences):
        if influence is not None:
            of_items[:, column] = np.maximum(fit.unseen(influence).sum(axis=1), 0)
            items[column] = influence.shape[1]
    se = standard_error(variance + of_items, means)
    with np.errstate(divide="ignore", invalid="ignore"):
        item_share = np.nan_to_num(of_items / se**2)
    df[np.isnan(se)] = np.nan
    return Estimates(fit.weights @ means, se, df, np.full(len(se), runs), items, item_share)
