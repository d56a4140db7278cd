"""What more of each dataset does at the others' expense, by regression on the mixtures of any design.

    score = level + sum over the datasets of slope * amount

A dataset's effect is the change along this plane when it takes a `share` of the mixture from the other varied
datasets, which give way in proportion to their mean amounts (Cox, 1971). The initial state and the base are
left out, since the step from them to a mixture is not one from mixture to mixture.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from statevec.analysis.bounds import score_bounds
from statevec.analysis.forecasting.basis import Basis, bases_of
from statevec.analysis.forecasting.forecast import Trained, on_one_thread, trained_of
from statevec.analysis.forecasting.region import fixed_costs
from statevec.analysis.inference.contrasts import Contrast
from statevec.analysis.inference.estimates import Correction, Estimates
from statevec.analysis.inference.least_squares import LeastSquares, Repeats, least_squares_test
from statevec.analysis.inference.scatter import scatter_of
from statevec.analysis.inference.table import ContrastTable, Method, tested
from statevec.analysis.overlap_rows import with_overlap_estimates
from statevec.analysis.panels import Panel, influences_of
from statevec.analysis.results import Results
from statevec.analysis.selection import Where, select
from statevec.analysis.verdicts import Margin, with_spill_overs, with_verdicts
from statevec.common.metrics import Floats
from statevec.common.notes import note
from statevec.study.states import State

OTHERS = "the others"
"""The `reference` of these effects."""
_ENOUGH_LONE_RUNS = 10
"""With fewer mixtures, the regression adds little to direct effects that only lack an interval."""


@on_one_thread
def share_effect_table(
    results: Results,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    margin: Margin | None = None,
) -> ContrastTable:
    """A row for each varied dataset in each panel, or none where direct effects serve the design.

    The rows have the columns of an effect, and `share`. Their `references` are the mixtures that were fitted.
    """
    selection = select(results, where)
    panels = selection.panels()
    if results.search:
        # Only the few mixtures that hold a candidate have its own score.
        panels = [p for p in panels if results.head_of(p.place.probe) in {None, *results.base_state.datasets}]
    if method == "paper" or selection.references or not _is_needed(results, panels):
        return ContrastTable()
    names = [n for n in results.datasets if not selection.datasets or (State.of([n]),) in selection.datasets]
    if (rows := _estimate(results, panels, names)).is_empty():
        return ContrastTable()
    rows = with_overlap_estimates(results, rows, panels, partial(_estimate, names=names))
    contrasts = [Contrast(n, OTHERS, (), parts=(State.of([n]),)) for n in names if n in rows["datasets"]]
    rows = tested(results, rows, "paired", correction).with_columns(rows["share"])
    return ContrastTable(
        with_verdicts(results, with_spill_overs(results, rows, contrasts), margin), contrasts
    )


def _is_needed(results: Results, panels: Sequence[Panel]) -> bool:
    """Whether pairs of states that differ by one dataset leave a dataset, or most mixtures, unmeasured."""
    base, seeds = results.base_state, Counter[State]()
    for grid in {panel.grid for panel in panels}:
        for state in grid.runs:
            seeds[state] = max(seeds[state], len(grid.seeds(state)))
    mixtures = {state for state in seeds if state and state != base and state.before_last == base.before_last}
    pairs = [
        (portion.dataset, rest, state)
        for state in seeds
        for portion in state.last
        if (rest := state.before_last.then(state.last - {portion})) in seeds and state.minus(rest)
    ]
    if len(mixtures) >= _ENOUGH_LONE_RUNS:
        pairs = [(name, rest, state) for name, rest, state in pairs if 1 not in (seeds[rest], seeds[state])]
    unused = mixtures.difference(*(states for _, *states in pairs))
    return bool(_varied(mixtures) - {name for name, _, _ in pairs}) or 2 * len(unused) > len(mixtures)


def _varied(states: Collection[State]) -> set[str]:
    """The datasets that these states do not all have at one amount."""
    portions = Counter(portion for state in states for portion in state.last)
    return {portion.dataset for portion, count in portions.items() if count < len(states)}


@dataclass(frozen=True)
class _Mixtures:
    """The mixtures of panels with the same runs. Arrays have a column for each varied dataset."""

    basis: Basis
    trained: Trained

    @cached_property
    def names(self) -> list[str]:
        return sorted(_varied(self.trained.states))

    @cached_property
    def shares(self) -> dict[str, float]:
        """How far each dataset's share of the whole mixture usually is above its least, where it is above."""
        amounts, totals = self._amounts
        shares = amounts / totals[:, None]
        above = zip(self.names, (shares - shares.min(axis=0)).T, strict=True)
        return {name: float(own[own > 1e-9].mean()) for name, own in above if own.max() > 1e-9}

    def fit(self, shares: dict[str, float]) -> LeastSquares:
        """The contrast of each of these datasets' taking this share from the others."""
        amounts, totals = self._amounts
        if (costs := fixed_costs(amounts, np.ones(len(self.names)))) is None:
            sizes = self.basis.sizes
            costs = np.array([(name in sizes and sizes[name].token_share) or 1.0 for name in self.names])
        else:
            # Otherwise the rounding of one total would pass for something that was varied.
            amounts = amounts * (np.mean(amounts @ costs) / (amounts @ costs))[:, None]
        more = np.eye(len(self.names))[[self.names.index(name) for name in shares]]
        others = (1 - more) * amounts.mean(axis=0)
        moves = more - others * ((more @ costs) / (others @ costs))[:, None]
        moves *= np.array([*shares.values()])[:, None] * totals.mean()
        return LeastSquares.of(np.insert(amounts, 0, 1, axis=1), np.insert(moves, 0, 0, axis=1))

    def test(self, results: Results, fit: LeastSquares) -> Estimates:
        grid, states = self.basis.grid, self.trained.states
        influences = (
            None if own is None else trained_of(grid, own, states).means
            for own in influences_of(results, self.basis.panels)
        )
        means, runs = self.trained.means, self.trained.runs
        repeats = Repeats(self.trained.run_variance / runs[:, None], self.trained.run_df)
        return least_squares_test(fit, means, repeats, self._scatter, influences, int(runs.min()))

    @cached_property
    def shared_seeds(self) -> list[int]:
        """The seeds that most of the mixtures have."""
        states = self.trained.states
        uses = Counter(seed for state in states for seed in self.basis.grid.seeds(state))
        return [seed for seed, count in uses.items() if 2 * count > len(states)]

    @property
    def _scatter(self) -> Floats:
        """States by shared seeds by panels: each run less its state's mean."""
        runs = np.full((len(self.trained.states), len(self.shared_seeds), len(self.basis.panels)), np.nan)
        for row, state in enumerate(self.trained.states):
            for column, seed in enumerate(self.shared_seeds):
                if (at := self.basis.grid.runs[state].get(seed)) is not None:
                    runs[row, column] = self.basis.scores[at]
        return scatter_of(runs).residuals if len(self.shared_seeds) > 1 else runs

    @cached_property
    def _amounts(self) -> tuple[Floats, Floats]:
        """Each mixture's amounts of the varied datasets, and its total of all."""
        axes = self.trained.axes
        points = axes.points(self.trained.states)
        return points[:, [axes.names.index(name) for name in self.names]], points.sum(axis=1)


