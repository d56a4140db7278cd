"""Probes, changes and amounts in words that need no statistics."""

from dataclasses import dataclass
from typing import Literal

from statevec.analysis.bounds import is_lopsided
from statevec.analysis.decision.value import Ingredient
from statevec.analysis.findings import Row, improvement, measure_of, worst_and_best
from statevec.report.content import Content, metric_name
from statevec.report.meanings import meaning_of
from statevec.report.phrasing import count, digits_of, joined, margin, number, with_unit

Tone = Literal["yes", "no", "open", "plain"]
CLOSE_CALL = "a close call"


@dataclass(frozen=True)
class Line:
    """A line of the decision: what it is about, a short verdict if there is one, and whole sentences."""

    label: str
    text: str
    verdict: str = ""
    tone: Tone = "plain"


def probe_words(content: Content, row: Row, explained: bool = False) -> str:
    """As `BigramShift (word order)`, or `the chat task (dev loss)`."""
    measure = measure_of(row)
    if dataset := content.results.head_of(measure.probe):
        return f"the {dataset} task ({measure.probe.rpartition(':')[0]} {metric_name(measure.metric)})"
    several = not content.is_only_measure(measure)
    name, details = content.measure_parts(measure)
    details = joined(meaning_of(content.results, measure.probe) * explained, details * several)
    return f"{name} ({details})" if details else name


def size_words(row: Row) -> str:
    """As `3.1 ±0.6 points`, with no sign."""
    size = number(abs(row["estimate"]), digits_of(row))
    if row["ci_low"] is not None and is_lopsided(row):
        return f"{with_unit(size, row['unit'])} ({range_words(row)})"
    return with_unit(size + margin(row), row["unit"])


def change_words(row: Row) -> str:
    """As `3.1 ±0.6 points better`."""
    if row["estimate"] == row["ci_low"] == row["ci_high"] == 0:
        return "unchanged"
    size, bracket, ends = size_words(row).partition(" (from")
    return f"{size} {'better' if improvement(row) >= 0 else 'worse'}{bracket}{ends}"


def range_words(row: Row) -> str:
    """All that an interval allows, as `from 1.2 worse to 0.8 better`."""
    ends = (
        f"{number(abs(end), digits_of(row))} {'worse' if end < 0 else 'better'}"
        for end in worst_and_best(row)
    )
    return "from {} to {}".format(*ends)


def limit_words(limit: float, unit: str | None) -> str:
    return with_unit(f"{limit:g}", "point" if (limit, unit) == (1, "points") else unit)


def amount_words(ingredient: Ingredient) -> str:
    """As `25% (500 examples)`, `500 examples`, or a table's own `0.2`."""
    if ingredient.examples is None:
        return ingredient.amount
    counted = count(ingredient.examples, "example")
    return f"{ingredient.amount} ({counted})" if ingredient.amount.endswith("%") else counted


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
