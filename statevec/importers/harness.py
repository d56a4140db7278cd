"""The result files of EleutherAI's lm-evaluation-harness, into a state table."""

import glob
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import expanduser
from pathlib import Path
from typing import Any

import polars as pl

from statevec.errors import InputError
from statevec.importers.directions import direction_in_name
from statevec.importers.notation import notation_setting, read_states
from statevec.importers.state_table import DEFAULTS, read_with
from statevec.notes import first_few, note
from statevec.study.states import NONE, State, format_state
from statevec.tables.table import Table, quote
from statevec.tables.text import read_text

_FIELDS = ("model", "variant", "datasets", "seed", "step")
_KEY = (*_FIELDS, "probe", "metric")
_FIELD = re.compile(r"\{(\w*)\}")
_SHARE = re.compile(r"(^|[_-])(acc|accuracy|em|exact_match|f1|mcc|pass(@|_at_)\d+)($|[_,])")
_CONDITIONS = {"n-shot": "few-shot examples", "versions": "task version", "n-samples": "number of test items"}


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
    sources: str | Path | Sequence[str | Path], *, read: Mapping[str, object] | None = None
) -> pl.DataFrame:
    """A long state table from lm-evaluation-harness results. Accuracies come in points.

    A source says which state each file is of. It is a pattern, as `evals/{datasets}/seed{seed}`; or
    `SET=PATH`, as `none=evals/base`; or a table with the columns `path` and `datasets`. A pattern or a table
    can also give `seed`, `model`, `variant` and `step`. A path is a result file, or a folder above them.
    """
    listed = [sources] if isinstance(sources, str | Path) else sources
    runs = [run for source in listed for run in _runs(str(source), read or {})]
    if not runs:
        raise InputError("give the results to import, as 'evals/{datasets}/seed{seed}'")
    written = read_states({run.datasets: run.place for run in runs}, notation_setting(read or {}))
    runs = [replace(run, datasets=format_state(State.in_stages(written[run.datasets]))) for run in runs]
    # `none=PATH` names no model, and is then of the one model that the other sources name.
    models = {run.model for run in runs if run.datasets != NONE or run.model != DEFAULTS["model"]}
    if len(models) == 1:
        runs = [replace(run, model=next(iter(models))) for run in runs]
    rows: list[dict[str, Any]] = []
    owners: dict[Path, _Run] = {}
    conditions: dict[tuple[str, ...], tuple[object, Path]] = {}
    for run in runs:
        for file in _files(run.path):
            owner = owners.setdefault(file.resolve(), run)
            if owner != run and {owner.datasets, run.datasets} != {NONE}:
                raise InputError(
                    f"{file} is given for two runs, of {owner.datasets} and {run.datasets}; keep one"
                )
            content = _content(file)
            _check_conditions(run, file, content, conditions)
            labels = {name: getattr(run, name) for name in _FIELDS}
            rows += [{**labels, **score, "file": str(file)} for score in _scores(file, content)]
    if not rows:
        raise InputError(f"{runs[0].path} holds no scores; give the --output_path of a finished evaluation")
    frame = pl.DataFrame(rows, schema_overrides={"seed": pl.Int64, "score": pl.Float64})
    _refuse_clashing_directions(frame)
    return _in_points(_without_repeats(frame)).select(*_KEY, "score", "unit", "better")


def _runs(source: str, read: Mapping[str, object]) -> list[_Run]:
    path = Path(expanduser(source))
    if not path.exists() and _FIELD.search(source):
        return _by_pattern(path)
    datasets, equals, rest = source.partition("=")
    if not path.exists() and equals:
        return [_run(Path(expanduser(rest)), {"datasets": datasets}, source)]
    if path.is_dir() or path.suffix.lower() == ".json":
        raise InputError(
            f"{source} does not say what its model was trained on; write SET={source}, or a pattern "
            "such as 'evals/{datasets}/seed{seed}', or list the files in a table with `path` and `datasets`"
        )
    return read_with(path, read, lambda table: _by_table(table, path.parent))


def _by_pattern(pattern: Path) -> list[_Run]:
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


def _by_table(table: Table, folder: Path) -> list[_Run]:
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


def _files(path: Path) -> list[Path]:
    files = sorted(path.rglob("results*.json")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no results*.json; name the result file itself")
    return files


def _content(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {error.lineno} is not JSON ({error.msg}); evaluate it again"
        ) from None
    for key in ("results", "higher_is_better", *_CONDITIONS):
        if not isinstance(content, dict) or not isinstance(
            content.get(key, None if key == "results" else {}), dict
        ):
            raise InputError(f"{file} is no result of lm-evaluation-harness: it has no `{key}` by task")
    return dict(content)


def _check_conditions(
    run: _Run, file: Path, content: Mapping[str, Any], seen: dict[tuple[str, ...], tuple[object, Path]]
) -> None:
    """Refuse states that were evaluated differently, which would pass for the effect of a dataset."""
    for key, what in _CONDITIONS.items():
        for task, given in content.get(key, {}).items():
            value = given.get("effective") if isinstance(given, dict) else given
            first, other = seen.setdefault((run.model, run.variant, task, key), (value, file))
            if first != value:
                raise InputError(
                    f"{task} differs in its {what}: {value} in {file}, {first} in {other}. Evaluate "
                    "every state alike, or tell the two apart by `variant`"
                )
    if "chat_template" in content:
        chat = bool(content["chat_template"])
        first, other = seen.setdefault((run.model, run.variant), (chat, file))
        if first != chat:
            note(f"only one of {file} and {other} used a chat template, and effects will include that")


def _scores(file: Path, content: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for task, values in content["results"].items():
        directions = content.get("higher_is_better", {}).get(task)
        for key, value in values.items() if isinstance(values, dict) else ():
            name, comma, filtered = key.partition(",")
            # Since version 0.4 a score's key is `metric,filter`, and other keys describe the task.
            describes = not comma and (isinstance(value, str) or any("," in other for other in values))
            if describes or name.endswith("_stderr") or name in ("bypass", "sample_len", "samples"):
                continue
            if type(value) not in (int, float) or not math.isfinite(value):
                note(f"{file}: {key} of {task} is {quote(str(value))}, which is no score, and was left out")
                continue
            higher = directions.get(name) if isinstance(directions, dict) else None
            higher = direction_in_name(name) != "lower" if higher is None else higher
            metric = name if filtered in ("", "none") else key
            yield {"probe": task, "metric": metric, "score": value, "better": "higher" if higher else "lower"}


def _refuse_clashing_directions(frame: pl.DataFrame) -> None:
    """A state table has one direction for each metric, so a table with two could never be read."""
    distinct = frame.unique(["metric", "better"], keep="first", maintain_order=True)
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
    known = pl.col("metric").str.contains(_SHARE.pattern)
    share = known & (pl.col("score").abs().max().over("probe", "metric") <= 1)
    return frame.with_columns(
        score=pl.when(share).then((pl.col("score") * 100).round(10)).otherwise("score"),
        unit=pl.when(known).then(pl.lit("points")),
    )
