"""Runs that lie far outside their state's other seeds: naming them, and leaving them out when asked."""

import shlex
from collections.abc import Callable, Mapping, Sequence

import polars as pl
from scipy.special import stdtrit

from statevec.analysis.panels import PanelLabels
from statevec.common.errors import InputError
from statevec.common.metrics import Metric
from statevec.common.notes import first_few, note

_FAR = 10
"""In standard deviations of the other runs."""
_LARGE = 0.05
"""As a share of the score. Seeds can agree so closely that ten deviations are a change of no consequence."""
_BY_CHANCE = 0.01
"""The share of tables of normal noise in which a run may be named."""
_MAD_TO_SD = 1.4826
_RUNS_NAMED = 5
_PANEL = PanelLabels._fields
_RUN = ("datasets", "seed", "model", "variant")


def diverged_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """The scores that are far from their state's `median`, farthest first.

    Far is measured against the state's other seeds and against the other states' too, because two seeds
    often agree closely by chance. It is also measured against the size of the scores themselves.
    """
    state, score, distance = (*_PANEL, "datasets"), pl.col("score"), pl.col("distance")
    rows = scores.filter(~pl.col("once")).with_columns(median=score.median().over(state))
    rows = rows.with_columns(distance=(score - pl.col("median")).abs())
    rows = rows.with_columns(suspect=distance > _FAR * _MAD_TO_SD * distance.median().over(state))
    others = rows.filter(~pl.col("suspect")).group_by(state).agg(variance=score.var(), df=pl.len() - 1)
    varying = others.filter(pl.col("variance") > 0).group_by(_PANEL)
    usual = varying.agg(sd=(pl.col("variance").dot("df") / pl.col("df").sum()).sqrt(), df=pl.col("df").sum())
    size = pl.max_horizontal(pl.col("median").abs(), score.abs().median().over(_PANEL))
    suspects = rows.filter("suspect", distance > _LARGE * size).join(usual, on=_PANEL, maintain_order="left")
    critical = -stdtrit(suspects["df"].cast(pl.Float64).to_numpy(), _BY_CHANCE / max(len(rows), 1) / 2)
    far = suspects.with_columns(distance / pl.col("sd")).filter(distance > pl.Series(critical).clip(_FAR))
    return far.sort(distance, descending=True, maintain_order=True)


def note_diverged(scores: pl.DataFrame, metrics: Mapping[str, Metric]) -> None:
    """Name each run that is far from its state's other seeds, with the flag that leaves it out."""
    several = [name for name in _RUN[2:] if scores[name].n_unique() > 1]
    parts = _RUN[: _RUN.index(several[-1]) + 1] if several else _RUN[:2]
    runs = diverged_scores(scores).partition_by(_RUN, maintain_order=True)
    flags = [shlex.quote(":".join(str(run[name][0]) for name in parts)) for run in runs]
    for run, flag in zip(runs[:_RUNS_NAMED], flags, strict=False):
        worst = run.row(0, named=True)
        where = "".join(f", {name} {worst[name]}" for name in several)
        more = first_few(run["probe"].unique(maintain_order=True)[1:], most=4)
        better = (worst["score"] > worst["median"]) == metrics[worst["metric"]].higher_is_better
        said = "is far better than its state's other seeds" if better else "may have diverged"
        note(
            f"the run {worst['datasets']}, seed {worst['seed']}{where} {said}: "
            f"its {worst['probe']} is {worst['score']:.4g}, far from that state's median of "
            f"{worst['median']:.4g}{f' (also on {more})' if more else ''}. It is kept; add --drop {flag} to "
            "see the table without it"
        )
    if rest := flags[_RUNS_NAMED:]:
        note(f"these runs too lie far from their states' other seeds, and are kept: {first_few(rest)}")


def without_runs(scores: pl.DataFrame, runs: Sequence[str], label: Callable[[str], str]) -> pl.DataFrame:
    """The scores without these runs, each written `STATE:SEED`, and then `:MODEL` and `:VARIANT` if needed.

    `label` gives the results' own spelling of a state.
    """
    spellings = [pl.concat_str(_RUN[:count], separator=":") for count in (2, 3, 4)]
    for run in dict.fromkeys(runs):
        state, _, rest = run.partition(":")
        written = f"{label(state)}:{rest.strip()}"
        kept = scores.filter(~pl.any_horizontal(each.eq_missing(written) for each in spellings))
        if len(kept) == len(scores):
            raise InputError(f"--drop {run}: there is no such run; write STATE:SEED or STATE:SEED:MODEL")
        note(f"left out, as asked: the run {written} ({len(scores) - len(kept):,} scores)")
        scores = kept
    return scores