def _estimate(results: Results, panels: Sequence[Panel], names: Sequence[str]) -> pl.DataFrame:
    """The rows of these datasets, wherever a panel's mixtures can estimate and test them."""
    base, rows = results.base_state, []
    found = (_Mixtures(basis, basis.trained({base})) for basis in bases_of(results, panels, base.before_last))
    usual: dict[object, dict[str, float]] = {}
    for mixtures in sorted(found, key=lambda each: -len(each.trained.states)):
        if len(mixtures.names) < 2:
            continue
        # A dataset keeps its share on the scores that only some mixtures have.
        known = usual.setdefault(tuple(mixtures.basis.sizes.items()), {})
        shares = {
            n: known.setdefault(n, mixtures.shares[n]) for n in results.datasets if n in mixtures.shares
        }
        if shares and (fit := mixtures.fit(shares)).kept.any():
            kept = {name: share for (name, share), own in zip(shares.items(), fit.kept, strict=True) if own}
            every = _rows(results, mixtures, kept, mixtures.test(results, fit))
            rows += [(panel, row) for panel, row in every if row["datasets"] in names]
            if len(mixtures.shared_seeds) == 1:
                note(
                    f"the mixtures share one {results.replicates}, or name none, so the regression's "
                    "intervals do not count how another draw of a dataset's examples would differ"
                )
    order = {panel: number for number, panel in enumerate(panels)}
    settings = {panel.place.setting: number for panel, number in order.items()}
    rows.sort(
        key=lambda row: (settings[row[0].place.setting], names.index(row[1]["datasets"]), order[row[0]])
    )
    frame = pl.DataFrame([row for _, row in rows], schema_overrides={"note": pl.String})
    return frame.fill_nan(None)


def _rows(
    results: Results, mixtures: _Mixtures, shares: dict[str, float], found: Estimates
) -> list[tuple[Panel, dict[str, object]]]:
    # No change is larger than the whole range of a score.
    most = np.ptp(
        [score_bounds(results, p.place.probe, p.place.metric) for p in mixtures.basis.panels], axis=1
    )
    numbers = {
        "estimate": np.clip(found.estimate, -most, most),
        "se": found.se,
        "ci_low": np.clip(found.estimate - found.half_width, -most, most),
        "ci_high": np.clip(found.estimate + found.half_width, -most, most),
        "p": found.p,
        "df": found.df,
    }
    return [
        (
            panel,
            {
                **panel.place._asdict(),
                "datasets": name,
                "reference": OTHERS,
                "share": share,
                **{key: float(values[row, column]) for key, values in numbers.items()},
                "seeds": int(found.seeds[row]),
                "items": int(found.items[column]),
                "references": len(mixtures.trained.states),
                "note": "no variance" if np.isnan(found.se[row, column]) else None,
            },
        )
        for row, (name, share) in enumerate(shares.items())
        for column, panel in enumerate(mixtures.basis.panels)
    ]
