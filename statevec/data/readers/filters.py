"""The rows that `where` keeps, and the slice that each belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from sys import intern

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.readers.conditions import condition_columns, evaluate
from statevec.data.readers.fields import column_of, field_values
from statevec.data.readers.labels import class_name, column_classes
from statevec.data.tables.table import Table
from statevec.study.sources import MAX_SLICES, Source

NO_VALUE = "unnamed"
"""The slice of the rows whose cell is empty."""
# What states and options write between names.
_RESERVED = re.compile(r"[+:@,=\x00-\x1f\x7f-\x9f]| (?=then\b)")
_LONGEST_NAME = 80


def choosing_columns(table: Table, source: Source) -> list[str]:
    """The columns that `where` and `slices` read."""
    where = source.where
    fields = condition_columns(where, table) if isinstance(where, str) else list(where)
    fields += [source.slices] if isinstance(source.slices, str) else []
    return [column for field in fields if (column := column_of(table, field))]


def filtered(
    tables: Mapping[str, Table], where: str | Mapping[str, str | list[str]]
) -> tuple[Mapping[str, Table], list[str]]:
    """The tables with the rows that `where` keeps, and a note on rows that it could not judge."""
    source = next(iter(tables.values())).source
    if isinstance(where, str):
        met = evaluate(where, list(tables.values()))
        if not any(met):
            raise InputError(f"{source}: no row meets `where`; correct it")
        unknown = met.count(None)
        note = f"{source}: left out {unknown:,} of {len(met):,} rows, which lack a value that `where` needs"
        return _kept(tables, met), [f"{note} (`or COLUMN is null` keeps them)"] if unknown else []
    for field, values in where.items():
        cells = [cell for table in tables.values() for cell in field_values(table, field, "where")]
        names = column_classes(cells)
        listed = [values] if isinstance(values, str) else values
        others = column_classes([*names, *listed]) if set(listed) - names.keys() else names
        wanted = {names.get(value) or others[value]: value for value in listed}
        if (absent := sorted(wanted.keys() - names.values())) or not wanted:
            raise InputError(
                f"{source}: no row has {quote(wanted[absent[0]] if absent else '[]')} in {quote(field)}; "
                f"correct `where` to some of {listing(sorted(names), 30)}"
            )
        tables = _kept(tables, (names[cell] in wanted for cell in cells))
    return tables, []


def slices_by_value(tables: Mapping[str, Table], field: str) -> dict[str, dict[int, str]]:
    """For each table, the slice of each row, by the row's number. Values are compared as labels are."""
    counts, seen = Counter[str](), set[str]()
    cells: dict[str, list[str]] = {name: [] for name in tables}
    for name, table in tables.items():
        for cell in field_values(table, field, "slices"):
            if cell not in counts:
                seen.add(class_name(cell))
            counts[cell] += 1
            cells[name].append(intern(cell))
            if len(seen) > MAX_SLICES:
                raise InputError(
                    f"{table.source}: {quote(field)} has more than the limit of {MAX_SLICES} different "
                    "values for `slices`; name another column, keep some of them with `where`, or write "
                    "`slices: {clusters: 12}` to slice by topic"
                )
    classes = column_classes(counts)
    spellings: dict[str, dict[str, int]] = defaultdict(dict)
    for cell, count in counts.items():
        spellings[classes[cell]][cell] = count
    ordered = sorted(spellings)
    commonest = (min(spellings[value].items(), key=lambda each: (-each[1], each[0]))[0] for value in ordered)
    names = dict(zip(ordered, slice_names(commonest), strict=True))
    return {
        name: dict(
            zip(table.row_numbers or range(len(table)), (names[classes[c]] for c in cells[name]), strict=True)
        )
        for name, table in tables.items()
    }


def slice_names(values: Iterable[str]) -> list[str]:
    """A name for each value that can stand in a state, and that differs from the others in any case."""
    names: dict[str, str] = {}
    for value in values:
        name = plain = _RESERVED.sub("_", " ".join(value.split()))[:_LONGEST_NAME].strip() or NO_VALUE
        number = 1
        while name.casefold() in names:
            name = f"{plain}-{(number := number + 1)}"
        names[name.casefold()] = name
    return list(names.values())


def _kept(tables: Mapping[str, Table], marks: Iterable[bool | None]) -> Mapping[str, Table]:
    """`marks` has a value for each row of all the tables. A table with no row left is left out."""
    rest = iter(marks)
    kept = {
        name: [row for row, mark in enumerate(islice(rest, len(t))) if mark] for name, t in tables.items()
    }
    return {name: tables[name].take(rows) for name, rows in kept.items() if rows}
