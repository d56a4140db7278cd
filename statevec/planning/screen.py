"""What a stored plan says of a screen: a few rows of each dataset, and a warning of uneven sizes."""

from collections.abc import Iterator

from statevec.common.corpus import Example, Labelled
from statevec.common.secrets import hide_secrets
from statevec.data.content import texts
from statevec.planning.sources import Sources
from statevec.study.designs.listing import screened_datasets
from statevec.study.study import Study

_ROWS, _CHARACTERS = 3, 120
_UNEVEN = 1.5
"""The ratio of two datasets' sizes from which a screen is warned of."""


def sample_rows(study: Study, sources: Sources) -> dict[str, tuple[str, ...]]:
    """For each dataset of the study's screen, a few training examples in short, evenly spread."""
    rows = {}
    for name in screened_datasets(study):
        train = sources.dataset(name, study).corpus.splits["train"]
        spread = sorted({(2 * part + 1) * len(train) // (2 * _ROWS) for part in range(_ROWS)})
        rows[name] = tuple(_in_short(train[at]) for at in spread)
    return rows


def uneven_notes(study: Study, sources: Sources) -> Iterator[str]:
    """A warning if the datasets of the study's screen differ so much that size could pass for worth."""
    sizes = [sources.size(name, study).examples for name in screened_datasets(study)]
    least, most = min(sizes, default=0), max(sizes, default=0)
    if most > _UNEVEN * least and not study.train.tokens:
        yield (
            f"the screen's datasets have from {least:,} to {most:,} examples, so its halves differ in "
            "size, and a small dataset may seem to harm only because it stands in for larger ones; give "
            "them the same `examples`, or set `train.tokens`"
        )


def _in_short(example: Example) -> str:
    """An example on one line: the start of its first text and of its last, and any label."""
    first, *rest = texts(example)
    parts = [first, *rest[-1:], *([str(example.label)] if isinstance(example, Labelled) else [])]
    lines = (" ".join(hide_secrets(part[: 10 * _CHARACTERS]).split()) for part in parts)
    return " → ".join(line[:_CHARACTERS] + "…" * (len(line) > _CHARACTERS) for line in lines)
