"""Prompts, the texts that a model writes after them, and the rules by which a text ends."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from statevec.grading.reasoning import Reasoning
from statevec.model.engine.tree import Ids
from statevec.model.network import Network
from statevec.model.templated import special_tokens
from statevec.model.tokens import end_tokens


@dataclass(frozen=True)
class Prompt:
    """One or more tokens to continue, by at least one token and at most `max_new_tokens`.

    Several samples of one question are prompts that differ only in `seed`.
    """

    ids: Ids | Sequence[int]
    max_new_tokens: int
    stop: tuple[str, ...] = ()
    """Texts that end the answer. They may be special tokens."""
    reasoning: Reasoning | None = None
    """The model's marks, between which only a special token stops it."""
    temperature: float = 0.0
    """0 is greedy. Otherwise tokens are drawn from the whole vocabulary, with no top-k or top-p."""
    seed: int = 0
    """Below 2**31, as every server takes it."""

    def stop_in(self, text: str, special: Collection[str] = ()) -> int | None:
        """Where the first stop string ends this text, if one does. `special` are the special tokens."""
        whole = [(0, len(text))]
        outside = list(self.reasoning.outside(text)) if self.reasoning else whole
        found = (
            text.find(stop, *span) for stop in self.stop for span in (whole if stop in special else outside)
        )
        return min((place for place in found if place >= 0), default=None)

    def text_of(self, decoded: str, special: Collection[str]) -> str:
        """The text up to its stop, without special tokens but with reasoning's marks."""
        text = decoded[: self.stop_in(decoded, special)]
        text = text.removeprefix(self.reasoning.lead) if self.reasoning else text
        kept = (self.reasoning.opening, self.reasoning.closing) if self.reasoning else ()
        present = sorted((each for each in (*kept, *special) if each in text), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, present)), lambda found: found[0] * (found[0] in kept), text)

    def answer_in(self, text: str) -> str:
        """The part of a generated text that is graded."""
        return self.reasoning.answer_in(text) if self.reasoning else text


@dataclass(frozen=True)
class Generated:
    """What a model wrote after a prompt."""

    ids: list[int]
    """The new tokens, with the one that ended them. A generation probe does not read them."""
    text: str
    """As `Prompt.text_of` gives it."""
    cut_off: bool
    """Whether it reached `max_new_tokens` without an end token or a stop string."""


Writer = Callable[[Sequence[Prompt]], Sequence[Generated]]
"""Whatever writes a checkpoint's text after each prompt, in their order: the engine, or a server."""


class Endings:
    """Decides after each new token whether an answer is finished."""

    def __init__(self, network: Network) -> None:
        self._tokenizer, self._special = network.tokenizer, special_tokens(network.tokenizer)
        self.tokens = end_tokens(self._tokenizer, network.module.generation_config.eos_token_id)

    def finished(self, prompt: Prompt, new: list[int]) -> Generated | None:
        """The answer, if the last of these tokens ends it."""
        at_end_token = new[-1] in self.tokens
        ended = at_end_token or self._has_stopped(prompt, new)
        if not ended and len(new) < prompt.max_new_tokens:
            return None
        written, marks = new[: len(new) - at_end_token], prompt.reasoning
        if marks and any(token in marks.opening + marks.closing + marks.lead for token in self._special):
            text = prompt.text_of(self._tokenizer.decode(written), self._special)
        else:
            text = prompt.text_of(self._tokenizer.decode(written, skip_special_tokens=True), ())
        return Generated(new, text, cut_off=not ended)

    def _has_stopped(self, prompt: Prompt, new: list[int]) -> bool:
        if not prompt.stop:
            return False
        # A token has at least one byte, and a tokenizer may drop the space before the first that it decodes.
        tail = self._tokenizer.decode(new[-1 - max(len(stop.encode()) for stop in prompt.stop) :])
        if not any(stop in tail for stop in prompt.stop):
            return False
        return prompt.stop_in(self._tokenizer.decode(new), self._special) is not None
