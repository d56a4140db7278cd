"""A decision, as a value. `report` puts it into words and figures, and adds no number of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from statevec.analysis.findings import Row, worst_and_best
from statevec.analysis.panels import ModelVariantStep
from statevec.results.search_record import Purpose, Stop
from statevec.study.aim import Aim
from statevec.study.states import State

Verdict = Literal["train", "try", "keep", "withheld"]
Limits = Literal["met", "undecided", "broken"]
Role = Literal["proven", "tested", "promising", "trade_off", "closest", "next_best"]
"""Why a decision names another state than its own; docs/decisions.md has a line on each."""


@dataclass(frozen=True)
class Candidate:
    """A state in a ranking. Its intervals allow for the luck of picking it."""

    state: State
    datasets: str
    """The state's label."""
    runs: int
    """0 for a state that is forecast."""
    gain: float
    gain_low: float | None
    gain_high: float | None
    changes: Sequence[Row]
    """A row for each probe of the aim, with the columns of an effect, the aim's `name` for the probe, its
    `limit`, whether the interval `keeps` that (None if it allows either), and the change as `measured`."""
    limits: Limits
    """What the intervals say of all the limits."""
    within_limits: bool
    """Whether the estimates keep them."""
    gives_up: Sequence[str]
    """The probes to improve that it surely makes worse, and that have no limit."""
    proven: bool
    """Whether it was measured to gain and to keep every limit, surely, and gives up nothing."""
    confirming_seeds: int = 0
    """If it was frozen and then confirmed, the new seeds on which alone it is judged."""

    @property
    def is_acceptable(self) -> bool:
        return self.within_limits and not self.gives_up

    @property
    def surely_gains(self) -> bool:
        return self.gain_low is not None and self.gain_low > 0


@dataclass(frozen=True)
class Doubt:
    """Something that spoils a measurement. It `withholds` the verdict if it could reverse it."""

    kind: Literal[
        "unusable", "zero", "overlap", "cut_off", "ungraded", "length", "truncated", "failed", "missing"
    ]
    withholds: bool
    state: str | None = None
    probe: str | None = None
    datasets: Sequence[str] = ()
    seeds: Sequence[int] = ()
    runs_left: int | None = None
    percent: float | None = None
    """Of the probe's answers or items, or of the dataset's examples; or the change in the answers' length."""
    could_gain: float = 0.0
    """The most that more tokens could raise the state's score on the probe."""
    cause: str = ""


@dataclass(frozen=True)
class Ingredient:
    """One dataset of a stage. `examples` is None where its size is not known."""

    dataset: str
    amount: str
    examples: int | None
    quantity: float
    """Its examples, or else its amount as a number."""
    in_base: bool


@dataclass(frozen=True)
class DatasetVerdict:
    """What a dataset does, and whether to add it. A row of `effects` also has `finding` and `ingredient`."""

    dataset: str
    effects: Sequence[Row]
    curve: Sequence[Row] = ()
    """Its effects at several amounts, on top of one state."""
    verdict: Literal["add", "try", "leave", "not_now", "safe", "unsettled"] | None = None
    ingredient: Ingredient | None = None
    """Its amount in the decision's state."""
    breaks: Sequence[str] = ()
    """The probes whose limit it surely breaks at every amount, when it is the only one added."""
    share_effects: Sequence[Row] = ()
    """What it does as it takes a `share` of the mixture from the others, by regression."""


@dataclass(frozen=True)
class Need:
    """A `question` on one probe that more runs cannot settle, since it has too few test items."""

    question: Literal["gain", "limit"]
    probe: str
    items_now: int
    items: int | None
    """The items that would do, or None if no number within reach is enough."""


@dataclass(frozen=True)
class RoundResult:
    """A search after one of its rounds."""

    purpose: Purpose
    model: str
    runs: int
    """All that were spent until then."""
    best: Candidate | None
    """The state that had measured best within the limits, luck included; or the one being confirmed."""


@dataclass(frozen=True)
class Agreement:
    """How a small model's shortlist of `states` did on the large model."""

    small_model: str
    states: int
    pick: str
    """The small model's first choice."""
    place: int
    """Its place among the shortlist, by the large model's gains."""
    same_direction: int
    """The states that gain on both models, or on neither."""
    correlation: float | None
    """Spearman's, of the two models' gains, with the base as one of the states."""


@dataclass(frozen=True)
class Progress:
    """How far a study's search has come."""

    budget: int
    spent: int
    stopped: Stop | None
    rounds: Sequence[RoundResult]
    agreement: Agreement | None


@dataclass(frozen=True)
class Variants:
    """Whether one model's variants choose the same state, and the best pair within the limits."""

    agree: bool
    best_variant: str | None = None
    best_state: str | None = None
    ahead: Sequence[Row] = ()
    """Its change from the next best pair on each probe of the aim, with `variant` and `reference`."""


@dataclass(frozen=True)
class Decision:
    """What to train, for one model and variant.

    `state` is the label of the state to train, try or keep, and None where the verdict is withheld. `base` is
    None where there is none, and changes are then from the mean of the trained states.
    """

    model: str
    variant: str
    step: str
    verdict: Verdict
    state: str | None
    base: str | None
    aim: Aim | None = None
    doubts: Sequence[Doubt] = ()
    recipe: Sequence[Sequence[Ingredient]] = ()
    """The stages of the first state in `ranking`, each with its largest share first."""
    harms: Sequence[Row] = ()
    """That state's clear harms on probes outside the aim."""
    alternatives: Mapping[Role, Candidate] = field(default_factory=dict)
    needs: Sequence[Need] = ()
    search: Progress | None = None
    variants: Variants | None = None
    picked_among: int = 0
    """The number of measured states whose luck the intervals allow for."""
    distinct: bool | None = None
    """Whether the forecast can tell mixtures apart. None where there is no forecast."""
    datasets: Sequence[DatasetVerdict] = field(default=(), repr=False)
    interactions: Sequence[Row] = field(default=(), repr=False)
    orders: Sequence[Row] = field(default=(), repr=False)
    ranking: Sequence[Candidate] = field(default=(), repr=False)
    """Every trained state and the best forecast ones, best first."""

    @property
    def setting(self) -> ModelVariantStep:
        return ModelVariantStep(self.model, self.variant, self.step)

    def keeps_limits(self, state: str) -> bool:
        """Whether the state with this label was measured to keep every limit, surely."""
        found = next((each for each in self.ranking if each.datasets == state and each.runs), None)
        if found is None:
            return False
        limited = [row for row in found.changes if row["limit"] is not None]
        for doubt in self.doubts:
            for row in (row for row in limited if row["probe"] == doubt.probe):
                at_worst = worst_and_best(row)[0] - doubt.could_gain * (doubt.state == self.base != state)
                if at_worst < -row["limit"] or (doubt.kind == "overlap" and doubt.withholds):
                    return False
            if doubt.runs_left is not None and doubt.withholds and doubt.state in (state, self.base):
                return False
        return found.limits == "met"

    def to_dict(self) -> dict[str, Any]:
        """The decision as `--format json` prints it."""
        plain: dict[str, Any] = _plain(self)
        return plain


def _plain(value: object) -> Any:
    if isinstance(value, Aim):
        return value.model_dump(mode="json")
    if isinstance(value, Candidate):
        rest = {each.name: _plain(getattr(value, each.name)) for each in fields(value)[2:]}
        return {"state": value.datasets, **rest}
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items() if key != "contrast"}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
