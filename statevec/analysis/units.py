"""The unit and direction of a metric that a state table only names."""

import re

from statevec.metrics import METRICS, Metric

UNNAMED = "score"
"""The metric of a table that names none. Its unit is unknown, and higher is taken to be better."""

_LOWER_IS_BETTER = frozenset(
    {
        "loss",
        "nll",
        "perplexity",
        "ppl",
        "bpb",
        "wer",
        "cer",
        "ter",
        "mse",
        "rmse",
        "mae",
        "bits_per_byte",
        "brier_score",
        "error",
        "error_rate",
    }
)


def lower_is_better(name: str) -> bool:
    return metric_in_header(name) != UNNAMED


def metric_in_header(header: str) -> str:
    """A wide table has no metric column, but a header such as `val_loss` or `Wiki (ppl)` ends in one."""
    words = re.findall(r"[^\W_]+", header.casefold())
    endings = ("_".join(words[-count:]) for count in (3, 2, 1))
    return next((ending for ending in endings if ending in _LOWER_IS_BETTER), UNNAMED)


def table_metric(name: str, largest: float, unit: str, better: str) -> Metric:
    """What the table states in its `unit` and `better` columns, or else what the name implies."""
    known = METRICS.get(name)
    if known and not unit:
        # Our own `loss` is in nats per token and our `accuracy` in points; a user's need not be.
        unit = "" if known.unit != "points" else "points" if largest > 1 else "share"
    implied = known.higher_is_better if known else not lower_is_better(name)
    higher = better == "higher" if better else implied
    return Metric(unit, higher, "none", bool(known and known.diagnostic))
