"""Reads a user's table of scores, long or wide, into the form that a results folder gives."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import expanduser, isfile
from pathlib import Path
from typing import TypeVar

import polars as pl
from pydantic import ValidationError

from statevec.common.errors import InputError
from statevec.common.metrics import Metric
from statevec.common.notes import first_few, note, quote
from statevec.data.tables.directions import metric_in_header
from statevec.data.tables.numbers import is_missing, is_numeric
from statevec.data.tables.read import read_table
from statevec.data.tables.table import Table, fold
from statevec.results.failed_runs import RUN, runs_without_finite_scores
from statevec.results.importers import shares, trackers
from statevec.results.importers.item_files import COLUMN as ITEMS_AT
from statevec.results.importers.item_files import TableItems, read_items
from statevec.results.importers.notation import KEY as NOTATION
from statevec.results.importers.notation import notation_setting
from statevec.results.importers.read_options import IGNORE, PROBES, columns_named, listed
from statevec.results.importers.row_labels import DEFAULTS, as_text, column_labels, seed_labels, state_labels
from statevec.results.importers.totals import without_totals
from statevec.results.importers.units import Directions, assumed_higher, table_metrics, with_directions
from statevec.results.store.results import SCORES, RunProblem
from statevec.study.sources import Layout
from statevec.study.states import NONE

T = TypeVar("T")

_KEY = ("model", "variant", "datasets", "seed", "step", "probe", "layer", "metric")
_COLUMNS = (*_KEY, "score", "unit", "better")
DIRECTIONS = ("lower", "higher")
"""The keys of `--read` that list probes or metrics."""
_OWN_KEYS = (NOTATION, shares.KEY, PROBES, IGNORE, *_COLUMNS, *DIRECTIONS)
_NOT_FINITE = re.compile(r"[+-]?(inf|infinity|∞|nan)", re.IGNORECASE)
_OTHER_NAMES = {"datasets": ("dataset",), "seed": ("seeds",), "model": ("models",), "score": ("value",)}
_RUN_LABELS = ("datasets", "dataset", "seed", "model", "variant")


@dataclass(frozen=True)
class StateTable:
    """A table's scores, in the columns that `Results.scores` has, with its datasets and metrics."""

    scores: pl.DataFrame
    datasets: tuple[str, ...]
    metrics: dict[str, Metric]
    assumed_higher: frozenset[tuple[str, str]]
    items: TableItems | None
    problems: tuple[RunProblem, ...]


def read_state_table(
    source: Path | pl.DataFrame, read: Mapping[str, object], metric: str | None = None
) -> StateTable:
    """Read a file or a frame. `metric` names the scores' metric, for a table known not to say so itself."""
    folder = source.parent if isinstance(source, Path) else Path()

    def states(table: Table) -> StateTable:
        table = trackers.with_plain_names(_with_our_names(table, read), _RUN_LABELS)
        with_states = _from_shares(table, read)
        if with_states is None:
            return _state_table(table, metric, notation_setting(read), read, folder)
        return _state_table(with_states, metric, True, read, folder)

    return states(_of_frame(source)) if isinstance(source, pl.DataFrame) else read_with(source, read, states)


def _of_frame(frame: pl.DataFrame) -> Table:
    rows = [["" if value is None else str(value) for value in row] for row in frame.iter_rows()]
    return Table("the frame", tuple(frame.columns), rows, range(len(rows)), "row", decimal=".")


def _with_our_names(table: Table, read: Mapping[str, object]) -> Table:
    """The table with the columns that `--read` maps, as in `datasets=data_name`, under our names."""
    ours: dict[str, str] = {}
    for name in (name for name in _COLUMNS if name in read):
        column = table.require(str(read[name]), f"correct --read {name}={read[name]}")
        if ours.setdefault(column, name) != name:
            raise InputError(f"--read makes {quote(column)} both `{ours[column]}` and `{name}`; keep one")
    displaced = {column: f"{column} (as named)" for column in table.header if fold(column) in ours.values()}
    return replace(table, header=tuple((displaced | ours).get(column, column) for column in table.header))


