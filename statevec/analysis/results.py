"""`Results`: the scores to analyse, and what is known about them. `opening` reads them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import polars as pl

from statevec.analysis.base import implied_base
from statevec.analysis.item_noise import ItemReader, Reader
from statevec.analysis.overlap import AsMeasured, ProbeOverlap, Spoilt
from statevec.common.errors import InputError
from statevec.common.metrics import Metric
from statevec.common.notes import listing
from statevec.data.tables.table import fold
from statevec.results.store.results import About, DatasetSize, RunProblem
from statevec.study.aim import Aim, probe_and_metric
from statevec.study.search import Search
from statevec.study.states import (
    NONE,
    Portion,
    State,
    format_state,
    parse_state,
    sort_key,
    written_stages,
)

# A state table declares no families, so the first paper's datasets and probes are known by name.
_DATASET_FAMILIES = {"cola": "syntactic", "sst2": "semantic"}
_PROBE_FAMILIES = {
    "length": "surface",
    **dict.fromkeys(["depth", "topconst", "topconstituents", "bigramshift"], "syntactic"),
    **dict.fromkeys(["tense", "subjnumber", "objnumber", "oddmanout"], "semantic"),
    **dict.fromkeys(["coordinv", "coordinationinversion"], "semantic"),
}


@dataclass(frozen=True)
class Results:
    """Scores, and what is known about them.

    `scores` has the columns of `store.results.SCORES`, and `once`, which marks an initial state that was
    measured once however many seeds it is listed under. `problems` holds each missing or failed run.
    """

    name: str
    scores: pl.DataFrame = field(repr=False)
    datasets: tuple[str, ...]
    metrics: Mapping[str, Metric] = field(repr=False)
    about: About | None = field(default=None, repr=False)
    items: ItemReader | None = field(default=None, repr=False)
    problems: tuple[RunProblem, ...] = ()
    published: bool = False
    """Whether these are the first paper's own scores."""
    assumed_higher: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False)
    """The probes and metrics of a state table for which nothing says that higher is better."""
    models_as_seeds: tuple[str, ...] = ()
    """The models that the column `seed` numbers from 1, where models stand in for seeds."""
    dropped: tuple[str, ...] = ()
    """The runs that the user asked to leave out, as `--drop` wrote them."""
    derived_from: "Results | None" = field(default=None, repr=False)
    """Where these scores were made from a few of other results', those results, for the variance pool."""
    are_sums: bool = False
    """Whether each score is a weighted sum of several, and so may lie outside its metric's range."""
    answers: Reader | None = field(default=None, repr=False)
    """Reads what models wrote, by the column `result`, with the columns of `store.results.ANSWERS`."""
    overlap: Mapping[str, ProbeOverlap] = field(default_factory=dict, repr=False)
    """The probes of which training rows hold items. `scores`, `items` and `answers` are without those."""
    before_overlap: AsMeasured | None = field(default=None, repr=False)
    chosen_base: State | None = None
    """What `--base` names, in place of the study's base or the table's."""

    def spoilt(self, probe: str, metric: str) -> Spoilt | None:
        """Why overlap leaves this metric of this probe without a verdict, or None if it does not."""
        return self.overlap[probe].spoilt.get(metric) if probe in self.overlap else None

    def score_with_overlap(self, result: str, layer: str, metric: str, clean: float) -> float:
        """What a `clean` score would be if it counted the items that training rows hold."""
        measured = self.before_overlap.scores if self.before_overlap else {}
        parts = self.items.means.get(result, [result]) if self.items else [result]
        return fmean(measured.get((part, layer, metric), clean) for part in parts)

    def with_overlap(self) -> "Results":
        """The same results, counting the items that training rows hold."""
        if not (self.before_overlap and self.items):
            return self
        if self.derived_from:
            raise ValueError("derive these scores again, from their own results with overlap")
        rows = self.scores.select("result", "layer", "metric", "score").iter_rows()
        return replace(
            self,
            scores=self.scores.with_columns(score=pl.Series([self.score_with_overlap(*row) for row in rows])),
            items=ItemReader(self.before_overlap.items, self.items.metrics, self.items.means),
            answers=self.before_overlap.answers,
            overlap={},
            before_overlap=None,
        )

    @property
    def replicates(self) -> str:
        """What a state's runs differ in: `seed`, or `model`."""
        return "model" if self.models_as_seeds else "seed"

    @cached_property
    def aim(self) -> Aim | None:
        """The study's aim, if it has one."""
        stated = self.about.study.get("aim") if self.about else None
        return Aim.model_validate(stated) if stated else None

    @cached_property
    def search(self) -> Search | None:
        """The study's `search`, if it has one."""
        stated = self.about.study.get("search") if self.about else None
        return Search.model_validate(stated) if stated else None

    @cached_property
    def searched_models(self) -> list[str]:
        """The model that the study's search explores with, and then that of `search.confirm`."""
        return self.search.in_turn(self.about.study["models"]) if self.search and self.about else []

    def passed_over_model(self, where: Mapping[str, object] | None) -> str | None:
        """A search's small model, unless `where` names models. It only chooses what the large one trains."""
        is_asked = "model" in map(str.lower, where or ())
        return self.searched_models[0] if len(self.searched_models) > 1 and not is_asked else None

    @cached_property
    def aimed_probes(self) -> list[str]:
        """The probes that the study's aim names, be it with a metric or without."""
        probes = set(self.scores["probe"])
        return [probe_and_metric(name, probes)[0] for name in (self.aim.probes if self.aim else ())]

    @cached_property
    def states(self) -> dict[str, State]:
        """Each state by its label in `scores`: smaller states first, then in the order of the datasets."""
        names = set(self.datasets)
        parsed = {label: parse_state(label, names) for label in self.scores["datasets"].unique()}
        return dict(sorted(parsed.items(), key=lambda item: self.rank(item[1])))

    @cached_property
    def extremes(self) -> dict[tuple[str, str], tuple[float, float]]:
        """The lowest and the highest score of each probe and metric."""
        score = pl.col("score")
        found = self.scores.group_by("probe", "metric").agg(lowest=score.min(), highest=score.max())
        return {(probe, metric): (lowest, highest) for probe, metric, lowest, highest in found.iter_rows()}

    def is_stuck_at_zero(self, probe: str, metric: str) -> bool:
        """Whether no model has earned anything on this score, which then cannot tell any two apart."""
        return self.extremes.get((probe, metric)) == (0, 0) and self.metrics[metric].higher_is_better

    @cached_property
    def portions(self) -> list[Portion]:
        """Each dataset whole, and at every other amount that some state's last stage has of it."""
        found = {portion for state in self.states.values() for portion in state.last}
        return sorted({*found, *map(Portion, self.datasets)}, key=lambda each: self.rank(State.of([each])))

    @cached_property
    def base_state(self) -> State:
        """The state that every gain and limit is measured from: as chosen, or the study's, or the table's."""
        if self.chosen_base is not None:
            return self.chosen_base
        if self.about:
            return parse_state("+".join(self.about.base) or NONE, self.datasets)
        # A state whose runs all failed still shows what the table is about.
        failed = (parse_state(problem.datasets, self.datasets) for problem in self.problems)
        return implied_base({*self.states.values(), *failed})

    @property
    def has_base(self) -> bool:
        """False for a table that has no row of the initial state, and no state that all the others hold."""
        return bool(self.about or self.base_state or NONE in self.states)

    def with_base(self, text: str | None) -> "Results":
        """The same results, measured from the state that a user typed."""
        if text is None:
            return self
        if (label := self.respelt(text)) not in self.states:
            raise InputError(
                f"--base {text}: that state has no score; choose from {listing(self.states, 10)}"
            )
        return replace(self, chosen_base=self.states[label])

    @cached_property
    def slices(self) -> frozenset[str]:
        """The probes that are slices of another."""
        sliced = self.about.probe_slices if self.about else {}
        return frozenset(f"{probe}/{name}" for probe, names in sliced.items() for name in names)

    @property
    def placebos(self) -> tuple[str, ...]:
        """The datasets whose labels were shuffled."""
        return self.about.placebos if self.about else ()

    def rank(self, state: State) -> tuple[object, ...]:
        """The key that puts states in the order of these results' tables."""
        return sort_key(state, self.datasets)

    def label(self, state: State | Iterable[str]) -> str:
        """A state, or a set of whole datasets, as the tables write it."""
        return format_state(state if isinstance(state, State) else State.of(state), self.datasets)

    def parse_state(self, text: str | State) -> State:
        """The state that a user typed, with its datasets in any order, and in any case that is clear."""
        if isinstance(text, State):
            return text
        known = list(self.datasets)
        folded = {name.casefold() for name in known}
        # A name that holds `@` or ` then ` may be typed in another case too.
        typed = [piece.strip() for piece in text.split("+") if piece.strip().casefold() in folded]
        stages = [
            [Portion(spelt(name, known, "dataset"), amount) for name, amount in stage]
            for stage in written_stages(text, {*known, *typed})
        ]
        if any(len(dict(stage)) < len(stage) for stage in stages):
            raise InputError(f"the state {text!r} names a dataset twice; a stage has no repeats")
        return self.as_measured(State.in_stages(stages))

    def sizes(self, variant: str | None = None, model: str | None = None) -> Mapping[str, DatasetSize]:
        """The datasets' sizes in a variant, or else in the first. A state table has none.

        With a `model`, they have their parts of `train.tokens`.
        """
        if not self.about:
            return {}
        variant = next(iter(self.about.sizes), "") if variant is None else variant
        shares = self.about.token_shares.get(variant, {}).get(model or "", {})
        sizes = self.about.sizes.get(variant, {})
        return {name: replace(sizes[name], token_share=share) for name, share in shares.items()} or sizes

    def as_measured(self, state: State) -> State:
        """The state with each amount spelt as these results spell the same examples."""
        known = self._spellings
        stages = ([known.get(self._examples(each), each) for each in stage] for stage in state.stages)
        return State.in_stages(stages) if known else state

    @cached_property
    def _spellings(self) -> dict[tuple[object, ...], Portion]:
        measured = (portion for state in self.states.values() for stage in state.stages for portion in stage)
        portions = (*map(Portion, self.datasets), *measured)
        return {self._examples(each): each for each in portions if each.dataset in self.sizes()}

    def _examples(self, portion: Portion) -> tuple[object, ...]:
        """A portion's dataset, and its number of examples in each variant."""
        variants = self.about.sizes.values() if self.about else ()
        name, amount = portion
        return name, *(amount.rounded(sizes[name].examples) for sizes in variants if name in sizes)

    def respelt(self, text: str) -> str:
        """The label of the state that a user typed."""
        return self.label(self.parse_state(text))

    def dataset_family(self, name: str) -> str | None:
        return self.about.dataset_families.get(name) if self.about else _DATASET_FAMILIES.get(fold(name))

    def probe_family(self, name: str) -> str | None:
        return self.about.probe_families.get(name) if self.about else _PROBE_FAMILIES.get(fold(name))

    def head_of(self, probe: str) -> str | None:
        """The dataset whose own score this is, for a probe such as `dev:cola`."""
        _, colon, name = probe.rpartition(":")
        return name if colon and name in self.datasets else None


ResultsLike = Results | str | Path | pl.DataFrame


def spelt(value: str, known: list[str], what: str) -> str:
    """The results' own spelling of something that a user typed."""
    matches = [value] if value in known else [name for name in known if fold(name) == fold(value)]
    if len(matches) != 1:
        raise InputError(f"the results have no {what} {value!r}; choose from {listing(known, 30)}")
    return matches[0]
