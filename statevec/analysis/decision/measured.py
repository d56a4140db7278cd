"""The measured changes of trained states from one reference, with intervals that hold for all at once.

This is Dunnett's (1955) comparison of many treatments with one control, with the seeds as blocks:

    score(state, seed) = mean(state) + effect(seed) + noise
    half an interval   = d(count, df) * sqrt(2 var(noise) / seeds), and the test items' part added as a square

All states share one estimate of the noise, since a state's own three seeds give two degrees of freedom, and
nothing could then be proven after allowing for luck. A state that is noisier than the others, and every state
if the reference is, keeps the standard error that `effects` gives it. So that noisy states cannot hide a
quiet one, no interval is wider than that standard error gives at a tenth of the level.

A limit's intervals follow Holm's rule, and widen only for the states whose limits are in doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, fdtrc, ndtr, softmax

from statevec.analysis.forecasting.forecast import trained_of
from statevec.analysis.inference.contrasts import Contrast, Term
from statevec.analysis.inference.estimates import ALPHA, critical_value
from statevec.analysis.inference.table import Method, estimate
from statevec.analysis.inference.within_seed import shared_seeds
from statevec.analysis.panels import Panel, PanelLabels
from statevec.analysis.results import Results
from statevec.common.metrics import Floats
from statevec.study.states import State

_NOISIER, _FAR_NOISIER = 0.01, 0.001
"""The p of an F test at which a state keeps its own variance, and at which it is left out of the others'."""
_DEVIATES = np.linspace(-6, 6, 97)
_WEIGHTS = softmax(-(_DEVIATES**2) / 2)


@dataclass(frozen=True)
class Measured:
    """Each array has a row for each state, and a column for each panel. Without a variance it is NaN."""

    change: Floats
    seed_variance: Floats
    seed_df: Floats
    item_variance: Floats
    item_df: Floats
    correlation: Floats
    """That of two states' changes, which comes of their sharing the reference's runs."""
    own_se: Floats
    own_df: Floats

    def half(self, count: int) -> Floats:
        """Half of each interval, where `count` such intervals must all hold. At 1 they are the usual ones."""
        critical = np.vectorize(dunnett, otypes=[float])
        of_seeds = critical(count, self.seed_df, self.correlation) ** 2 * self.seed_variance
        shared = np.sqrt(of_seeds + critical(count, self.item_df, 0.5) ** 2 * self.item_variance)
        return np.fmin(shared, critical_value(self.own_df, ALPHA / 10 / max(count, 1)) * self.own_se)


def measure(
    results: Results, panels: Sequence[Panel], reference: State, states: Sequence[State], method: Method
) -> Measured:
    """The change from the reference, or from the mean of the trained states where it has no score."""
    found = np.full((8, len(states), len(panels)), np.nan)
    change, variance, df, item_variance, item_df, correlation, own_se, own_df = found
    df[:], item_variance[:], item_df[:], correlation[:] = 1, 0, 1, 0
    rows = {results.label(state): row for row, state in enumerate(states)}
    for anchored in {reference in panel.grid.runs for panel in panels if states}:
        columns = {p.place: c for c, p in enumerate(panels) if (reference in p.grid.runs) == anchored}
        start = ((reference, -1),) * anchored
        terms = {label: Term(reference, (*start, (states[row], 1))) for label, row in rows.items()}
        contrasts = [Contrast(label, "", (term,)) for label, term in terms.items()]
        tests = estimate(results, [panels[column] for column in columns.values()], contrasts, method)
        for place, own in tests.group_by(*PanelLabels._fields):
            panel = panels[column := columns[place]]  # type: ignore[index]
            noise = _Noise.of(panel) if method == "default" else None
            mean = 0 if anchored else np.mean([panel.runs_of(s).mean() for s in panel.grid.runs if s])
            for test in own.iter_rows(named=True):
                at, term = (rows[test["datasets"]], column), terms[test["datasets"]]
                change[at] = test["estimate"] - mean
                if test["se"] is not None:
                    own_se[at], own_df[at] = test["se"], test["df"]
                    item_variance[at], item_df[at] = test["item_variance"], max(test["items"] - 1, 1)
                    variance[at], df[at] = max(test["se"] ** 2 - item_variance[at], 0), test["df"]
                    if noise and (shared := noise.of_change(panel, term, test["seeds"])):
                        variance[at], df[at], correlation[at] = shared
                elif test["seeds"] > 1 and _are_separate_runs(results, states[at[0]]):
                    variance[at] = 0
    return Measured(*found)


