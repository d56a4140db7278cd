"""The verdict in one sentence, the doubts above it, and the lines on its recipe, gain, cost and rivals."""

import shlex
from collections.abc import Sequence

from statevec.analysis.decision.value import Candidate, Decision, Doubt, Ingredient, Need, Role
from statevec.analysis.findings import HARMS, HELPS, Row, improvement, measure_of
from statevec.analysis.search.rounds import ROUND_SIZE
from statevec.analysis.search.surrogate import USUAL_LOOK
from statevec.common.notes import first_few
from statevec.report.content import Content
from statevec.report.phrasing import count, digits_of, listed, number
from statevec.report.sentences.search import search_words, zero_words
from statevec.report.sentences.wording import Line, Tone, change_words, limit_words, probe_words, sentences
from statevec.study.states import NONE, WHOLE

_LONGEST_LABEL = 60
_MOST_DOUBTS = 5
_ROLES: dict[Role, str] = {
    "proven": "Proven so far",
    "tested": "Not confirmed",
    "promising": "Worth trying",
    "trade_off": "Trade-off",
    "closest": "Closest",
    "next_best": "Next best",
}


def headline(decision: Decision) -> tuple[str, Tone]:
    """The sentence that says what to train. Without an aim there is none."""
    if not decision.aim:
        return "", "plain"
    if decision.verdict == "withheld":
        return "No decision: these measurements cannot support one.", "no"
    first = decision.ranking[0]
    name = first.datasets if len(first.datasets) <= _LONGEST_LABEL else "the mixture below"
    if decision.verdict == "train":
        return f"Train {name}.", "yes"
    if decision.verdict == "try":
        return f"Try {name}. It is {'not proven' if first.runs else 'a forecast'}.", "open"
    kept = "Train on none of these datasets." if decision.state == NONE else f"Keep {name}."
    if not decision.aim.improve:
        return "The aim has nothing to improve, so each dataset is judged by the limits alone.", "plain"
    within = " within the limits" * bool(decision.aim.protect)
    return f"{kept} Nothing that was tried is shown to be better{within}.", "no"


def doubt_lines(content: Content, decision: Decision) -> list[str]:
    """What spoils the measurements, and for what withholds the verdict, what to do about it."""
    aimed = {measure.probe for measure in content.aimed}
    doubts = [d for d in decision.doubts if d.kind != "overlap" or d.cause or d.probe in aimed]
    said = [_doubt(content, doubt) for doubt in doubts[:_MOST_DOUBTS]]
    rest = (d.state or d.probe or first_few(d.datasets) for d in doubts[_MOST_DOUBTS:])
    if others := dict.fromkeys(filter(None, rest)):
        said.append(f"There are more such doubts, on {first_few(others, most=6)}.")
    if lesser := [f"{d.percent:.2g}% of {d.probe}" for d in decision.doubts if d not in doubts]:
        said.append(f"Test items that training rows hold are not counted: {first_few(lesser, most=4)}.")
    return said


def advice_lines(content: Content, decision: Decision) -> list[Line]:
    if decision.verdict == "withheld" or not decision.ranking:
        return []
    first, lines = decision.ranking[0], []
    if decision.verdict != "keep":
        harms = [_change(content, first, row) for row in decision.harms]
        lines += [
            Line("Recipe", _recipe(decision.recipe)),
            Line("Gain", _gain(content, decision)),
            Line("Cost", _cost(content, first)),
            Line("Confirmed" if first.proven else "Tested", _confirmed(decision)),
            Line("Harm", f"Outside the aim, {'; '.join(harms)}." * bool(harms)),
        ]
    lines += [Line(_ROLES[role], _other(content, role, each)) for role, each in decision.alternatives.items()]
    lines.append(Line("Harmful", _harmful(content, decision)))
    lines.append(Line("Search", _search(content, decision)))
    lines.append(Line("Next", _next(content, decision)))
    return [line for line in lines if line.text]


def variants_line(content: Content, decisions: Sequence[Decision]) -> str:
    """Whether one model's variants agree, and the best pair of variant and state."""
    if not (found := decisions[0].variants):
        return ""
    of_model = f" of {decisions[0].model}" * (len({each.model for each in content.settings}) > 1)
    agree = f"The variants{of_model} " + (
        "agree." if found.agree else "conflict: they choose different states."
    )
    if not found.best_variant:
        return agree
    best = f"The best pair within the limits is {found.best_state} under {found.best_variant}."
    if not found.ahead:
        return f"{agree} {best}"
    changes = "; ".join(f"{probe_words(content, row)} is {change_words(row)}" for row in found.ahead)
    return (
        f"{agree} {best} Against {found.ahead[0]['reference']} under {found.ahead[0]['variant']}, {changes}."
    )


def limits_sentence(content: Content, decision: Decision, state: str) -> str:
    """Whether a state surely keeps every limit, with its numbers."""
    found = next((each for each in decision.ranking if each.datasets == state and each.runs), None)
    if found is None:
        return f"{state} is not shown to keep the limits, since it or the base lacks a score."
    numbers = _cost(content, found)
    if decision.keeps_limits(state):
        return f"{state} keeps every limit. {numbers}"
    doubted = " But the doubts on these measurements could reverse that." * (found.limits == "met")
    return f"{state} is not shown to keep the limits. {numbers}{doubted}"


