"""The templates, in which every value is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from statevec.report.drawing import Drawing
from statevec.report.phrasing import one_line


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("statevec.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        px=lambda value: f"{value:.1f}",
        path=lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
        kind=lambda mark: type(mark).__name__,
        one_line=one_line,
    )
    return environment


def svg(drawing: Drawing, title: str) -> Markup:
    return Markup(templates().get_template("drawing.svg").render(drawing=drawing, title=title))