def _directions(read: Mapping[str, object]) -> Directions:
    """What `--read lower=` and `--read higher=` list."""
    given = {}
    for direction in DIRECTIONS:
        names = read.get(direction, ())
        given[direction] = [
            str(name) for name in (names if isinstance(names, list | tuple | set) else [names])
        ]
    if both := set(map(fold, given["lower"])) & set(map(fold, given["higher"])):
        raise InputError(
            f"--read says of {quote(min(both))} that lower is better and that higher is; keep one"
        )
    return given


def _from_shares(table: Table, read: Mapping[str, object]) -> Table | None:
    """The table with a `datasets` column made of its shares, or None if it is no table of shares."""
    given = read.get(shares.KEY)
    if given is None:
        columns = [] if table.find("datasets", *_OTHER_NAMES["datasets"]) else shares.share_columns(table)
        if not columns:
            return None
        note(
            f"{table.source} has no column `datasets`, so the columns that add up were taken as shares; if "
            f"they are not, give --read datasets=COLUMN or --read {shares.KEY}=COLUMN,COLUMN"
        )
        return shares.with_own_shares(table, columns)
    if isinstance(given, pl.DataFrame):
        return shares.with_shares_from(table, _of_frame(given))
    if not isinstance(given, list | tuple) and isfile(path := expanduser(str(given))):
        alike = {key: read[key] for key in ("encoding", "separator", "quoting", "decimal") if key in read}
        return shares.with_shares_from(table, read_with(Path(path), alike, lambda second: second))
    return shares.with_own_shares(table, columns_named(table, listed(read, shares.KEY), shares.KEY))


def read_with(path: Path, read: Mapping[str, object], use: Callable[[Table], T]) -> T:
    """Read a table as `--read` says, and name that flag in any message that names one of its keys."""
    try:
        layout = Layout.model_validate({key: value for key, value in read.items() if key not in _OWN_KEYS})
    except ValidationError as error:
        first = error.errors()[0]
        keys = ", ".join([*Layout.model_fields, *_OWN_KEYS])
        raise InputError(
            f"--read {'.'.join(map(str, first['loc']))}: {first['msg']}; its keys are {keys}"
        ) from None
    try:
        table = read_table(path, layout)
        for text in table.notes:
            note(text)
        return use(table)
    except InputError as error:
        if any(f"`{key}" in str(error) for key in Layout.model_fields):
            raise InputError(f"{error} (as --read KEY=VALUE)") from None
        raise


