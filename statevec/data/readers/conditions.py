"""A condition on rows, such as `quality > 3 and meta.lang != 'de'`, which polars evaluates as SQL."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.data.readers.fields import column_of, field_values
from statevec.data.tables.numbers import is_missing, is_numeric
from statevec.data.tables.records import json_cell
from statevec.data.tables.table import Table

_NAME = r'(?:[^\W\d]\w*|"[^"]+")'
# Comments, semicolons and the rarer ways to quote are no tokens, so polars finds no words but these.
_TOKEN = re.compile(
    rf"""\s*(?:(?P<name>{_NAME}(?:\.{_NAME})*)(?!['"\w])|(?P<other>'(?:[^'\\]|''|\\[^'])*'(?!')"""
    r"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)|(?!--|/\*)[-+*/%<>=!~|^@:]|[(),]))"
)
_OPENS_A_QUERY = {"from", "with", "table", "values"}
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "like", "between", "true", "false", "case", "as", "end"}
_COMPARES_OR_PARTS = re.compile(r"(?P<compares>[<>=]+)|->+|[(),]|\b(?:and|or|xor|when|then|else|end)\b")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,37}")
_MOST_TOKENS = 2_000


def condition_columns(condition: str, table: Table) -> list[str]:
    """The columns that a condition reads."""
    return [column for _, field in _pieces(condition, table) if field and (column := column_of(table, field))]


def evaluate(condition: str, tables: Sequence[Table]) -> list[bool | None]:
    """Whether each row of these tables meets the condition. None where an empty cell leaves that open."""
    import polars as pl

    pieces = list(_pieces(condition, tables[0]))
    _refuse_queries(text for text, _ in pieces)
    _refuse_chains(text for text, _ in pieces)
    fields = list(dict.fromkeys(field for _, field in pieces if field))
    if not fields:
        raise InputError(f"`where` names none of the columns {listing(tables[0].header)}; correct it")
    frame = pl.DataFrame({field: _typed(tables, field) for field in fields})
    _refuse_lengths_of_lists(pieces, frame)
    try:
        # Without the brackets, a word after a forgotten `and` would be taken for the result's name.
        expression = pl.sql_expr(f"({''.join(text for text, _ in pieces)})")
        for name in set(expression.meta.root_names()).difference(fields):
            tables[0].require(name, "correct `where`, in which a text has single quotes")
        met = frame.select(expression).to_series()
    except pl.exceptions.PolarsError as error:
        holds = ", ".join(
            f"{quote(name)} holds {_HOLDS.get(str(kind), 'numbers')}" for name, kind in frame.schema.items()
        )
        raise InputError(f"`where` cannot be evaluated ({str(error).splitlines()[0]}); {holds}") from None
    if met.dtype != pl.Boolean or len(met) != len(frame):
        raise InputError("`where` must be true or false of each row, as `quality > 3` is")
    return met.to_list()


_HOLDS = {"String": "texts", "Boolean": "true or false"}


def _pieces(condition: str, table: Table) -> Iterator[tuple[str, str | None]]:
    """Each token as polars is to read it, with the column or field that it names, if any."""
    tokens: list[re.Match[str]] = []
    position, text = 0, condition.strip()
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None or len(tokens) == _MOST_TOKENS:
            raise InputError(f"`where` cannot be read from {quote(text[position:].strip())} on; correct it")
        tokens.append(token)
        position = token.end()
    for number, token in enumerate(tokens):
        name = token["name"] or ""
        is_type = number > 0 and tokens[number - 1][0].strip().casefold() in ("as", ":")
        is_call = text[token.end() :].lstrip().startswith("(")
        field = "" if is_type or is_call or name.casefold() in _KEYWORDS else name.replace('"', "")
        yield (f' "{field}"', field) if field and column_of(table, field) else (token[0], None)


def _refuse_queries(tokens: Iterable[str]) -> None:
    """Only a query inside a condition can read a file. Names of columns are in quotes by now."""
    for before, word in pairwise(["(", *(token.strip().casefold() for token in tokens)]):
        opens = word == "select" or (before == "(" and word in _OPENS_A_QUERY)
        if opens or (word == "(" and "read_" in before):
            raise InputError("`where` is a condition on one row, and may hold no query; remove it")


def _refuse_chains(tokens: Iterable[str]) -> None:
    """SQL reads `1 < x < 3` as `(1 < x) < 3`, which is true of every row."""
    bare = "".join(" " if token.endswith(("'", '"')) else token for token in tokens).casefold()
    has_compared = [False]  # For each bracket that is open.
    for sign in _COMPARES_OR_PARTS.finditer(bare):
        if sign[0] == "(":
            has_compared.append(False)
        elif sign[0] == ")":
            has_compared = has_compared[:-1] or [False]
        elif sign["compares"] and has_compared[-1]:
            raise InputError("`where` needs `and` or `or` between two comparisons, as in `1 < x and x < 3`")
        else:
            has_compared[-1] = bool(sign["compares"])


def _refuse_lengths_of_lists(pieces: Sequence[tuple[str, str | None]], frame: Any) -> None:
    """A list is compared as its JSON text, so `length(messages) > 2` would be true of every row."""
    for (function, _), (_, field) in zip(pieces, pieces[2:], strict=False):
        if field and function.strip().casefold() == "length":
            cells = frame[field].drop_nulls()
            if len(cells) and all(isinstance(json_cell(str(cell)), list) for cell in cells):
                raise InputError(
                    f"{quote(field)} holds lists, whose entries `where` cannot count; add a column with "
                    "their number, or write `char_length` for their characters"
                )


def _typed(tables: Sequence[Table], field: str) -> Any:
    """A field's values: numbers, or true and false, if all are such, and else texts. Empty ones are null."""
    import polars as pl

    parts = [list(field_values(table, field, "where")) for table in tables]
    given = {cell for cells in parts for cell in cells if not is_missing(cell)}
    if given and all(cell.casefold() in ("true", "false") for cell in given):
        truths = {cell: cell.casefold() == "true" for cell in given}
        return pl.Series([truths.get(cell) for cells in parts for cell in cells], dtype=pl.Boolean)
    whole = {cell: int(cell) for cell in given if _WHOLE.fullmatch(cell)}
    if given and len(whole) == len(given):
        # As floats, long ids that lie near each other would be equal.
        kind = pl.Int64 if max(map(abs, whole.values())) < 2**53 else pl.Int128
        return pl.Series([whole.get(cell) for cells in parts for cell in cells], dtype=kind)
    if not given or not all(is_numeric(cell) and not re.match(r"0\d", cell) for cell in given):
        return pl.Series([cell or None for cells in parts for cell in cells], dtype=pl.String)
    if len({float(cell) for cell in whole}) < len(whole):
        raise InputError(
            f"{quote(field)} mixes other numbers with whole ones that are too long to compare as fractions; "
            "write them all as whole numbers"
        )
    numbers: list[float | None] = []
    for table, cells in zip(tables, parts, strict=True):
        own = table if table.find(field) else replace(table, header=(field,), rows=[[c] for c in cells])
        numbers += own.numbers(field, missing=True)
    are_whole = all(number is None or (number.is_integer() and abs(number) < 2**53) for number in numbers)
    return pl.Series(numbers, dtype=pl.Float64).cast(pl.Int64 if are_whole else pl.Float64)
