"""The values that an evaluation gives each document, as the test items of a score."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from statevec.common.corpus import distinct_ids
from statevec.common.metrics import Floats, ItemForm, Items, Metric, add_up

SHARE = re.compile(r"(^|[_/-])(acc|accuracy|em|exact_match|f1|mcc|pass(@|_at_)\d+)($|[_,])")
"""The names of the metrics that are given in points."""

_PERPLEXITY = re.compile(r"(^|[_/])(perplexity|ppl)(,[^/]*)?$")
_MATTHEWS = re.compile(r"(^|/)mcc(,[^/]*)?$")


def metric_name(key: str) -> str:
    """Our name for the harness's `metric,filter`, which keeps the filter only if there is one."""
    name, _, filtered = key.partition(",")
    return name if filtered in ("", "none") else key


def form_of(metric: str) -> ItemForm:
    """How the items of a metric with this name add up, if it has any."""
    return (
        "exponential" if _PERPLEXITY.search(metric) else "matthews" if _MATTHEWS.search(metric) else "ratio"
    )


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]


def item_ids(contents: Iterable[object]) -> list[str]:
    """An id for each document, from its content and not from its position. Repeats are numbered."""
    return distinct_ids(map(digest, contents))


def items_behind(metric: str, stated: float, ids: Sequence[str], values: Sequence[Any]) -> Items | None:
    """The items that add up to the `stated` score, or None if it is no such sum of the documents' values.

    A task may aggregate with any function, so a reading of the values counts only if it gives the score.
    """
    return _first_that_gives(metric, stated, (Items(ids, x, y) for x, y in _readings(metric, values)))


def pooled_items(metric: str, stated: float, tasks: dict[str, Items], by_size: bool) -> Items | None:
    """A group's items, if its score is the mean of its tasks': `by_size`, or else with equal weights."""
    if form_of(metric) != "ratio" or not all(items.y.sum() for items in tasks.values()):
        return None
    ids = [f"{task}/{each}" for task, items in tasks.items() for each in items.ids]
    weights = [(items, (len(items.ids) if by_size else 1) / items.y.sum()) for items in tasks.values()]
    x, y = zip(*((items.x * weight, items.y * weight) for items, weight in weights), strict=True)
    return _first_that_gives(metric, stated, [Items(ids, np.concatenate(x), np.concatenate(y))])


def _first_that_gives(metric: str, stated: float, readings: Iterable[Items]) -> Items | None:
    unscaled = Metric("", items=form_of(metric))
    for items in readings:
        finite = np.isfinite(items.x).all() and np.isfinite(items.y).all()
        if finite and math.isclose(add_up(unscaled, items.x, items.y), stated, rel_tol=1e-6, abs_tol=1e-9):
            return items
    return None


def _readings(metric: str, values: Sequence[Any]) -> Iterator[tuple[Floats, Floats]]:
    """Each document's two numbers, in every way that the harness's aggregations read such values."""
    form = form_of(metric)
    if not values:
        return
    if all(map(is_number, values)):
        x = np.array(values, dtype=np.float64)
        # `nanmean` leaves a document without a value out of the denominator too.
        x, y = np.where(np.isnan(x), 0, x), 1.0 - np.isnan(x)
        yield from {"ratio": [(x, y), (100 * x, y)], "exponential": [(-x, y)]}.get(form, [])
    elif all(isinstance(each, list | tuple) and all(map(is_number, each)) for each in values):
        if all(isinstance(part, bool | np.bool_) for each in values for part in each):
            yield np.array([float(sum(each)) for each in values]), np.array([1.0 * len(v) for v in values])
        elif all(len(each) == 2 for each in values):
            yield from _readings_of_pairs(metric, *np.array(values, dtype=np.float64).T)
    elif metric.startswith("brier_score") and all(isinstance(each, list | tuple) for each in values):
        errors = [
            np.sum((np.array(shares) - (np.arange(len(shares)) == gold)) ** 2) for gold, shares in values
        ]
        yield np.array(errors), np.ones(len(errors))


def _readings_of_pairs(metric: str, first: Floats, second: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The pairs are a log-likelihood and a length, or a gold class and the predicted one."""
    if form_of(metric) == "matthews":
        yield first, second
    elif form_of(metric) == "exponential":
        yield -first, second
    elif metric.startswith("bits_per_byte"):
        yield -first / math.log(2), second
    elif metric.startswith("f1") and np.isin([first, second], (0, 1)).all():
        yield 2 * first * second, first + second


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)
