"""What each metric means: its unit, its direction, and how its test items add up to a score."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
ItemForm = Literal["ratio", "exponential", "pearson", "spearman", "matthews", "none"]


@dataclass(frozen=True)
class Metric:
    """`items` says what the two numbers stored for each test item are.

    - `ratio`: a numerator and a denominator; the score is the ratio of their sums.
    - `exponential`: the same, and the score is e to the power of that ratio, as a perplexity is.
    - `pearson`, `spearman`, `matthews`: the gold value and the predicted one (class numbers for Matthews).
    - `none`: the score is no function of single items.

    A score in points is that figure times 100. A `diagnostic` metric explains a probe's score,
    and is left out of tables of effects unless it is asked for.
    """

    unit: str
    higher_is_better: bool = True
    items: ItemForm = "ratio"
    diagnostic: bool = False

    @property
    def scale(self) -> float:
        return 100.0 if self.unit == "points" else 1.0


CUT_OFF = "answers_cut_off"
JUDGED = "judge_score"
LENGTH = "answer_length"
UNGRADED = "answers_ungraded"

METRICS: dict[str, Metric] = {
    "accuracy": Metric("points"),
    "f1": Metric("points"),
    "matthews": Metric("points", items="matthews"),
    "pearson": Metric("points", items="pearson"),
    "spearman": Metric("points", items="spearman"),
    "frame_accuracy": Metric("points"),
    "intent_accuracy": Metric("points"),
    "span_f1": Metric("points"),
    "loss": Metric("nats per token", higher_is_better=False),
    "dpo_loss": Metric("nats per pair", higher_is_better=False),
    "dpo_accuracy": Metric("points"),
    "uuas": Metric("points"),
    "distance_spearman": Metric("points"),
    "root_accuracy": Metric("points"),
    "likelihood_margin": Metric("nats", diagnostic=True),
    "accuracy_per_character": Metric("points", diagnostic=True),
    CUT_OFF: Metric("points", higher_is_better=False, diagnostic=True),
    JUDGED: Metric("points"),
    "pass_at_k": Metric("points"),
    UNGRADED: Metric("points", higher_is_better=False, diagnostic=True),
    LENGTH: Metric("characters", higher_is_better=False, diagnostic=True),
    "reasoning_length": Metric("characters", higher_is_better=False, diagnostic=True),
    "chain_uuas": Metric("points", items="none", diagnostic=True),
    "conditional_accuracy": Metric("points"),
    "conditional_f1": Metric("points"),
    "conditional_bits": Metric("bits per label"),
    "conditional_uuas": Metric("points"),
    "conditional_distance_spearman": Metric("points"),
    "conditional_root_accuracy": Metric("points"),
    **{
        f"{probe}_{metric}": Metric("points", diagnostic=True)
        for metric in ("accuracy", "f1", "uuas", "root_accuracy")
        for probe in ("small_sample", "nonlinear", "strongest")
    },
    "selectivity": Metric("points", diagnostic=True),
    "code_length": Metric("bits", higher_is_better=False, items="none", diagnostic=True),
    "compression": Metric("times", items="none", diagnostic=True),
    "surplus_length": Metric("bits", higher_is_better=False, items="none", diagnostic=True),
    "surplus_length_at_least": Metric("bits", higher_is_better=False, items="none", diagnostic=True),
    "examples_needed": Metric("examples", higher_is_better=False, items="none", diagnostic=True),
    "examples_needed_more_than": Metric("examples", higher_is_better=False, items="none", diagnostic=True),
    "presence_p": Metric("p-value", higher_is_better=False, items="none", diagnostic=True),
}


@dataclass(frozen=True)
class Items:
    """The test items of one score: a stable id and two numbers each (see `Metric`)."""

    ids: Sequence[str]
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Answers:
    """What a model wrote for a score's items, in their order. Each sequence but `ids` has an entry for each
    answer, or is empty; an item's `samples` answers are neighbours."""

    questions: Sequence[str]
    expected: Sequence[Sequence[str]]
    texts: Sequence[str]
    cut_off: Sequence[bool]
    finals: Sequence[str] = ()
    """Each text without its reasoning."""
    conversations: Sequence[str] = ()
    """All the turns before each answer, or "" where the question is the only one."""
    outcomes: Sequence[float | None] = ()
    """None where a judge gave no verdict. Without them, an answer's outcome is its item's."""
    reasons: Sequence[str] = ()
    """A judge's replies."""
    ids: Sequence[str] = ()
    """The items, for answers that are to be graded."""
    samples: int = field(default=1, kw_only=True)

    def without(self, items: Collection[str]) -> "Answers":
        """The answers to all items but these."""
        if not items:
            return self
        rows = [row for row in range(len(self.texts)) if self.ids[row // self.samples] not in items]
        columns = {name: each for name, each in vars(self).items() if each and name not in ("ids", "samples")}
        kept: dict[str, Any] = {name: [each[row] for row in rows] for name, each in columns.items()}
        return replace(self, ids=[each for each in self.ids if each not in items], **kept)


@dataclass(frozen=True)
class Score:
    """One metric's value at one layer, with the test items behind it if it has any."""

    metric: str
    value: float
    layer: str = "last"
    items: Items | None = None
    answers: Answers | None = None


def score_items(metric: str, ids: Sequence[str], x: ArrayLike, y: ArrayLike = 1.0) -> Score:
    """A score together with the items that it is built from."""
    first = np.asarray(x, dtype=np.float64)
    second = np.broadcast_to(np.asarray(y, dtype=np.float64), first.shape).copy()
    return Score(metric, add_up(METRICS[metric], first, second), items=Items(ids, first, second))


def add_up(metric: Metric, x: Floats, y: Floats) -> float:
    """Rebuild a score from its items. A correlation with a constant, like a ratio of nothing, is 0."""
    match metric.items:
        case "ratio":
            value = x.sum() / y.sum() if y.sum() else 0.0
        case "exponential":
            value = np.exp(x.sum() / y.sum()) if y.sum() else 1.0
        case "pearson":
            value = _correlation(x[:, None], y[:, None])
        case "spearman":
            value = _correlation(ranks(x)[:, None], ranks(y)[:, None])
        case "matthews":
            classes = np.union1d(x, y)
            value = _correlation((x[:, None] == classes) * 1.0, (y[:, None] == classes) * 1.0)
        case "none":
            raise ValueError("this metric is not built from items")
    return float(metric.scale * value)


def ranks(values: Floats) -> Floats:
    """Ranks from 1, with ties given their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]


def _correlation(x: Floats, y: Floats) -> float:
    if (x == x[0]).all() or (y == y[0]).all():
        return 0.0
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return float((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()))
