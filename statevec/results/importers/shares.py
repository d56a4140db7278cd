"""Turns a table of shares, with a column for each dataset, into the `datasets` column of a state table.

The shares stand in the scores' own file, or in a second one that has a key in common with it. RegMix and
olmix publish their runs in the second form.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.common.notes import first_few, note, quote
from statevec.data.tables.numbers import is_missing, is_numeric
from statevec.data.tables.table import Table, fold
from statevec.study.states import NONE, THEN

KEY = "shares"
"""The key of `--read` that names the second file, or the columns."""

_RUN_NAMES = (("run", "run_id"), ("index",), ("id",), ("key",), ("name",), ("run_name",))
_NO_DATASET = re.compile(r"run(id|name)?|index|id|key|name|seeds?|step|layer|column\d+|unnamed:\d+")
_ROUNDING = 0.02
"""How far from 1 published shares may add up, since each is rounded."""
_SMALLEST = 1e-12


def share_columns(table: Table, among: Sequence[str] = ()) -> list[str]:
    """The columns of shares: adjacent ones whose numbers add up to 1, or to 100, in every row; or none."""
    columns = [c for c in among or _numeric(table) if all(map(_could_be_share, table.texts(c)))]
    if not columns:
        return []
    amounts = np.stack([_amounts(table, column) for column in columns], axis=1)
    for whole in (1, 100):
        misses: dict[tuple[int, int], float] = {}
        for start in range(len(columns)):
            if misses and start >= next(iter(misses))[1]:
                break
            totals = np.cumsum(np.where(amounts[:, start:] < 0, np.inf, amounts[:, start:]), axis=1)
            # A row of zeros is the initial state.
            gaps = np.where(totals == 0, 0, np.abs(totals / whole - 1)).max(axis=0)
            fits = (gaps <= _ROUNDING) & ((totals > 0).mean(axis=0) > 0.5)
            if fits[1:].any():
                mean_gaps = np.where(totals == 0, 0, np.abs(totals / whole - 1)).mean(axis=0)
                misses |= {(start, start + 1 + int(last)): mean_gaps[last] for last in np.flatnonzero(fits)}
        if misses:
            # A column of small numbers at either end belongs if it takes the sums no further from the whole.
            least = min(misses.values())
            closest = [span for span, miss in misses.items() if miss <= least + 1e-9]
            start, end = max(closest, key=lambda span: span[1] - span[0])
            return columns[start:end]
    return []


def with_own_shares(table: Table, columns: Sequence[str]) -> Table:
    """The table with `datasets` in place of these columns of shares."""
    key = next(filter(None, (table.find(*names) for names in _RUN_NAMES)), None)
    one_row_each = not table.find("probe") and not table.find("step") and not table.find("layer")
    runs = _keys(table, key) if key else [str(row * one_row_each) for row in range(len(table))]
    return _with_states(table, _states(table, columns), runs, [*columns, *filter(None, [key])])


def with_shares_from(table: Table, shares: Table) -> Table:
    """The table with `datasets` from a second one, whose rows it matches by a key."""
    key, their_key = _common_key(table, shares)
    numeric = [column for column in _numeric(shares) if column != their_key]
    columns = share_columns(shares, numeric) or numeric
    if not columns:
        raise InputError(f"{shares.source} holds no shares; give it a column of numbers for each dataset")
    if unread := [column for column in shares.header if column not in (*columns, their_key)]:
        note(f"{shares.source}: these columns hold no shares and were not read: {first_few(unread)}")
    states: dict[str, str] = {}
    for row, (run, state) in enumerate(zip(_keys(shares, their_key), _states(shares, columns), strict=True)):
        if states.setdefault(run, state) != state:
            raise InputError(f"{shares.place(row)} gives {their_key} {quote(run)} other shares; keep one row")
    runs = _keys(table, key)
    if states.keys().isdisjoint(runs):
        raise InputError(
            f"no {quote(key)} of {table.source} is in {shares.source}; give the same runs' shares"
        )
    for own, other, source in ((runs, states, shares.source), (states, set(runs), table.source)):
        if left := [run for run in dict.fromkeys(own) if run not in other]:
            note(f"left out, since {source} has no row for them: {key} {first_few(left, most=5)}")
    matched = table.take(row for row, run in enumerate(runs) if run in states)
    runs = [run for run in runs if run in states]
    return _with_states(matched, [states[run] for run in runs], runs, [key])


def _common_key(table: Table, shares: Table) -> tuple[str, str]:
    """The column that names a run, in each table. Rows are never matched by their position."""
    for names in _RUN_NAMES:
        if (own := table.find(*names)) and (theirs := shares.find(*names)):
            return own, theirs
    first = shares.header[0]
    if (own := table.find(first)) and not any(re.search(r"^\d*[.,]\d*[1-9]", c) for c in shares.texts(first)):
        return own, first
    raise InputError(
        f"{table.source} and {shares.source} have no key in common; name each run in a column `run`"
    )


def _keys(table: Table, column: str) -> list[str]:
    cells = table.texts(column)
    if "" in cells:
        raise InputError(f"{table.place(cells.index(''))} has nothing under {quote(column)}; fill it in")
    return [re.sub(r"^(\d+)[.,]0+$", r"\1", cell) for cell in cells]


def _numeric(table: Table) -> list[str]:
    """The columns of numbers that could be a dataset's."""
    columns = (column for column in table.header if not _NO_DATASET.fullmatch(fold(column)))
    return [c for c in columns if any(is_numeric(cell.rstrip("% ")) for cell in table.texts(c))]


