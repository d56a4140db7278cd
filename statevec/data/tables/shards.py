"""Several files as one table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from statevec.common.notes import listing
from statevec.common.packed import mapped, stored
from statevec.common.progress import with_progress
from statevec.data.tables.records import Header
from statevec.data.tables.table import Table, check_row_count, fold


def join_tables(source: str, tables: Iterable[Table]) -> Table:
    """The rows of one or more tables in turn, with columns matched by name. One is open at a time."""
    header, lines, files = Header(), list[int](), list[tuple[str, str]]()
    outlines: list[Table] = []

    def each_row() -> Iterator[list[str]]:
        for table in tables:
            outlines.append(replace(table, rows=(), lines=()))
            lines.extend(table.lines)
            files.extend([(table.source, table.unit)] * len(table))
            check_row_count(source, len(lines))
            for row in table.rows:
                yield header.row(dict(zip(table.header, row, strict=True)))

    rows = stored(with_progress(each_row(), "Reading files"))
    if len(rows[0]) < len(header.names):
        rows = mapped(rows, header.padded)
    notes = [note for table in outlines for note in table.notes]
    for table in outlines:
        own = set(map(fold, table.header))
        if lacking := [name for name in header.names if fold(name) not in own]:
            notes.append(
                f"{table.source}: it lacks {listing(lacking, 5)}, which other files of {source} have"
            )
    return replace(
        outlines[0],
        source=source,
        header=tuple(header.names),
        rows=rows,
        lines=lines,
        files=files,
        notes=tuple(notes),
    )
