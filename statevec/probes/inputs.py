"""What a kind of probe makes of its corpus, once for each tokenizer."""

from dataclasses import dataclass
from typing import Any

from statevec.model.tokens import Tokens


@dataclass(frozen=True, eq=False)
class Inputs:
    data: Any
    """Whatever the kind's `measure` takes: arrays and lists, no tensors and no tokenizer."""
    tokens: Tokens
    """All that will be encoded."""
    notes: tuple[str, ...] = ()
