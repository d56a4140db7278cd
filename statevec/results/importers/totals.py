"""The rows that a spreadsheet adds to a state table: totals, means and the like, which are no runs."""

from collections import defaultdict

from statevec.common.notes import first_few, note, quote
from statevec.data.tables.table import Table, fold

_SUMMARIES = {
    *("total", "totals", "grandtotal", "subtotal", "overall"),
    *("mean", "average", "avg", "median", "std", "stdev", "stddev"),
}
# These are as likely to be a dataset's name, unless the seeds show otherwise.
_AMBIGUOUS = {"sum", "all", "sd", "min", "max", "count"}


def without_totals(table: Table, datasets: str, seed: str | None) -> Table:
    """The table without its summary rows, which a note names. The arguments are the names of its columns.

    A dataset may have such a name too. It shows that by being mixed with others, or by having their seeds.
    """
    states = table.texts(datasets)
    seeds = table.texts(seed) if seed else [""] * len(table)
    seeds_of: dict[str, set[str]] = defaultdict(set)
    for state, cell in zip(states, seeds, strict=True):
        seeds_of[state] |= {cell} - {""}
    mixed = {piece.strip() for state in seeds_of if "+" in state for piece in state.split("+")}
    usual = {
        cell for state, own in seeds_of.items() if not _reads_as_summary(state, seeds_of) for cell in own
    }

    def is_summary(state: str) -> bool:
        if state in mixed or not _reads_as_summary(state, seeds_of):
            return False
        if not usual:
            return _word(state) not in _AMBIGUOUS
        shared = len(seeds_of[state] & usual)
        return not shared if _word(state) in _AMBIGUOUS else shared < min(len(usual), 2)

    summaries = set(filter(is_summary, seeds_of))
    found = {}
    for row, (state, cell) in enumerate(zip(states, seeds, strict=True)):
        if state in summaries:
            found[row] = state
        elif words := [each for each in ([cell] if state else table.rows[row]) if _word(each) in _SUMMARIES]:
            found[row] = words[0]
    if not found or len(found) == len(table):
        return table
    places = first_few(
        (f"{table.unit} {table.lines[row]} ({quote(word)})" for row, word in found.items()), most=8
    )
    note(
        f"{table.source}: left out as a total or other summary, and no run: {places}; rename it if it is one"
    )
    return table.take(row for row in range(len(table)) if row not in found)


def _reads_as_summary(state: str, states: dict[str, set[str]]) -> bool:
    """Whether a cell reads as a summary: `Total`, or a spreadsheet's subtotal such as `cola Total`."""
    first, _, last = state.rpartition(" ")
    return _word(state) in _SUMMARIES | _AMBIGUOUS or (
        bool(first) and first in states and _word(last) in _SUMMARIES
    )


def _word(cell: str) -> str:
    return fold(cell).strip(":.")
