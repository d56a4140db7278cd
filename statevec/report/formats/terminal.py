"""Aligned columns for a terminal. A grid wider than the window continues below."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len

from statevec.notes import visible
from statevec.report.formats.grid import Cell, Grid

_GAP = "  "


def as_terminal(grids: list[Grid], legend: str) -> str:
    window = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    blocks = [block for grid in grids for block in _blocks(grid, window)]
    blocks += [textwrap.fill(visible(legend), min(window, 100))] if legend else []
    return "\n\n".join(blocks) + "\n"


def _blocks(grid: Grid, window: int) -> Iterator[str]:
    columns = [_column(grid, index) for index in range(len(grid.header))]
    labels, rest = columns[: grid.labels], columns[grid.labels :]
    while True:
        shown = [*labels, *rest[:1]]
        rest = rest[1:]
        while rest and sum(cell_len(column[0] + _GAP) for column in (*shown, rest[0])) <= window:
            shown.append(rest.pop(0))
        lines = [_GAP.join(parts).rstrip() for parts in zip(*shown, strict=True)]
        yield "\n".join(filter(None, [grid.title, *lines]))
        if not rest:
            return


def _column(grid: Grid, index: int) -> list[str]:
    """The header, its rule, and three lines for each cell, all of one width."""
    cells = [row[index] for row in grid.rows]
    room = 3 if any(cell.stars for cell in cells) else 0
    lines = [grid.header[index], "", *(line for cell in cells for line in _lines(cell, room))]
    width = max(map(cell_len, lines))
    lines[1] = "-" * width
    right = grid.is_numeric(index)
    padding = (" " * (width - cell_len(line)) for line in lines)
    return [pad + line if right else line + pad for pad, line in zip(padding, lines, strict=True)]


def _lines(cell: Cell, room: int) -> tuple[str, str, str]:
    interval = f"±{cell.half_width}{' ' * room}" if cell.half_width else ""
    return cell.text + ("*" * cell.stars).ljust(room), interval, cell.remark
