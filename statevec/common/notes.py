"""Notes for the user, and how any message shows the user's own text.

What an analysis says beside its table is a warning in Python, and a line on standard error in a command.
"""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice


class AnalysisNote(UserWarning):
    """Something that a reader of the table should know."""


def note(text: str) -> None:
    warnings.warn(text, AnalysisNote, stacklevel=2)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Gather the notes of a block, each once. The list is filled when the block ends."""
    notes: list[str] = []
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AnalysisNote)
            yield notes
    finally:
        notes.extend(dict.fromkeys(str(w.message) for w in caught if w.category is AnalysisNote))
        for other in (w for w in caught if w.category is not AnalysisNote):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)


def first_few(names: Iterable[str], total: int | None = None, most: int = 20, separator: str = ", ") -> str:
    """The first few names, and how many more there are. With `total`, the rest are never drawn."""
    if total is None:
        names = list(names)
        total = len(names)
    shown = list(islice(names, most))
    gap = "\n... " if separator == "\n" else " "
    return separator.join(shown) + (f"{gap}and {total - len(shown):,} more" if total > len(shown) else "")


def quote(value: str) -> str:
    """A user's value as a message shows it: short, and with control characters escaped."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listing(values: Iterable[str], limit: int = 12) -> str:
    """The first few of a user's values, each quoted."""
    return first_few(map(quote, values), most=limit)


def remark_notes(where: str, remarks: Mapping[str, int], total: int) -> list[str]:
    """A note for each way in which some of `total` examples are not read as they were written."""
    return [f"{where}: in {count:,} of {total:,} examples, {what}" for what, count in sorted(remarks.items())]


def visible(text: str) -> str:
    """Text that cannot move a cursor, break a line or turn the direction of writing."""
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    directing = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
    kind = unicodedata.category(character)
    return kind in ("Cc", "Zl", "Zp") or unicodedata.bidirectional(character) in directing
