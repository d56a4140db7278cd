"""What to train for an aim: the answer in one sentence, and lines on its recipe, gain and cost."""

from statevec.report.content import Row, measure_of, significant
from statevec.report.decision.datasets import earns_its_place, effects_by_dataset
from statevec.report.decision.ranking import Candidate, Ranking, keeps_limit
from statevec.report.decision.wording import (
    Line,
    Tone,
    change_words,
    examples_of,
    few,
    improvement,
    limit_words,
    probe_words,
    recipe_words,
    sentences,
)
from statevec.report.phrasing import count, decimals, number, with_unit
from statevec.study.states import State

_LONGEST_LABEL = 60


def answer(ranking: Ranking) -> tuple[str, Tone]:
    """The sentence that says what to train."""
    best, results = ranking.best, ranking.content.results
    if ranking.is_settled(best):
        simpler = _simpler(ranking)
        other = (
            f", or simply {_name(simpler)}"
            if simpler and len(simpler.summary["datasets"]) <= _LONGEST_LABEL
            else ""
        )
        return f"Train {_name(best)}{other}.", "yes"
    if ranking.is_promising(best):
        return f"Not settled. The best guess is to train {_name(best)}.", "open"
    within = " within the limits" * bool(ranking.aim.protect)
    failure = f"No mixture is expected to improve {few(ranking.aim.improve)}{within}."
    if best.state != results.base_state:
        return f"{failure} The closest is {_name(best)}.", "no"
    kept = f"Add nothing to {_name(best)}." if best.state else "Train on none of these datasets."
    return f"{kept} {failure}", "no"


def advice_lines(ranking: Ranking) -> list[Line]:
    best = ranking.best
    if best.state == ranking.content.results.base_state:
        return _trade_off(ranking)
    lines = [
        Line("Recipe", recipe_words(ranking.content, ranking.setting, best.state) + "."),
        Line("Gain", _gain(ranking)),
        Line("Cost", sentences(_limits(ranking, best), _side_effects(ranking), _examples(ranking))),
        _alternative(ranking),
    ]
    return [line for line in lines if line and line.text]


def _name(candidate: Candidate) -> str:
    label: str = candidate.summary["datasets"]
    return label if len(label) <= _LONGEST_LABEL else "the mixture below"


def _change(ranking: Ranking, row: Row) -> str:
    verb = "is forecast to be" if row["source"] == "forecast" else "is"
    return f"{probe_words(ranking.content, measure_of(row))} {verb} {change_words(row)}"


def _gain(ranking: Ranking) -> str:
    content, best = ranking.content, ranking.best
    rows = [best.rows[probe] for probe in ranking.aim.improve]
    base = content.results.base_state
    start = content.results.label(base) if base else "the model before training"
    against = "the average mixture that was trained" if ranking.against_mean else start
    changes = "; ".join(_change(ranking, row) for row in rows)
    return sentences(
        f"Compared with {against}, {changes}.",
        "That could be luck." * (ranking.is_promising(best) and not ranking.surely_gains(best)),
        "The runs cannot tell mixtures apart, so another may do as well."
        * (best.summary.get("distinct") is False),
        f"Only mixtures of up to {count(ranking.largest, 'dataset')} were ranked." if ranking.largest else "",
    )


def _trade_off(ranking: Ranking) -> list[Line]:
    """Where the limits rule out every gain: the largest sure gain, and what it would cost."""
    gaining = [each for each in ranking.candidates if each.added and ranking.surely_gains(each)]
    if not (gaining and ranking.aim.protect):
        return []
    most = max(gaining, key=lambda each: each.summary["gain"])
    gains = "; ".join(_change(ranking, most.rows[probe]) for probe in ranking.aim.improve)
    text = (
        f"With {most.summary['datasets']}, {gains}. But {_limits(ranking, most)} "
        "If you can accept that cost, raise the limit."
    )
    return [Line("Trade-off", text)]


def _limits(ranking: Ranking, candidate: Candidate) -> str:
    verdicts = {True: "which keeps", False: "which breaks", None: "which may break"}
    limits = [
        f"{_change(ranking, row)}, "
        f"{verdicts[keeps_limit(row, limit)]} the limit of {limit_words(limit, row['unit'])}"
        for probe, limit in ranking.aim.protect.items()
        for row in [candidate.rows[probe]]
    ]
    return "; ".join(limits) + "." * bool(limits)


def _side_effects(ranking: Ranking) -> str:
    """The harm that the mixture's datasets do outside the aim, where `recommend` does not look."""
    content, effects = ranking.content, effects_by_dataset(ranking.content, ranking.setting)
    harmed = dict.fromkeys(
        probe_words(content, measure_of(row))
        for portion in ranking.best.added
        for row in effects.get(portion.dataset, ())
        if significant(row) and improvement(row) < 0 and row["probe"] not in ranking.aim.probes
    )
    return f"Outside the aim, what it adds can harm {few(list(harmed), 3)}." if harmed else ""


def _examples(ranking: Ranking) -> str:
    def total(state: State) -> int:
        portions = (portion for stage in state.stages for portion in stage)
        return sum(examples_of(ranking.content, ranking.setting, portion) or 0 for portion in portions)

    own, base = total(ranking.best.state), total(ranking.content.results.base_state)
    return f"It trains on {count(own, 'example')} in place of {base:,}." if base and own != base else ""


def _simpler(ranking: Ranking) -> Candidate | None:
    """The best mixture without the datasets that it is not shown to need, if that is settled too."""
    names, effects = ranking.best.names, effects_by_dataset(ranking.content, ranking.setting)
    needed = {name for name in names if name not in effects or earns_its_place(ranking, name, effects[name])}
    settled = (each for each in ranking.candidates if each.names == needed and ranking.is_settled(each))
    return next(settled, None) if needed < names else None


def _alternative(ranking: Ranking) -> Line | None:
    """A mixture that is surer than the best, or else one that is simpler, or else the next in rank."""
    best = ranking.best
    others = [each for each in ranking.candidates[1:] if each.added and ranking.is_promising(each)]
    unit = best.rows[ranking.aim.improve[0]]["unit"]

    def compared(other: Candidate) -> str:
        digits = decimals([other.summary["gain"], best.summary["gain"]])
        own, most = (number(each.summary["gain"], digits) for each in (other, best))
        return f"{other.summary['datasets']} gains {with_unit(own, unit)}, against {most}"

    if ranking.safe and ranking.safe is not best:
        return Line("Safer", f"{compared(ranking.safe)}, and is settled.")
    if simpler := _simpler(ranking):
        return Line("Simpler", f"{compared(simpler)}.")
    # After a search the next in rank is a neighbour with a long name, and says nothing new.
    return Line("Next best", f"{compared(others[0])}.") if others and "distinct" not in best.summary else None
