"""What the results say, in sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import polars as pl

from statevec.report.content import (
    PERSISTENT_SHARE,
    Content,
    Row,
    by_setting,
    key_of,
    measure_of,
    nearly_significant,
    significant,
    strength,
    unchanged,
)
from statevec.report.decodability import drop_summary
from statevec.report.phrasing import count, decimals, digits_of, interval, number, with_unit
from statevec.study.states import NONE

TERMS = {
    "persistent": f"Significant, with one sign, from at least {PERSISTENT_SHARE:.0%} of the references.",
    "reversed": "From these references the effect is significant in the other direction.",
    "spill-over": "Significant on a probe of another family than the dataset's own.",
    "not firm": "A close call: it passes the test for luck, and would fail a slightly stricter one.",
    "may be luck": "The interval leaves out zero, but so many tests were made that one may do so by luck.",
    "untested": "The noise of training could not be measured, so this may be noise.",
    "aim": "On a probe of the study's aim. These are corrected for their own number of tests.",
}
_SENTENCES_SHOWN = 8
_SENTENCES_FOLDED = 200


@dataclass(frozen=True)
class Finding:
    """One estimate as a sentence: the `claim`, its interval as `evidence`, and short tags."""

    claim: str
    evidence: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class FindingGroup:
    """One setting's findings. Beyond `folded`, the `rest` are only counted."""

    name: str
    shown: Sequence[Finding]
    folded: Sequence[Finding]
    rest: int


@dataclass(frozen=True)
class Topic:
    """The findings of one kind, such as effects, under a sentence that counts them."""

    summary: str
    groups: Sequence[FindingGroup] = ()


def topics(content: Content) -> list[Topic]:
    orders = (
        [_topic(content, "stage comparison", content.orders, content.all_orders.rows, _order_finding)]
        if content.orders
        else []
    )
    if not content.effects:
        return orders
    found = [_topic(content, "effect", content.effects, content.all_effects.rows, _effect_finder(content))]
    if content.interactions:
        topic = _topic(
            content, "interaction", content.interactions, content.all_interactions.rows, _interaction_finding
        )
        found.append(topic)
    if content.decodability:
        found.append(Topic(drop_summary(content)))
    return found + orders


def why_no_effects(content: Content) -> str:
    if not content.panels:
        return "no run has a score yet"
    if not content.trained:
        return "no trained state has a score yet" if content.results.datasets else "the study trains nothing"
    return "no two states with scores differ by just one dataset"


def why_untested(rows: Sequence[Row]) -> str:
    """Why some of these rows have no test. Empty if all have one."""
    reasons = {
        "one seed": "there is only one seed",
        "one model": "only one model has all of its states",
        "no variance": "the runs do not vary",
    }
    return " or ".join(
        reasons[note] for note in dict.fromkeys(row["note"] for row in rows) if note in reasons
    )


def terms(content: Content, found: Sequence[Topic]) -> dict[str, str]:
    """The meaning of the words that the rest of the report uses, and of each tag that the findings have."""
    findings = (f for topic in found for group in topic.groups for f in (*group.shown, *group.folded))
    used = {tag.partition(":")[0] for finding in findings for tag in finding.tags}
    words = {
        "probe": "A test that gives the model a score.",
        "seed": "One repeat of training, with other random draws.",
        "state": f"What a model was trained on. “{NONE}” is the model before training.",
        "reference": "The state that a dataset is added to. Its effect is the change that this makes.",
        "95% interval": "The range of changes that the runs are consistent with.",
        "p": "How often luck alone would give so large a change.",
    }
    if content.method == "paper":
        words["p"] += " A change is called significant if p is below 0.05."
    else:
        words["q"] = (
            "p, raised to allow for the number of tests. A change is called significant if q is below 0.05."
        )
    if content.interactions:
        words["interaction"] = "How far two datasets together differ from the sum of their effects."
    return words | {term: meaning for term, meaning in TERMS.items() if term in used}


