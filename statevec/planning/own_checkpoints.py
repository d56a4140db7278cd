"""A user's table of checkpoints that another trainer made."""

import re
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path

from statevec.common.errors import InputError, named
from statevec.common.notes import collected_notes, first_few, quote
from statevec.data.tables.read import read_table
from statevec.data.tables.table import fold
from statevec.planning.amounts import CanonicalStates
from statevec.results.importers.notation import read_states
from statevec.study.models import Model
from statevec.study.states import State, written_stages
from statevec.study.study import STEP, Checkpoints, Study
from statevec.study.variants import DEFAULT


@dataclass(frozen=True)
class OwnCheckpoint:
    """One row of the table. `place` names its line."""

    place: str
    settings: Model
    model: str
    variant: str
    state: State
    seed: int | None
    step: str


@dataclass(frozen=True)
class OwnCheckpoints:
    """A user's table: its rows, the names of its datasets, and warnings about it."""

    rows: list[OwnCheckpoint]
    datasets: list[str]
    notes: list[str]


def read_checkpoints(source: Checkpoints, study: Study, amounts: CanonicalStates) -> OwnCheckpoints:
    """The rows of a user's table. `amounts` spells their states as the study spells those that it trains."""
    path = Path(source.path)
    table = read_table(path, source)
    table.require("path", "give each checkpoint's folder or hub id under it")
    table.require("datasets", "give what each checkpoint was trained on under it, as `a+b`")
    columns = {
        name: table.texts(name) if table.find(name) else [""] * len(table)
        for name in ("path", "datasets", "model", "variant", "step", "revision")
    }
    seeds = table.numbers("seed", missing=True) if table.find("seed") else [None] * len(table)
    places = {cell: table.place(index) for index, cell in reversed(list(enumerate(columns["datasets"])))}
    with collected_notes() as notes:
        states = _states(places, source, study)
    rows: dict[object, OwnCheckpoint] = {}
    for index, seed in enumerate(seeds):
        cells = {name: column[index] for name, column in columns.items()}
        with named(table.place(index)):
            state = amounts.of(states[cells["datasets"]])
            row = _row(table.place(index), cells, state, seed, path.parent, study)
        first = rows.setdefault((row.model, row.variant, row.state, row.seed, row.step), row)
        if first is not row:
            raise InputError(
                f"{row.place} has the same datasets, seed and step as {first.place}; "
                "tell them apart by a `seed`, `step`, `variant` or `model` column"
            )
    first_written = {("dataset", name.casefold()): name for name in study.datasets}
    seeded = any(row.seed is not None for row in rows.values() if row.state)
    for row in rows.values():
        if seeded and row.state and row.seed is None:
            raise InputError(f"{row.place} has no seed, though other runs have one; fill it in")
        for what, name in [
            ("variant", row.variant),
            ("model", row.model),
            *(("dataset", n) for n in row.state.datasets),
        ]:
            if (other := first_written.setdefault((what, name.casefold()), name)) != name:
                raise InputError(
                    f"{row.place}: {quote(name)} is spelt {quote(other)} elsewhere; use one spelling"
                )
    datasets = dict.fromkeys(name for row in rows.values() for name in sorted(row.state.datasets))
    if study.datasets and (others := [quote(name) for name in datasets if name not in study.datasets]):
        notes.append(
            f"{path.name}: these are not under `datasets`, and were read as datasets that only your own "
            f"checkpoints have: {first_few(others, most=5)}"
        )
    return OwnCheckpoints(list(rows.values()), list(datasets), [*table.notes, *notes])


def _states(places: dict[str, str], source: Checkpoints, study: Study) -> dict[str, State]:
    """The state that each cell names. In a study that trains too, states are written as in `design`."""
    if study.datasets and source.notation is not False:
        written = {}
        for cell, place in places.items():
            with named(place):
                written[cell] = written_stages(cell, study.datasets)
    else:
        written = read_states(places, source.notation, "`notation: {}` under `checkpoints`")
    return {cell: State.in_stages(stages) for cell, stages in written.items()}


def _row(
    place: str, cells: dict[str, str], state: State, seed: float | None, folder: Path, study: Study
) -> OwnCheckpoint:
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
    return OwnCheckpoint(place, settings, model, cells["variant"] or DEFAULT, state, number, step or "final")
