"""Probes of every kind, prepared once for a tokenizer and then measured on any of its checkpoints.

A kind of probe is the module of its name in this package, with two functions:

    prepare(name, corpus, probe, model) -> Inputs
    measure(inputs.data, probe, encoder) -> list[Score]
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from statevec.corpus import Corpus, Example, Kind
from statevec.errors import named
from statevec.metrics import Score
from statevec.model.encode import Encoder
from statevec.model.loading import load_network
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True, eq=False)
class PreparedProbe:
    name: str
    kind: Kind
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
    with named(f"probe {name}"):
        probe.check_keys(kind)
    return PreparedProbe(name, kind, probe, _module(kind).prepare(name, corpus, probe, model))


def measure(
    model: Model, seed: int, probes: Sequence[PreparedProbe], device: str
) -> Iterator[tuple[int, list[Score]]]:
    """Each probe's index and scores, as soon as they are known. The model is loaded once.

    Probes of the same sentences share one pass. Others never share a batch, since rounding depends on
    a batch's shape, and a score must be the same whichever probes it was measured with.
    """
    heads = [probe.inputs.lm_head for probe in probes if probe.inputs.lm_head]
    lm_head = min(heads, key="any".__eq__, default=None)
    encoder = Encoder(load_network(model, seed=seed, lm_head=lm_head, device=device))
    readers: dict[str, list[int]] = {}
    for index, probe in enumerate(probes):
        readers.setdefault(probe.inputs.tokens.digest, []).append(index)
    for indices in readers.values():
        for index in indices:
            probe = probes[index]
            yield index, _module(probe.kind).measure(probe.inputs.data, probe.settings, encoder)


def _module(kind: Kind) -> ModuleType:
    if kind == "custom":
        return import_module("statevec.probes.custom")
    behaviour = kind in ("minimal_pairs", "multiple_choice", "loss")
    return import_module(f"statevec.probes.{'behaviour' if behaviour else 'representation'}.{kind}")
