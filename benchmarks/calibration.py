"""How often the tests and the forecast are wrong, on simulated studies whose truth is known.

python -m benchmarks.calibration tests|forecast [--draws N]

In `tests`, a study has no true effect, and three datasets in all eight states unless its `Scenario` says
otherwise. A range spans four contrasts of the dataset `a`: its effect at `none` and at `b`, its average
effect, and its interaction with `b`. Power is the share with p < 0.05 when the average effect's estimate is
moved by one deviation, and by at least 3 points where there is item noise, a noisy state or pair, or a
dominating draw.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from benchmarks.markdown_table import print_row
from statevec.analysis.forecasting.forecast import forecast, trained_of
from statevec.analysis.inference.contrasts import Contrast, term_of
from statevec.analysis.inference.estimates import Estimates, joint_critical_value
from statevec.analysis.inference.moderated import moderated, sharing_of
from statevec.analysis.inference.paper import paper_test
from statevec.analysis.inference.within_seed import operators_of, within_seed_test
from statevec.analysis.item_noise import influence
from statevec.analysis.panels import RunGrid
from statevec.common.metrics import METRICS, Floats
from statevec.study.states import INITIAL, State

A, B, AB = State.of("a"), State.of("b"), State.of("ab")
TWO = (INITIAL, A, B, AB)
FULL = tuple(State.of(chosen) for size in range(4) for chosen in combinations("abc", size))
PAIRS = tuple(State.of(chosen) for size in range(3) for chosen in combinations("abcdef", size))
SMALL_P = 0.002
"""What a lone effect needs for a star in a table of 25."""
AVERAGE = 2
"""The average effect's place among `contrasts_of`."""
_TESTS_AT_ONCE = 900


@dataclass(frozen=True)
class Scenario:
    """A run's noise has a standard deviation of 1, or 3 in the states that hold `a` if `unequal`."""

    fixed_start: bool = False
    unequal: bool = False
    correlation: float = 0.0
    """The share of the variance that comes from the seed's draw of each dataset."""
    items: int = 0
    spread: float = 1.0
    """A factor on every run's noise."""
    seeds_apart: bool = False
    seeds_missing: bool = False
    extra_seeds: Mapping[State, int] = field(default_factory=dict)
    """How many more seeds than the others, or fewer, some states have."""
    noisy_pair: bool = False
    """Whether the standard deviation is 2 in the state `a+b`, and 0.5 in the others."""
    shared_by_a: float = 0.0
    """The standard deviation of further noise that a seed gives alike to all runs that hold `a`."""
    noisy_state: bool = False
    """Whether the standard deviation of the state `a` is ten times the others'."""
    heavy_tails: bool = False
    """Whether the noise is Student's t with 3 degrees of freedom, in place of normal."""
    probes: int = 9
    probe_correlation: float = 0.0
    """The share of a run's variance that is common to all probes."""
    uneven: bool = False
    """Whether each state has, on each probe, its own standard deviation: lognormal, with a sigma of 0.5."""
    states: tuple[State, ...] = FULL
    seeds: tuple[int, ...] = (3, 5, 10)
    """The numbers of seeds that get a row."""


