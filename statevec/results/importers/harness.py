"""Imports the logs of lm-evaluation-harness and of Inspect as a state table."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import expanduser
from pathlib import Path
from typing import Any

import polars as pl

from statevec.common.errors import InputError
from statevec.common.metrics import Items
from statevec.common.notes import first_few, note, quote
from statevec.common.output_files import written_whole
from statevec.data.lm_eval.outcomes import SHARE
from statevec.data.tables.csv_output import as_csv
from statevec.data.tables.table import Table
from statevec.results.importers import item_files
from statevec.results.importers.comparable import Comparability
from statevec.results.importers.evaluation import StatedScore
from statevec.results.importers.inspect_logs import can_read_inspect, is_inspect_log, read_inspect
from statevec.results.importers.lm_eval_logs import read_lm_eval, results_beside
from statevec.results.importers.notation import notation_setting, read_states
from statevec.results.importers.read_options import IGNORE, listed
from statevec.results.importers.row_labels import DEFAULTS
from statevec.results.importers.state_table import read_with
from statevec.study.states import NONE, State, format_state

_FIELDS = ("model", "variant", "datasets", "seed", "step")
_KEY = (*_FIELDS, "probe", "metric")
_COLUMNS = (*_KEY, "score", "unit", "better")
_FIELD = re.compile(r"\{(\w*)\}")


@dataclass(frozen=True)
class _Run:
    """The result files of one run, with its labels. `place` is where the user gave it."""

    place: str = field(compare=False)
    path: Path
    model: str
    variant: str
    datasets: str
    seed: int | None
    step: str


def import_scores(
    sources: str | Path | Sequence[str | Path],
    *,
    read: Mapping[str, object] | None = None,
    out: str | Path | None = None,
) -> pl.DataFrame:
    """A long state table from the logs of lm-evaluation-harness or Inspect. Accuracies come in points.

    A source says which state each file is of. It is a pattern, as `evals/{datasets}/seed{seed}`; or
    `SET=PATH`, as `none=evals/base`; or a table with the columns `path` and `datasets`. A pattern or a table
    can also give `seed`, `model`, `variant` and `step`. A path is a log, or a folder above them.
    `out` is a new CSV file for the table. The logs' test items are kept only with it, in a file beside it.
    """
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise InputError(f"--out {out} is written as CSV; give it a name that ends in .csv")
    scores, items = _read_logs(_labelled_runs(sources, read or {}), listed(read or {}, IGNORE))
    if out is not None:
        return _write_table(scores, items, Path(expanduser(out)))
    if items:
        note("the logs have test items, which are kept only if the table is written with --out")
    return scores.select(_COLUMNS)


def _labelled_runs(sources: str | Path | Sequence[str | Path], read: Mapping[str, object]) -> list[_Run]:
    given = [sources] if isinstance(sources, str | Path) else sources
    runs = [run for source in given for run in _runs_of_source(str(source), read)]
    if not runs:
        raise InputError("give the results to import, as 'evals/{datasets}/seed{seed}'")
    written = read_states({run.datasets: run.place for run in runs}, notation_setting(read))
    runs = [replace(run, datasets=format_state(State.in_stages(written[run.datasets]))) for run in runs]
    # `none=PATH` names no model, and is then of the one model that the other sources name.
    models = {run.model for run in runs if run.datasets != NONE or run.model != DEFAULTS["model"]}
    if len(models) == 1:
        runs = [replace(run, model=next(iter(models))) for run in runs]
    return runs


def _read_logs(runs: Sequence[_Run], ignored: Sequence[str]) -> tuple[pl.DataFrame, dict[int, Items]]:
    """A row for each score, with its `number`; and by that number, the items of those that have some."""
    rows: list[dict[str, Any]] = []
    scores: list[StatedScore] = []
    owners: dict[Path, _Run] = {}
    comparability = Comparability(ignored)
    for run in runs:
        variants = _contrasted_in(run, runs)
        for file in _log_files(run.path):
            owner = owners.setdefault(file.resolve(), run)
            if owner != run and {owner.datasets, run.datasets} != {NONE}:
                raise InputError(
                    f"{file} is given for two runs, of {owner.datasets} and {run.datasets}; keep one"
                )
            evaluation = read_inspect(file) if is_inspect_log(file) else read_lm_eval(file)
            comparability.check(variants, file, evaluation)
            labels = {name: getattr(run, name) for name in _FIELDS} | {"file": str(file)}
            for score in evaluation.scores:
                scores.append(score)
                stated = {name: getattr(score, name) for name in ("probe", "metric", "score", "better")}
                rows.append({**labels, **stated, "number": len(rows)})
    if not rows:
        raise InputError(f"{runs[0].path} holds no scores; give the --output_path of a finished evaluation")
    frame = pl.DataFrame(rows, schema_overrides={"seed": pl.Int64, "score": pl.Float64, "better": pl.String})
    _refuse_clashing_directions(frame)
    frame = _in_points(_without_repeats(frame))
    alike = {(each.probe, each.metric) for each in scores if each.weighted_alike and not each.items}
    found = {
        number: items
        for number, each in enumerate(scores)
        if (items := each.weighted_alike if (each.probe, each.metric) in alike else each.items)
    }
    # The items of a score in points are shares.
    return frame, {
        number: replace(found[number], x=found[number].x / 100) if in_percent else found[number]
        for number, in_percent in frame.select("number", "in_percent").iter_rows()
        if number in found
    }


def _contrasted_in(run: _Run, runs: Sequence[_Run]) -> list[tuple[str, str]]:
    """The models and variants whose tables use a run. An initial state serves the variants without one."""
    variants = [run.variant]
    if run.datasets == NONE:
        others = [other for other in runs if other.model == run.model]
        served = {other.variant for other in others if other.datasets == NONE}
        # Where variants have different initial states, none of them stands in for another's.
        variants += dict.fromkeys(o.variant for o in others if o.variant not in served and len(served) == 1)
    return [(run.model, variant) for variant in variants]


def _write_table(scores: pl.DataFrame, items: Mapping[int, Items], out: Path) -> pl.DataFrame:
    """Write the table and its items. The frame that is returned finds them from this working directory."""
    beside, content = item_files.item_file(out, items) if items else (out, b"")

    def pointing_to(file: str) -> pl.DataFrame:
        number = pl.col("number")
        pointer = pl.when(number.is_in(list(items))).then(pl.lit(f"{file}#") + number.cast(pl.String))
        return scores.select(*_COLUMNS, *[pointer.alias(item_files.COLUMN)] * bool(items))

    if out.exists():
        raise InputError(f"{out} exists; give another --out, or delete it first")
    with written_whole(*dict.fromkeys([out, beside])) as drafts:
        drafts[0].write_text(as_csv(pointing_to(beside.name)), encoding="utf-8", newline="")
        if items:
            drafts[1].write_bytes(content)
    return pointing_to(str(beside))


def _runs_of_source(source: str, read: Mapping[str, object]) -> list[_Run]:
    path = Path(expanduser(source))
    if not path.exists() and _FIELD.search(source):
        return _runs_by_pattern(path)
    datasets, equals, rest = source.partition("=")
    if not path.exists() and equals:
        return [_run(Path(expanduser(rest)), {"datasets": datasets}, source)]
    if path.is_dir() or path.suffix.lower() in (".json", ".eval") or _is_samples(path):
        raise InputError(
            f"{source} does not say what its model was trained on; write SET={source}, or a pattern "
            "such as 'evals/{datasets}/seed{seed}', or list the files in a table with `path` and `datasets`"
        )
    return read_with(path, read, lambda table: _runs_by_table(table, path.parent))


def _runs_by_pattern(pattern: Path) -> list[_Run]:
    pieces = _FIELD.split(pattern.as_posix())
    texts, names = pieces[::2], pieces[1::2]
    if "datasets" not in names or not set(names) <= set(_FIELDS):
        others = ", ".join(f"{{{name}}}" for name in _FIELDS if name != "datasets")
        raise InputError(f"the pattern {pattern} needs {{datasets}}, and can also hold {others}")
    expression = ""
    for index, text in enumerate(texts):
        expression += "[^/]*".join(map(re.escape, text.split("*")))
        for name in names[index : index + 1]:
            value = r"\d+" if name == "seed" else "[^/]+"
            expression += f"(?P={name})" if name in names[:index] else f"(?P<{name}>{value})"
    wildcard = "*".join(glob.escape(part) for text in texts for part in text.split("*"))
    found = {path: re.fullmatch(expression, Path(path).as_posix()) for path in sorted(glob.glob(wildcard))}
    if not any(found.values()):
        raise InputError(f"no file or folder matches {pattern}; correct the pattern")
    if odd := [path for path, match in found.items() if not match]:
        note(f"these do not fit {pattern}, and were not read: {first_few(odd)}")
    return [_run(Path(path), match.groupdict(), path) for path, match in found.items() if match]


def _runs_by_table(table: Table, folder: Path) -> list[_Run]:
    fix = "list each result file or folder under `path`, and its state under `datasets`"
    paths = table.texts(table.require("path", fix))
    table.require("datasets", fix)
    columns = {name: table.texts(name) for name in _FIELDS if table.find(name)}
    if "" in paths:
        raise InputError(f"{table.place(paths.index(''))} has no path; fill it in")
    return [
        _run(folder / Path(expanduser(path)), {name: c[row] for name, c in columns.items()}, table.place(row))
        for row, path in enumerate(paths)
    ]


def _run(path: Path, labels: Mapping[str, str], place: str) -> _Run:
    seed = re.fullmatch(r"(-?\d{1,18})(?:[.,]0+)?|", labels.get("seed", ""))
    if not seed:
        raise InputError(f"{place}: the seed {quote(labels['seed'])} is not a whole number; correct it")
    if not path.exists():
        raise InputError(f"{place}: {path} does not exist; correct the path")
    model, variant, step = (labels.get(name) or DEFAULTS[name] for name in ("model", "variant", "step"))
    return _Run(place, path, model, variant, labels["datasets"], int(seed[1]) if seed[1] else None, step)


def _log_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [results_beside(path) if _is_samples(path) else path]
    results = sorted(path.rglob("results*.json"))
    logs = sorted(file for file in path.rglob("*") if file not in results and is_inspect_log(file))
    if results and logs and not can_read_inspect():
        note(f"{path} also holds logs of Inspect, which were not read; install statevec[inspect] for them")
        return results
    if not results and not logs:
        raise InputError(f"{path} holds no results*.json and no log of Inspect; name the result file itself")
    return [*results, *logs]


def _is_samples(path: Path) -> bool:
    return path.match("samples_*.jsonl")


def _refuse_clashing_directions(frame: pl.DataFrame) -> None:
    """A state table has one direction for each metric, so a table with two could never be read."""
    distinct = frame.drop_nulls("better").unique(["metric", "better"], keep="first", maintain_order=True)
    for clash in distinct.filter(pl.len().over("metric") > 1).partition_by("metric")[:1]:
        sides = (
            f"{row['better']} for {row['probe']} in {row['file']}" for row in clash.iter_rows(named=True)
        )
        raise InputError(
            f"the results disagree on the direction in which {clash['metric'][0]} is better: "
            f"{', but '.join(sides)}. Correct `higher_is_better`, or import them apart"
        )


def _without_repeats(frame: pl.DataFrame) -> pl.DataFrame:
    distinct = frame.unique([*_KEY, "score"], keep="first", maintain_order=True)
    clashes = distinct.filter(pl.len().over(_KEY) > 1).group_by(_KEY, maintain_order=True).agg("file")
    for clash in clashes.head(1).iter_rows(named=True):
        raise InputError(
            f"{clash['file'][0]} and {clash['file'][1]} give {clash['datasets']} two scores on "
            f"{clash['probe']}; remove one, or tell them apart by seed, step or variant"
        )
    return distinct


def _in_points(frame: pl.DataFrame) -> pl.DataFrame:
    """The scores with accuracies in points. Most tasks give a share, but a few, as SQuAD, a percentage."""
    known = pl.col("metric").str.contains(SHARE.pattern)
    share = known & (pl.col("score").abs().max().over("probe", "metric") <= 1)
    return frame.with_columns(
        score=pl.when(share).then((pl.col("score") * 100).round(10)).otherwise("score"),
        in_percent=known & ~share,
        unit=pl.when(known).then(pl.lit("points")),
    )
