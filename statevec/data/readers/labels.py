"""A column of labels: whether it holds classes or numbers, and one spelling for each class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from statevec.common.corpus import MAX_CLASSES
from statevec.common.errors import InputError
from statevec.common.notes import first_few, quote
from statevec.data.tables.numbers import decimal_mark, is_missing, is_numeric
from statevec.data.tables.table import fold

LABEL_NAMES = ("label", "labels", "class", "target", "gold_label")
# A rating scale has fewer steps than this. More whole numbers may be either ids of classes or scores.
FEW_CLASSES = 20

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])000")
_WHOLE = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_EXPONENT = re.compile(r"[+-]?\d(\.\d+)?e\+0\d")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_FRACTION = re.compile(r"(-?\d+)[.,](\d+)")
_NAMES_OF_CLASSES = re.compile(r"class|category|intent|topic")
_NAMES_OF_NUMBERS = re.compile(r"score|rating|similarity|price|count")


class UnsureOfTask(InputError):
    """The labels could be classes or quantities."""


def class_name(cell: str) -> str:
    """A label in its one spelling: without case and stray spaces, and with `1.0` as `1`."""
    name = " ".join(unicodedata.normalize("NFKC", cell).casefold().replace("\N{MINUS SIGN}", "-").split())
    if whole := _WHOLE.fullmatch(name):
        return whole[1]
    if _EXPONENT.fullmatch(name) and float(name).is_integer():  # As NumPy saves whole numbers.
        return str(int(float(name)))
    return name.replace(",", ".") if _FRACTION.fullmatch(name) else name


def column_classes(cells: Iterable[str]) -> dict[str, str]:
    """The `class_name` of each cell, where `1,000` and `1.000` are 1 only under the column's decimal mark."""
    names = {cell: class_name(cell) for cell in sorted(set(cells))}
    if doubtful := [found for cell in names if (found := _THOUSANDS.fullmatch(cell))]:
        mark = decimal_mark(names, continental=False) or "."
        names |= {found[0]: names[found[0]] + "000" for found in doubtful if found[1] != mark}
    return names


def absent_labels(cells: Iterable[str]) -> set[str]:
    """The cells that give no label. `NA` or `#DIV/0!` is one among numbers, and a name among names."""
    distinct = set(cells)
    blank = {cell for cell in distinct if is_missing(cell) or _SPREADSHEET_ERROR.fullmatch(cell)}
    others = distinct - blank
    return blank if len(others) > 1 and all(map(is_numeric, others)) else blank & {""}


def holds_numbers(source: str, column: str, cells: Sequence[str]) -> bool:
    """Whether the labels are quantities. A few stray words among many numbers do not make classes of them."""
    names = set(column_classes(cells).values())
    numeric = {name for name in names if is_numeric(name)}
    if len(numeric) <= max(2, len(names) / 2):
        return False
    if not all(_WHOLE.fullmatch(name) for name in numeric):
        return True
    numbered = any(numeric == set(map(str, range(first, first + len(numeric)))) for first in (0, 1))
    if (
        len(names) <= FEW_CLASSES
        or _NAMES_OF_CLASSES.search(fold(column))
        or (numbered and "label" in fold(column))
    ):
        return False
    if _NAMES_OF_NUMBERS.search(fold(column)):
        return True
    raise UnsureOfTask(
        f"{source}: the {len(names):,} whole numbers in {quote(column)} could be classes or quantities; "
        "set `task` to classification or regression"
    )


def refuse_quantities(classes: Iterable[str | None]) -> None:
    """Refuse a probe whose classes are plainly measurements."""
    names = set(filter(None, classes))
    if len(names) > FEW_CLASSES and sum(bool(_FRACTION.fullmatch(name)) for name in names) > len(names) / 2:
        raise InputError(
            f"its labels are {len(names):,} different quantities, and a probe predicts classes; put them "
            "into bins, or set `kind: sentence` to take each for a class"
        )


def class_names(source: str, column: str, cells: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The class of each cell, and a note on the spellings that became one."""
    names = column_classes(cells)
    spellings = defaultdict(list)
    for cell, name in names.items():
        spellings[name].append(cell)
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"{source}: {quote(column)} has {len(spellings):,} different labels, past the limit of "
            f"{MAX_CLASSES:,} classes; check `label`, or for a dataset of quantities set `task: regression`"
        )
    merged = [" = ".join(map(quote, cells[:4])) for cells in spellings.values() if len(cells) > 1]
    note = f"{source}: spellings in {quote(column)} that were read as one label: {first_few(merged, most=3)}"
    return names, [note] if merged else []
