"""A dataset of the Hugging Face hub, through `datasets`."""

from typing import Any

from statevec.data.splits import SPLIT_NAMES, UNSPLIT
from statevec.errors import InputError
from statevec.study.sources import Source
from statevec.tables.records import cell_text, from_arrow
from statevec.tables.table import Table, fold, listing


def open_hub(source: Source) -> tuple[dict[str, Table], set[str], list[str]]:
    """The table of each split, the columns that the dataset declares to be classes, and notes."""
    import datasets

    place = f"the hub dataset {source.hub}"
    try:
        loaded = datasets.load_dataset(source.hub, source.subset, revision=source.revision)
    except Exception as error:  # It passes on the errors of the network, of Arrow and of each file format.
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(
            f"{place} cannot be loaded ({cause}); check `hub`, `subset` and `revision`"
        ) from None

    chosen = _choose_splits([name for name, split in loaded.items() if len(split)])
    if not chosen:
        raise InputError(
            f"{place} has the splits {listing(loaded)}, and none is train, dev or test; save those that you "
            "need as Parquet, and name them under `path`"
        )
    tables = {ours: _table(f"{place}, split {theirs}", loaded[theirs]) for ours, theirs in chosen.items()}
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


def _table(place: str, split: Any) -> Table:
    """Tags are stored as numbers, and only their names tell where a slot begins."""
    table = from_arrow(place, split.data.to_batches(max_chunksize=1024))
    for index, feature in enumerate(split.features.values()):
        if names := getattr(getattr(feature, "feature", None), "names", None):
            numbers = split.data.column(index).to_pylist()
            for row, tags in zip(table.rows, numbers, strict=True):
                row[index] = cell_text([names[tag] for tag in tags or ()])  # type: ignore[index]
    return table
