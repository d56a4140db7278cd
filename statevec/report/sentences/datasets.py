"""A line for each dataset, and the lines on pairs that interfere, on order, and on forgetting."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from statevec.analysis.decision.value import DatasetVerdict, Decision
from statevec.analysis.findings import (
    HARMS,
    HELPS,
    MAY_HARM,
    MAY_HELP,
    SEEMS_TO_HARM,
    SEEMS_TO_HELP,
    UNCHANGED,
    UNCLEAR,
    Row,
    improvement,
    measure_of,
    strength,
)
from statevec.analysis.orders import FIRST_STAGE
from statevec.analysis.plateaus import LEVELS_OFF
from statevec.common.notes import first_few
from statevec.report.content import Content
from statevec.report.phrasing import listed, percent
from statevec.report.sentences.wording import (
    CLOSE_CALL,
    Line,
    Tone,
    amount_words,
    probe_words,
    range_words,
    sentences,
    size_words,
)
from statevec.study.states import WHOLE

_VERDICTS: dict[str | None, tuple[str, Tone]] = {
    "add": ("Add it", "yes"),
    "try": ("Try it", "open"),
    "leave": ("Leave it out", "no"),
    "not_now": ("Leave it out for now", "open"),
    "safe": ("Keeps the limits", "yes"),
    "unsettled": ("Not settled", "open"),
    None: ("", "plain"),
}
_CHANGES = (HELPS, HARMS, MAY_HELP, MAY_HARM, SEEMS_TO_HELP, SEEMS_TO_HARM)
_MOST_CASES = 2
_MOST_SAMPLED = 3


def dataset_lines(content: Content, decision: Decision) -> list[Line]:
    """The lines in the study's order, if some effect is known.

    The datasets to add come first. Then come those that a regression finds to harm, with some of their rows.
    """
    if not any(each.effects or each.curve or each.share_effects for each in decision.datasets):
        return []
    harms = {
        each.dataset: p for each in decision.datasets if (p := _clearest_harm(content, each)) is not None
    }
    sampled = sorted(harms, key=harms.__getitem__)[:_MOST_SAMPLED]
    own = {each.dataset: dataset_line(content, decision, each) for each in decision.datasets}
    about, lines = content.results.about, []
    for name in sorted(own, key=lambda name: (own[name].tone != "yes", harms.get(name, math.inf))):
        lines.append(own[name])
        if name in sampled and about and (rows := about.sample_rows.get(decision.variant, {}).get(name)):
            lines.append(Line(f"Rows of {name}", "; ".join(f"“{row}”" for row in rows)))
    return [line for line in lines if line.text or line.verdict]


def _clearest_harm(content: Content, dataset: DatasetVerdict) -> float | None:
    """The least p of its sure harms at the others' expense: on the aim's probes, or on any without an aim."""
    rows = (row for row in dataset.share_effects if not content.aimed or measure_of(row) in content.aimed)
    return min((row["p"] for row in rows if row["finding"] == HARMS), default=None)


def dataset_line(content: Content, decision: Decision, dataset: DatasetVerdict) -> Line:
    verdict, tone = _VERDICTS[dataset.verdict]
    chosen, rows = dataset.ingredient, dataset.effects
    if chosen and chosen.amount != str(WHOLE):
        verdict = verdict.replace(" it", f" {amount_words(chosen)}")
    label = dataset.dataset + " (a control, with shuffled labels)" * (
        dataset.dataset in content.results.placebos
    )
    said = [f"Added alone, it breaks the limit on {first_few(dataset.breaks, most=6)}."] * bool(
        dataset.breaks
    )
    if rows:
        said += _effects(content, decision, dataset)
    # A search's mixtures huddle round the best one, so a slope is said only where it is sure, and
    # the dataset has no effect of its own.
    shares = dataset.share_effects
    if content.results.search:
        shares = [row for row in shares if row["finding"] in (HELPS, HARMS) and not rows]
    if shares:
        taken = f"For each {percent(shares[0]['share'])} of the mixture that it takes from the others"
        said.append(f"{taken}: {'; '.join(_findings(content, [_no_hint(content, row) for row in shares]))}.")
    is_measured = rows or dataset.curve or dataset.share_effects
    if not is_measured and not any(doubt.withholds for doubt in decision.doubts):
        said.append(
            f"Its own effect was not measured{f' on top of {content.reference}' * bool(content.reference)}."
        )
    elif (
        dataset.verdict == "add" and not said and sum(each.verdict == "add" for each in decision.datasets) > 1
    ):
        said.append("Only the whole mixture is proven, and not what this part adds.")
    return Line(label, sentences(*said, *_plateaus(content, decision, dataset)), verdict, tone)


def together_lines(content: Content, decision: Decision) -> list[Line]:
    pairs, orders = (
        [row for row in rows if row["p"] is not None] for rows in (decision.interactions, decision.orders)
    )
    swaps = [row for row in orders if row["comparison"] != FIRST_STAGE]
    forgotten = [row for row in orders if row["comparison"] == FIRST_STAGE and improvement(row) < 0]
    no_pair = "No pair is shown to do more or less than the sum of its parts." * bool(pairs)
    lines = [
        Line("Together", _cases(content, pairs, _pair) or no_pair),
        Line("Order", _cases(content, swaps, _swap) or "No order is shown to be better." * bool(swaps)),
        Line("Forgetting", _cases(content, forgotten, _forgetting)),
    ]
    return [line for line in lines if line.text]


def _effects(content: Content, decision: Decision, dataset: DatasetVerdict) -> list[str]:
    """A dataset's effects at one amount: the decision's, or the nearest to that, or else the largest."""
    amounts = {row["ingredient"] for row in dataset.effects}
    wanted = (dataset.ingredient or max(amounts, key=lambda each: each.quantity)).quantity
    shown = min(amounts, key=lambda each: (abs(each.quantity - wanted), each.quantity))
    rows = [row for row in dataset.effects if row["ingredient"] == shown]
    rows = [row for row in rows if row["datasets"] == rows[0]["datasets"]]
    said = _findings(content, rows)
    opening = [f"at {shown.amount}"] * (len(amounts) > 1 or shown.amount != str(WHOLE))
    if rows[0]["contrast"].is_swap:
        opening = [f"as {rows[0]['datasets']}"]
    elif rows[0]["references"] == 1 and rows[0]["reference"] != decision.base:
        opening.append(f"on top of {rows[0]['reference']}")
    elif dataset.ingredient and len(decision.recipe) > max(len(content.results.base_state.stages), 1):
        opening.insert(0, f"mixed into {decision.base}" if content.results.base_state else "alone")
    said[0] = f"{' '.join(opening)}: {said[0]}" if opening else said[0]
    return [f"{each[0].upper()}{each[1:]}." for each in said]


def _no_hint(content: Content, row: Row) -> Row:
    """The row without a `may` on a dataset's own score outside the aim, of which a screen has hundreds."""
    aside = content.is_own(measure_of(row)) and measure_of(row) not in content.aimed
    return row | {"finding": UNCLEAR} if aside and row["finding"] in (MAY_HELP, MAY_HARM) else row