_USUAL = Scenario(fixed_start=True, seeds=(3,))
_NOISY_PAIR = replace(_USUAL, noisy_pair=True, shared_by_a=1, states=TWO)
_UNEQUAL_SEEDS = {A: 5, B: 2, AB: -1}
SCENARIOS = {
    "Equal variances": Scenario(),
    "Unequal variances": Scenario(unequal=True),
    "Fixed initial state": Scenario(fixed_start=True),
    "Correlated by seed": Scenario(correlation=0.3),
    "Shared item noise": Scenario(fixed_start=True, items=200),
    "A little item noise": Scenario(fixed_start=True, items=200, spread=8),
    "All four": Scenario(fixed_start=True, unequal=True, correlation=0.3, items=200),
    "A run missing": Scenario(fixed_start=True, correlation=0.3, seeds_missing=True),
    "No seed shared": Scenario(fixed_start=True, unequal=True, seeds_apart=True),
    "One state ten times noisier": replace(_USUAL, noisy_state=True, seeds=(3, 5)),
    "Heavy tails": replace(_USUAL, heavy_tails=True, seeds=(3, 5)),
    "Uneven on every probe": replace(_USUAL, uneven=True),
    "Correlated probes": replace(_USUAL, probe_correlation=0.7),
    "3 probes": replace(_USUAL, probes=3),
    "3 probes, one noisy state": replace(_USUAL, probes=3, noisy_state=True),
    "1 probe": replace(_USUAL, probes=1),
    "1 probe, one noisy state": replace(_USUAL, probes=1, noisy_state=True),
    "100 probes": replace(_USUAL, probes=100),
    "100 probes, one noisy state": replace(_USUAL, probes=100, noisy_state=True),
    "2,000 probes": replace(_USUAL, probes=2_000),
    "2,000 probes, one noisy state": replace(_USUAL, probes=2_000, noisy_state=True),
    "A noisy pair": _NOISY_PAIR,
    "A noisy pair, 100 probes": replace(_NOISY_PAIR, probes=100),
    "A noisy pair, 2,000 probes": replace(_NOISY_PAIR, probes=2_000),
    "One dataset's draw dominates": replace(_USUAL, shared_by_a=3),
    "One dataset's draw dominates, 2,000 probes": replace(_USUAL, shared_by_a=3, probes=2_000),
    "Unequal seeds": replace(_USUAL, extra_seeds=_UNEQUAL_SEEDS),
    "Unequal seeds, a noisy pair": replace(_NOISY_PAIR, extra_seeds=_UNEQUAL_SEEDS),
    "Unequal seeds, a noisy pair, 2,000 probes": replace(
        _NOISY_PAIR, extra_seeds=_UNEQUAL_SEEDS, probes=2_000
    ),
    "22 states": replace(_USUAL, correlation=0.3, states=PAIRS),
    "22 states, unequal": replace(_USUAL, unequal=True, states=PAIRS),
    "22 states, one noisy": replace(_USUAL, noisy_state=True, states=PAIRS),
    "22 states, a noisy pair, 1 probe": replace(_NOISY_PAIR, states=PAIRS, probes=1),
    "22 states, a noisy pair, 100 probes": replace(_NOISY_PAIR, states=PAIRS, probes=100),
}


def contrasts_of(states: Sequence[State]) -> list[Contrast]:
    """An effect at the initial state and at `b`, an average effect, and an interaction."""
    everywhere = (term_of((A,), at) for at in states if at.can_add(A) and at.plus(A) in states)
    return [
        Contrast("a", "none", (term_of((A,), INITIAL),)),
        Contrast("a", "b", (term_of((A,), B),)),
        Contrast("a", "average", tuple(everywhere)),
        Contrast("a:b", "none", (term_of((A, B), INITIAL),)),
    ]


def layout_of(states: Sequence[State], seeds: int, scenario: Scenario) -> RunGrid:
    runs: list[tuple[State, int | None]] = []
    for number, state in enumerate(states):
        first = number * seeds if scenario.seeds_apart else 0
        count = seeds + scenario.extra_seeds.get(state, 0)
        own = range(first + (scenario.seeds_missing and state == A), first + count)
        runs += [(state, None)] if scenario.fixed_start and not state else [(state, seed) for seed in own]
    return RunGrid(tuple((state, seed, index) for index, (state, seed) in enumerate(runs)))


def run_noise(random: np.random.Generator, grid: RunGrid, scenario: Scenario, draws: int) -> Floats:
    """Runs with one seed share that seed's draw of every dataset that they have in common."""
    shared: dict[tuple[str, int], Floats] = {}
    of_a: dict[int, Floats] = defaultdict(lambda: scenario.shared_by_a * random.normal(size=draws))
    noise = np.zeros((grid.size, draws))
    for state, seed, index in grid.entries:
        if seed is not None:
            for name in sorted(state.datasets):
                shared.setdefault((name, seed), random.normal(size=draws))
            drawn = [shared[name, seed] for name in sorted(state.datasets)] or [random.normal(size=draws)]
            own = (
                random.standard_t(3, draws) / np.sqrt(3)
                if scenario.heavy_tails
                else random.normal(size=draws)
            )
            noise[index] = np.sqrt(scenario.correlation / len(drawn)) * np.sum(drawn, axis=0)
            noise[index] += np.sqrt(1 - scenario.correlation) * own
            noise[index] *= scenario.spread * (3 if scenario.unequal and "a" in state.datasets else 1)
            noise[index] *= 10 if scenario.noisy_state and state == A else 1
            if scenario.noisy_pair:
                noise[index] *= 2 if state == AB else 0.5
            if scenario.shared_by_a and "a" in state.datasets:
                noise[index] += of_a[seed]
    return noise


