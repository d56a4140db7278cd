"""Prompts, the texts that a model writes after them, and the rules by which a text ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from statevec.model.engine.tree import Ids
from statevec.model.network import Network


@dataclass(frozen=True)
class Prompt:
    """One or more tokens to continue, by at least one token and at most `max_new_tokens`."""

    ids: Ids | Sequence[int]
    max_new_tokens: int
    stop: tuple[str, ...] = ()
    """Texts that end the answer. They may be special tokens."""


@dataclass(frozen=True)
class Generated:
    """What a model wrote after a prompt."""

    ids: list[int]
    """The new tokens, with the one that ended them."""
    text: str
    """Without special tokens, and up to the first stop string."""
    cut_off: bool
    """Whether it reached `max_new_tokens` without an end token or a stop string."""


class Endings:
    """Decides after each new token whether an answer is finished."""

    def __init__(self, network: Network) -> None:
        self._tokenizer = network.tokenizer
        own = network.module.generation_config.eos_token_id
        listed = [*(own if isinstance(own, list | tuple) else [own]), self._tokenizer.eos_token_id]
        self.tokens = sorted({token for token in listed if token is not None})

    def finished(self, prompt: Prompt, new: list[int]) -> Generated | None:
        """The answer, if the last of these tokens ends it."""
        at_end_token = new[-1] in self.tokens
        ended = at_end_token or self._has_stopped(prompt.stop, new)
        if not ended and len(new) < prompt.max_new_tokens:
            return None
        text = self._tokenizer.decode(new[: len(new) - at_end_token], skip_special_tokens=True)
        end = min((text.index(stop) for stop in prompt.stop if stop in text), default=len(text))
        return Generated(new, text[:end], cut_off=not ended)

    def _has_stopped(self, stops: tuple[str, ...], new: list[int]) -> bool:
        if not stops:
            return False
        # A token has at least one byte, and a tokenizer may drop the space before the first that it decodes.
        tail = self._tokenizer.decode(new[-1 - max(len(stop.encode()) for stop in stops) :])
        return any(stop in tail and stop in self._tokenizer.decode(new) for stop in stops)
