"""The cells of a state table that label a row: its state, seed, model, variant, step, layer and probe."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from unicodedata import normalize

from statevec.common.errors import InputError
from statevec.common.metrics import METRICS
from statevec.common.notes import first_few, note, quote
from statevec.data.tables.numbers import is_numeric
from statevec.data.tables.table import Table
from statevec.results.importers.notation import read_states
from statevec.study.states import NONE, Portion, State, format_state

DEFAULTS = {"model": "model", "variant": "default", "step": "final", "layer": "last"}
"""The labels of a table that lacks these columns."""


def as_text(cell: str) -> str:
    """Undo the apostrophe with which our CSV keeps a name such as =x from being a formula."""
    return cell[1:] if re.match(r"'['\s]*[=+\-@]", cell) else cell


def _one_spelling(table: Table, what: str, names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each name, among those that differ only in case, width or spacing."""
    spellings = defaultdict(list)
    for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])):
        spellings[" ".join(normalize("NFKC", name).casefold().split())].append(name)
    if merged := [" = ".join(map(quote, same)) for same in spellings.values() if len(same) > 1]:
        note(f"{table.source}: these spellings were read as one {what}: {first_few(merged)}")
    return {name: same[0] for same in spellings.values() for name in same}


def state_labels(table: Table, column: str, notation: bool | None) -> tuple[list[str], tuple[str, ...]]:
    """The label of each row's state, and the names of the datasets."""
    cells = [as_text(cell) for cell in table.texts(column)]
    if "" in cells:
        raise InputError(
            f"{table.place(cells.index(''))} names no state; write `{NONE}` for the initial state"
        )
    places: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if cell not in places:
            places[cell] = table.place(row)
    written = read_states(places, notation)
    names = (name for cell in cells for stage in written[cell] for name, _ in stage)
    spelling = _one_spelling(table, "dataset", names)
    for cell, stages in written.items():
        for stage in stages:
            stage[:] = [Portion(spelling[name], amount) for name, amount in stage]
            if len(dict(stage)) < len(stage):
                raise InputError(f"{places[cell]}: {quote(cell)} names a dataset twice")
            for name, _ in stage:
                pieces = re.split(r"\s*[,;&]\s*", name.strip("[](){}"))
                if len(pieces) > 1 and all(piece.strip("'\"") in spelling for piece in pieces):
                    raise InputError(
                        f"{places[cell]}: {quote(name)} looks like several datasets; "
                        "join them with +, or rename it if it is one"
                    )
    order = _written_order([name for name, _ in stage] for stages in written.values() for stage in stages)
    labels = {cell: format_state(State.in_stages(stages), order) for cell, stages in written.items()}
    return [labels[cell] for cell in cells], order


def _written_order(sets: Iterable[list[str]]) -> tuple[str, ...]:
    """The order in which the table writes its sets, else the alphabet's; the order of rows plays no part."""
    before: dict[str, set[str]] = {}
    for names in sets:
        for name in names:
            before.setdefault(name, set())
        for first, second in pairwise(names):
            before[second].add(first)
    order: dict[str, None] = {}
    while left := before.keys() - order.keys():
        order[min(left, key=lambda name: (bool(before[name] - order.keys()), name.casefold()))] = None
    return tuple(order)


def seed_labels(
    table: Table, column: str | None, states: list[str], unfinished: list[str]
) -> list[int | None]:
    """Each row's seed. Only the initial state, and a run with an `unfinished` status, may lack one."""
    if column is None:
        return [None] * len(table)
    cells, seeds = table.texts(column), table.numbers(column, missing=True)
    any_seed = any(seed is not None for seed, state in zip(seeds, states, strict=True) if state != NONE)
    for row, (seed, state) in enumerate(zip(seeds, states, strict=True)):
        if seed is None and state != NONE and any_seed and not unfinished[row]:
            raise InputError(f"{table.place(row)} has no seed, though other runs have one; fill it in")
        if seed is not None and (not seed.is_integer() or abs(seed) >= 2**63):
            raise InputError(
                f"{table.place(row)}: the seed {quote(cells[row])} is not a whole number of 64 bits"
            )
    # A float cannot tell long seeds apart.
    return [
        None if seed is None else int(cell if cell.isdecimal() else seed)
        for cell, seed in zip(cells, seeds, strict=True)
    ]


def column_labels(table: Table, column: str, name: str, states: list[str]) -> list[str]:
    """Each row's model, variant, step, layer, probe or metric, whichever `name` says, in one spelling."""
    cells = [as_text(cell) for cell in table.texts(column)]
    if name in DEFAULTS and not any(cells):
        return [DEFAULTS[name]] * len(cells)
    for row, cell in enumerate(cells):
        if not cell and states[row] == NONE and name in ("variant", "step"):
            cells[row] = DEFAULTS[name]
        elif not cell:
            raise InputError(f"{table.place(row)} has nothing under {quote(column)}; fill it in")
    if name in ("step", "layer"):
        numeric = [row for row, cell in enumerate(cells) if is_numeric(cell)]
        for row, value in zip(numeric, table.take(numeric).numbers(column), strict=True):
            cells[row] = f"{value:.15g}"
        return [cell.casefold() for cell in cells]
    if name == "metric":
        cells = [cell.casefold() if cell.casefold() in METRICS else cell for cell in cells]
    spelling = _one_spelling(table, name, cells)
    return [spelling[cell] for cell in cells]
