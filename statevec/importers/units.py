"""The unit and direction of a metric that a state table only names."""

import re
from collections.abc import Mapping

from statevec.errors import InputError
from statevec.metrics import METRICS, Metric
from statevec.tables.table import quote

UNNAMED = "score"
"""The metric of a table that names none. Its unit is unknown, and higher is taken to be better."""

_ALWAYS_LOWER = ("perplexity", "ppl", "nll", "bpb", "bits_per_byte", "brier_score", "rmse", "mse")
# These are a metric at the end of a name, and elsewhere may be a word of it, as in `error_detection`.
_LOWER_AT_END = ("error_rate", "error", "loss", "wer", "cer", "ter", "mae")
_HIGHER_AT_END = (UNNAMED, "accuracy", "acc", "f1")


def lower_is_better(name: str) -> bool:
    return metric_in_header(name) != UNNAMED


def metric_in_header(header: str) -> str:
    """The metric that a wide table's header names, as `val_loss` and `ppl_wiki` do."""
    words = _words(header)
    found = [name for name in _ALWAYS_LOWER if f"_{name}_" in words]
    return next(iter(found + [name for name in _LOWER_AT_END if words.endswith(f"_{name}_")]), UNNAMED)


def table_metric(name: str, largest: Mapping[str, float], unit: str, better: str) -> Metric:
    """What the table states in its `unit` and `better` columns, or else what the name implies.

    `largest` has each probe's largest score.
    """
    known = METRICS.get(name)
    # Our own `loss` is in nats per token and our `accuracy` in points; a user's need not be.
    if known and not unit and known.unit == "points":
        unit = _points_or_share(name, largest)
    if not better and not known and not lower_is_better(name):
        for label in largest if name == UNNAMED else [name]:
            _refuse_doubtful_direction(label)
    implied = known.higher_is_better if known else not lower_is_better(name)
    higher = better == "higher" if better else implied
    return Metric(unit, higher, "none", bool(known and known.diagnostic))


def _points_or_share(name: str, largest: Mapping[str, float]) -> str:
    points = [probe for probe, score in largest.items() if score > 1]
    shares = [probe for probe, score in largest.items() if 0 < score <= 1]
    if points and shares:
        raise InputError(
            f"{name} looks like a percentage for {quote(points[0])} and like a share of 1 for "
            f"{quote(shares[0])}; put them on one scale, or if both are points say so in a `unit` column"
        )
    return "points" if points else "share"


def _refuse_doubtful_direction(label: str) -> None:
    words = _words(label)
    found = [name for name in _LOWER_AT_END if f"_{name}_" in words]
    if found and not words.endswith(tuple(f"_{name}_" for name in _HIGHER_AT_END)):
        raise InputError(
            f"{quote(label)} does not show whether lower is better; end that name with `{found[0]}` if it "
            f"is, or with `{UNNAMED}` if not"
        )


def _words(label: str) -> str:
    return "_{}_".format("_".join(re.findall(r"[^\W_]+", label.casefold())))