def _state_table(
    table: Table, metric: str | None, notation: bool | None, read: Mapping[str, object], folder: Path
) -> StateTable:
    columns = {name: found for name in _COLUMNS if (found := table.find(name, *_OTHER_NAMES.get(name, ())))}
    if "probe" in columns and (pointers := table.find(ITEMS_AT)):
        columns[ITEMS_AT] = pointers
    if "datasets" not in columns:
        table.require(
            "datasets",
            f"a state table names each row's state there, as `cola+sst2` or `{NONE}`; name your own "
            f"column with --read datasets=COLUMN; for a table of "
            f"shares, give --read {shares.KEY}=FILE or {shares.KEY}=COLUMN,COLUMN",
        )
    if "probe" in columns and "score" not in columns:
        table.require(
            "score", "a table with a `probe` column has its scores there, or under --read score=COLUMN"
        )

    table = without_totals(table, columns["datasets"], columns.get("seed"))
    table = _without_nameless_runs(table, columns["datasets"])
    statuses = trackers.unfinished_statuses(table)
    labels, datasets = state_labels(table, columns["datasets"], notation)
    rows = pl.DataFrame({"datasets": labels, "status": statuses}).with_row_index("row")
    seeds = seed_labels(table, columns.get("seed"), labels, statuses)
    rows = rows.with_columns(seed=pl.Series(seeds, dtype=pl.Int64))
    for name in (*DEFAULTS, "probe", "metric"):
        if name in columns:
            rows = rows.with_columns(pl.Series(name, column_labels(table, columns[name], name, labels)))
        elif name in DEFAULTS:
            rows = rows.with_columns(pl.lit(DEFAULTS[name]).alias(name))
    for name in ("unit", "better", ITEMS_AT):
        cells = map(as_text, table.texts(columns[name])) if name in columns else [""] * len(table)
        rows = rows.with_columns(pl.Series(name, list(cells), dtype=pl.String))
    rows = rows.with_columns(pl.col("better").str.to_lowercase())
    headers = _score_columns(table, columns, read)
    trained = (pl.col("datasets") != NONE) & (pl.col("status") == "")
    groups = rows.select(
        pl.when(trained).then(pl.struct("model", "variant", "step").rank("dense"))
    ).to_series()
    others = [header for header in table.header if header not in (*headers, *columns.values())]
    trackers.refuse_other_settings(table, others, groups.to_list(), listed(read, IGNORE))
    scores, problems = _measured(table, _scores(table, headers, rows, metric))
    scores = _without_repeats(table, scores, "seed" in columns)
    scores = with_directions(scores, _directions(read), "metric" in columns or metric is not None)

    # An initial state with one score under every seed was measured once.
    place = [name for name in _KEY if name != "seed"]
    once = (pl.col("datasets") == NONE) & (pl.col("score").n_unique().over(place) == 1)
    if unseeded := scores.filter(pl.col("seed").is_null(), pl.len().over(place) > 1, ~once)["row"].to_list():
        raise InputError(
            f"{table.place(unseeded[0])} has no seed, but other rows of its state do; fill it in"
        )
    scores = scores.with_columns(once=once, result=pl.int_range(pl.len())).with_columns(
        result=pl.when("once").then(pl.col("result").min().over(place)).otherwise("result").cast(pl.String)
    )
    items, metrics = read_items(scores, table_metrics(table, scores), folder)
    kept = scores.select(*SCORES.names(), "once")
    return StateTable(kept, datasets, metrics, assumed_higher(scores), items, tuple(problems))


def _without_nameless_runs(table: Table, datasets: str) -> Table:
    """The table without the runs that stopped before they had logged their state."""
    statuses, states = trackers.unfinished_statuses(table), table.texts(datasets)
    nameless = [row for row, status in enumerate(statuses) if status and states[row] in ("", "-")]
    if not nameless:
        return table
    places = first_few((f"{table.unit} {table.lines[row]} ({statuses[row]})" for row in nameless), most=8)
    note(f"{table.source}: these runs did not finish and name no state, and were left out: {places}")
    return table.take(sorted(set(range(len(table))) - set(nameless)))


def _score_columns(table: Table, columns: dict[str, str], read: Mapping[str, object]) -> list[str]:
    """The columns that hold scores: one in a long table, and one for each probe in a wide one."""
    others = [header for header in table.header if header not in columns.values()]
    if "probe" in columns:
        numeric = headers = [columns["score"]]
    elif PROBES in read:
        return columns_named(table, listed(read, PROBES), PROBES)
    else:
        candidates = (header for header in table.header if header == columns.get("score") or header in others)
        numeric = [header for header in candidates if _holds_numbers(table, header)]
        headers = trackers.score_columns(table, numeric)
    status = trackers.status_column(table)
    if unread := [quote(header) for header in others if header not in (*numeric, status)]:
        note(f"{table.source}: these columns hold no scores and were not read: {first_few(unread)}")
    return headers


def _scores(table: Table, headers: Sequence[str], rows: pl.DataFrame, metric: str | None) -> pl.DataFrame:
    """A row for each cell of these columns. Its score is null where the cell is empty, and may be NaN."""
    parts = []
    for header in headers:
        part = rows.with_columns(score=pl.Series(_numbers(table, header), dtype=pl.Float64))
        if "probe" not in rows.columns:
            part = part.with_columns(probe=pl.lit(as_text(trackers.probe_name(header))))
        if "metric" not in rows.columns:
            part = part.with_columns(
                pl.Series("metric", [metric or metric_in_header(probe) for probe in part["probe"]])
            )
        parts.append(part)
    if not any(part.filter(pl.col("status") == "")["score"].is_finite().any() for part in parts):
        raise InputError(
            f"{table.source} holds no scores of a finished run; add a column of numbers for each probe"
        )
    return pl.concat(parts)


