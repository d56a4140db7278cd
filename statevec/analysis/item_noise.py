"""The noise of a test set, by the delta method: each test item's influence on a score."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from statevec.common.metrics import Floats, Metric, add_up, ranks

_RESULTS_AT_ONCE = 64
_VALUES_CACHED = 20_000_000

Ids = NDArray[np.uint64]
Reader = Callable[[Iterable[str]], pl.DataFrame]
"""Gives the stored rows of some results: their items, or their answers."""


def in_batches(results: Iterable[str]) -> Iterator[list[str]]:
    """The distinct results, as many at a time as a `Reader` should hold in memory."""
    distinct = list(dict.fromkeys(results))
    for start in range(0, len(distinct), _RESULTS_AT_ONCE):
        yield distinct[start : start + _RESULTS_AT_ONCE]


def influence(metric: Metric, x: Floats, y: Floats) -> Floats:
    """The score's derivative by each item's weight, scaled so that the squares add up to its variance.

    A ratio's `x` and `y` may hold a row for each of several scores.
    """
    match metric.items:
        case "ratio":
            total = y.sum(axis=-1, keepdims=True)
            total[total == 0] = np.inf
            derivative = (x - y * x.sum(axis=-1, keepdims=True) / total) / total
        case "exponential":
            return add_up(metric, x, y) * influence(replace(metric, unit="", items="ratio"), x, y)
        case "pearson":
            derivative = _correlation_derivatives(x[:, None], y[:, None])[0]
        case "matthews":
            classes = np.union1d(x, y)
            derivative = _correlation_derivatives(
                (x[:, None] == classes) * 1.0, (y[:, None] == classes) * 1.0
            )[0]
        case "spearman":
            # An item also moves the rank of every item above it.
            direct, by_x, by_y = _correlation_derivatives(ranks(x)[:, None], ranks(y)[:, None])
            derivative = direct + _sum_above(x, by_x[:, 0]) + _sum_above(y, by_y[:, 0])
        case "none":
            raise ValueError("this metric is not built from items")
    count = x.shape[-1]
    return (
        metric.scale
        * (derivative - derivative.mean(axis=-1, keepdims=True))
        * np.sqrt(count / max(count - 1, 1))
    )


def _correlation_derivatives(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """A correlation's derivatives by each item's weight, by its x and by its y."""
    if (x == x[0]).all() or (y == y[0]).all():
        return np.zeros(len(x)), np.zeros_like(x), np.zeros_like(y)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    x_norm, y_norm = np.linalg.norm(x), np.linalg.norm(y)
    x, y = x / x_norm, y / y_norm
    r = (x * y).sum()
    return (x * y - r / 2 * (x * x + y * y)).sum(axis=1), (y - r * x) / x_norm, (x - r * y) / y_norm


def _sum_above(values: Floats, amounts: Floats) -> Floats:
    """For each item, the amounts of the items with a greater value, and half of those that tie."""
    _, level = np.unique(values, return_inverse=True)
    totals = np.bincount(level, amounts)
    return (totals.sum() - np.cumsum(totals) + totals / 2)[level]


@dataclass(frozen=True)
class ItemReader:
    """Influences from stored items. It keeps what it has read, up to a bound, for the next table."""

    read: Reader
    metrics: Mapping[str, Metric]
    means: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Results that are not stored, but are the mean of these stored ones."""
    _cache: dict[str, dict[tuple[str, str], tuple[Ids, Floats]]] = field(default_factory=dict, repr=False)

    def influences(self, sources: Sequence[tuple[str, str]], metric: str) -> Floats | None:
        """A row for each (result, layer) and a column for each item, by id; None unless all have items."""
        if self.metrics[metric].items == "none":
            return None
        if not self.means:
            return self._stored(sources, metric)
        parts = [[(part, layer) for part in self.means[result]] for result, layer in sources]
        influences = self._stored([source for own in parts for source in own], metric)
        counts = np.array([len(own) for own in parts])
        return (
            None
            if influences is None
            else np.add.reduceat(influences, np.cumsum(counts) - counts) / counts[:, None]
        )

    def _stored(self, sources: Sequence[tuple[str, str]], metric: str) -> Floats | None:
        self._load(list(dict.fromkeys(result for result, _ in sources)))
        found = [self._cache[result].get((layer, metric)) for result, layer in sources]
        rows = [row for row in found if row is not None]
        if len(rows) < len(found):
            return None
        ids = rows[0][0]
        if all(np.array_equal(own, ids) for own, _ in rows):
            return np.stack([derivative for _, derivative in rows])
        ids = np.unique(np.concatenate([own for own, _ in rows]))
        matrix = np.zeros((len(rows), len(ids)))
        for target, (own, derivative) in zip(matrix, rows, strict=True):
            np.add.at(target, np.searchsorted(ids, own), derivative)
        return matrix

    def _load(self, results: Sequence[str]) -> None:
        if all(result in self._cache for result in results):
            return
        if sum(len(ids) for kept in self._cache.values() for ids, _ in kept.values()) > _VALUES_CACHED:
            self._cache.clear()
        unread = [result for result in results if result not in self._cache]
        for batch in in_batches(unread):
            items = self.read(batch).with_columns(pl.col("item").hash())
            self._cache.update({result: {} for result in batch})
            for (result, layer, metric), rows in items.group_by("result", "layer", "metric"):
                if metric in self.metrics and self.metrics[metric].items != "none":
                    ids, x, y = (rows[column].to_numpy() for column in ("item", "x", "y"))
                    self._cache[result][layer, metric] = ids.copy(), influence(self.metrics[metric], x, y)
