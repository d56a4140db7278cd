"""A probe's first test examples, tokenised by the module that measures them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from statevec.common.bad_examples import BadExampleFilter
from statevec.common.corpus import Labelled
from statevec.common.packed import places_of
from statevec.data.content import texts
from statevec.data.load import LoadedProbe
from statevec.model.configuration import load_tokenizer
from statevec.model.marked import MarkedTokens
from statevec.model.tokens import Tokens, tokenise
from statevec.planning.showing.first import first_usable
from statevec.planning.showing.passages import Passage, decode
from statevec.probes.measure import probe_inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


def probe_passages(
    name: str, loaded: LoadedProbe, probe: Probe, model: Model, count: int
) -> tuple[list[Passage], list[str]]:
    """The passages of up to `count` test examples, and notes."""
    tokenizer, test = load_tokenizer(model), loaded.corpus.splits["test"]
    prepare = partial(probe_inputs, name, loaded.kind, loaded.corpus, probe, model)
    inputs, shown, notes = first_usable(
        BadExampleFilter(test, prepare, probe.skip_bad_rows, f"probe {name}"), count
    )
    tested, tokens = inputs.tested, inputs.tokens
    if not tested and not len(tokens):
        notes.append(f"probe {name} decides itself what the model reads, so these are only its texts")
        tokens = tokenise(tokenizer, [" ".join(texts(example)) for example in shown], None, probe.max_tokens)
    passages = [
        decode(tokenizer, marked, "test", places_of(shown, [index]))
        for index, sequences in enumerate(tested or _last_sequences(tokens, shown))
        for marked in sequences
    ]
    return passages, [*notes, *inputs.notes]


def _last_sequences(tokens: Tokens, examples: Sequence[Any]) -> list[list[MarkedTokens]]:
    """What a kind reads unless it says otherwise: a sequence for each example, with the test split last."""
    labels = [str(each.label) if isinstance(each, Labelled) else None for each in examples]
    return [
        [MarkedTokens(tokens.take([row]).ids, target=label)]
        for row, label in enumerate(labels, len(tokens) - len(examples))
    ]
