"""Held-out loss: the model's cross-entropy on text, or on the answers of conversations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statevec.common.corpus import Chat, Completion, Corpus, Text
from statevec.common.metrics import Score, score_items
from statevec.common.notes import remark_notes
from statevec.model.configuration import load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.likelihood import Queries, log_likelihoods, make_queries
from statevec.model.marked import MarkedTokens
from statevec.model.scored_tokens import tokenise_answers
from statevec.model.tokens import token_limit
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True)
class LossInputs:
    """The test examples' ids, and the queries for their scored tokens."""

    ids: Sequence[str]
    queries: Queries


def prepare(name: str, corpus: Corpus[Text | Chat | Completion], probe: Probe, model: Model) -> Inputs:
    """Tokenise the test examples, and mark the tokens to score."""
    tokenizer = load_tokenizer(model)
    answers = tokenise_answers(tokenizer, corpus.splits["test"], probe.max_tokens, f"probe {name}")
    tokens, bounds = answers.tokens, answers.tokens.offsets[1:-1]
    sequences, scored = np.split(tokens.ids, bounds), np.split(answers.scored, bounds)
    queries = make_queries(sequences, scored)
    notes = remark_notes(f"probe {name}", answers.remarks, len(tokens))
    if tokens.truncated:
        notes.append(
            f"probe {name}: {tokens.truncated:,} of {len(tokens):,} examples are cut at "
            f"{token_limit(tokenizer, probe.max_tokens)} tokens, and the rest of them is not scored"
        )
    tested = [[each] for each in map(MarkedTokens, sequences, scored)]
    return Inputs(LossInputs(corpus.item_ids("test"), queries), queries.tree.branches, tuple(notes), tested)


def measure(held_out: LossInputs, probe: Probe, encoder: Encoder) -> list[Score]:
    """The loss per scored token, with an item for each example."""
    losses = -log_likelihoods(encoder.network, held_out.queries, probe.precision).sums
    return [score_items("loss", held_out.ids, losses, np.bincount(held_out.queries.sequences))]
