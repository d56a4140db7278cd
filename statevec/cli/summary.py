"""The decision as the terminal shows it, for `decide`, and at the end of `run` and of `report`."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from statevec.cli.options import print_sections, printed_notes

if TYPE_CHECKING:
    from statevec.report.sentences.text import DecisionText
    from statevec.report.sentences.wording import Line

_WIDEST = 100
_MOST_LINES = 20


def print_summary(location: str | Path) -> None:
    """Print the report's decision, and the scores where there is nothing to decide."""
    from statevec.analysis.effects import states
    from statevec.analysis.opening import read_results
    from statevec.common.notes import collected_notes
    from statevec.report.content import Content
    from statevec.report.sentences.text import decision_text

    with printed_notes():
        content = Content(read_results(location))
    # The tables' notes are in the report.
    with collected_notes():
        decision = decision_text(content)
    print_decision(decision)
    if content.panels and not decision.answers:
        shown = {
            name: list({getattr(p.place, name) for p in content.leading.values()})
            for name in ("step", "metric")
        }
        click.echo()
        print_sections([(states(content.results, where=shown), "")], "table")


def print_decision(decision: "DecisionText") -> None:
    click.echo()
    _paragraph(decision.question)
    for line in decision.variants:
        click.echo()
        _paragraph(line, bold=True)
    for answer in decision.answers:
        click.echo()
        if answer.name:
            _paragraph(f"{answer.name}:", bold=True)
        for doubt in answer.doubts:
            _paragraph(doubt, "! ", "  ")
        if answer.headline:
            _paragraph(answer.headline, bold=True)
        _lines(answer.advice, "  ")
        if answer.findings and (answer.headline or answer.doubts):
            click.echo()
        _lines(answer.findings, "- ")
    if decision.key:
        click.echo()
        _paragraph(decision.key)


def _lines(lines: Sequence["Line"], bullet: str) -> None:
    from statevec.common.notes import first_few

    for line in lines[:_MOST_LINES]:
        verdict = f"{line.verdict}. " if line.verdict else ""
        _paragraph(f"{line.label}: {verdict}{line.text}", bullet, "    ")
    if rest := [line.label for line in lines[_MOST_LINES:]]:
        _paragraph(f"The report also has lines on {first_few(rest, most=3)}.", bullet, "    ")


def _paragraph(text: str, first: str = "", later: str = "", bold: bool = False) -> None:
    from statevec.common.notes import visible

    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    # A number stays on one line with its margin.
    kept = visible(text).replace(" ±", "\0±")
    wrapped = textwrap.fill(
        kept, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    click.secho(wrapped.replace("\0", " "), bold=bold or None)