def _findings(content: Content, rows: Sequence[Row]) -> list[str]:
    """A clause for each kind of finding among these rows."""
    kinds: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (measure_of(row) not in content.aimed, strength(row))):
        kinds[row["finding"]].append(row)
    said = [f"{kind} {_changes(content, kinds[kind])}" for kind in _CHANGES if kinds[kind]]
    kept = [row for row in kinds[UNCLEAR] if row.get("keeps")]
    said += [f"keeps the limit on {_names(content, kept)}"] * bool(kept)
    if unclear := [row for row in kinds[UNCLEAR] if row not in kept]:
        names = (
            probe_words(content, row) + (f" ({range_words(row)})" if measure_of(row) in content.aimed else "")
            for row in unclear
        )
        said.append(f"unclear on {first_few(names, most=3)}")
    said += [f"leaves {_names(content, kinds[UNCHANGED])} exactly as it was"] * bool(kinds[UNCHANGED])
    return said


def _changes(content: Content, rows: Sequence[Row]) -> str:
    """As `Tense (past or present) by 3.1 ±0.6 points, and also Depth`.

    One or two probes all get their numbers. Of more, the aim's do, or else the first.
    """

    def change(row: Row) -> str:
        caveats = [CLOSE_CALL] * (row.get("firm") is False)
        caveats += ["but the reverse in some mixtures"] * bool(row.get("reversed"))
        remark = f" ({'; '.join(caveats)})" if caveats else ""
        return f"{probe_words(content, row, explained=True)} by {size_words(row)}{remark}"

    numbered = len(rows) if len(rows) <= 2 else max(1, sum(measure_of(row) in content.aimed for row in rows))
    also = f", and also {_names(content, rows[numbered:])}" if rows[numbered:] else ""
    return listed([change(row) for row in rows[:numbered]]) + also


def _plateaus(content: Content, decision: Decision, dataset: DatasetVerdict) -> list[str]:
    """How much is enough, on the probes that the dataset helps."""
    level = defaultdict(list)
    for row in dataset.curve:
        if row.get("curve") == LEVELS_OFF and row["finding"] == HELPS:
            level[row["ingredient"], row["reference"]].append(row)
    return [
        f"On {_names(content, rows)}, more than {amount_words(amount)} changes little"
        + (f" on top of {reference}." if reference != decision.base else ".")
        for (amount, reference), rows in level.items()
    ]


def _names(content: Content, rows: Sequence[Row]) -> str:
    return first_few((probe_words(content, row) for row in rows), most=8)


def _cases(content: Content, rows: Sequence[Row], words: Callable[[Content, Row, bool], str]) -> str:
    """The clearest few, those on the aim first."""
    sure = [row for row in rows if row["finding"] in (HELPS, HARMS)]
    found = sure or [row for row in rows if row["finding"] in (MAY_HELP, MAY_HARM)]
    found.sort(key=lambda row: (measure_of(row) not in content.aimed, strength(row)))
    said = (
        words(content, row, bool(sure)) + f" ({CLOSE_CALL})" * (row.get("firm") is False) for row in found
    )
    cases = [f"{sentence}." for sentence, _ in zip(said, range(_MOST_CASES), strict=False)]
    return sentences(*cases, "The report has more." * (len(found) > _MOST_CASES))


def _pair(content: Content, row: Row, sure: bool) -> str:
    side = "better" if improvement(row) > 0 else "worse"
    change = f"{'do' if sure else 'may do'} {size_words(row)} {side} on {probe_words(content, row)}"
    return f"{listed(row['parts'])} {change} than the sum of their parts"


def _swap(content: Content, row: Row, sure: bool) -> str:
    better, worse = (row["datasets"], row["reference"])[:: 1 if improvement(row) > 0 else -1]
    verb = "beats" if sure else "may beat"
    return f"“{better}” {verb} “{worse}” on {probe_words(content, row)} by {size_words(row)}"


def _forgetting(content: Content, row: Row, sure: bool) -> str:
    verb = "harms" if sure else "may harm"
    return f"The last stage of “{row['datasets']}” {verb} {probe_words(content, row)} by {size_words(row)}"
