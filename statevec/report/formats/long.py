"""JSON: a record for each row, unrounded."""

import json

import polars as pl


def as_json(frame: pl.DataFrame) -> str:
    records = ",\n".join(json.dumps(row, allow_nan=False) for row in frame.iter_rows(named=True))
    return f"[\n{records}\n]\n" if records else "[]\n"
