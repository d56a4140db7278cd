"""Long sequences of rows or examples, which stay in memory while small and spill to a temporary file.

A million conversations would take many gigabytes as Python objects. Here each costs a few dozen bytes, and
is made again when it is asked for. The functions take plain lists too.

The file is read, and is not memory-mapped Arrow, whose pages would count as the process's memory.
"""

import os
import tempfile
import weakref
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, islice
from operator import eq
from typing import IO, Any, TypeVar, overload

from pydantic import TypeAdapter
from pydantic_core import to_json

from statevec.common.errors import StatevecError
from statevec.common.progress import with_progress
from statevec.common.row_locations import RowLocations

T = TypeVar("T")
R = TypeVar("R")

MEMORY_BYTES = 64 * 2**20
"""About how much of one sequence is held as Python objects."""
_OBJECT_BYTES = 300
_MEASURE_EVERY = 16
_WRITE_EVERY = 64


class _Store:
    """The items themselves: the first as they are, and the rest as JSON in a file that has no name."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.held: list[Any] = []
        self.types: list[type] = []
        self.offsets = array("q", [0])
        self.computed: dict[Callable[[Any], Any], list[Any]] = {}
        size = 0
        for item in (rest := iter(items)):
            if len(self.held) % _MEASURE_EVERY == 0:
                size += _MEASURE_EVERY * (len(to_json(item)) + _OBJECT_BYTES)
            self.held.append(item)
            if size > MEMORY_BYTES:
                self._spill(rest)

    def __len__(self) -> int:
        return len(self.held) + len(self.types)

    def get(self, index: int) -> Any:
        if (spilt := index - len(self.held)) < 0:
            return self.held[index]
        start, end = self.offsets[spilt], self.offsets[spilt + 1]
        return _reader(self.types[spilt])(os.pread(self.file.fileno(), end - start, start))

    def type_of(self, index: int) -> type:
        return type(self.held[index]) if index < len(self.held) else self.types[index - len(self.held)]

    def _spill(self, items: Iterator[Any]) -> None:
        self.file: IO[bytes] = _on_disk(tempfile.TemporaryFile)
        weakref.finalize(self, self.file.close)
        while batch := list(islice(items, _WRITE_EVERY)):
            records = list(map(to_json, batch))
            _on_disk(self.file.write, b"".join(records))
            self.offsets.extend(accumulate(map(len, records), initial=self.offsets.pop()))
            self.types.extend(map(type, batch))
        _on_disk(self.file.flush)


def _on_disk(action: Callable[..., R], *arguments: Any) -> R:
    try:
        return action(*arguments)
    except OSError as error:
        raise StatevecError(
            f"rows cannot be kept in {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with more room"
        ) from None


@cache
def _reader(kind: type) -> Callable[[bytes], Any]:
    return TypeAdapter(kind).validator.validate_json


class Packed(Sequence[T]):
    """Some of a store's items. It equals a list of the same items, and is sent to a worker as one."""

    def __init__(
        self, store: _Store, indices: Sequence[int], places: RowLocations | None, rows: Sequence[int]
    ):
        self._store, self._indices = store, indices
        self._places, self._rows = places, rows
        """Item `i` was made from row `rows[i]` of those that `places` describes."""

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Packed[T]": ...
    def __getitem__(self, index: int | slice) -> "T | Packed[T]":
        if isinstance(index, slice):
            return Packed(self._store, self._indices[index], self._places, self._rows[index])
        return self._store.get(self._indices[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._store.get if self._store.types else self._store.held.__getitem__, self._indices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Packed) and len(self) == len(other) and all(map(eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"Packed({list(self[:3])}, {len(self):,} in all)"


def stored(items: Iterable[T]) -> Sequence[T]:
    """The items, which are texts, lists of texts, or dataclasses whose fields have plain types."""
    store = _Store(items)
    return Packed(store, range(len(store)), None, ())


def pack(examples: Iterable[tuple[int, T]], places: RowLocations) -> Sequence[T]:
    """Examples that remember their file and line. Each comes with the number of its row in `places`."""
    rows = array("q")

    def items() -> Iterator[T]:
        for row, example in examples:
            rows.append(row)
            yield example

    store = _Store(with_progress(items(), "Making examples"))
    return Packed(store, range(len(store)), places, rows)


def subset(items: Sequence[T], chosen: Iterable[int]) -> Sequence[T]:
    """The items at these positions, in this order, without a copy of them."""
    if not isinstance(items, Packed):
        return [items[index] for index in chosen]
    positions = array("q", chosen)
    indices = array("q", map(items._indices.__getitem__, positions))
    rows = array("q", map(items._rows.__getitem__, positions) if items._places else ())
    return Packed(items._store, indices, items._places, rows)


def mapped(items: Sequence[T], change: Callable[[T], R]) -> Sequence[R]:
    """What `change` makes of each item, with that item's file and line."""
    if not isinstance(items, Packed):
        return list(map(change, items))
    store = _Store(map(change, with_progress(items, "Converting")))
    return Packed(store, range(len(store)), items._places, items._rows)


def computed(items: Sequence[T], measure: Callable[[T], R], doing: str) -> list[R]:
    """A small value for each item, which is worked out once for a sequence and all its subsets."""
    if not isinstance(items, Packed):
        return list(map(measure, items))
    store = items._store
    known = store.computed.setdefault(measure, [...] * len(store))
    for index in with_progress([index for index in items._indices if known[index] is ...], doing):
        known[index] = measure(store.get(index))
    return [known[index] for index in items._indices]


def types_in(items: Sequence[Any]) -> set[type]:
    """The types of the items, without reading any."""
    return set(map(items._store.type_of, items._indices) if isinstance(items, Packed) else map(type, items))


def row_numbers(examples: Sequence[Any]) -> list[int]:
    """For each example that was made from a table, the number from 0 of its row in the whole file."""
    assert isinstance(examples, Packed) and examples._places
    numbers = examples._places.numbers
    return [numbers[row] for row in examples._rows] if numbers else list(examples._rows)


def places_of(examples: Sequence[Any], chosen: Collection[int]) -> str:
    """Where the examples at these positions were read, or else the positions, counted from 1."""
    if isinstance(examples, Packed) and examples._places:
        return examples._places.of([examples._rows[index] for index in chosen])
    return RowLocations("", "example", range(1, len(examples) + 1)).within(chosen)
