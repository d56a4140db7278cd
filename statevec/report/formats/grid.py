"""A long frame laid out for reading: a probe to a column, and a grid for each model and unit."""

import math
from collections import Counter
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl

from statevec.analysis.bounds import is_lopsided
from statevec.common.notes import visible
from statevec.report.phrasing import curve_remark, firmness, overlap_remarks
from statevec.report.pivot import pivot

_ROW_LABELS = ("variant", "rank", "datasets", "reference", "comparison", "against", "seed", "step", "layer")
_ROW_REMARKS = ("share", "source", "gain", "limits", "verdict")
_TITLED = ("model", "variant", "reference", "against", "step", "layer", "metric", "unit", "better")
_UNSAID = {"model": "model", "variant": "default", "step": "final", "layer": "last", "metric": "score"}


class Cell(NamedTuple):
    """One cell of a printed table: its text and, for an estimate, its stars, ± and remark."""

    text: str = ""
    stars: int = 0
    interval: str = ""
    """As `±0.6`, or as `+0.2/-0.6` where the range of the scores cuts one end."""
    remark: str = ""
    number: bool = False


@dataclass(frozen=True)
class Grid:
    """A table to print. Its first `labels` columns name a row, and no text holds a control character."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int

    def is_numeric(self, column: int) -> bool:
        return any(row[column].number for row in self.rows)


def grids_of(frame: pl.DataFrame) -> list[Grid]:
    if frame.is_empty():
        return []
    if not {"probe", "metric", "unit", "better"} <= set(frame.columns) or not {"ci_low", "score"} & set(
        frame.columns
    ):
        return [_listed(frame)]
    # A ranking is read across its probes, so there each column names its own unit.
    scale = [] if "rank" in frame.columns else ["scale", "better", "own"]
    # A dataset's own scores, such as `dev:cola`, are in few rows, and get a grid of their own.
    frame = frame.with_columns(scale=pl.coalesce("unit", "metric"), own=pl.col("probe").str.contains(":"))
    return [
        _by_probe(part)
        for model in frame.partition_by("model", maintain_order=True)
        for part in (model.partition_by(scale, maintain_order=True) if scale else [model])
    ]


def _by_probe(frame: pl.DataFrame) -> Grid:
    same = _the_same_in_every_row(frame)
    labels = [name for name in (*_ROW_LABELS, *_ROW_REMARKS) if name in frame and name not in same]
    labels = [name for name in labels if frame[name].count()]
    # A ranking has one verdict for a row, and other tables one for each cell. Its references go by probe.
    labels = [name for name in labels if name != ("reference" if "rank" in frame else "verdict")]
    columns = pivot(
        frame.rows(named=True), itemgetter("probe", "metric"), lambda row: (*map(row.get, labels),)
    )
    if sum(map(len, columns.values())) < len(frame):
        return _listed(frame.drop("scale", "own"))
    keys = frame.select(labels).rows() if labels else [()]
    metrics = Counter(probe for probe, _ in columns)
    header, cells = list(labels), []
    for (probe, metric), column in columns.items():
        first = next(iter(column.values()))
        said = [metric] if metrics[probe] > 1 or ("metric" not in same and metric != "accuracy") else []
        said += [first["unit"]] if "unit" not in same and first["unit"] else []
        said += ["lower is better"] if "better" not in same and first["better"] == "lower" else []
        header.append(visible(f"{probe} ({', '.join(said)})" if said else probe))
        decimals = _decimals(list(column.values()))
        cells.append({key: _cell(row, decimals) for key, row in column.items()})
    rows = [[*map(_plain, key), *(c.get(key, Cell()) for c in cells)] for key in dict.fromkeys(keys)]
    return Grid(_title(same), header, rows, len(labels))


def _listed(frame: pl.DataFrame) -> Grid:
    same = _the_same_in_every_row(frame)
    frame = frame.select(name for name in frame.columns if name not in same and frame[name].count())
    header = [visible(name.replace("_", " ")) for name in frame.columns]
    labels = sum(name in (*_TITLED, *_ROW_LABELS, "probe") for name in frame.columns[:3])
    return Grid(_title(same), header, [list(map(_plain, row)) for row in frame.iter_rows()], labels)


def _the_same_in_every_row(frame: pl.DataFrame) -> dict[str, Any]:
    return {name: frame[name][0] for name in _TITLED if name in frame and frame[name].n_unique() == 1}


def _title(same: dict[str, Any]) -> str:
    phrases = {"model": "{}", "metric": "{}", "unit": "in {}", "better": "{} is better"}
    said = [
        phrases.get(name, name + " {}").format(value)
        for name, value in same.items()
        if value is not None and value != _UNSAID.get(name) and (name, value) != ("better", "higher")
    ]
    return visible(", ".join(said))


def _decimals(rows: list[dict[str, Any]]) -> int:
    """Two as in the paper, and more where the numbers are too small for that."""
    if rows[0]["unit"] == "points":
        return 2
    if "score" in rows[0] or "change" in rows[0]:
        sizes = [abs(row["score" if "score" in row else "estimate"]) / 20 for row in rows]
    else:
        sizes = [abs(row[name] or 0) * 2 for row in rows for name in ("estimate", "ci_low", "ci_high")]
    return min(max(2, 2 - math.floor(math.log10(max(sizes) or 1))), 10)


def _cell(row: dict[str, Any], decimals: int) -> Cell:
    if "score" in row:
        return Cell(f"{row['score']:z.{decimals}f}", number=True)
    # A forecast is a score, and all else is a change.
    text = f"{row['estimate']:{'' if 'change' in row else '+'}z.{decimals}f}"
    interval = ""
    if row["ci_low"] is not None:
        up, down = (f"{abs(row[end] - row['estimate']):.{decimals}f}" for end in ("ci_high", "ci_low"))
        interval = f"+{up}/-{down}" if is_lopsided(row) else f"±{up}"
    remarks = [None if "rank" in row else row.get("verdict"), "spill-over" if row.get("spill_over") else None]
    remarks += [curve_remark(row)]
    remarks += [row.get("note")] if row["ci_low"] is not None else []
    remarks += [*overlap_remarks(row, decimals), firmness(row)]
    remarks += [row.get("agreement")] if row.get("agreement") != "neither" else []
    remarks += [
        f"{name} {row[name]:{sign}z.{decimals}f}"
        for name, sign in (("shift", "+"), ("measured", ""))
        if row.get(name) is not None
    ]
    return Cell(text, row.get("stars") or 0, interval, visible(", ".join(filter(None, remarks))), number=True)


def _plain(value: object) -> Cell:
    match value:
        case None:
            return Cell()
        case bool():
            return Cell("yes" if value else "no")
        case int():
            return Cell(str(value), number=True)
        case float():
            return Cell(f"{value:z.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}", number=True)
        case _:
            return Cell(visible(str(value)))
