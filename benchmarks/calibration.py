"""How often the tests and the forecast are wrong, on simulated studies whose truth is known.

python benchmarks/calibration.py tests|forecast [--draws N]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from statevec.analysis.forecasting.forecast import forecast, trained_of
from statevec.analysis.inference.contrasts import Contrast, term_of
from statevec.analysis.inference.items import influence
from statevec.analysis.inference.paper import paper_test
from statevec.analysis.inference.within_seed import within_seed_test
from statevec.analysis.panels import RunGrid
from statevec.metrics import METRICS, Floats
from statevec.study.states import INITIAL, State

A, B = State.of("a"), State.of("b")
STATES = [State.of(chosen) for size in range(4) for chosen in combinations("abc", size)]
CONTRASTS = {
    "effect": Contrast("a", "none", (term_of((A,), INITIAL),)),
    "effect at b": Contrast("a", "b", (term_of((A,), B),)),
    "average": Contrast("a", "average", tuple(term_of((A,), at) for at in STATES if at.can_add(A))),
    "interaction": Contrast("a:b", "none", (term_of((A, B), INITIAL),)),
}
SMALL_P = 0.002
"""What a lone effect needs for a star in a table of 25."""
_AT_ONCE = 1_000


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
}


def layout_of(states: list[State], seeds: int, scenario: Scenario) -> RunGrid:
    runs: list[tuple[State, int | None]] = []
    for number, state in enumerate(states):
        first = number * seeds if scenario.seeds_apart else 0
        own = range(first + (scenario.seeds_missing and state == A), first + seeds)
        runs += [(state, None)] if scenario.fixed_start and not state else [(state, seed) for seed in own]
    return RunGrid(tuple((state, seed, index) for index, (state, seed) in enumerate(runs)))


def run_noise(random: np.random.Generator, grid: RunGrid, scenario: Scenario, draws: int) -> Floats:
    """Runs with one seed share that seed's draw of every dataset that they have in common."""
    shared: dict[tuple[str, int], Floats] = {}
    noise = np.zeros((grid.size, draws))
    for state, seed, index in grid.entries:
        if seed is not None:
            for name in sorted(state.datasets):
                shared.setdefault((name, seed), random.normal(size=draws))
            drawn = [shared[name, seed] for name in sorted(state.datasets)] or [random.normal(size=draws)]
            noise[index] = np.sqrt(scenario.correlation / len(drawn)) * np.sum(drawn, axis=0)
            noise[index] += np.sqrt(1 - scenario.correlation) * random.normal(size=draws)
            noise[index] *= scenario.spread * (3 if scenario.unequal and "a" in state.datasets else 1)
    return noise


def item_outcomes(random: np.random.Generator, grid: RunGrid, means: Floats, items: int) -> Floats:
    """Right or wrong, with the chance `means`. A state is wrong on much the same items under every seed."""
    states = {state: number for number, state in enumerate(grid.runs)}
    common = random.random(items)
    by_state = _redrawn(random, np.broadcast_to(common, (len(states), items)), 0.15)
    by_run = _redrawn(random, by_state[[states[state] for state, _, _ in grid.entries]], 0.1)
    return (by_run < means[:, None] / 100) * 1.0


def _redrawn(random: np.random.Generator, uniform: Floats, share: float) -> Floats:
    new = random.random(uniform.shape)
    return np.where(new < share, new / share, uniform)


def rejections(scenario: Scenario, seeds: int, draws: int, effect: float = 0.0) -> dict[str, Floats]:
    """For each method, the share of draws with p < 0.05 in each contrast; and the default's coverage."""
    random = np.random.default_rng([seeds, draws])
    grid, contrasts = layout_of(STATES, seeds, scenario), list(CONTRASTS.values())
    truth = np.array([70.0 + effect * ("a" in state.datasets) for state, _, _ in grid.entries])
    true_effects = np.array([[effect], [effect], [effect], [0.0]])
    counts = {name: np.zeros(len(contrasts)) for name in ("default", "small", "paper", "covered")}
    for start in range(0, draws, _AT_ONCE):
        scores = truth[:, None] + run_noise(random, grid, scenario, min(_AT_ONCE, draws - start))
        pulls: list[Floats | None] = []
        for draw in range(scores.shape[1] if scenario.items else 0):
            outcomes = item_outcomes(random, grid, scores[:, draw], scenario.items)
            scores[:, draw] = 100 * outcomes.mean(axis=1)
            pulls.append(influence(METRICS["accuracy"], outcomes, np.ones(scenario.items)))
        default, _ = within_seed_test(grid, contrasts, scores, pulls)
        counts["default"] += (default.p < 0.05).sum(axis=1)
        counts["small"] += (default.p < SMALL_P).sum(axis=1)
        counts["covered"] += (np.abs(default.estimate - true_effects) <= default.half_width).sum(axis=1)
        counts["paper"] += (paper_test(grid, contrasts, scores).p < 0.05).sum(axis=1)
    return {name: count / draws for name, count in counts.items()}


def _span(shares: Floats) -> str:
    return f"{100 * shares.min():.1f} to {100 * shares.max():.1f}"


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_tests(draws: int) -> None:
    ours = ["False alarms", f"At p < {SMALL_P}", "Coverage", "Power"]
    _print_row("Noise", "Seeds", *ours, "Paper: false alarms", "Paper: power")
    _print_row("---", *["---:"] * 7)
    average = list(CONTRASTS).index("average")
    for name, scenario in SCENARIOS.items():
        for seeds in (3, 5, 10):
            null = rejections(scenario, seeds, draws)
            effect = max(scenario.spread, 3.0 if scenario.items else 1.0)
            found = rejections(scenario, seeds, draws // 10, effect)
            power, theirs = (round(100 * found[method][average]) for method in ("default", "paper"))
            spans = {key: _span(shares) for key, shares in null.items()}
            small = f"{100 * null['small'].max():.2f}"
            _print_row(name, seeds, spans["default"], small, spans["covered"], power, spans["paper"], theirs)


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
    _print_row("Truth", "Forecast", "Additive", "Mean", "Noise", "Covered", "With two seeds", "At size 5")
    _print_row("---", *["---:"] * 7)
    for name, truth in TRUTHS.items():
        found = [forecasts(truth, draws), forecasts(truth, draws, seeds=2), forecasts(truth, draws, size=5)]
        errors = [f"{found[0][guess]:.2f}" for guess in ("forecast", "additive", "mean", "noise")]
        _print_row(name, *errors, *(round(100 * each["covered"]) for each in found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tests", "forecast"])
    parser.add_argument("--draws", type=int)
    arguments = parser.parse_args()
    if arguments.what == "tests":
        print_tests(arguments.draws or 20_000)
    else:
        print_forecasts(arguments.draws or 1_000)
