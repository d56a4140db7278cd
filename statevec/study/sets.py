"""Sets of datasets, and how they are written: `cola+sst2`, or `none` for the initial state."""

from collections.abc import Iterable

from statevec.errors import InputError
from statevec.study.states import AVERAGE, NONE, check_dataset_name

DatasetSet = frozenset[str]

__all__ = ["AVERAGE", "NONE", "DatasetSet", "check_dataset_name", "format_set", "parse_set"]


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
