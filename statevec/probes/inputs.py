"""What a kind of probe makes of its corpus, once for each tokenizer."""

from dataclasses import dataclass
from typing import Any, Literal

from statevec.model.network import LmHead
from statevec.model.tokens import Tokens


@dataclass(frozen=True, eq=False)
class Inputs:
    data: Any
    """Whatever the kind's `measure` takes: arrays and lists, no tensors and no tokenizer."""
    tokens: Tokens
    """All that will be encoded."""
    notes: tuple[str, ...] = ()
    lm_head: LmHead | Literal["any"] | None = None
    """The language-model head that the probe needs; `any` is the checkpoint's own, if it has one."""
