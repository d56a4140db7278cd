"""What a report or a card holds: the findings, the decisions that follow from them, and their names."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from statevec.analysis.decision.aims import Improve, aim_for
from statevec.analysis.decision.decide import decisions
from statevec.analysis.decision.value import Decision
from statevec.analysis.effects import leading_reference
from statevec.analysis.findings import Findings, Measure, measure_of
from statevec.analysis.panels import ModelVariantStep
from statevec.common.metrics import METRICS
from statevec.data.tables.directions import UNNAMED
from statevec.study.aim import Aim


def metric_name(metric: str) -> str:
    if metric == "pass_at_k":
        return "pass@k"
    capitals = {
        "uuas": "UUAS",
        "f1": "F1",
        "matthews": "Matthews",
        "pearson": "Pearson",
        "spearman": "Spearman",
    }
    return " ".join(capitals.get(word, word) for word in metric.split("_")) if metric in METRICS else metric


@dataclass(frozen=True)
class Content(Findings):
    """Findings, with an aim. `improve` and `protect` stand in for those of the study's own."""

    improve: Improve = ()
    protect: Mapping[str, float] | None = None

    @cached_property
    def aim(self) -> Aim | None:
        return aim_for(self.results, self.panels, self.improve, self.protect)

    @cached_property
    def reference(self) -> str | None:
        """With neither an aim nor a base the question is the first paper's, and its answer an average."""
        return leading_reference(self.results, self.panels) if self.aim or self.results.base_state else None

    @cached_property
    def decisions(self) -> dict[ModelVariantStep, Decision]:
        return {each.setting: each for each in decisions(self, self.aim)}

    @cached_property
    def aimed(self) -> dict[Measure, float | None]:
        """What the aim names, each with the worst change that it allows, with its sign, or else None."""
        rows = (row for each in self.decisions.values() for one in each.ranking[:1] for row in one.changes)
        return {
            measure_of(row): row["limit"] and row["limit"] * (-1 if row["better"] == "higher" else 1)
            for row in rows
        }

    @cached_property
    def limits(self) -> dict[Measure, float]:
        return {measure: limit for measure, limit in self.aimed.items() if limit is not None}

    @property
    def test_column(self) -> str:
        """`p` or `q`: the value that stars follow."""
        return "p" if self.method == "paper" else "q"

    def unit(self, measure: Measure) -> str:
        return self.results.metrics[measure.metric].unit

    def higher_is_better(self, measure: Measure) -> bool:
        return self.results.metrics[measure.metric].higher_is_better

    def scale_of(self, measure: Measure) -> Hashable:
        """A key that is equal for the measures that may share an axis or a colour bar."""
        return self.is_own(measure), self.unit(measure) or measure.metric, self.higher_is_better(measure)

    def is_only_measure(self, measure: Measure) -> bool:
        """Whether its probe is shown under no other metric or layer."""
        return sum(other.probe == measure.probe for other in self.measures) <= 1

    def measure_parts(self, measure: Measure, layer: bool = True) -> tuple[str, str]:
        """A measure's name, and whatever else it takes to tell it from the others."""
        split, _, dataset = measure.probe.rpartition(":")
        details = []
        said = measure.metric == UNNAMED or measure.probe.casefold().strip(")").endswith(measure.metric)
        if self._metrics_of[measure.probe] > 1 or (
            not said and (self.is_own(measure) or self._probe_metrics > 1)
        ):
            details.append(metric_name(measure.metric))
        if layer and measure.layer != "last":
            details.append(f"layer {measure.layer}")
        return f"{dataset} {split}" if self.is_own(measure) else measure.probe, ", ".join(details)

    def measure_name(self, measure: Measure) -> str:
        name, details = self.measure_parts(measure)
        return f"{name} ({details})" if details else name

    def setting_name(self, setting: ModelVariantStep, variant: bool = True) -> str:
        """The labels that tell this setting from the others; empty for a lone one at its final step."""
        parts = [setting.model] * (
            len({*(s.model for s in self.settings), *self.results.searched_models}) > 1
        )
        parts += [setting.variant] * (variant and len({s.variant for s in self.settings}) > 1)
        return ", ".join(parts + [setting.step] * (setting.step not in ("final", "")))

    @cached_property
    def _metrics_of(self) -> Counter[str]:
        return Counter(probe for probe, _ in {(p.place.probe, p.place.metric) for p in self.panels})

    @cached_property
    def _probe_metrics(self) -> int:
        return len({p.place.metric for p in self.panels if not self.results.head_of(p.place.probe)})
