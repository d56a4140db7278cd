"""The lowest and highest values that a score can take, and intervals that stay between them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from statevec.analysis.results import Results
from statevec.common.metrics import METRICS, Metric
from statevec.data.tables.directions import UNNAMED, metric_in_header

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)

# Correlations, and differences of two accuracies, run from minus the full score to the full score.
_SIGNED = re.compile(
    r"\b(mcc|matthews|pearsonr?|spearmanr?|corr|correlation|kappa|conditional|selectivity)\b"
)
_PROPORTION = re.compile(r"\b(acc|accuracy|f1|em|exact match|pass( at)? \d+|precision|recall|auc|win rate)\b")
_CHANGE = re.compile(r"\b(delta|diff|difference|gain|change|gap|normali[sz]ed|log)\b")


def score_bounds(results: Results, probe: str, metric: str) -> Bounds:
    """The range of a probe's metric, as far as its unit or its name tells. An unknown end is infinite.

    The measured scores show whether an accuracy without a unit is a share of 1 or a percentage. A range that
    they contradict is not used.
    """
    if results.are_sums or (probe, metric) not in results.extremes:
        return UNBOUNDED
    return _implied_bounds(probe, metric, results.metrics[metric], *results.extremes[probe, metric])


def is_lopsided(row: Mapping[str, Any]) -> bool:
    """Whether a row's interval was cut at one end, so that no single ± describes it."""
    up, down = row["ci_high"] - row["estimate"], row["estimate"] - row["ci_low"]
    return not math.isclose(up, down, rel_tol=1e-6, abs_tol=1e-12)


def _implied_bounds(probe: str, name: str, metric: Metric, lowest: float, highest: float) -> Bounds:
    label = probe if name == UNNAMED else name
    words = " ".join(re.findall(r"[a-z]+\d*|\d+", label.casefold()))
    full = {"points": 100.0, "share": 1.0}.get(metric.unit, 1.0 if max(highest, -lowest) <= 1 else 100.0)
    if name not in METRICS and _CHANGE.search(words):
        low, high = UNBOUNDED
    elif _SIGNED.search(words):
        low, high = (-full, full) if metric.unit in ("points", "share", "") else UNBOUNDED
    elif metric.unit in ("points", "share"):
        low, high = 0.0, full
    elif metric_in_header(label) != UNNAMED:
        # A loss, an error or a perplexity.
        low, high = 0.0, math.inf
    elif _PROPORTION.search(words):
        low, high = 0.0, full
    else:
        low, high = UNBOUNDED
    return (low, high) if low <= lowest and highest <= high else UNBOUNDED