def _could_be_share(cell: str) -> bool:
    return is_missing(cell) or is_numeric(cell.rstrip("% "))


def _amounts(table: Table, column: str) -> Floats:
    """A column's numbers. An empty cell is zero, and `25%` is 0.25."""
    cells = table.texts(column)
    percent = np.array([cell.endswith("%") for cell in cells])
    if percent.any():
        table = replace(table, header=(column,), rows=[[cell.rstrip("% ")] for cell in cells])
    values = [value or 0 for value in table.numbers(column, missing=True)]
    return np.where(percent, np.round(np.array(values) / 100, 12), values)


def _states(table: Table, columns: Sequence[str]) -> list[str]:
    """Each row's state, as a cell of `datasets` would write it."""
    names = {column: re.sub("[:+]", "/", column.strip()).replace(THEN, "_then_") for column in columns}
    if renamed := [f"{quote(column)} is {name}" for column, name in names.items() if name != column.strip()]:
        note(f"a dataset's name cannot hold `:`, `+` or ` then `, so {first_few(renamed, most=3)}")
    if empty := [column for column in columns if any(map(is_missing, table.texts(column)))]:
        note(f"{table.source}: an empty share was read as zero, under {first_few(empty, most=5)}")
    note(f"{table.source}: read as the amounts of {len(columns)} datasets: {first_few(names.values())}")
    portions: list[list[str]] = [[] for _ in range(len(table))]
    for column, name in names.items():
        for row, amount in enumerate(_amounts(table, column).tolist()):
            if amount < 0:
                raise InputError(f"{table.place(row)}: the share of {quote(column)} is negative; correct it")
            if amount >= _SMALLEST:
                portions[row].append(f"{name}@{Decimal(repr(amount)):f}")
    return ["+".join(row) or NONE for row in portions]


def _with_states(table: Table, states: Sequence[str], runs: Sequence[str], used: Sequence[str]) -> Table:
    """The table with `datasets` in place of the `used` columns, and with seeds if it repeats a mixture."""
    if own := table.find("datasets"):
        raise InputError(f"{table.source} names its states under {quote(own)}; leave out --read {KEY}")
    added = {"datasets": states}
    runs_of = defaultdict(set)
    settings = filter(None, (table.find("model", "models"), table.find("variant")))
    for run, *labels in zip(runs, states, *map(table.texts, settings), strict=True):
        runs_of[tuple(labels)].add(run)
    if not table.find("seed", "seeds") and any(len(own) > 1 for own in runs_of.values()):
        note(
            f"{table.source} repeats some mixtures and has no seeds, so each run was given a seed of its own"
        )
        numbers = {run: str(number) for number, run in enumerate(dict.fromkeys(runs), 1)}
        added["seed"] = [numbers[run] for run in runs]
    kept = [column for column in table.header if column not in used]
    rows = [[*new, *cells] for cells, *new in zip(table.cells(*kept), *added.values(), strict=True)]
    return replace(table, header=(*added, *kept), rows=rows)
