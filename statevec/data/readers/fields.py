"""A column, or a key of the objects in a column, as `meta.lang` is."""

from collections.abc import Iterator

from statevec.common.errors import InputError
from statevec.common.notes import quote
from statevec.data.tables.records import cell_text, json_cell
from statevec.data.tables.table import Table


def column_of(table: Table, field: str) -> str | None:
    """The column that is the field, or that holds it."""
    return table.find(field, field.partition(".")[0])


def field_values(table: Table, field: str, key: str) -> Iterator[str]:
    """Each row's value, which is empty where it has none. `key` is the study's key that names the field."""
    column = table.require(column_of(table, field) or field, f"correct `{key}`")
    if table.find(field):
        yield from (cell.strip() for (cell,) in table.cells(column))
        return
    is_found = False
    for (cell,) in table.cells(column):
        value = json_cell(cell)
        for name in field.split(".")[1:]:
            value = value.get(name) if isinstance(value, dict) else None
        is_found |= value is not None
        yield cell_text(value).strip()
    if not is_found:
        raise InputError(f"{table.source}: no row has a value for {quote(field)}; correct `{key}`")
