"""Figures as files: SVG as the page shows it, and PDF and PNG of the same marks."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from statevec.report.drawing import Circle, Drawing, Figure, Line, Polygon, TextMark
from statevec.report.rendering import svg

_PIXELS_PER_INCH = 96
_POINTS_PER_PIXEL = 72 / _PIXELS_PER_INCH
_ALIGNMENTS: dict[str, Any] = {"start": "left", "middle": "center", "end": "right"}
# Journals refuse matplotlib's default Type 3 fonts.
_STYLE = {"pdf.fonttype": 42, "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"]}


def save_figures(figures: Sequence[Figure], folder: Path, formats: Iterable[str]) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for figure, stem in zip(figures, file_stems(figures), strict=True):
        drawing = figure.draw()
        for name in dict.fromkeys(formats):
            paths.append(folder / f"{stem}.{name}")
            paths[-1].write_bytes(
                svg(drawing, figure.name).encode() if name == "svg" else _plotted(drawing, name)
            )
    return paths


def file_stems(figures: Iterable[Figure]) -> Iterator[str]:
    """Only letters, digits and hyphens, so that no name is a path; and no two alike, in any case."""
    taken: set[str] = set()
    for figure in figures:
        stem = plain = "-".join(re.findall(r"[a-z0-9]+", figure.name.lower()))[:100]
        copies = 1
        while stem in taken:
            copies += 1
            stem = f"{plain}-{copies}"
        taken.add(stem)
        yield stem


def _plotted(drawing: Drawing, name: str) -> bytes:
    from matplotlib import figure, lines, patches, style, text, transforms

    # A user's own matplotlibrc could hand names to TeX.
    with style.context(["default", _STYLE]):
        sheet = figure.Figure((drawing.width / _PIXELS_PER_INCH, drawing.height / _PIXELS_PER_INCH))
        scaled = transforms.Affine2D().scale(1 / drawing.width, -1 / drawing.height).translate(0, 1)
        artist: Any
        for order, mark in enumerate(drawing.marks):
            match mark:
                case Line():
                    artist = lines.Line2D(
                        [x for x, _ in mark.points],
                        [y for _, y in mark.points],
                        color=mark.colour,
                        linewidth=mark.width * _POINTS_PER_PIXEL,
                        linestyle="--" if mark.dashed else "-",
                        solid_capstyle="butt",
                    )
                case Polygon():
                    artist = patches.Polygon(mark.points, **_paint(mark))
                case Circle():
                    artist = patches.Circle(mark.centre, mark.radius, **_paint(mark))
                case TextMark():
                    artist = text.Text(
                        *mark.at,
                        mark.shown,
                        color=mark.colour,
                        fontsize=mark.size * _POINTS_PER_PIXEL,
                        fontweight="bold" if mark.bold else "normal",
                        horizontalalignment=_ALIGNMENTS[mark.anchor],
                        rotation=mark.angle,
                        rotation_mode="anchor",
                        parse_math=False,
                    )
            artist.set(transform=scaled + sheet.transFigure, zorder=order)
            sheet.add_artist(artist)
        content = io.BytesIO()
        dated: dict[str, None] = {"CreationDate": None} if name == "pdf" else {}
        sheet.savefig(content, format=name, dpi=2 * _PIXELS_PER_INCH, metadata=dated)
    return content.getvalue()


def _paint(mark: Polygon | Circle) -> dict[str, Any]:
    edge = mark.edge or "none"
    return {"facecolor": mark.fill, "edgecolor": edge, "linewidth": _POINTS_PER_PIXEL, "alpha": mark.opacity}
