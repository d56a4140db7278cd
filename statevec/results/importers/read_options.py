"""The keys of `--read` that list names."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.tables.table import Table

PROBES = "probes"
"""Lists the columns of a wide table that are its probes."""
IGNORE = "ignore"
"""Lists the settings in which runs or logs may differ."""


def listed(read: Mapping[str, object], key: str) -> list[str]:
    """The names under a key, which are given as a list or joined by commas."""
    given = read.get(key, ())
    names = given if isinstance(given, list | tuple | set) else str(given).split(",")
    return [str(name).strip() for name in names]


def columns_named(table: Table, names: Sequence[str], key: str) -> list[str]:
    """The columns that `--read KEY=` lists, each by its name or by a pattern such as `train_*`."""
    chosen: set[str] = set()
    for name in names:
        found = [own] if (own := table.find(name)) else [c for c in table.header if fnmatchcase(c, name)]
        if not found:
            raise InputError(
                f"--read {key}: {quote(name)} is no {'file, and no ' * (key != PROBES)}column of "
                f"{table.source}, whose columns are {listing(table.header)}"
            )
        chosen.update(found)
    return [column for column in table.header if column in chosen]
