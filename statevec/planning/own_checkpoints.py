"""A user's table of checkpoints that another trainer made."""

import re
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path

from statevec.errors import InputError, named
from statevec.study.models import Model
from statevec.study.sets import DatasetSet, parse_set
from statevec.study.study import STEP, Checkpoints, Study
from statevec.study.variants import DEFAULT
from statevec.tables.read import read_table
from statevec.tables.table import fold, quote


@dataclass(frozen=True)
class OwnCheckpoint:
    place: str
    settings: Model
    model: str
    variant: str
    datasets: DatasetSet
    seed: int | None
    step: str


def read_checkpoints(source: Checkpoints, study: Study) -> tuple[list[OwnCheckpoint], list[str]]:
    """The table's rows, and warnings about it."""
    path = Path(source.path)
    table = read_table(path, source)
    table.require("path", "give each checkpoint's folder or hub id under it")
    table.require("datasets", "give what each checkpoint was trained on under it, as `a+b`")
    columns = {
        name: table.texts(name) if table.find(name) else [""] * len(table)
        for name in ("path", "datasets", "model", "variant", "step", "revision")
    }
    seeds = table.numbers("seed", missing=True) if table.find("seed") else [None] * len(table)
    rows: dict[object, OwnCheckpoint] = {}
    for index, seed in enumerate(seeds):
        cells = {name: column[index] for name, column in columns.items()}
        with named(table.place(index)):
            row = _row(table.place(index), cells, seed, path.parent, study)
        first = rows.setdefault((row.model, row.variant, row.datasets, row.seed, row.step), row)
        if first is not row:
            raise InputError(
                f"{row.place} has the same datasets, seed and step as {first.place}; "
                "tell them apart by a `seed`, `step`, `variant` or `model` column"
            )
    spellings: dict[tuple[str, str], str] = {}
    seeded = any(row.seed is not None for row in rows.values() if row.datasets)
    for row in rows.values():
        if seeded and row.datasets and row.seed is None:
            raise InputError(f"{row.place} has no seed, though other runs have one; fill it in")
        for what, name in [
            ("variant", row.variant),
            ("model", row.model),
            *(("dataset", n) for n in row.datasets),
        ]:
            if (other := spellings.setdefault((what, name.casefold()), name)) != name:
                raise InputError(
                    f"{row.place}: {quote(name)} is spelt {quote(other)} above; use one spelling"
                )
    return list(rows.values()), list(table.notes)


def _row(place: str, cells: dict[str, str], seed: float | None, folder: Path, study: Study) -> OwnCheckpoint:
    if not cells["path"]:
        raise InputError("`path` is empty; give the checkpoint's folder or hub id")
    if seed is not None and not (seed.is_integer() and 0 <= seed < 2**32):
        raise InputError(f"the seed {seed:g} is no whole number from 0")
    whole = re.fullmatch(r"(\d+)([.,]0)?", cells["step"])
    step = f"step:{whole[1]}" if whole else "".join(cells["step"].lower().split())
    if step and not STEP.fullmatch(step):
        raise InputError(f"{quote(cells['step'])} is no step; write final, epoch:N or step:N")
    names = {fold(name): name for name in study.models}
    if not cells["model"] and len(names) > 1:
        raise InputError("the study has several models; say in a `model` column which one this began as")
    model = cells["model"] or next(iter(study.models), study.name)
    if names and fold(model) not in names:
        raise InputError(f"the model {quote(model)} is not under `models` ({', '.join(study.models)})")
    model = names.get(fold(model), model)
    local = (folder / Path(expanduser(cells["path"]))).absolute()
    settings = Model(
        path=str(local) if local.exists() or cells["path"].startswith((".", "~")) else cells["path"],
        revision=cells["revision"] or None,
        trust_remote_code=model in study.models and study.models[model].trust_remote_code,
    )
    number = None if seed is None else int(seed)
    datasets = parse_set(cells["datasets"])
    return OwnCheckpoint(
        place, settings, model, cells["variant"] or DEFAULT, datasets, number, step or "final"
    )
