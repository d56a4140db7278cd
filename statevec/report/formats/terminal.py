"""Aligned columns for a terminal. A grid wider than the window continues below, and a long name wraps."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from statevec.common.notes import visible
from statevec.report.formats.grid import Cell, Grid

_GAP = "  "
_WIDEST_IN_A_FILE = 160
_NARROWEST = 20


@dataclass(frozen=True)
class _Column:
    """The lines of a column's header, of its rule, and of each of its cells."""

    cells: list[list[str]]
    width: int
    right: bool

    def padded(self, line: str) -> str:
        padding = " " * (self.width - cell_len(line))
        return padding + line if self.right else line + padding


def as_terminal(grids: list[Grid], legend: str) -> str:
    window = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDEST_IN_A_FILE
    blocks = [block for grid in grids for block in _blocks(grid, window)]
    blocks += [textwrap.fill(visible(legend), min(window, 100))] if legend else []
    return "\n\n".join(blocks) + "\n"


def _blocks(grid: Grid, window: int) -> Iterator[str]:
    columns = _fitted_columns(grid, window)
    labels, rest = columns[: grid.labels], columns[grid.labels :]
    while True:
        shown, is_continued = [*labels, *rest[:1]], len(labels) + len(rest) < len(columns)
        rest = rest[1:]
        while rest and _width([*shown, rest[0]]) <= window:
            shown.append(rest.pop(0))
        rows = list(zip(*(column.cells for column in shown), strict=True))
        if is_continued:
            rows = [row for row in rows if any("".join(cell).strip() for cell in row[len(labels) :])]
        lines = [
            _GAP.join(column.padded(part) for column, part in zip(shown, parts, strict=True)).rstrip()
            for row in rows
            for parts in zip_longest(*row, fillvalue="")
        ]
        yield "\n".join(filter(None, [*chop_cells(grid.title, window), *lines]))
        if not rest:
            return


def _fitted_columns(grid: Grid, window: int) -> list[_Column]:
    """The columns, with long texts wrapped until the labels fit beside any one of the others."""
    widest = window
    while True:
        columns = [_column(grid, index, widest) for index in range(len(grid.header))]
        broadest = sorted(columns[grid.labels :], key=lambda column: column.width)[-1:]
        if _width(columns[: grid.labels] + broadest) <= window or widest <= _NARROWEST:
            return columns
        widest = max(widest * 3 // 4, _NARROWEST)


def _width(columns: list[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _column(grid: Grid, index: int, widest: int) -> _Column:
    cells = [row[index] for row in grid.rows]
    room = 3 if any(cell.stars for cell in cells) else 0
    texts = [[grid.header[index]], *(_lines(cell, room) for cell in cells)]
    header, *body = ([part for line in lines for part in _wrapped(line, widest)] for lines in texts)
    width = max(cell_len(line) for lines in (header, *body) for line in lines)
    return _Column([header, ["-" * width], *body], width, grid.is_numeric(index))


def _wrapped(text: str, width: int) -> list[str]:
    """The text in lines, broken after a `+` or a space where that is possible."""
    lines = [""]
    for word in re.split(r"(?<=[+ ])", text) if cell_len(text) > width else [text]:
        for part in chop_cells(word, width):
            lines += [""] * (cell_len(lines[-1] + part) > width)
            lines[-1] += part
    return lines


def _lines(cell: Cell, room: int) -> list[str]:
    interval = cell.interval + " " * room if cell.interval else ""
    return [cell.text + ("*" * cell.stars).ljust(room), interval, cell.remark]
