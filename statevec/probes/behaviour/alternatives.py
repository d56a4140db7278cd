"""Items that a model gets right by finding one text likelier than its alternatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statevec.common.errors import BadExamples
from statevec.common.metrics import Floats, Score, score_items
from statevec.model.configuration import load_tokenizer
from statevec.model.engine.likelihood import Queries, make_queries
from statevec.model.engine.tree import common_prefix
from statevec.model.marked import MarkedTokens
from statevec.model.tokens import Indices, offsets_of, token_limit
from statevec.probes.behaviour.prompting import after_start_token, have_started
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True)
class Item:
    """A prompt with the texts that may follow it."""

    prompt: str
    """Read, but not scored."""
    continuations: Sequence[str]
    """The right one first."""


@dataclass(frozen=True)
class Alternatives:
    """Tokenised items, each with a sequence for every continuation."""

    ids: Sequence[str]
    queries: Queries
    """A sequence for each continuation."""
    offsets: Indices
    """Item i has the sequences from `offsets[i]`, the right one, to `offsets[i + 1]`."""
    characters: Indices
    """The length of each continuation."""


def prepare_alternatives(
    name: str, ids: Sequence[str], items: Sequence[Item], probe: Probe, model: Model, templated: bool = False
) -> Inputs:
    """Tokenise each item's continuations, to be scored from the same token on."""

    def count(found: Sequence[int]) -> str:
        opening = items[found[0]].prompt + "".join(items[found[0]].continuations[:1])
        return f"probe {name}: {len(found):,} of {len(items):,} items (the first begins {opening[:50]!r})"

    if lone := [index for index, item in enumerate(items) if len(item.continuations) < 2]:
        raise BadExamples(
            f"{count(lone)} have fewer than two choices; add a wrong one, or remove them",
            dict.fromkeys(lone, "there are fewer than two choices"),
        )
    tokenizer = load_tokenizer(model)
    offsets = offsets_of([len(item.continuations) for item in items])
    started = have_started(tokenizer, [item.prompt for item in items], templated)
    prompts = after_start_token(name, tokenizer, [item.prompt for item in items])
    texts = [item.prompt + continuation for item in items for continuation in item.continuations]
    sequences = after_start_token(name, tokenizer, texts)
    limit = token_limit(tokenizer, probe.max_tokens)
    scored, tested, too_long, empty, tied = [], [], [], [], []
    for index, (prompt, first, end) in enumerate(zip(prompts, offsets, offsets[1:], strict=False)):
        # A question that is already templated has a start token of its own.
        prompt, *own = (each[int(started[index]) :] for each in (prompt, *sequences[first:end]))
        sequences[first:end] = own
        # A token may span the end of the prompt. Scoring all from one place keeps them comparable.
        start = min(common_prefix(prompt, sequence) for sequence in own)
        scored += [np.arange(len(sequence)) >= start for sequence in own]
        tested.append(list(map(MarkedTokens, own, scored[first:], ["right", *["wrong"] * len(own)])))
        too_long += [index] * (max(map(len, own)) > limit)
        empty += [index] * (min(map(len, own)) == start)
        tied += [index] * any(np.array_equal(own[0], other) for other in own[1:])
    causes = dict.fromkeys(empty, "an alternative has no tokens")
    causes |= dict.fromkeys(too_long, f"an alternative passes the limit of {limit} tokens")
    if too_long:
        fix = "raise max_tokens, or shorten" if limit < tokenizer.model_max_length else "shorten or remove"
        raise BadExamples(f"{count(too_long)} pass the limit of {limit} tokens; {fix} them", causes)
    if empty:
        raise BadExamples(
            f"{count(empty)} have an alternative with no tokens; fill it in, or remove them", causes
        )
    notes = (
        (f"{count(tied)} have a wrong alternative equal to the right one, and count as wrong",)
        if tied
        else ()
    )
    queries = make_queries(sequences, scored)
    characters = np.array([max(len(text.strip()), 1) for item in items for text in item.continuations])
    return Inputs(Alternatives(ids, queries, offsets, characters), queries.tree.branches, notes, tested)


def margins(alternatives: Alternatives, values: Floats) -> Floats:
    """By how much each item's right alternative beats the best wrong one."""
    firsts = alternatives.offsets[:-1]
    wrong = values.copy()
    wrong[firsts] = -np.inf
    return values[firsts] - np.maximum.reduceat(wrong, firsts)


def preference_scores(alternatives: Alternatives, log_likelihoods: Floats) -> list[Score]:
    """The accuracy and the likelihood margin of the right alternatives.

    A tie is no preference for the right answer, and counts as wrong.
    """
    margin = margins(alternatives, log_likelihoods)
    return [
        score_items("accuracy", alternatives.ids, margin > 0),
        score_items("likelihood_margin", alternatives.ids, margin),
    ]
