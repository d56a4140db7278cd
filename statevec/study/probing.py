"""The `probes` and `probing` blocks."""

from typing import Literal

from statevec.corpus import Kind
from statevec.study.settings import Count, Positive, Settings, Whole
from statevec.study.sources import Source

Pooling = Literal["cls", "mean", "last"]
Layer = Literal["last"] | Whole


class Sizes(Settings):
    """At most this many examples of each split, by a fixed draw."""

    train: Count | Literal["all"] | None = None
    dev: Count | Literal["all"] | None = None
    test: Count | Literal["all"] | None = None


class Method(Settings):
    """How a probe reads a model. `probing` sets these for all probes, and a probe may override them."""

    pooling: Pooling | None = None
    """How tokens become a sentence vector: by default `cls` for an encoder and `last` for a decoder."""
    layers: tuple[Layer, ...] = ("last",)
    """The layers to probe; 0 is the embedding layer."""
    sizes: Sizes = Sizes()
    """By default all of a user's data, and 10,000 / 1,000 / 1,000 sentences of built-in SentEval."""
    l2: tuple[Positive, ...] = (1e-5, 1e-4, 1e-3, 1e-2)
    """Penalties on the mean loss of a logistic probe; the dev split chooses one."""
    max_tokens: Count | None = None
    """Longer inputs are truncated; by default the model's own limit."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """The precision of the forward pass."""


class Probing(Method):
    steps: tuple[str, ...] = ("final",)
    """When to probe each run: `final`, `epoch:N`, `step:N`."""


class Probe(Source, Method):
    not_in_key = frozenset({*Source.model_fields, "family", "sizes"})

    kind: Kind | None = None
    """The kind of probe. By default it follows from the data."""
    family: str | None = None
    """The probe's family, for spill-overs. Built-in probes have one already."""
    conditional: bool = False
    """Also score what the layer adds to the embedding layer."""
    decodability: bool = False
    """Also measure how hard the information is to decode."""

    def under(self, probing: Probing) -> "Probe":
        """This probe, with the study's `probing` for whatever it does not set itself."""
        inherited = set(Method.model_fields) - self.model_fields_set
        return self.model_copy(update={name: getattr(probing, name) for name in inherited})
