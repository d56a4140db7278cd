"""Confirmations: one frozen state against the base, under seeds that had no part in choosing it.

A confirmation is known by its seeds, so a table of the runs that `suggest` asked for is judged as a search's
own results are. Its test is the paired t-test, and it is looked at only after 3, 6, 12 and 24 seeds. Each
look at each attempt has its own one-sided level, and all these add up to at most 5%:

    half an interval = t(level, seeds - 1) * sd(changes) / sqrt(seeds), and the items' part added as a square

The test items are those on which the state was chosen, so their part allows for picking among all states.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statevec.analysis.decision.aims import AimedScores
from statevec.analysis.decision.measured import dunnett
from statevec.analysis.inference.estimates import critical_value
from statevec.analysis.panels import Panel, influences_of
from statevec.common.metrics import Floats
from statevec.study.states import State

LOOKS = {3: 0.008, 6: 0.02, 12: 0.005, 24: 0.002}
"""The seeds at each look, and its level in the first attempt."""
_LEVEL = 0.05
_FIRST_SEED, _SEEDS_APART, MOST_ATTEMPTS = 7_000_000, 100, 99
_OPTIMISM = 1.3
"""The standard errors by which a change may yet turn out better than it has measured."""


def confirming_seeds(attempt: int, count: int) -> range:
    """The first seeds of an attempt: 7000101, 7000102 and so on for the first, 7000201 for the second."""
    first = _FIRST_SEED + _SEEDS_APART * attempt + 1
    return range(first, first + count)


def attempt_of(seed: int | None) -> int | None:
    """The attempt that a seed belongs to, or None for an ordinary seed."""
    attempt, place = divmod((seed or 0) - _FIRST_SEED, _SEEDS_APART)
    return attempt if 0 < attempt <= MOST_ATTEMPTS and 0 < place <= max(LOOKS) else None


def half_width(level: float, seeds: int, deviation: Floats, item_half: Floats) -> Floats:
    """Half the interval of a mean change, whose values have this deviation from seed to seed."""
    return np.hypot(critical_value(seeds - 1, 2 * level) * deviation / np.sqrt(seeds), item_half)


@dataclass(frozen=True)
class Confirmation:
    """One attempt, at its latest whole look. Each array has an entry for each probe, and last the gain's."""

    attempt: int
    state: State
    seeds: int
    """0 until the first look is whole."""
    share: float
    """The factor on the levels of `LOOKS`."""
    improvement: Floats
    deviation: Floats
    item_half: Floats

    @property
    def half(self) -> Floats:
        return half_width(self.share * LOOKS[self.seeds], self.seeds, self.deviation, self.item_half)

    @property
    def next_look(self) -> int | None:
        return next((seeds for seeds in LOOKS if seeds > self.seeds), None)

    def may_succeed(self, limits: Floats) -> bool:
        """Whether the next look has a fair chance to show the gain and every limit."""
        if not self.seeds or not self.next_look:
            return not self.seeds
        room = self.improvement + np.append(limits, 0)
        half = half_width(self.share * LOOKS[self.next_look], self.next_look, self.deviation, self.item_half)
        return bool((room >= 0).all() and (room + _OPTIMISM * self.deviation / self.seeds**0.5 >= half).all())


@dataclass(frozen=True)
class Confirmations:
    """An aim's scores, divided into the attempts to confirm and all that came before."""

    attempts: list[Confirmation]
    before: AimedScores

    @staticmethod
    def of(scores: AimedScores) -> "Confirmations":
        frozen = dict(_frozen_states(scores))
        if not frozen:
            return Confirmations([], scores)
        before = replace(scores, panels=[_without(panel, frozen) for panel in scores.panels])
        base, runs = scores.results.base_state, before.panels[0].grid.runs
        # A design with several seeds could have proven a state by itself, and so has used half the level.
        left = 0.5 if any(len(seeds) > 1 for state, seeds in runs.items() if state and state != base) else 1
        later = _LEVEL / sum(LOOKS.values()) - 1
        return Confirmations(
            [
                _measured(scores, attempt, state, left * (1 if attempt == 1 else later / 2 ** (attempt - 1)))
                for attempt, state in frozen.items()
            ],
            before,
        )


def item_halves(scores: AimedScores, state: State, seeds: list[int]) -> Floats:
    """The test items' part of half of each interval, for a state's change from the base under these seeds."""
    halves = np.zeros(len(scores.panels))
    for at, influences in enumerate(influences_of(scores.results, scores.panels)):
        if influences is not None:
            own, of_base = _rows(scores.panels[at], state, scores.results.base_state, seeds)
            changes = influences[own] - influences[of_base]
            # The items' noise that differs from seed to seed is in the seeds' part already.
            by_seed = changes.var(axis=0, ddof=1).sum() / len(seeds) if len(seeds) > 1 else 0
            variance = max((changes.mean(axis=0) ** 2).sum() - by_seed, 0)
            count, df = len(scores.panels[at].grid.runs) - 1, max(influences.shape[1] - 1, 1)
            halves[at] = dunnett(count, df, 0.5) * variance**0.5
    return np.append(halves, np.linalg.norm(halves * scores.weights))


def _frozen_states(scores: AimedScores) -> Iterator[tuple[int, State]]:
    """Each attempt whose seeds one state has beside the base. Seeds that several have are ordinary ones."""
    base, states = scores.results.base_state, dict[int, set[State]]()
    for state, seed, _ in (entry for panel in scores.panels for entry in panel.grid.entries):
        if (attempt := attempt_of(seed)) and state and state != base:
            states.setdefault(attempt, set()).add(state)
    if scores.has_base and not scores.results.models_as_seeds:
        yield from ((attempt, own.pop()) for attempt, own in sorted(states.items()) if len(own) == 1)


def _without(panel: Panel, attempts: dict[int, State]) -> Panel:
    return panel.with_only(each for each in panel.measurements if attempt_of(each.seed) not in attempts)


def _rows(panel: Panel, state: State, base: State, seeds: list[int]) -> tuple[list[int], list[int]]:
    """The measurements of a state and of the base under these seeds. The initial state may have only one."""
    runs = panel.grid.runs
    first = next(iter(runs[base].values()))
    return [runs[state][seed] for seed in seeds], [runs[base].get(seed, first) for seed in seeds]


def _measured(scores: AimedScores, attempt: int, state: State, share: float) -> Confirmation:
    base = scores.results.base_state

    def is_whole(count: int) -> bool:
        runs = (panel.grid.runs.get(each, {}) for panel in scores.panels for each in (state, base))
        return all(None in own or own.keys() >= {*confirming_seeds(attempt, count)} for own in runs)

    if not (count := max(filter(is_whole, LOOKS), default=0)):
        return Confirmation(attempt, state, 0, share, *np.zeros((3, len(scores.panels) + 1)))
    seeds = list(confirming_seeds(attempt, count))
    # The axes are the side (the state, the base), the seed, and the probe or the gain.
    sides = np.stack([p.scores[np.array(_rows(p, state, base, seeds))] for p in scores.panels], axis=-1)
    sides = sides * scores.signs
    sides = np.concatenate([sides, sides @ scores.weights[:, None]], axis=-1)
    changes = sides[0] - sides[1]
    paired, apart = changes.std(axis=0, ddof=1), np.linalg.norm(sides.std(axis=1, ddof=1), axis=0)
    # Scores that move in steps can give the same change under each seed by chance.
    deviation = np.where(paired > 1e-9 * apart, paired, apart)
    item_half = item_halves(scores, state, seeds)
    return Confirmation(attempt, state, count, share, changes.mean(axis=0), deviation, item_half)