def _doubt(content: Content, doubt: Doubt) -> str:
    datasets, percent = first_few(doubt.datasets, most=4), f"{doubt.percent or 0:.3g}%"
    match doubt.kind:
        case "unusable":
            return f"The states cannot be ranked: {doubt.cause}."
        case "zero":
            return zero_words(str(doubt.probe))
        case "overlap":
            said = f"Training rows of {datasets} hold {percent} of {doubt.probe}'s test items"
            said += (
                f", and it can give no verdict ({doubt.cause})."
                if doubt.cause
                else ", which are not counted."
            )
            fix = "Give those datasets `decontaminate: true`, or test on other items."
            if ":" in (doubt.probe or ""):  # `decontaminate` keeps the rows that hold a dataset's own items.
                fix = "Give the dataset other rows to be scored on."
        case "cut_off":
            said = (
                f"On {doubt.probe}, {percent} of {doubt.state}'s answers were cut off, and more tokens might "
                "have made them right."
            )
            fix = "Raise that probe's `max_new_tokens`, and run again."
        case "ungraded":
            said = f"On {doubt.probe}, the judge gave no verdict on {percent} of {doubt.state}'s answers."
            fix = "Read its replies with `statevec answers`, and change the judge's `prompt` or `model`."
        case "length":
            ratio = 1 + (doubt.percent or 0) / 100
            return (
                f"On {doubt.probe}, {doubt.state}'s change of score comes with answers {ratio:,.2f} times as "
                "long as the base's, and length can sway a judge."
            )
        case "truncated":
            said = f"In training, {percent} of {datasets}'s answers lost their end to `train.max_tokens`."
            fix = "Raise that limit, and run again."
        case _:
            noun = "seed" + "s" * (len(doubt.seeds) > 1)
            runs = f"The run{'s' * (len(doubt.seeds) > 1)} of {doubt.state}"
            runs += f" under {noun} {first_few(map(str, doubt.seeds), most=5)}" * bool(doubt.seeds)
            runs = runs if doubt.runs_left else f"Every run of {doubt.state}"
            verb = "are" if doubt.runs_left and len(doubt.seeds) > 1 else "is"
            said = (
                f"{runs} failed ({doubt.cause.splitlines()[0]})."
                if doubt.cause
                else f"{runs} {verb} missing."
            )
            seed = f":{doubt.seeds[0]}" if doubt.runs_left and len(doubt.seeds) == 1 else ""
            flag = shlex.quote(f"{doubt.state}{seed}")
            is_listed = any(problem.datasets == doubt.state for problem in content.problems)
            fix = "Train what is lacking" + f", or give --drop {flag} to decide without it" * is_listed + "."
            if content.results.search and not doubt.cause:
                fix = "The search has not finished, and `statevec run` goes on with it."
    return f"{said} That could reverse the verdict. {fix}" if doubt.withholds else said


def _recipe(stages: Sequence[Sequence[Ingredient]]) -> str:
    """As `First chat (2,000 examples); then math (500 examples) and code (100 examples), mixed together.`"""

    def words(each: Ingredient) -> str:
        if each.examples is not None:
            return f"{each.dataset} ({count(each.examples, 'example')})"
        return each.dataset if each.amount == str(WHOLE) else f"{each.dataset} ({each.amount})"

    said = (listed([*map(words, stage)]) + ", mixed together" * (len(stage) > 1) for stage in stages)
    return "First " * (len(stages) > 1) + "; then ".join(said) + "."


def _change(content: Content, candidate: Candidate, row: Row) -> str:
    """As `MMLU is 0.2 ±0.4 worse, which keeps the limit of 1`."""
    measured = row.get("measured")
    expected = not candidate.runs or (candidate.runs == 1 and row["ci_low"] is not None)
    shrunk = measured is not None and abs(measured - row["estimate"]) > 10 ** -digits_of(row) / 2
    said = f"{probe_words(content, row)} is {'forecast to be ' * (expected or shrunk)}{change_words(row)}"
    if shrunk:
        side = "better" if improvement(row | {"estimate": measured}) >= 0 else "worse"
        said += f" (its one run was {number(abs(row['measured']), digits_of(row))} {side})"
    if row.get("limit") is None:
        return said
    verb = {True: "keeps", False: "breaks", None: "may break"}[row["keeps"]]
    return f"{said}, which {verb} the limit of {limit_words(row['limit'], row['unit'])}"


def _clauses(content: Content, candidate: Candidate, rows: Sequence[Row]) -> str:
    return "; ".join(_change(content, candidate, row) for row in rows) + "." * bool(rows)


def _cost(content: Content, candidate: Candidate) -> str:
    return _clauses(content, candidate, [row for row in candidate.changes if row["limit"] is not None])


