"""What a kind of probe makes of its corpus, once for each tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from statevec.model.engine.prompts import Prompt
from statevec.model.marked import MarkedTokens
from statevec.model.tokens import Tokens


@dataclass(frozen=True, eq=False)
class Inputs:
    """A probe's examples, tokenised for one model: what `prepare` returns and `measure` takes."""

    data: Any
    """Whatever the kind's `measure` takes: arrays and lists, no tensors and no tokenizer."""
    tokens: Tokens
    """All that will be encoded."""
    notes: tuple[str, ...] = ()
    tested: Sequence[Sequence[MarkedTokens]] = ()
    """For `statevec show`: the whole sequences of each test example. A kind may leave this out if nothing
    in them is scored, and `tokens` has one for each example with the test split last."""
    prompts: Sequence[Prompt] = ()
    """For `statevec plan`: the prompts after which the model writes, which takes time beyond `tokens`."""
    metrics: tuple[str, ...] = ()
    """The metrics that the probe's data names, which `measure` may return beside those of its kind."""
