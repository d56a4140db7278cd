"""Probes of every kind, prepared once for a tokenizer and then measured on any of its checkpoints.

A kind of probe is an entry of `PROBE_KINDS` and the module that the entry names, which has two functions:

    prepare(name, corpus, probe, model) -> Inputs
    measure(inputs.data, probe, encoder) -> list[Score]
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from statevec.common.bad_examples import BadExampleFilter
from statevec.common.corpus import Corpus, Example, Kind
from statevec.common.errors import InputError, named
from statevec.common.metrics import Score
from statevec.model.configuration import is_decoder, load_config, load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.prompts import Writer
from statevec.model.loading import load_network
from statevec.model.tokens import check_embedded
from statevec.probes.inputs import Inputs
from statevec.study.kinds.probes import PROBE_KINDS, ProbeKind
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True, eq=False)
class PreparedProbe:
    """A probe tokenised for one model. It carries its kind's declaration, so a worker needs no table."""

    name: str
    kind: Kind
    declaration: ProbeKind
    settings: Probe
    inputs: Inputs

    @property
    def tokens(self) -> int:
        """How many tokens a measurement encodes."""
        return len(self.inputs.tokens.ids)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.inputs.notes


def prepare_probe(
    name: str, kind: Kind, corpus: Corpus[Example], probe: Probe, model: Model
) -> PreparedProbe:
    """Check a probe against a model and tokenise it, without reading any weights."""
    tokenise = partial(probe_inputs, name, kind, corpus, probe, model)
    test = corpus.splits.get("test", ())
    inputs, _, left_out = BadExampleFilter(test, tokenise, probe.skip_bad_rows, f"probe {name}").all_good()
    inputs = replace(inputs, notes=(*left_out, *inputs.notes), tested=())
    return PreparedProbe(name, kind, PROBE_KINDS[kind], probe, inputs)


def probe_inputs(
    name: str, kind: Kind, corpus: Corpus[Example], probe: Probe, model: Model, test: Sequence[Example]
) -> Inputs:
    """What a kind makes of a corpus with these test examples. Raises `BadExamples` if it cannot use some."""
    with named(f"probe {name}"):
        probe.check_keys(kind)
    declared = PROBE_KINDS[kind]
    if declared.lm_head == "causal" and not is_decoder(load_config(model)):
        raise InputError(
            f"probe {name} scores what a model predicts, which needs a causal language model, and "
            f"{model.path} is an encoder; remove the probe, or put the decoders in a study of their own"
        )
    corpus = replace(corpus, splits={**corpus.splits, "test": test}) if test else corpus
    inputs: Inputs = import_module(declared.module).prepare(name, corpus, probe, model)
    check_embedded(load_tokenizer(model), inputs.tokens.ids)
    return inputs


def measure(
    model: Model,
    seed: int,
    probes: Sequence[PreparedProbe],
    device: str,
    starting: Callable[[int], None] = lambda _: None,
) -> Iterator[tuple[int, list[Score]]]:
    """Each probe's index and scores, as soon as they are known. The model is loaded once.

    `starting` is given each probe's index as it begins.
    Probes of the same sentences share one pass. Others never share a batch, since rounding depends on
    a batch's shape, and a score must be the same whichever probes it was measured with.
    """
    heads = [probe.declaration.lm_head for probe in probes if probe.declaration.lm_head]
    lm_head = min(heads, key="any".__eq__, default=None)
    encoder = Encoder(
        load_network(model, seed=seed, lm_head=lm_head, device=device, split_bf16=holds_in_bf16(probes))
    )
    readers: dict[str, list[int]] = {}
    for index, probe in enumerate(probes):
        readers.setdefault(probe.inputs.tokens.digest, []).append(index)
    for indices in readers.values():
        for index in indices:
            starting(index)
            yield index, _scores(probes[index], encoder)


def holds_in_bf16(probes: Sequence[PreparedProbe]) -> bool:
    """Whether these probes need the model's matrices only in bf16. A user's function is given the model."""
    return all(probe.settings.precision == "bf16" and not probe.settings.function for probe in probes)


def written_by(writer: Writer, probe: PreparedProbe) -> list[Score]:
    """The scores of a probe that only generates, with no model loaded here."""
    return _declared(probe, import_module(probe.declaration.module).write(probe.inputs.data, writer))


def _scores(probe: PreparedProbe, encoder: Encoder) -> list[Score]:
    module = import_module(probe.declaration.module)
    return _declared(probe, module.measure(probe.inputs.data, probe.settings, encoder))


def _declared(probe: PreparedProbe, scores: list[Score]) -> list[Score]:
    declared = {*probe.declaration.metrics, *probe.settings.metrics, *probe.inputs.metrics}
    if others := {score.metric for score in scores} - declared:
        raise ValueError(f"the kind {probe.kind} returned {sorted(others)}, which it does not declare")
    return scores
