"""`recommend`: the decision's ranking, as a table."""

import shlex
from collections.abc import Mapping

import polars as pl

from statevec.analysis.across import Across, with_replicates
from statevec.analysis.decision.aims import AimedScores, Improve, aim_for
from statevec.analysis.decision.doubts import doubts_of
from statevec.analysis.decision.ranking import Ranking, rank
from statevec.analysis.findings import Findings, Row
from statevec.analysis.forecasting.basis import select_scores
from statevec.analysis.forecasting.forecast import on_one_thread
from statevec.analysis.inference.table import Method
from statevec.analysis.panels import panels_by_setting
from statevec.analysis.results import ResultsLike
from statevec.analysis.selection import Where
from statevec.analysis.verdicts import note_assumed_directions
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.study.aim import Aim

_COLUMNS = pl.Schema(
    {
        **dict.fromkeys(("model", "variant", "step"), pl.String),
        "rank": pl.Int64,
        **dict.fromkeys(("datasets", "source"), pl.String),
        "gain": pl.Float64,
        **dict.fromkeys(("limits", "probe", "layer", "metric"), pl.String),
        **dict.fromkeys(("estimate", "ci_low", "ci_high"), pl.Float64),
        **dict.fromkeys(("unit", "better", "verdict", "reference"), pl.String),
        **dict.fromkeys(("gain_low", "gain_high"), pl.Float64),
    }
)


@on_one_thread
def recommend(
    results: ResultsLike,
    improve: Improve = (),
    protect: Mapping[str, float] | None = None,
    *,
    base: str | None = None,
    where: Where | None = None,
    max_size: int | None = None,
    top: int | None = None,
    method: Method = "default",
    across: Across = "seed",
) -> pl.DataFrame:
    """The ranking behind `decide`: each state's change from the base on the aim's probes, best first.

    `gain` is the mean improvement on `improve`, between `gain_low` and `gain_high`. `limits` is `met` if the
    whole intervals keep to `protect`, `likely` if only the estimates do, and otherwise `broken`. `verdict`
    goes by the intervals alone: `met`, `broken` or `undecided`. `source` is `measured` or `forecast`.

    Where a dataset was trained at several amounts, only the first state is listed unless `top` asks for more.
    Those rows also have the forecast's `held_out_error`, and `distinct`, which is false if the data cannot
    tell mixtures apart.
    """
    if method == "paper":
        raise InputError("the paper's test has no place in `recommend`; choose default or paired")
    if top is not None and top < 1:
        raise InputError(f"--top is {top}; give a number of mixtures, from 1")
    loaded, where = with_replicates(results, where, across)
    results = loaded.with_base(base)
    selection = select_scores(results, where, max_size)
    findings = Findings(results, selection.before_rows(where), method)
    aim = aim_for(results, findings.panels, improve, protect)
    if not (aim and aim.improve):
        raise InputError("name a probe to improve, as --improve PROBE, or give the study an `aim`")
    _note_taken(aim, improve, protect)
    tables, left_out = [], []
    for setting, panels in panels_by_setting(findings.panels).items():
        if (small := results.passed_over_model(where)) == setting.model:
            large = results.searched_models[-1]
            left_out.append(f"{small} only chooses what {large} trains; --where model={small} ranks its runs")
            continue
        try:
            ranking = rank(AimedScores.of(results, aim, panels), method, max_size)
        except InputError as error:
            left_out.append(f"{error} ({', '.join(setting)})")
            continue
        tables.append(_table(ranking, top))
        if any(doubt.withholds for doubt in doubts_of(findings, setting, ranking)):
            note(f"the decision is withheld ({', '.join(setting)}); `statevec decide` says why")
    if not tables:
        raise InputError(left_out[0])
    if left_out:
        note(f"left out: {first_few(left_out)}")
    ranked = pl.concat(tables, how="diagonal")
    note_assumed_directions(results, ranked)
    return selection.shown(ranked)


def _table(ranking: Ranking, top: int | None) -> pl.DataFrame:
    aim, searched = ranking.scores.aim, not ranking.forecaster.as_sets
    rows = []
    for place, each in enumerate(ranking.candidates[: top or (1 if searched else None)], 1):
        limits = "broken" if not each.within_limits else "met" if each.limits == "met" else "likely"
        own: Row = {"rank": place, "source": "measured" if each.runs else "forecast"}
        own |= {"gain": each.gain, "gain_low": each.gain_low, "gain_high": each.gain_high}
        own |= {"limits": limits, "verdict": each.limits} if aim.protect else {}
        rows += [row | own for row in each.changes]
    table = pl.DataFrame([[row.get(name) for name in _COLUMNS] for row in rows], _COLUMNS, orient="row")
    if not ranking.scores.has_base:
        note(
            "the base lacks a score, so changes there are from the mean of the trained states, and do not "
            "show whether training helps at all; --base names a state to measure from"
        )
    if not searched:
        return table
    distinct = len(ranking.forecaster.tried) >= 3 and ranking.forecaster.distinct
    if not (distinct or ranking.first.proven):
        note(
            f"the data cannot tell these mixtures apart on {first_few(aim.improve, most=5)}: their scores "
            "differ no more than noise would make them. Train more mixtures or seeds"
        )
    errors = pl.Series(ranking.forecaster.held_out_errors().tolist() * (len(table) // len(aim.probes)))
    return table.with_columns(held_out_error=errors.fill_nan(None), distinct=distinct)


def _note_taken(aim: Aim, improve: Improve, protect: Mapping[str, float] | None) -> None:
    """Spell out what came from the study's aim, as the flags that would say the same."""
    gains = aim.improve if isinstance(aim.improve, dict) else {}
    taken = [("--improve", name + f"={gains[name]:g}" if gains else name) for name in aim.improve] * (
        not improve
    )
    taken += [("--protect", f"{name}={limit:g}") for name, limit in aim.protect.items()] * (protect is None)
    if taken:
        note(f"taken from the study's aim: {' '.join(f'{flag} {shlex.quote(text)}' for flag, text in taken)}")
