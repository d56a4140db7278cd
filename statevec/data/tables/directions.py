"""Whether higher or lower is better for a score that a table only names."""

import re

from statevec.common.errors import InputError
from statevec.common.notes import quote

UNNAMED = "score"
"""The metric of a table that names none. Its unit is unknown, and higher is taken to be better."""

_ALWAYS_LOWER = (
    *("perplexity", "ppl", "nll", "bpb", "bpc", "bits_per_byte", "cross_entropy"),
    *("brier_score", "rmse", "mse"),
)
# These are a metric at the end of a name, and elsewhere may be a word of it, as in `error_detection`.
_LOWER_AT_END = ("error_rate", "error", "err", "loss", "wer", "cer", "ter", "mae")
_HIGHER_AT_END = (UNNAMED, "accuracy", "acc", "f1")
_HIGHER = (
    *("accuracy", "acc", "f1", "em", "exact_match", "pass", "precision", "recall", "auc", "win_rate"),
    *("bleu", "rouge", "mcc", "matthews", "pearson", "spearman", "higher_is_better"),
)
_SPLITS = "validation|valid|val|eval|train|test|dev"
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_GLUED = re.compile(
    rf"(?<![a-z])({_SPLITS}|log|lm)(?=(?:loss|ppl|perplexity|nll|error|acc|accuracy)(?![a-z]))"
)


def metric_in_header(header: str) -> str:
    """The metric that a wide table's header names, as `val_loss`, `valLoss` and `ppl_wiki` do."""
    for words in (_words(header), _finer_words(header)):
        found = [name for name in _ALWAYS_LOWER if f"_{name}_" in words]
        if found := found + [name for name in _LOWER_AT_END if words.endswith(f"_{name}_")]:
            return found[0]
    return UNNAMED


def direction_in_name(name: str) -> str:
    """`lower` or `higher` where a name shows which is better, and otherwise the empty string."""
    words = _finer_words(name)
    if "_lower_is_better_" in words or metric_in_header(name) != UNNAMED:
        return "lower"
    return "higher" if any(f"_{word}_" in words for word in _HIGHER) else ""


def refuse_doubtful_direction(name: str) -> None:
    """Refuse a name that may be of a loss or an error, but does not end with that word."""
    words = _words(name)
    if re.search(rf"_({_SPLITS}|\d+)_$", _finer_words(name)):
        words = _finer_words(name)
    found = [word for word in _LOWER_AT_END if word != "err" and f"_{word}_" in words]
    if found and not words.endswith(tuple(f"_{word}_" for word in _HIGHER_AT_END)):
        raise InputError(
            f"{quote(name)} does not show whether lower is better; give --read lower=NAME or --read "
            f"higher=NAME, or end that name with `{found[0]}` if it is, and with `{UNNAMED}` if not"
        )


def _words(name: str) -> str:
    """A name's words in lower case, with an underscore before and after each."""
    return "_{}_".format("_".join(re.findall(r"[^\W_]+", name.casefold())))


def _finer_words(name: str) -> str:
    """The same, also divided where people run words together, as in `valLoss` and `valloss`."""
    name = name.replace("↓", " lower is better ").replace("↑", " higher is better ")
    name = _GLUED.sub(r"\1 ", _HUMP.sub(" ", name).casefold())
    return _words(re.sub(r"(?<=[a-z]{3})(?=\d)", " ", name)).replace("_losses_", "_loss_")
