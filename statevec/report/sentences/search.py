"""A search in words: each round as it begins and ends, why it stopped, and how two models agreed."""

from statevec.analysis.decision.value import Agreement, Candidate, Progress
from statevec.report.content import Content
from statevec.report.phrasing import count, number
from statevec.report.sentences.wording import change_words, probe_words, sentences
from statevec.results.search_record import Round, Stop

_WHY: dict[Stop, str] = {
    "settled": "the decision is settled",
    "no_gain": "no other mixture promises a gain within the limits",
    "out_of_reach": "more runs are unlikely to prove the best mixture",
    "budget": "what is left of the budget cannot settle the decision",
    "spoilt": "no run can make up for the overlap",
}


def starting_line(place: int, chosen: Round, to_train: int) -> str:
    runs = count(to_train, "run")
    doing = {
        "stored": f"finishing {runs} of an earlier study",
        "explore": f"exploring with {runs}",
        "confirm": f"confirming {chosen.runs[0][0]}, the best by the forecast, with {runs} under new seeds",
        "shortlist": f"training the small model's best mixtures on the large one, with {runs}",
    }
    return f"Round {place}: {doing[chosen.purpose]}."


def round_line(content: Content, progress: Progress) -> str:
    """As `After 8 of 24 runs, the best so far is chat+math@50: Maths is 3.1 points better.`"""
    last = progress.rounds[-1]
    spent = f"After {last.runs:,} of {count(progress.budget, 'run')}"
    spent += f", on {last.model}" * (len(content.results.searched_models) > 1)
    stuck = [
        zero_words(m.probe) for m in content.aimed if content.results.is_stuck_at_zero(m.probe, m.metric)
    ]
    if last.best is None:
        return sentences(f"{spent}, no mixture has measured better than the base within the limits.", *stuck)
    which = f"{last.best.datasets} under the new seeds"
    which = which if last.purpose == "confirm" else f"the best so far is {last.best.datasets}"
    return sentences(f"{spent}, {which}: {_changes(content, last.best)}.", *stuck)


def zero_words(probe: str) -> str:
    return (
        f"Every model scores 0 on {probe}, so it says nothing of any dataset. Its task may need longer runs, "
        "or an easier check."
    )


def search_words(progress: Progress) -> str:
    """The runs that were spent, and why no more were."""
    spent = f"{progress.spent:,} of {count(progress.budget, 'run')}"
    ending = f"It stopped after {spent}, since {_WHY[progress.stopped]}." if progress.stopped else ""
    return sentences(
        ending or f"It has spent {spent}, and is not finished.",
        _agreement(progress.agreement) if progress.agreement else "",
    )


def _changes(content: Content, candidate: Candidate) -> str:
    return "; ".join(f"{probe_words(content, row)} is {change_words(row)}" for row in candidate.changes)


def _agreement(found: Agreement) -> str:
    chosen = f"The mixtures were chosen on {found.small_model}, and only this model's runs decide."
    place = "is the best here too" if found.place == 1 else f"is number {found.place} of {found.states} here"
    alike = f"The two agree on whether {found.same_direction} of {count(found.states, 'mixture')} gain"
    if found.correlation is not None:
        alike += f", and their ranks correlate at {number(found.correlation, 2)}"
    return f"{chosen} Its first choice, {found.pick}, {place}. {alike}."
