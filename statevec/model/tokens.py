"""Token ids of many sentences, stored end to end."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statevec.common.errors import InputError

Indices = NDArray[np.int64]

# The tokenizer's own output is about a hundred times the size of the ids that we keep.
CHUNK = 4096


@dataclass(frozen=True, eq=False)
class Tokens:
    """Tokenised sentences, end to end.

    Sentence `i` is `ids[offsets[i]:offsets[i + 1]]`. `truncated` counts those that were cut to fit.
    """

    ids: NDArray[np.int32]
    types: NDArray[np.int8]
    offsets: Indices
    truncated: int = 0

    @staticmethod
    def of(rows: Sequence[Any], types: Sequence[Any] | None = None, truncated: int = 0) -> "Tokens":
        """Tokens made from a list of ids, and perhaps one of type ids, for each sentence."""
        ids = np.fromiter(chain.from_iterable(rows), np.int32)
        kinds = (
            np.zeros(len(ids), np.int8) if types is None else np.fromiter(chain.from_iterable(types), np.int8)
        )
        return Tokens(ids, kinds, offsets_of([len(row) for row in rows]), truncated)

    @staticmethod
    def join(parts: Sequence["Tokens"]) -> "Tokens":
        """The sentences of one or more parts, in turn."""
        return Tokens(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.types for part in parts]),
            offsets_of(np.concatenate([part.lengths for part in parts])),
            sum(part.truncated for part in parts),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @cached_property
    def digest(self) -> str:
        parts = (self.offsets.tobytes(), self.ids.tobytes(), self.types.tobytes())
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def positions(self, indices: ArrayLike) -> Indices:
        """Where in `ids` the tokens of these sentences are."""
        chosen = np.asarray(indices, dtype=np.int64)
        return ranges(self.offsets[chosen], self.lengths[chosen])

    def take(self, indices: ArrayLike) -> "Tokens":
        chosen = np.asarray(indices, dtype=np.int64)
        positions = self.positions(chosen)
        return Tokens(self.ids[positions], self.types[positions], offsets_of(self.lengths[chosen]))


def offsets_of(lengths: ArrayLike) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """The ranges from each start, of each length, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def token_limit(tokenizer: Any, max_tokens: int | None) -> int:
    """The most tokens in a sentence: the user's limit, or the model's where that is lower."""
    return int(min(max_tokens or tokenizer.model_max_length, tokenizer.model_max_length))


def tokenise(
    tokenizer: Any, texts: Sequence[str], pairs: Sequence[str] | None = None, max_tokens: int | None = None
) -> Tokens:
    """The tokens of texts, or of pairs, with the special tokens. The longer of a pair is cut first."""
    limit = token_limit(tokenizer, max_tokens)
    special = tokenizer.num_special_tokens_to_add(pair=pairs is not None)
    needed = special + (1 if pairs is None else 2)
    if limit < needed:
        raise InputError(f"max_tokens: {limit} leaves no room for the text; give at least {needed}")
    columns = [list(texts)]
    if pairs is not None:
        # A decoder's tokenizer has no separator, and would run the two texts into one word.
        separator = "\n" if special == tokenizer.num_special_tokens_to_add(pair=False) else ""
        columns.append([separator + pair for pair in pairs])
    chunks = [[column[start : start + CHUNK] for column in columns] for start in range(0, len(texts), CHUNK)]
    tokens = Tokens.join([Tokens.of([]), *(_tokenise_chunk(tokenizer, chunk, limit) for chunk in chunks)])
    check_embedded(tokenizer, tokens.ids)
    return tokens


def check_embedded(tokenizer: Any, ids: ArrayLike) -> None:
    """Refuse a token that was added to the tokenizer, and for which the model has no embedding."""
    highest = int(np.max(ids, initial=0))
    if highest >= getattr(tokenizer, "embedded_tokens", highest + 1):
        raise InputError(
            f"the token {tokenizer.convert_ids_to_tokens(highest)!r} has the id {highest}, but the model "
            f"{tokenizer.name_or_path} has only {tokenizer.embedded_tokens} word embeddings; take it out "
            "of the examples or the chat template, or save the model after resize_token_embeddings"
        )


def start_token(tokenizer: Any) -> int | None:
    """The id that goes before a text: the tokenizer's start token, or else its end token."""
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def end_tokens(tokenizer: Any, configured: int | Sequence[int] | None) -> list[int]:
    """The ids that end a generated text: the tokenizer's, and the `eos_token_id` of the model's settings."""
    listed = configured if isinstance(configured, Sequence) else [configured]
    return sorted({token for token in (*listed, tokenizer.eos_token_id) if token is not None})


def stand_in(tokenizer: Any) -> str:
    """The text that replaces a text or word that yields no token, and so would have no vector."""
    return str(tokenizer.unk_token or "_")


def _tokenise_chunk(tokenizer: Any, columns: list[list[str]], limit: int) -> Tokens:
    options = {"return_token_type_ids": True, "return_attention_mask": False, "verbose": False}
    whole = tokenizer(*columns, **options)
    ids, types = whole["input_ids"], whole["token_type_ids"]
    truncated = sum(len(row) > limit for row in ids)
    redo = [index for index, row in enumerate(ids) if not 0 < len(row) <= limit]
    if redo:
        again = [[column[i] if ids[i] else stand_in(tokenizer) for i in redo] for column in columns]
        cut = tokenizer(*again, truncation=True, max_length=limit, **options)
        if hasattr(tokenizer, "backend_tokenizer"):
            # It keeps the limit, and a checkpoint's tokenizer.json would impose that on whoever reads it.
            tokenizer.backend_tokenizer.no_truncation()
        for index, row, kinds in zip(redo, cut["input_ids"], cut["token_type_ids"], strict=True):
            ids[index], types[index] = row, kinds
    return Tokens.of(ids, types, truncated)