def study_noise(random: np.random.Generator, grid: RunGrid, scenario: Scenario, studies: int) -> Floats:
    """The noise of each run on each probe. A study's probes are adjacent columns."""
    common = np.repeat(run_noise(random, grid, scenario, studies), scenario.probes, axis=1)
    noise = np.sqrt(1 - scenario.probe_correlation) * run_noise(random, grid, scenario, common.shape[1])
    noise += np.sqrt(scenario.probe_correlation) * common
    for runs in grid.runs.values() if scenario.uneven else ():
        noise[list(runs.values())] *= random.lognormal(0, 0.5, noise.shape[1])
    return noise


def item_outcomes(random: np.random.Generator, grid: RunGrid, means: Floats, items: int) -> Floats:
    """Right or wrong, with the chance `means`. A state is wrong on much the same items under every seed."""
    owners = np.repeat(np.arange(len(grid.runs)), [len(runs) for runs in grid.runs.values()])
    common = random.random(items)
    by_state = _redrawn(random, np.broadcast_to(common, (len(grid.runs), items)), 0.15)
    return (_redrawn(random, by_state[owners], 0.1) < means[:, None] / 100) * 1.0


def _redrawn(random: np.random.Generator, uniform: Floats, share: float) -> Floats:
    new = random.random(uniform.shape)
    return np.where(new < share, new / share, uniform)


def all_methods(
    grid: RunGrid, contrasts: Sequence[Contrast], scores: Floats, probes: int, pulls: Sequence[Floats] = ()
) -> dict[str, Estimates]:
    """The three methods' tests of many studies, each of `probes` adjacent columns of `scores`."""
    maps = operators_of(grid, contrasts)
    paired, noise = within_seed_test(maps, scores, pulls)
    sharing = sharing_of(grid, maps)
    assert sharing
    prior = sharing.prior(scores, np.ones(probes, dtype=np.bool_))
    return {
        "default": moderated(paired, noise, prior),
        "paired": paired,
        "paper": paper_test(grid, contrasts, scores),
    }


def rejected(found: Estimates, alpha: float, shift: float = 0.0) -> Floats:
    """Whether p is below `alpha`, had every estimate been larger by `shift`."""
    critical = joint_critical_value(found.df, np.maximum(found.items - 1.0, 1), found.item_share, alpha)
    return (np.abs(found.estimate + shift) > critical * found.se) * 1.0


