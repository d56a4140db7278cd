"""Sets of datasets, and how they are written: `cola+sst2`, or `none` for the initial state."""

from collections.abc import Iterable

from statevec.errors import InputError

DatasetSet = frozenset[str]

NONE = "none"
AVERAGE = "average"


def parse_set(text: str) -> DatasetSet:
    """Read `a+b`, in any order and with any spaces around the names."""
    names = [name.strip() for name in text.split("+")]
    if [name.lower() for name in names] == [NONE]:
        return frozenset()
    for name in names:
        check_dataset_name(name, f"in the set {text!r}, ")
    if len(set(names)) < len(names):
        raise InputError(f"the set {text!r} names a dataset twice; a set has no repeats")
    return frozenset(names)


def format_set(datasets: Iterable[str], order: Iterable[str] = ()) -> str:
    """Write a set with its names in `order`, the study's own; any others follow alphabetically."""
    rank = {name: index for index, name in enumerate(order)}
    return "+".join(sorted(datasets, key=lambda name: (rank.get(name, len(rank)), name))) or NONE


def check_dataset_name(name: str, context: str = "") -> None:
    if not name or name != name.strip():
        raise InputError(f"{context}a dataset's name is empty, or begins or ends with a space")
    if name.lower() in (NONE, AVERAGE):
        raise InputError(f"{context}a dataset may not be called {name!r}; choose another name")
    if "+" in name or ":" in name:
        raise InputError(f"{context}the dataset name {name!r} has '+' or ':' in it; choose another name")
