"""What the defaults need to know of a model. It is remembered, since opening a tokenizer takes seconds."""

import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pooch

from statevec.planning.graph import PinnedModel
from statevec.planning.keys import digest
from statevec.probes.behaviour.new_tokens import writes_reasoning
from statevec.study.training import NO_LIMIT


class ModelLimits(NamedTuple):
    context: int
    """The most tokens that it reads."""
    reasons: bool
    """Whether its chat template has a place for reasoning before an answer."""


def limits_of(model: PinnedModel) -> ModelLimits:
    name = digest(model.shape, version("transformers"), version("statevec"))
    memo = Path(pooch.os_cache("statevec"), "limits", name)
    with suppress(OSError, ValueError, TypeError):
        return ModelLimits(*json.loads(memo.read_text()))
    from statevec.model.configuration import load_tokenizer

    tokenizer = load_tokenizer(model.settings)
    limits = ModelLimits(int(min(tokenizer.model_max_length, NO_LIMIT)), writes_reasoning(tokenizer))
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(json.dumps(limits))
    return limits
