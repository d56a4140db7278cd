"""An objective: how a task's examples become targets, a loss and scores. The loop does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from statevec.training.examples import Classes, Examples, Outcomes
from statevec.training.learner import Learner
from statevec.training.losses import MEAN_OVER_TARGETS, Loss

ItemsByMetric = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""The two numbers of each test item (see `statevec.common.metrics.Metric`), for every metric on offer."""


class Scale(NamedTuple):
    """How a numeric label becomes its target: `(label - centre) / unit`."""

    centre: float = 0.0
    unit: float = 1.0


AS_THEY_ARE = Scale()


@dataclass(frozen=True)
class Encoding:
    """How to tokenise one split. `where` names it in messages."""

    tokenizer: Any
    is_decoder: bool
    max_tokens: int
    classes: Classes
    where: str
    scale: Scale


def hide_nothing(examples: Examples, _tokenizer: Any, _rng: np.random.Generator) -> Examples:
    return examples


@dataclass(frozen=True)
class Objective:
    """The functions that train and score one task. Its entry in `TASKS` holds all else about it."""

    encode: Callable[[Sequence[Any], Encoding], Examples]
    """Tokenises examples and gives them their targets."""
    items: Callable[[Outcomes, Sequence[Any], Classes], ItemsByMetric]
    """Gives a held-out split's test items, from its outcomes and its examples as they were read."""
    classes: Callable[[Sequence[Any]], Classes] = lambda examples: {}
    """Names the outputs of the dataset's own head, from its training examples."""
    scale: Callable[[Sequence[Any]], Scale] = lambda examples: AS_THEY_ARE
    """Chooses the scale of numeric targets, from the training examples."""
    corrupt: Callable[[Examples, Any, np.random.Generator], Examples] = hide_nothing
    """Hides what is to be predicted, anew for each example in each epoch. Takes the tokenizer."""
    loss: Loss = MEAN_OVER_TARGETS
    """What training lowers, and what `select: dev_loss` goes by."""
    sequence_names: tuple[str, ...] = ()
    """What `show` calls each sequence of an example that has several."""
    dropout: bool = True
    """Whether its batches are trained with dropout."""
    reference: Callable[[Learner, str, Examples], Tensor] | None = None
    """Gives a row of numbers for each example, and takes the dataset's head. It is called with the run's
    starting weights, on the drawn and the held-out examples. `loss` finds them in `Examples.reference`."""