def dunnett(count: int, df: float, correlation: float) -> float:
    """The value that the largest of `count` t statistics, with this correlation, passes 2.5% of the time."""
    if count <= 1:
        return float(critical_value(df))
    # Rounding lets the results be kept.
    return _dunnett(count, round(df, 1) if df < 10 else min(round(df), 300), round(correlation, 2))


@cache
def _dunnett(count: int, df: float, correlation: float) -> float:
    spread = np.sqrt(chdtri(df, ndtr(_DEVIATES)) / df)[:, None]

    def excess(value: float) -> float:
        below = ndtr((value * spread + np.sqrt(correlation) * _DEVIATES) / np.sqrt(1 - correlation))
        return float(_WEIGHTS @ below**count @ _WEIGHTS) - (1 - ALPHA / 2)

    return float(brentq(excess, 0, 2 * critical_value(df, ALPHA / count)))


def noise_correlation(panels: Sequence[Panel], between_states: bool) -> Floats:
    """How the panels' scores go together: among a state's runs, or else between the states."""
    deviations = []
    for panel in panels:
        runs = {state: panel.runs_of(state) for state in panel.grid.runs if state}
        overall = np.mean(np.concatenate([*runs.values()]))
        centres = {state: overall if between_states else own.mean() for state, own in runs.items()}
        deviations.append({m[:2]: m.score - centres[m.state] for m in panel.measurements if m.state})
    common = [run for run in deviations[0] if all(run in each for each in deviations)]
    matrix = np.array([[each[run] for run in common] for each in deviations])
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)
    return np.where(np.eye(len(panels)), 1, matrix @ matrix.T)


@dataclass(frozen=True)
class _Noise:
    """The variance of a run in one panel, with its degrees of freedom, and the states that it holds for."""

    within_seed: tuple[float, float]
    """Without each seed's effect on all states."""
    whole: tuple[float, float]
    states: frozenset[State]

    @staticmethod
    def of(panel: Panel) -> "_Noise | None":
        states = [state for state in panel.grid.runs if np.ptp(panel.runs_of(state)) > 0]
        *_, p = _scatter(panel, states)
        states = [state for state, own in zip(states, p, strict=True) if own >= _FAR_NOISIER]
        squares, df, p = _scatter(panel, states)
        if not df or squares <= 1e-24 * np.abs(panel.scores).max() ** 2:
            return None
        runs = [panel.runs_of(state) for state in states]
        whole, whole_df = sum(own.var() * len(own) for own in runs), sum(len(own) - 1 for own in runs)
        # Satterthwaite's degrees of freedom, for the sum of the seeds' squares and the others.
        rests_on = whole**2 / (squares**2 / df + (whole - squares) ** 2 / max(whole_df - df, 1))
        usual = frozenset(state for state, own in zip(states, p, strict=True) if own >= _NOISIER)
        return _Noise((squares / df, df), (whole / whole_df, min(rests_on, whole_df)), usual)

    def of_change(self, panel: Panel, term: Term, seeds: int) -> tuple[float, float, float] | None:
        """The variance of a change, its degrees of freedom, and the reference's share of it."""
        counts = {state: count for state, _ in term.corners if (count := len(panel.grid.seeds(state)))}
        if not self.states.issuperset(counts):
            return None
        if len(counts) == 2 and len(shared_seeds(term, panel.grid)) == seeds:
            return 2 * self.within_seed[0] / seeds, self.within_seed[1], 0.5
        shares = {state: 1 / count for state, count in counts.items()}
        total = sum(shares.values())
        return self.whole[0] * total, self.whole[1], min(shares.get(term.reference, 0) / total, 0.5)


def _scatter(panel: Panel, states: Sequence[State]) -> tuple[float, int, Floats]:
    """The squares of the noise and their degrees of freedom, and the p of each state against the others."""
    trained = trained_of(panel.grid, panel.scores[:, None], states)
    total, df, own_df = float(trained.squares.sum()), trained.run_df, trained.runs - 1
    # Taking out the seeds' effects has taken a part of each state's own squares.
    own = trained.squares[:, 0] * own_df.sum() / max(df, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = own / own_df / (np.maximum(total - own, 0) / (df - own_df))
    return total, df, np.nan_to_num(fdtrc(own_df, df - own_df, ratio), nan=1)


def _are_separate_runs(results: Results, state: State) -> bool:
    """Whether a state's runs, which tie on some probe, are known not to be one run that was listed again."""
    own = results.scores.filter(datasets=results.label(state))
    place = PanelLabels._fields
    return bool(results.about) or own.n_unique([*place, "score"]) > own.n_unique(place)
