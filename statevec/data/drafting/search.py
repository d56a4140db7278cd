"""The aim and the search that `init` drafts for a model that writes, and their size."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from statevec.common.metrics import METRICS
from statevec.data.content import texts
from statevec.data.drafting.survey import SurveyedSource, held_out_rows, own_probe
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.tasks import TASKS

# A change that is just worth having, and so also the most that a protected probe may lose.
_POINTS, _NATS = 2, 0.05
_CONFIRMING_RUNS, _FEWEST_EXPLORING, _EXPLORING_FOR_EACH = 12, 12, 2
# Tokens of a run, and test items of a probe.
SMALL_SIZE, _LARGE_SIZE, _LEAST_SIZE = (20_000, 100), (1_000_000, 500), (1_000, 30)
_MOST_ITEMS = 1_000
_PROBING_SHARE = 0.4
# More than most text has, so that a dataset's tokens are underestimated, and it is not repeated.
_BYTES_PER_TOKEN = 5


@dataclass(frozen=True)
class DraftedAim:
    """Each probe with the gain that counts as one, or with its limit, in its own unit."""

    improve: dict[str, float]
    protect: dict[str, float]

    def in_words(self) -> str:
        def amount(change: float) -> str:
            return f"{change:g} {'points' if change == _POINTS else 'nats per token'}"

        limits = ", ".join(f"{name} may worsen by at most {amount(n)}" for name, n in self.protect.items())
        units_differ = len(set(self.improve.values())) > 1
        worth = f", where {amount(_POINTS)} count as much as {amount(_NATS)}" * units_differ
        return f"improve {', '.join(self.improve)}{worth}; {limits or 'nothing is protected'}"


@dataclass(frozen=True)
class DraftedSearch:
    """At most `runs` runs of `tokens` each, with at most `items` test items for each probe."""

    runs: int
    tokens: int
    items: int
    most_tokens: int
    """About all that the base has, or without one all the datasets."""
    test_sizes: tuple[int, ...]
    """The test items that each probe could have."""

    def in_words(self) -> str:
        return (
            f"at most {self.runs} runs of {self.tokens:,} tokens, with up to {self.items:,} items of a probe"
        )

    def fitted(self, seconds: float, training: float, probing: float) -> tuple["DraftedSearch", float]:
        """The search that takes about `seconds`, or the nearest in size that is of use, and what it takes.

        `training` and `probing` are the wall seconds of one run at the present size.
        """

        def probing_of(items: int) -> float:
            now, then = (sum(min(most, size) for size in self.test_sizes) for most in (self.items, items))
            return probing * then / now

        each, (least_tokens, least_items) = seconds / self.runs, _LEAST_SIZE
        fitting = (
            n for n in range(least_items, _MOST_ITEMS + 1, 10) if probing_of(n) <= _PROBING_SHARE * each
        )
        items = max(fitting, default=least_items)
        tokens = max(least_tokens, self.tokens * (each - probing_of(items)) / training)
        sized = replace(self, tokens=min(_rounded(tokens), self.most_tokens), items=items)
        return sized, self.runs * (training * sized.tokens / self.tokens + probing_of(items))


def held_out_names(entries: Sequence[SurveyedSource]) -> dict[str, str]:
    """The name of each dataset's own probe, if it has one."""
    taken, names = {each.name.casefold() for each in entries}, {}
    for entry in (each for each in entries if each.task and own_probe(each)):
        name = f"{entry.name}_held_out"
        while name.casefold() in taken:
            name += "_"
        names[entry.name] = name
    return names


def draft_aim(entries: Sequence[SurveyedSource], base: Collection[str]) -> DraftedAim | None:
    """Improve the probes that were given, or else the new datasets' own, and protect those of the base."""
    tasks = [TASKS[each.task] for each in entries if each.task]
    if not tasks or any(task.lm_head != "causal" for task in tasks):
        return None
    own = held_out_names(entries)

    def amounts(names: Mapping[str, str]) -> dict[str, float]:
        kinds = {names[each.name]: PROBE_KINDS[each.kind or ""] for each in entries if each.name in names}
        return {
            name: _POINTS if METRICS[kind.metrics[0]].unit == "points" else _NATS
            for name, kind in kinds.items()
        }

    given = {each.name: each.name for each in entries if not each.task}
    improve = amounts(given or {name: probe for name, probe in own.items() if name not in base})
    protect = amounts({name: probe for name, probe in own.items() if name in base})
    return DraftedAim(improve, protect) if improve else None


def draft_search(
    entries: Sequence[SurveyedSource], base: Collection[str], is_small: bool
) -> DraftedSearch | None:
    """A search for a study that has an aim, unless there is only one dataset to mix."""
    datasets = [each for each in entries if each.task]
    if (count := sum(each.slices for each in datasets)) < 2:
        return None
    tokens, items = SMALL_SIZE if is_small else _LARGE_SIZE
    most = _rounded(sum(_tokens(each) for each in datasets if each.name in base or not base))
    tested = (held_out_rows(each) for each in entries if not each.task or own_probe(each))
    runs = _CONFIRMING_RUNS + max(_FEWEST_EXPLORING, _EXPLORING_FOR_EACH * count)
    return DraftedSearch(runs, min(tokens, most), items, most, tuple(tested))


def _tokens(dataset: SurveyedSource) -> float:
    train = dataset.corpus.splits["train"]
    sample = train[:: len(train) // 200 + 1]
    return len(train) * fmean(len(" ".join(texts(each)).encode()) for each in sample) / _BYTES_PER_TOKEN


def _rounded(tokens: float) -> int:
    """Down to two significant digits."""
    whole = max(1, int(tokens))
    return int(whole - whole % 10 ** max(0, len(str(whole)) - 2))
