"""What a test gives, and what follows from it: intervals, p, and q."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from statevec.metrics import Floats

ALPHA = 0.05
Correction = Literal["bh", "holm"]


@dataclass(frozen=True)
class Estimates:
    """A row for each contrast and a column for each panel. `se` is NaN where there is no test."""

    estimate: Floats
    se: Floats
    df: Floats
    seeds: NDArray[np.int64]
    """For each contrast, the fewest seeds behind any of its trained states; 0 if none is trained."""
    items: NDArray[np.int64]
    """For each panel, the test items whose noise is counted."""

    @property
    def p(self) -> Floats:
        return 2 * stdtr(self.df, -np.abs(self.estimate / self.se))

    @property
    def half_width(self) -> Floats:
        return critical_value(self.df) * self.se


def critical_value(df: Floats | float) -> Floats:
    return stdtrit(df, 1 - ALPHA / 2)


def standard_error(variance: Floats, scores: Floats) -> Floats:
    """NaN where the variance is only the rounding of the scores, which would make any effect significant."""
    se = np.sqrt(variance)
    return np.where(se > 1e-12 * np.abs(scores).max(axis=0), se, np.nan)


def adjust(p: Floats, correction: Correction) -> Floats:
    """q by Benjamini and Hochberg or by Holm, over the rows that have a p."""
    tested = np.flatnonzero(~np.isnan(p))
    rising = tested[np.argsort(p[tested])]
    count, rank = len(rising), np.arange(1, len(rising) + 1)
    q = np.full_like(p, np.nan)
    if correction == "holm":
        q[rising] = np.maximum.accumulate(p[rising] * (count + 1 - rank))
    else:
        q[rising] = np.minimum.accumulate((p[rising] * count / rank)[::-1])[::-1]
    return np.minimum(q, 1)
