"""A dataset of the Hugging Face hub, or one saved to disk, through `datasets`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from statevec.common.errors import InputError
from statevec.common.notes import listing
from statevec.data.splits import SPLIT_NAMES, UNSPLIT
from statevec.data.tables.records import BATCH_ROWS, from_arrow
from statevec.data.tables.table import Table, check_row_count, fold
from statevec.study.sources import Layout, Source

Opened = tuple[dict[str, Table], set[str], list[str]]
"""The table of each split, the columns that the dataset declares to be classes, and notes."""


def open_hub(source: Source) -> Opened:
    """The splits of a dataset on the hub, all of which is downloaded."""
    import datasets

    place = f"the hub dataset {source.hub}"
    try:
        loaded = datasets.load_dataset(source.hub, source.subset, revision=source.revision)
    except Exception as error:  # It passes on the errors of the network, of Arrow and of each file format.
        raise InputError(
            f"{place} cannot be loaded ({_cause(error)}); check `hub`, `subset` and `revision`"
        ) from None
    return _tables(place, loaded, source)


def open_saved(folder: Path, layout: Layout) -> Opened:
    """A dataset, or a dictionary of splits, that `save_to_disk` wrote."""
    import datasets

    try:
        loaded = datasets.load_from_disk(str(folder.absolute()))
    except Exception as error:  # It passes on the errors of JSON, of Arrow and of the file system.
        raise InputError(f"{folder} cannot be loaded ({_cause(error)}); save it again") from None
    return _tables(str(folder), loaded if isinstance(loaded, dict) else {UNSPLIT: loaded}, layout)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


def _tables(place: str, loaded: Mapping[str, Any], layout: Layout) -> Opened:
    import datasets

    filled = [name for name, split in loaded.items() if len(split)]
    if not filled:
        raise InputError(f"{place} has no rows")
    chosen = _choose_splits(filled)
    if not chosen:
        raise InputError(
            f"{place} has the splits {listing(loaded)}, and none is train, dev or test; save those that you "
            "need as Parquet, and name them under `path`"
        )
    tables = {
        ours: _table(f"{place}, split {theirs}" if theirs else place, loaded[theirs], layout)
        for ours, theirs in chosen.items()
    }
    features = loaded[next(iter(chosen.values()))].features
    classes = {name for name, feature in features.items() if isinstance(feature, datasets.ClassLabel)}
    unread = [name for name in loaded if name not in chosen.values()]
    return tables, classes, [f"{place}: its splits {listing(unread)} were not read"] if unread else []


def _choose_splits(names: list[str]) -> dict[str, str]:
    """Their name for each of our splits. `validation_matched` serves as dev where there is no plain one."""
    if len(names) == 1:
        return {UNSPLIT: names[0]}
    chosen: dict[str, str] = {}
    for name in sorted(names, key=lambda name: fold(name) not in SPLIT_NAMES):
        if ours := SPLIT_NAMES.get(fold(name.partition("_")[0])):
            chosen.setdefault(ours, name)
    return chosen


def _table(place: str, split: Any, layout: Layout) -> Table:
    """One split as a table, with its tags by name.

    Tags are stored as numbers, and only their names tell where a slot begins. A number without a name,
    such as -1, gives an empty tag.
    """
    import pyarrow

    check_row_count(place, len(split))
    tag_names = {
        column: dict(enumerate(names))
        for column, feature in split.features.items()
        if (names := getattr(getattr(feature, "feature", None), "names", None))
    }

    def with_tag_names(batch: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
        for column, names in tag_names.items():
            named = [[names.get(tag, "") for tag in tags or ()] for tags in batch[column].to_pylist()]
            batch = batch.set_column(batch.schema.get_field_index(column), column, pyarrow.array(named))
        return batch

    return from_arrow(place, map(with_tag_names, split.data.to_batches(max_chunksize=BATCH_ROWS)), layout)
