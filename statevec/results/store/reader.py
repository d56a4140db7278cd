"""Reading a results folder: the latest plan, joined with the scores that are stored."""

import io
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl

from statevec.common.errors import InputError, StatevecError
from statevec.results.store.entries import Entry
from statevec.results.store.folder import (
    PLAN_NAME,
    PlannedRun,
    StoredPlan,
    holds_results,
    latest_plan,
    plan_names,
    read_plan,
)
from statevec.results.store.history import left_out_note
from statevec.results.store.inventory import Inventory, RunStatus, read_each, run_statuses, take_inventory
from statevec.results.store.location import Location
from statevec.results.store.results import ANSWERS, ITEMS, SCORES, RunProblem
from statevec.results.store.scores import ANSWERS_FILE, ITEMS_FILE, SCORES_FILE, STORED_SCORES

_PLANNED = pl.Schema(
    {name: kind for name, kind in SCORES.items() if name not in ("layer", "metric", "score")}
)


class StoredResults:
    """A results folder that is open for reading, as one of its plans describes it."""

    def __init__(self, location: Location, plan: StoredPlan, is_latest: bool) -> None:
        self.location = location
        self.plan = plan
        self._is_latest = is_latest
        self.about = plan.about
        self._keys = {score.key for run in plan.runs for score in run.scores}

    def scores(self) -> pl.DataFrame:
        """Every stored score of the plan, in the plan's order."""
        rows = [
            (run.model, run.variant, run.datasets, run.seed, score.step, score.probe, score.key)
            for run in self.plan.runs
            for score in run.scores
        ]
        stored = _combine(self._score_files[0].values(), STORED_SCORES)
        planned = pl.DataFrame(rows, _PLANNED, orient="row")
        return planned.join(stored, on="result", maintain_order="left_right").select(SCORES.names())

    def items(self, results: Iterable[str]) -> pl.DataFrame:
        return self._rows(results, lambda entry: entry.read(ITEMS_FILE), ITEMS)

    def answers(self, results: Iterable[str]) -> pl.DataFrame:
        """The generated answers of those results that have any."""

        def read(entry: Entry) -> bytes | None:
            manifest = entry.manifest()
            has_answers = manifest and f"{manifest.attempt}/{ANSWERS_FILE}" in manifest.files
            return entry.read(ANSWERS_FILE) if has_answers else None

        return self._rows(results, read, ANSWERS).with_columns(pl.col("sample").fill_null(1))

    def problems(self) -> list[RunProblem]:
        """The runs that lack a score."""
        files, damaged = self._score_files
        statuses = run_statuses(self.location, self.plan.runs, Inventory(frozenset(files), damaged))
        return [
            RunProblem(s.run.model, s.run.variant, s.run.datasets, s.run.seed, s.status, s.cause)
            for s in statuses
            if s.status != "done"
        ]

    def left_out(self) -> str | None:
        """A note on the stored runs that this plan lacks, unless the user has asked for this very plan."""
        return left_out_note(self.location, self.plan) if self._is_latest else None

    def statuses(self) -> list[RunStatus]:
        """Each run's status, after checking every file of its scores."""
        return run_statuses(
            self.location, self.plan.runs, take_inventory(self.location, "scores", self._keys)
        )

    def checkpoints(self) -> list[tuple[PlannedRun, str, str]]:
        """The run, step and folder of each stored checkpoint."""
        keys = (key for run in self.plan.runs for key in run.checkpoints.values())
        manifests, _ = read_each(self.location, "checkpoints", keys, Entry.manifest)
        return [
            (run, step, self.location.show(f"checkpoints/{key}/{manifests[key].attempt}"))
            for run in self.plan.runs
            for step, key in run.checkpoints.items()
            if key in manifests
        ]

    def _rows(
        self, results: Iterable[str], read: Callable[[Entry], bytes | None], schema: pl.Schema
    ) -> pl.DataFrame:
        """The rows of one Parquet file of each of these results. A damaged one is an error."""
        files, damaged = read_each(self.location, "scores", results, read)
        if damaged:
            raise StatevecError(next(iter(damaged.values())))
        return _combine(files.values(), schema)

    @cached_property
    def _score_files(self) -> tuple[dict[str, bytes], dict[str, str]]:
        return read_each(self.location, "scores", self._keys, lambda entry: entry.read(SCORES_FILE))


def open_results(location: str | Path) -> StoredResults:
    """Open a results folder as its latest plan describes it, or one of its plans' files as that one does."""
    folder, name = split_plan(str(location))
    place = Location.at(folder)
    if holds_results(place):
        if name and name not in plan_names(place):
            raise InputError(f"{location} does not exist; give {folder}, or one of the files in its plans/")
        if plan := read_plan(place, name) if name else latest_plan(place):
            return StoredResults(place, plan, is_latest=not name)
    raise InputError(f"{folder} holds no statevec results; give the --out of a `statevec run`")


def split_plan(location: str) -> tuple[str, str | None]:
    """A results folder, and the name of the plan in it that `location` is, if it is one."""
    match = re.fullmatch(f"(.*/)?({PLAN_NAME})", location)
    return (match[1] or ".", match[2]) if match else (location, None)


def _combine(files: Iterable[bytes], schema: pl.Schema) -> pl.DataFrame:
    sources: list[IO[bytes]] = [io.BytesIO(content) for content in files]
    if not sources:
        return schema.to_frame()
    return pl.scan_parquet(sources, schema=schema, missing_columns="insert").collect()
