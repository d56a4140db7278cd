"""The engine behind lm-evaluation-harness's `LM` interface.

Texts are tokenised, truncated and stopped as by the harness's own Hugging Face back end at a batch size of 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.model import TemplateLM
from lm_eval.models.utils import has_bos_prefix, resolve_max_length
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from statevec.common.errors import InputError
from statevec.data.lm_eval.requests import decoding_of
from statevec.grading.reasoning import Reasoning
from statevec.model.chat_writer import ChatWriter, Options, Refused
from statevec.model.engine.generation import generate
from statevec.model.engine.likelihood import Queries, log_likelihoods, make_queries
from statevec.model.engine.prompts import Generated, Prompt
from statevec.model.marked import MarkedTokens
from statevec.model.network import Network
from statevec.model.tokens import start_token

Pair = tuple[Any, list[int], list[int]]
"""A context and its continuation as texts, and the tokens of each."""


class TokenisingLM(TemplateLM):
    """Turns requests into tokens and keeps them. It needs no weights, and its responses mean nothing."""

    def __init__(self, tokenizer: Any, config: Any, max_length: int | None = None) -> None:
        super().__init__()
        limit = resolve_max_length(config, tokenizer)
        self.tokenizer, self.max_length = tokenizer, min(max_length or limit, limit)
        self.sequences: list[MarkedTokens] = []
        self.prompts: list[Prompt] = []
        self.truncated = 0
        """How many requests lost the start of their context."""
        self.without_system = False
        """Whether the chat template refused a prompt until its system turn was left out."""
        self.variables: Options = {}
        """The chat template's variables, such as `enable_thinking`."""
        self.reasoning: Reasoning | None = None
        """With marks, only what follows the reasoning is scored, as under lm-eval's `think_end_token`."""
        self._prefix = tokenizer.decode(self.prefix_token_id)

    @property
    def eot_token_id(self) -> int:
        return self.tokenizer.eos_token_id

    @property
    def prefix_token_id(self) -> int:
        if (start := start_token(self.tokenizer)) is None:
            raise InputError("the harness needs a tokenizer with a start token or an end token")
        return start

    @property
    def tokenizer_name(self) -> str:
        return self.tokenizer.name_or_path.replace("/", "__")

    def tok_encode(self, string: str, add_special_tokens: bool | None = None, **_: object) -> list[int]:
        if add_special_tokens is None:
            add_special_tokens = not has_bos_prefix(string, self._prefix)
        return self.tokenizer.encode(string, add_special_tokens=add_special_tokens)

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        def written(turns: list[dict[str, str]]) -> str:
            options = self.variables | {"continue_final_message": not add_generation_prompt}
            return ChatWriter(self.tokenizer)(turns, options, add_generation_prompt)

        try:
            return written(chat_history)
        except Refused:
            self.without_system = True
            return written([turn for turn in chat_history if turn["role"] != "system"])

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = True) -> list[tuple[float, bool]]:
        return super().loglikelihood(requests, disable_tqdm)

    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = True) -> list[float]:
        windows, owners = [], []
        for owner, request in enumerate(requests):
            tokens = self.tok_encode(request.args[0])
            for window in get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, 1):
                windows.append((request.args, *make_disjoint_window(window)))
                owners.append(owner)
        sums = [total for total, _ in self._loglikelihood_tokens(windows)]
        return np.bincount(np.array(owners, dtype=np.int64), sums, len(requests)).tolist()

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = True) -> list[str]:
        return self._write(requests, [self._prompt(request) for request in requests])

    def _loglikelihood_tokens(self, requests: Sequence[Pair], **_: object) -> list[tuple[float, bool]]:
        return self._score([self._sequence(*request) for request in requests]) if requests else []

    def _sequence(self, texts: Sequence[str], context: list[int], continuation: list[int]) -> MarkedTokens:
        if not context or not 0 < len(continuation) <= self.max_length:
            raise InputError(
                f"{texts[-1]!r:.60} has {len(continuation):,} tokens to score after {len(context):,} of "
                f"context; the harness needs from 1 to {self.max_length:,} after at least 1"
            )
        # The last token is predicted and never read, so one more than the limit fits.
        ids = np.array(context + continuation, dtype=np.int32)[-self.max_length - 1 :]
        self.truncated += len(ids) < len(context) + len(continuation)
        return MarkedTokens(ids, np.arange(len(ids)) >= len(ids) - len(continuation))

    def _prompt(self, request: Instance) -> Prompt:
        context, settings = request.args
        decoding = decoding_of(request.task_name, settings)
        room = self.max_length - decoding.max_new_tokens
        ids = self.tok_encode(context, not has_bos_prefix(context, self.tokenizer.bos_token))
        if room < 1:
            raise InputError(
                f"the task {request.task_name} generates up to {decoding.max_new_tokens:,} tokens, which "
                f"leaves no room for a prompt among {self.max_length:,}; raise `max_tokens`, or lower its "
                "`max_gen_toks`"
            )
        if not ids:
            raise InputError(f"the task {request.task_name} has an empty prompt; check its `doc_to_text`")
        self.truncated += len(ids) > room
        # Every text holds the empty string, so that stop ends an answer at its first token.
        most = 1 if "" in decoding.stop else decoding.max_new_tokens
        stop, marks = tuple(filter(None, decoding.stop)), self.reasoning and self.reasoning.after(context)
        return Prompt(np.array(ids[-room:], dtype=np.int32), most, stop, marks)

    def _score(self, sequences: list[MarkedTokens]) -> list[tuple[float, bool]]:
        self.sequences += sequences
        return [(0.0, False)] * len(sequences)

    def _write(self, requests: list[Instance], prompts: list[Prompt]) -> list[str]:
        self.prompts += prompts
        return [""] * len(prompts)


class EngineLM(TokenisingLM):
    """A causal language model for `lm_eval.simple_evaluate`. Requests share the work on their prefixes."""

    def __init__(self, network: Network, max_length: int | None = None, precision: str = "fp32") -> None:
        super().__init__(network.tokenizer, network.base.config, max_length)
        self._network, self._precision, self._device = network, precision, network.device
        self.cut_off: set[tuple[str, int]] = set()
        """The task and number of each document whose answer reached the limit of new tokens."""

    def _score(self, sequences: list[MarkedTokens]) -> list[tuple[float, bool]]:
        found = log_likelihoods(self._network, queries_of(sequences), self._precision)
        return list(zip(found.sums.tolist(), found.greedy.tolist(), strict=True))

    def _write(self, requests: list[Instance], prompts: list[Prompt]) -> list[str]:
        texts, cut_off = responses_of(requests, prompts, generate(self._network, prompts, self._precision))
        self.cut_off |= cut_off
        return texts


def responses_of(
    requests: Sequence[Instance], prompts: Sequence[Prompt], written: Sequence[Generated]
) -> tuple[list[str], set[tuple[str, int]]]:
    """The texts that a task's filters are given, and the task and number of each that was cut off."""
    texts = [
        prompt.answer_in(each.text).lstrip() if prompt.reasoning else each.text
        for prompt, each in zip(prompts, written, strict=True)
    ]
    pairs = zip(requests, written, strict=True)
    return texts, {(request.task_name, request.doc_id) for request, each in pairs if each.cut_off}


def queries_of(sequences: Sequence[MarkedTokens]) -> Queries:
    return make_queries([each.ids for each in sequences], [np.asarray(each.scored) for each in sequences])
