"""The unit and direction of a metric that a state table only names."""

import re

from statevec.metrics import METRICS, Metric

UNNAMED = "score"
"""The metric of a table that names none. Its unit is unknown, and higher is taken to be better."""

_LOWER_IS_BETTER = frozenset(
    {"loss", "nll", "perplexity", "ppl", "bpb", "wer", "cer", "ter", "mse", "rmse", "mae"}
)


def metric_in_header(header: str) -> str:
    """A wide table has no metric column, but a header such as `val_loss` or `Wiki (ppl)` ends in one."""
    last = _last_word(header)
    return last if last in _LOWER_IS_BETTER else UNNAMED


def table_metric(name: str, largest: float, unit: str, better: str) -> Metric:
    """What the table states in its `unit` and `better` columns, or else what the name implies."""
    known = METRICS.get(name)
    if known and not unit:
        # Our own `loss` is in nats per token and our `accuracy` in points; a user's need not be.
        unit = "" if known.unit != "points" else "points" if largest > 1 else "share"
    if better:
        higher = better == "higher"
    else:
        higher = known.higher_is_better if known else _last_word(name) not in _LOWER_IS_BETTER
    return Metric(unit, higher, "none", bool(known and known.diagnostic))


def _last_word(text: str) -> str:
    return ["", *re.findall(r"[^\W_]+", text.casefold())][-1]