def _gain(content: Content, decision: Decision) -> str:
    first, improve = decision.ranking[0], decision.aim.improve if decision.aim else ()
    rows = [row for row in first.changes if row["name"] in improve]
    noise = decision.distinct is False and not first.surely_gains
    doubt = "That could be luck." * (not first.surely_gains)
    if noise and (sure := {row["datasets"]: None for row in _regressed(content, decision, HELPS, HARMS)}):
        doubt = f"Only the effect of {first_few(sure, most=4)} stands out, so another mixture may do as well."
    elif noise:
        doubt = "The runs cannot tell these mixtures from noise, so another may do as well."
    missed = [probe_words(content, row) for row in rows if improvement(row) <= 0]
    return sentences(
        _clauses(content, first, rows), f"It shows no gain on {listed(missed)}." if missed else "", doubt
    )


def _regressed(content: Content, decision: Decision, *findings: str) -> list[Row]:
    """The effects at the others' expense, on the aim's probes, that have one of these findings."""
    rows = (row for each in decision.datasets for row in each.share_effects)
    return [row for row in rows if row["finding"] in findings and measure_of(row) in content.aimed]


def _harmful(content: Content, decision: Decision) -> str:
    """What the regression finds to harm, where no state is proven. The ranking may not see one among many."""
    if decision.ranking[0].proven or decision.distinct is not False:
        return ""
    held = decision.ranking[0].state.datasets
    harms = [
        f"{row['datasets']}{', which this mixture holds,' * (row['datasets'] in held)} harms "
        f"{probe_words(content, row)}"
        for row in sorted(_regressed(content, decision, HARMS), key=lambda row: row["p"])
    ]
    return f"At the others' expense, {first_few(harms, most=4, separator='; ')}." * bool(harms)


def _search(content: Content, decision: Decision) -> str:
    *small, large = content.results.searched_models or [""]
    if decision.model in small:
        return f"This is the small model's own decision, which may not hold for {large}."
    return search_words(decision.search) if decision.search else ""


def _other(content: Content, role: Role, other: Candidate) -> str:
    """Another state with its own numbers, and what follows from them."""
    if role == "next_best" and len(other.datasets) > _LONGEST_LABEL:
        return ""
    said = f"With {other.datasets}, {_clauses(content, other, other.changes)}"
    if role != "trade_off":
        return said
    if other.within_limits:
        return f"{said} To allow such a loss, give {first_few(other.gives_up)} a limit."
    return f"{said} If you can accept that cost, raise the limit."


def _confirmed(decision: Decision) -> str:
    first = decision.ranking[0]
    if not first.confirming_seeds:
        return ""
    return (
        f"It was chosen first, and then trained under {count(first.confirming_seeds, 'new seed')}. "
        "Its numbers are from those runs alone."
    )


def _next(content: Content, decision: Decision) -> str:
    """What would settle the state that is open."""
    if decision.search and not decision.search.stopped:
        return "Run the study again, and the search goes on."
    state = decision.ranking[0] if decision.verdict == "try" else decision.alternatives.get("promising")
    stopped = decision.search.stopped if decision.search else None
    if state is None and stopped == "budget" and decision.verdict == "keep":
        return f"No gain is shown, but the runs do not rule one out. {_larger_budget(decision)}"
    if state is None or (stopped == "settled" and decision.verdict != "try"):
        return ""
    if decision.base is None:
        return "Nothing can be proven without a base. Give --base STATE, the one you would train otherwise."
    if any(row["reference"] != decision.base for row in state.changes):
        return f"Nothing can be proven on a score that {decision.base} lacks. Aim at a probe that it has."
    name = "it" if decision.verdict == "try" else state.datasets
    if decision.needs:
        name = name if len(name) <= _LONGEST_LABEL else "that mixture"
        return sentences(*(_need(need, name) for need in decision.needs))
    if content.results.models_as_seeds:
        return f"Train {name} and {decision.base} on more models."
    if stopped in ("no_gain", "out_of_reach"):
        return "A larger budget cannot prove it. A new search, with more training in each run, might."
    if stopped:
        return _larger_budget(decision)
    if content.results.about and not content.results.search:
        return "Give the study `search: {runs: N}`, and `run` goes on from these runs until it is settled."
    return "`statevec suggest` lists the runs that would settle it."


def _larger_budget(decision: Decision) -> str:
    assert decision.search
    if decision.search.agreement:
        return "Raise `search.confirm.runs` and `search.runs`, and run the study again."
    # Enough for a round, and for a new attempt or the next look, which doubles the seeds of two states.
    seeds = max(USUAL_LOOK, *(each.confirming_seeds for each in decision.ranking))
    more = max(decision.search.budget, decision.search.spent) + ROUND_SIZE + 2 * seeds
    return f"Run the study again with a larger budget, as with `--set search.runs={more}`."


def _need(need: Need, name: str) -> str:
    question = f"improves {need.probe}" if need.question == "gain" else f"keeps the limit on {need.probe}"
    size = f"about {need.items:,}" if need.items else "many more"
    return f"To tell whether {name} {question} takes {size} test examples (now {need.items_now:,})."