def rejections(scenario: Scenario, seeds: int, tests: int) -> dict[tuple[str, str], Floats]:
    """For each method, each contrast's share of `alarms` at 0.05, of `small` p, and its `power`.

    Each share is of at least `tests` tests: the studies times their probes.
    """
    random = np.random.default_rng([seeds, tests])
    grid, contrasts = layout_of(scenario.states, seeds, scenario), contrasts_of(scenario.states)
    is_noisy = scenario.items or scenario.noisy_state or scenario.shared_by_a
    effect = max(scenario.spread, 3.0 if is_noisy else 1.0)
    rates = {"alarms": (0.05, 0.0), "small": (SMALL_P, 0.0), "power": (0.05, effect)}
    shares = defaultdict(list)
    studies = max(_TESTS_AT_ONCE // scenario.probes, 1)
    for _ in range(0, tests, studies * scenario.probes):
        scores = 70 + study_noise(random, grid, scenario, studies)
        pulls = []
        for column in range(scores.shape[1] if scenario.items else 0):
            outcomes = item_outcomes(random, grid, scores[:, column], scenario.items)
            scores[:, column] = 100 * outcomes.mean(axis=1)
            pulls.append(influence(METRICS["accuracy"], outcomes, np.ones(scenario.items)))
        for method, found in all_methods(grid, contrasts, scores, scenario.probes, pulls).items():
            for name, (alpha, shift) in rates.items():
                shares[method, name].append(rejected(found, alpha, shift).mean(axis=1))
    return {key: np.mean(each, axis=0) for key, each in shares.items()}


def _span(shares: Floats) -> str:
    return f"{100 * shares.min():.1f} to {100 * shares.max():.1f}"


def print_tests(tests: int) -> None:
    others = ["Paired: false alarms", "Paired: power", "Paper: false alarms"]
    print_row("Noise", "Seeds", "False alarms", f"At p < {SMALL_P}", "Power", *others)
    print_row("---", *["---:"] * 7)
    for name, scenario in SCENARIOS.items():
        for seeds in scenario.seeds:
            found = rejections(scenario, seeds, tests)
            default, paired, paper = (_span(found[m, "alarms"]) for m in ("default", "paired", "paper"))
            power, paired_power = (round(100 * found[m, "power"][AVERAGE]) for m in ("default", "paired"))
            small = f"{100 * found['default', 'small'].max():.2f}"
            print_row(name, seeds, default, small, power, paired, paired_power, paper)


Truth = Callable[[Floats, Floats], Floats]
"""From the terms of a mixture's datasets and pairs (a row each, a column for each draw) to its score."""

TRUTHS: dict[str, Truth] = {
    "Nothing matters": lambda own, pairs: 0 * own[0],
    "Effects add up": lambda own, pairs: own.sum(axis=0),
    "They add, after a common shift": lambda own, pairs: own.sum(axis=0) - 3,
    "They average": lambda own, pairs: own.mean(axis=0) - 3,
    "They saturate": lambda own, pairs: 4 * np.tanh((own - 1).sum(axis=0) / 4),
    "The worst dataset decides": lambda own, pairs: own.min(axis=0),
    "A few pairs interact": lambda own, pairs: own.sum(axis=0) + pairs.sum(axis=0),
}


def forecasts(truth: Truth, draws: int, seeds: int = 5, size: int = 3) -> dict[str, float]:
    """Six datasets: every mixture of `size` is forecast from the singles and pairs."""
    random = np.random.default_rng([seeds, draws, size])
    names = "abcdef"
    states = [State.of(chosen) for count in (1, 2, size) for chosen in combinations(names, count)]
    own = {name: 2 * random.normal(size=draws) for name in names}
    pairs = {p: 2 * random.normal(size=draws) * (random.random(draws) < 0.2) for p in combinations(names, 2)}
    true = {}
    for state in states:
        joint = [np.zeros(draws), *(pairs[pair] for pair in combinations(sorted(state.datasets), 2))]
        true[state] = truth(np.array([own[name] for name in sorted(state.datasets)]), np.array(joint))
    scenario = Scenario(correlation=0.3)
    grid = layout_of(states, seeds, scenario)
    scores = np.array([true[state] for state, _, _ in grid.entries])
    scores += 1.5 * run_noise(random, grid, scenario, draws)
    means = {state: scores[list(grid.runs[state].values())].mean(axis=0) for state in states}
    known, asked = [s for s in states if s.size <= 2], [s for s in states if s.size > 2]
    measured = np.array([means[state] for state in asked])
    estimate, half = forecast(trained_of(grid, scores, known), asked)
    guesses = {
        "forecast": estimate,
        "additive": np.array(
            [sum(means[State.of(name)] for name in sorted(state.datasets)) for state in asked]
        ),
        "mean": np.mean([means[state] for state in known], axis=0),
        "noise": np.array([true[state] for state in asked]),
    }
    errors = {name: float(np.sqrt(((guess - measured) ** 2).mean())) for name, guess in guesses.items()}
    return {**errors, "covered": float((np.abs(estimate - measured) <= half).mean())}


def print_forecasts(draws: int) -> None:
    covered = ("Covered", "With two seeds", "With one", "At size 5")
    print_row("Truth", "Forecast", "Additive", "Mean", "Noise", *covered)
    print_row("---", *["---:"] * 8)
    for name, truth in TRUTHS.items():
        found = [*(forecasts(truth, draws, seeds) for seeds in (5, 2, 1)), forecasts(truth, draws, size=5)]
        errors = [f"{found[0][guess]:.2f}" for guess in ("forecast", "additive", "mean", "noise")]
        print_row(name, *errors, *(round(100 * each["covered"]) for each in found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tests", "forecast"])
    parser.add_argument("--draws", type=int)
    arguments = parser.parse_args()
    if arguments.what == "tests":
        print_tests(arguments.draws or 18_000)
    else:
        print_forecasts(arguments.draws or 1_000)