def _topic(
    content: Content,
    noun: str,
    rows: Sequence[Row],
    whole: pl.DataFrame,
    finding: Callable[[Content, Row], Finding],
) -> Topic:
    """The rows that are significant or nearly so, and after them the untested ones that changed at all."""
    found = [
        row
        for row in rows
        if significant(row) or nearly_significant(row) or (row["p"] is None and not unchanged(row))
    ]
    found.sort(key=lambda row: (row["p"] is None, not row.get("aim"), not significant(row), strength(row)))
    settings = by_setting(found)
    share = max(_SENTENCES_SHOWN // max(len(settings), 1), 1)
    groups = []
    for setting in (setting for setting in content.settings if setting in settings):
        own = settings[setting]
        findings = [finding(content, row) for row in own[: share + _SENTENCES_FOLDED]]
        groups.append(
            FindingGroup(
                content.setting_name(setting), findings[:share], findings[share:], len(own) - len(findings)
            )
        )
    text = summary(content, noun, rows)
    if elsewhere := whole["p"].count() - sum(row["p"] is not None for row in rows):
        starred = (whole["stars"] > 0).sum() - sum(map(significant, rows))
        text += f" Significant at earlier steps and layers: {starred:,} of {elsewhere:,}."
    return Topic(text, groups)


def summary(content: Content, noun: str, rows: Sequence[Row]) -> str:
    tested = [row for row in rows if row["p"] is not None]
    found = sum(map(significant, rows))
    why = why_untested(rows)
    if not tested:
        return f"No {noun} could be tested, because {why}."
    rule = "p < 0.05, uncorrected" if content.method == "paper" else "q < 0.05"
    untested = f" Another {len(rows) - len(tested):,} could not be tested, because {why}." if why else ""
    if found:
        verb = "is" if found == 1 else "are"
        text = f"{found:,} of {count(len(tested), noun)} {verb} significant ({rule})."
        text += " That does not show that the rest are zero." * (found < len(tested))
        return text + uncorrected(tested) + untested
    first = content.scale_of(measure_of(tested[0]))
    half = median(r["ci_high"] - r["estimate"] for r in tested if content.scale_of(measure_of(r)) == first)
    reach = with_unit("±" + number(half, decimals([half])), tested[0]["unit"])
    text = (
        f"No {noun} is significant ({rule}; {len(tested):,} tested). That does not show that there is none: "
        f"the median interval is {reach}."
    )
    return text + uncorrected(tested) + untested


def uncorrected(rows: Sequence[Row]) -> str:
    """A sentence on the estimates without a star whose intervals leave out zero, which may puzzle."""
    near = sum(map(nearly_significant, rows))
    more = " more" * any(map(significant, rows))
    return f" Before correcting for the number of tests, {near:,}{more} had p < 0.05." if near else ""


def _effect_finder(content: Content) -> Callable[[Content, Row], Finding]:
    persistent = {key_of(row): row for row in content.persistent}

    def finding(content: Content, row: Row) -> Finding:
        name = row["datasets"] + " (shuffled labels)" * (
            row["contrast"].parts[0].datasets <= {*content.results.placebos}
        )
        own, rises, tags = content.references_of(row), row["estimate"] > 0, _tags(row)
        opening, basis = f"Adding {name}", f", averaged over {row['references']} references"
        if row["references"] == 1:
            nearest = min(own, key=lambda other: abs(other["estimate"] - row["estimate"]))
            at = content.reference or nearest["reference"]
            opening, basis = f"Training on {name}" if at == NONE else f"Adding {name} to {at}", ""
        if (lasting := persistent.get(key_of(row))) and (lasting["sign"] == "+") == rises:
            tags += (f"persistent: {round(lasting['share'] * len(own))} of {len(own)}",)
        if against := content.reversals(row):
            tags += (f"reversed: {against} of {len(own)}",)
        tags += ("spill-over",) * bool(row["spill_over"])
        change = f"{'raises' if rises else 'lowers'} {content.measure_name(measure_of(row))}"
        return Finding(f"{opening} {change} by {_amount(row)}", f"({_interval(row)}){basis}.", tags)

    return finding


def _interaction_finding(content: Content, row: Row) -> Finding:
    first, second = map(content.results.label, row["contrast"].parts)
    on_top = "" if row["reference"] == NONE else f" on top of {row['reference']}"
    side = "higher" if row["estimate"] > 0 else "lower"
    claim = (
        f"Together{on_top}, {first} and {second} leave {content.measure_name(measure_of(row))} "
        f"{_amount(row)} {side} than their separate effects add up to"
    )
    return Finding(claim, f"({_interval(row)}).", _tags(row))


def _order_finding(content: Content, row: Row) -> Finding:
    side = "higher" if row["estimate"] > 0 else "lower"
    measure = content.measure_name(measure_of(row))
    claim = f"{measure} is {_amount(row)} {side} after “{row['datasets']}” than after “{row['reference']}”"
    return Finding(claim, f"({_interval(row)}).", _tags(row))


def _amount(row: Row) -> str:
    return with_unit(number(abs(row["estimate"]), digits_of(row)), row["unit"])


def _interval(row: Row) -> str:
    text = interval(row, 1 if row["estimate"] > 0 else -1, signed=False)
    return text if row["ci_low"] is None else f"95% interval {text}"


def _tags(row: Row) -> tuple[str, ...]:
    """A finding's tags: whether it is aimed at, which way is good if lower is, and any doubt."""
    direction = ("for the worse" if row["estimate"] > 0 else "for the better",) * (row["better"] == "lower")
    doubts = {
        "not firm": row.get("firm") is False,
        "may be luck": nearly_significant(row),
        "untested": row["p"] is None,
    }
    return ("aim",) * bool(row.get("aim")) + direction + tuple(tag for tag, holds in doubts.items() if holds)