def _measured(table: Table, scores: pl.DataFrame) -> tuple[pl.DataFrame, list[RunProblem]]:
    """The finite scores of finished runs, and the runs that failed or did not finish."""
    finished, unfinished = scores.filter(status=""), scores.filter(pl.col("status") != "")
    measured = finished.filter(pl.col("score").is_finite())
    # A failure is no problem if another row, from a second attempt, has the score that it lacks.
    attempts = finished.join(measured, on=_KEY, how="anti", nulls_equal=True, maintain_order="left")
    problems = runs_without_finite_scores(pl.concat([measured, attempts]))
    for row in unfinished.unique("row", maintain_order=True).iter_rows(named=True):
        model, variant, datasets, seed = (row[name] for name in RUN)
        place = f"{table.unit} {table.lines[row['row']]}"
        cause = f"its status at {place} is `{row['status']}`, so its scores are not used"
        if measured.filter(pl.col(name).eq_missing(row[name]) for name in (*RUN, "step")).is_empty():
            failed = row["status"] in trackers.FAILED
            problems.append(
                RunProblem(model, variant, datasets, seed, "failed" if failed else "missing", cause)
            )
        else:
            note(f"an attempt at {datasets} was repeated: {cause}")
    if empty := attempts.filter(pl.col("score").is_null()).select("row", "probe").rows():
        places = first_few((f"{table.unit} {table.lines[row]} ({probe})" for row, probe in empty), most=8)
        note(f"{table.source}: there is no score at {places}")
    return measured, problems


def _numbers(table: Table, column: str) -> Sequence[float | None]:
    """A column's numbers, with None for an empty cell, and with the `nan` and `inf` of failed runs."""
    cells = table.texts(column)
    finite = [row for row, cell in enumerate(cells) if not _NOT_FINITE.fullmatch(cell)]
    if len(finite) == len(table):
        return table.numbers(column, missing=True)
    numbers = dict(zip(finite, table.take(finite).numbers(column, missing=True), strict=True))
    return [numbers[row] if row in numbers else float(c.replace("∞", "inf")) for row, c in enumerate(cells)]


def _holds_numbers(table: Table, header: str) -> bool:
    """Whether a column holds numbers, other than the row numbers that pandas and R save."""
    filled = [cell for cell in table.texts(header) if not is_missing(cell)]
    if re.fullmatch(r"column \d+|Unnamed: \d+|(?i:index|id)|__index_level_\d+__", header):
        return not all(cell.isdecimal() for cell in filled) and any(map(is_numeric, filled))
    return any(is_numeric(cell.rstrip("% ")) for cell in filled)


def _without_repeats(table: Table, scores: pl.DataFrame, has_seeds: bool) -> pl.DataFrame:
    distinct = scores.unique([*_KEY, "score"], keep="first", maintain_order=True)
    clashes = distinct.filter(pl.len().over(_KEY) > 1).group_by(_KEY, maintain_order=True).agg("row")
    for clash in clashes.head(1).iter_rows(named=True):
        first, second = clash["row"][:2]
        fix = (
            "remove one, or tell them apart by seed, step or variant" if has_seeds else "add a `seed` column"
        )
        raise InputError(
            f"{table.place(second)} gives {quote(clash['probe'])} of {quote(clash['datasets'])} another "
            f"score than {table.unit} {table.lines[first]}; {fix}"
        )
    if len(distinct) < len(scores):
        repeats = scores.filter(~pl.struct(_KEY).is_first_distinct())["row"].unique().sort()
        places = first_few((str(table.lines[row]) for row in repeats), most=8)
        note(f"{table.source}: a score that repeats an earlier one counts once, at {table.unit} {places}")
    return distinct
