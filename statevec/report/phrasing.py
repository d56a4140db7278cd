"""Numbers and names as a reader wants them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import get_args

from statevec.analysis.bounds import is_lopsided
from statevec.analysis.findings import NEGLIGIBLE, Row
from statevec.analysis.overlap import Spoilt

MINUS = "\N{MINUS SIGN}"


def decimals(values: Iterable[float], steps: int = 20) -> int:
    """Enough decimals to cut the largest value into at least `steps` steps."""
    largest = max((abs(value) for value in values), default=0)
    return min(max(math.ceil(-math.log10(largest / steps)), int(largest < 200)), 8) if largest else 1


def number(value: float, digits: int, signed: bool = False) -> str:
    if not round(value, digits):
        return f"{0:.{digits}f}"
    return f"{value:{'+' if signed else ''},.{digits}f}".replace("-", MINUS)


def digits_of(row: Row) -> int:
    """Enough that neither end of an interval seems to touch zero, or the estimate, unless it does."""
    estimate, ends = row["estimate"], [end for end in (row["ci_low"], row["ci_high"]) if end is not None]
    digits = decimals(value for value in (estimate, *ends) if abs(value) > NEGLIGIBLE)
    apart = [(end, other) for end in ends for other in (0, estimate) if abs(end - other) > NEGLIGIBLE]
    for more in range(digits, digits + 3):
        if all(round(end, more) != round(other, more) for end, other in apart):
            return more
    return digits + 3


def interval(row: Row, sign: int = 1, signed: bool = True) -> str:
    if row["ci_low"] is None:
        return f"no interval: {row['note']}"
    low, high = sorted((sign * row["ci_low"], sign * row["ci_high"]))
    return f"{number(low, digits_of(row), signed)} to {number(high, digits_of(row), signed)}"


def margin(row: Row) -> str:
    """As ` ±0.6`, or both ends if lopsided, to follow an estimate. Empty where there is no interval."""
    if row["ci_low"] is None:
        return ""
    if is_lopsided(row):
        return f" ({interval(row)})"
    return f" ±{number((row['ci_high'] - row['ci_low']) / 2, digits_of(row))}"


def with_interval(row: Row) -> str:
    """As `+3.1 points (+2.5 to +3.7)`."""
    return f"{with_unit(number(row['estimate'], digits_of(row), signed=True), row['unit'])} ({interval(row)})"


def probability(value: float) -> str:
    """Two digits, or as many as keep 0.0496 from reading as the 0.05 that it is below."""
    texts = (f"{value:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if float(text) == value or float(text) not in (0.05, 0.01, 0.001))


def percent(share: float) -> str:
    """A share to two digits, as `17%` or `0.54%`."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def firmness(row: Row) -> str:
    """`not firm` for a star that rests on the shared variance's full weight, and otherwise nothing."""
    return "not firm" * (row.get("firm") is False)


def curve_remark(row: Row) -> str:
    """What a cell says of its place on a curve of amounts, if it has one."""
    return "curve undecided" if row.get("curve") == "undecided" else row.get("curve") or ""


def overlap_remarks(row: Row, digits: int) -> list[str]:
    """What a cell says where training rows hold some of its probe's test items."""
    remarks = [row["note"]] if row.get("note") in get_args(Spoilt) else []
    if row.get("left_out") and row.get("estimate_with_overlap") is not None:
        remarks.append(f"{row['estimate_with_overlap']:+z.{digits}f} with overlap")
    return remarks


def persistence(row: Row) -> tuple[str, str]:
    """A persistent effect's direction and the references that show it, as `up` and `4 of 5`."""
    references = row["references"]
    return "up" if row["sign"] == "+" else "down", f"{round(row['share'] * references)} of {references}"


def with_unit(amount: str, unit: str | None) -> str:
    return f"{amount} {unit}" if unit else amount


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def one_line(text: str) -> str:
    """Without line breaks, and without the characters that XML forbids."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+", " ", text)
