"""Writing scores, with their test items beside them, as Parquet."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from statevec.errors import StatevecError
from statevec.metrics import Score
from statevec.store.entries import Entry
from statevec.store.location import Location
from statevec.store.results import ITEMS, SCORES

SCORES_FILE = "scores.parquet"
ITEMS_FILE = "items.parquet"
STORED_SCORES = pl.Schema({column: SCORES[column] for column in ("result", "layer", "metric", "score")})


def save_scores(location: Location, key: str, scores: Sequence[Score], made: Mapping[str, Any]) -> None:
    for score in scores:
        if not math.isfinite(score.value):
            raise StatevecError(
                f"the {score.metric} at layer {score.layer} is {score.value}, which is no score"
            )
    table = pl.DataFrame([(key, s.layer, s.metric, s.value) for s in scores], STORED_SCORES, orient="row")
    items = [
        pl.DataFrame({"item": list(s.items.ids), "x": s.items.x, "y": s.items.y})
        .with_columns(result=pl.lit(key), layer=pl.lit(s.layer), metric=pl.lit(s.metric))
        .select(pl.col(column).cast(kind) for column, kind in ITEMS.items())
        for s in scores
        if s.items is not None
    ]
    files = {SCORES_FILE: _parquet(table), ITEMS_FILE: _parquet(pl.concat([ITEMS.to_frame(), *items]))}
    Entry(location, "scores", key).write(files, made)


def _parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()
