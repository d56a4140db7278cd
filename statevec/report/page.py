"""The report: one HTML file that needs no network."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from statevec.analysis.decision.aims import Improve
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import Method
from statevec.analysis.opening import load_results
from statevec.analysis.results import ResultsLike
from statevec.analysis.selection import Where
from statevec.common.notes import collected_notes
from statevec.report.conditions import PAPER, conditions, extent, source
from statevec.report.content import Content
from statevec.report.figures.drawing import Figure
from statevec.report.figures.output import file_stems, inline_svgs
from statevec.report.meanings import meaning_of
from statevec.report.phrasing import count
from statevec.report.sections import MOST_FIGURES, Section, sections
from statevec.report.sentences.text import DecisionText, decision_text
from statevec.report.shareable import Shareable
from statevec.report.significance import terms

_TEMPLATES = Environment(
    loader=PackageLoader("statevec.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_LONG_NAME = re.compile(r"\S{17,}")
_BETWEEN_PARTS = re.compile(r"(?<=[\w%][+/_])(?=\w)")


@dataclass(frozen=True)
class Report:
    """A report's sections and figures. `probes` are the axes of the arrows and parallelograms."""

    measured: Content
    probes: Sequence[str] = ()

    @cached_property
    def shareable(self) -> Shareable:
        return Shareable.of(self.measured.results)

    @cached_property
    def content(self) -> Content:
        """What the page and its figures show."""
        return self.shareable.content(self.measured)

    @cached_property
    def decision(self) -> DecisionText:
        return decision_text(self.content)

    @cached_property
    def sections(self) -> list[Section]:
        return sections(self.content, self.probes)

    def figures(self) -> list[Figure]:
        """The figures to save: the page's, and the further planes that it leaves out."""
        galleries = (gallery for section in self.sections for gallery in section.galleries)
        return [figure for gallery in galleries for figure in gallery[:MOST_FIGURES]]

    def html(self, notes: Sequence[str] = ()) -> str:
        """`notes` are those from reading the results; the tables' own are added here."""
        content, about = self.content, self.content.results.about
        with collected_notes() as own:
            decision, parts, words = self.decision, self.sections, terms(content)
        figures = self.figures()
        stems = dict(zip(figures, file_stems(figure.name for figure in figures), strict=True))
        probes = dict.fromkeys(measure.probe for measure in content.measures)
        style, script = _asset("page.css"), _asset("page.js")
        return _TEMPLATES.get_template("page.html").render(
            name=content.results.name,
            extent=extent(content),
            source=source(content),
            decision=decision,
            withheld=any(each.aim and each.verdict == "withheld" for each in content.decisions.values()),
            terms=words,
            meanings={probe: said for probe in probes if (said := meaning_of(content.results, probe))},
            sections=parts,
            problems=content.problems,
            warnings=about.notes if about else (),
            notes=[
                text[0].upper() + text[1:]
                for text in dict.fromkeys(map(self.shareable.note, [*notes, *own]))
                if text not in map(str, content.problems)
            ],
            conditions=conditions(content),
            study=yaml.safe_dump(_stated(about.study), sort_keys=False, allow_unicode=True) if about else "",
            paper=PAPER,
            stems=stems,
            svgs=inline_svgs,
            count=count,
            prose=_prose,
            breakable=_breakable,
            stressed=_stressed,
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def render_report(
    results: ResultsLike,
    *,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    probes: Sequence[str] = (),
    improve: Improve = (),
    protect: Mapping[str, float] | None = None,
    base: str | None = None,
) -> str:
    """The report as HTML. `where` narrows it to some models, variants, steps, probes, layers or metrics.

    `improve`, `protect` and `base` are as for `decide`.
    """
    with collected_notes() as notes:
        loaded = load_results(results, where=where).with_base(base)
    return Report(Content(loaded, where, method, correction, improve, protect), probes).html(notes)


def is_report(file: Path) -> bool:
    """Whether a file is a report of this release or an earlier one."""
    with file.open("rb") as page:
        return b": statevec report</title>" in page.read(10_000)


def _breakable(text: str) -> Markup:
    """Text whose long names may wrap between their parts, which a browser would break at any letter."""
    return Markup(_LONG_NAME.sub(lambda name: _BETWEEN_PARTS.sub("<wbr>", name[0]), str(escape(text))))


def _prose(text: str) -> Markup:
    """Sentences with their `code` set as such, and each number kept with its margin."""
    marked = str(_breakable(text)).replace(" ±", "\N{NO-BREAK SPACE}±")
    return Markup(re.sub(r"(?<!`)`([^`]+)`(?!`)", r"<code>\1</code>", marked))


def _stressed(text: str) -> Markup:
    """A line of the decision with “Helps” and “Harms” in colour."""
    marked = str(_prose(text))
    for word, tone in (("Helps", "yes"), ("Harms", "no")):
        marked = re.sub(rf"(^|\. ){word} ", rf'\1<span class="{tone}">{word}</span> ', marked)
    return Markup(marked)


def _asset(name: str) -> Markup:
    return Markup((files("statevec.report") / "templates" / name).read_text(encoding="utf-8"))


def _stated(value: object) -> object:
    """A resolved study without its unset keys."""
    if isinstance(value, dict):
        return {key: _stated(inner) for key, inner in value.items() if inner not in (None, {})}
    return value
