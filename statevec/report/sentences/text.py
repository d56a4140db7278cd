"""All the words of the decisions, as the terminal and the report show them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from statevec.analysis.decision.candidates import MEAN
from statevec.analysis.decision.value import Decision
from statevec.common.notes import first_few
from statevec.report.content import Content
from statevec.report.phrasing import count, listed
from statevec.report.sentences.advice import advice_lines, doubt_lines, headline, variants_line
from statevec.report.sentences.datasets import dataset_lines, together_lines
from statevec.report.sentences.wording import CLOSE_CALL, Line, Tone, limit_words, probe_words, sentences
from statevec.report.significance import AT_THE_OTHERS_EXPENSE, why_no_effects, why_untested
from statevec.study.states import NONE

MOST_SETTINGS = 12
"""A study may have a thousand variants."""


@dataclass(frozen=True)
class Answer:
    """One model's and variant's decision in words. Without an aim, it has no headline or advice."""

    name: str
    doubts: Sequence[str]
    headline: str
    tone: Tone
    advice: Sequence[Line]
    findings: Sequence[Line]


@dataclass(frozen=True)
class DecisionText:
    """The question, how variants compare, each answer, and a `key` to their words with the lesser notes."""

    question: str
    variants: Sequence[str] = ()
    answers: Sequence[Answer] = ()
    key: str = ""


def decision_text(content: Content) -> DecisionText:
    """With nothing to decide, the question says why."""
    decisions = list(content.decisions.values())
    answers = [answer_of(content, decision) for decision in decisions[:MOST_SETTINGS]]
    empty = [each.name for each in answers if not (each.headline or each.doubts or each.findings)]
    answers = [each for each in answers if each.name not in empty]
    if not answers:
        return DecisionText(
            sentences(f"There is nothing to decide: {why_no_effects(content)}.", _hint(content))
        )
    left = [content.setting_name(each.setting) for each in decisions[MOST_SETTINGS:]]
    by_model = groupby(decisions, lambda each: each.model)
    return DecisionText(
        question(content, decisions),
        [line for _, own in by_model if (line := variants_line(content, list(own)))],
        answers,
        sentences(
            f"Left out here: {first_few(left, most=3)}; choose with --where." * bool(left),
            f"There are no lines for {first_few(empty, most=6)}, where no effect was measured." * bool(empty),
            *_key(content, decisions[:MOST_SETTINGS], answers),
            _hint(content),
        ),
    )


def answer_of(content: Content, decision: Decision) -> Answer:
    return Answer(
        content.setting_name(decision.setting),
        doubt_lines(content, decision),
        *headline(decision),
        advice_lines(content, decision),
        [*dataset_lines(content, decision), *together_lines(content, decision)],
    )


def question(content: Content, decisions: Sequence[Decision]) -> str:
    """The aim, and what every change is measured from."""
    rows = {row["name"]: row for each in decisions for first in each.ranking[:1] for row in first.changes}
    aims, aim, base = [], content.aim, decisions[0].base

    def words(name: str, amount: float | None, form: str) -> str:
        probe = probe_words(content, rows[name], explained=True) if name in rows else name
        unit = rows[name]["unit"] if name in rows else None
        return probe if amount is None else form.format(probe=probe, amount=limit_words(amount, unit))

    if aim and aim.improve:
        gains = aim.improve if isinstance(aim.improve, dict) and len(aim.improve) > 1 else {}
        names = [words(name, gains.get(name), "{probe} by {amount}") for name in aim.improve]
        aims.append(f"to improve {listed(names)}" + ", which are worth the same" * bool(gains))
    if aim and aim.protect:
        limits = [words(name, limit, "{amount} of {probe}") for name, limit in aim.protect.items()]
        aims.append(f"to lose at most {listed(limits)}")
    basis = f"Changes are from {'the model before training' if base == NONE else base}." * bool(base)
    if lacking := [name for name, row in rows.items() if row["reference"] == MEAN]:
        which = f"Those of {first_few(lacking, most=6)}" if base else "There is no base, so changes"
        basis = sentences(basis, f"{which} are from the mean of the trained states.")
    if any(row["references"] > 1 for each in decisions for own in each.datasets for row in own.effects):
        basis = sentences(
            basis * bool(aim), "A dataset's line is its average over the mixtures that it joined."
        )
    return sentences(f"The aim is {', and '.join(aims)}." * bool(aims), basis)


def _key(content: Content, decisions: Sequence[Decision], answers: Sequence[Answer]) -> list[str]:
    """The meaning of the words that the lines use, and what could make them wrong."""
    results, said = content.results, []
    text = " ".join(line.text for each in answers for line in (*each.advice, *each.findings))
    if "±" in text:
        same_items = not results.items or content.method == "paper"
        picked = max(each.picked_among for each in decisions)
        luck = f"; on the aim it allows for picking among {count(picked, 'state')}" * (picked > 1)
        said.append(f"± is the margin of error (95%){', on these test examples' * same_items}{luck}.")
    if re.search(r"\b[Mm]ay (help|harm|do|beat) ", text):
        said.append("“May” could still be luck.")
    if CLOSE_CALL in text:
        said.append("A close call would fail a slightly stricter test.")
    if re.search(r"\b[Uu]nclear on ", text):
        said.append("“Unclear” does not mean unchanged.")
    datasets = [own for each in decisions for own in each.datasets]
    if "that it takes from the others" in text or "At the others' expense" in text:
        said.append(AT_THE_OTHERS_EXPENSE)
    effects = [row for own in datasets for row in (*own.effects, *own.share_effects)]
    if why := why_untested([row for row in effects if row["ci_low"] is None]):
        said.append(f"Where there is no ±, luck could not be ruled out, because {why}.")
    shown = {(measure.probe, measure.metric) for measure in (content.measures if effects else content.aimed)}
    if assumed := sorted({probe for probe, _ in results.assumed_higher & shown}):
        said.append(f"Higher was assumed to be better for {first_few(assumed, most=3)}; see --read lower=.")
    return said


def _hint(content: Content) -> str:
    if content.aim or not content.trained:
        return ""
    in_study = "give the study an aim, or " * bool(content.results.about)
    return f"For advice on what to train, {in_study}run “statevec decide” with --improve PROBE."
