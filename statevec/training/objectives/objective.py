"""What an objective provides. It says what to predict and how to score it; the loop does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from statevec.training.examples import Classes, Examples, Outcomes

ItemsByMetric = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""The two numbers of each test item (see `statevec.metrics.Metric`), for every metric on offer."""


@dataclass(frozen=True)
class Encoding:
    """How to tokenise one split. `where` names it in messages."""

    tokenizer: Any
    is_decoder: bool
    max_tokens: int
    classes: Classes
    where: str


@dataclass(frozen=True)
class Objective:
    reads: tuple[type, ...]
    """The kinds of example that it takes."""
    encode: Callable[[Sequence[Any], Encoding], Examples]
    items: Callable[[Outcomes, Sequence[Any], Classes], ItemsByMetric]
    """Takes the outcomes and the examples as they were read."""
    classes: Callable[[Sequence[Any]], Classes] = lambda examples: {}
    """The outputs of the dataset's own head, from its training examples."""
    lm_head: Literal["causal", "masked"] | None = None
    """The language-model head that it predicts with, in place of a head of its own."""
    corrupt: Callable[[Examples, Any, np.random.Generator], Examples] = lambda examples, *_: examples
    """Hides what is to be predicted, anew for each batch. Takes the tokenizer."""
