"""A result file of lm-evaluation-harness, with the `samples_*.jsonl` that `--log_samples` puts beside it."""

import glob
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from statevec.common.errors import InputError
from statevec.common.metrics import Items
from statevec.common.notes import note, quote
from statevec.data.lm_eval.outcomes import digest, item_ids, items_behind, metric_name, pooled_items
from statevec.data.tables.directions import direction_in_name
from statevec.data.tables.text import read_text
from statevec.results.importers.evaluation import ITEM_COUNT, Evaluation, StatedScore, note_without_items

# The settings that decide a score, by where a result file states them: by task, in a task's entry of
# `configs`, once for the file, and in its `config`.
_BY_TASK = {"n-shot": "few-shot examples", "versions": "task version", "n-samples": ITEM_COUNT}
_IN_TASK_CONFIG = (
    *("dataset_name", "test_split", "fewshot_split", "output_type", "description", "repeats"),
    *("doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix", "target_delimiter", "fewshot_delimiter"),
    *("filter_list", "process_results", "generation_kwargs"),
)
_IN_FILE = ("system_instruction", "fewshot_as_multiturn", "max_length")
_IN_CONFIG = ("num_fewshot", "limit")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_DATE = r"\d{4}-\d\d-\d\dT[\d.-]+"


@dataclass(frozen=True)
class _Sample:
    """One line of a samples file, without its texts."""

    position: int
    document: str
    prompt: str
    values: dict[str, Any]
    """By our names of the metrics."""


class _UnusableSamples(Exception):
    """A samples file is damaged or partial. The scores are imported all the same."""


def read_lm_eval(file: Path) -> Evaluation:
    content = _content(file)
    settings = _settings(content)
    scores = {(each.probe, each.metric): each for each in _scores(file, content)}
    items: dict[tuple[str, str], Items | None] = {}
    prompts = {}
    for task in dict.fromkeys(task for task, _ in scores):
        if samples_file := _samples_file(file, task):
            stated = {metric: each.score for (probe, metric), each in scores.items() if probe == task}
            try:
                count = settings.get((task, _BY_TASK["n-samples"]))
                found, prompts[task] = _task_items(samples_file, stated, count)
                items |= {(task, metric): each for metric, each in found.items()}
            except _UnusableSamples as error:
                note(f"{samples_file} {error}, so {task} is imported without its items")
    scores = {key: replace(score, items=items.get(key)) for key, score in scores.items()}
    groups = content.get("group_subtasks") or {}
    for (group, metric), score in scores.items():
        members = [task for task in _tasks_of(group, groups) if (task, metric) in scores]
        tasks = {task: own for task in members if (own := items.get((task, metric)))}
        if groups.get(group) and tasks and len(tasks) == len(members):
            by_size, alike = (pooled_items(metric, score.score, tasks, each) for each in (True, False))
            scores[group, metric] = replace(score, items=by_size, weighted_alike=alike)
            items[group, metric] = by_size or alike
    if unexplained := [f"{metric} of {task}" for (task, metric), each in items.items() if each is None]:
        note_without_items(file, unexplained)
    return Evaluation(list(scores.values()), settings, prompts)


def results_beside(samples: Path) -> Path:
    """The result file of the evaluation that wrote this samples file."""
    date = re.search(f"_{_DATE}$", samples.stem)
    found = sorted(samples.parent.glob(f"*{date[0]}.json")) if date else []
    if len(found) != 1:
        raise InputError(
            f"{samples} has no result file of its date beside it, which states the scores and how they were "
            "measured; put its results_DATE.json there"
        )
    return found[0]


def _content(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {error.lineno} is not JSON ({error.msg}); evaluate it again"
        ) from None
    if isinstance(content, dict) and "config_general" in content:
        raise InputError(
            f"{file} is a result of lighteval, which cannot be imported; put the scores of runs that were "
            "evaluated with the same shots and settings into a state table"
        )
    for key in ("results", "higher_is_better", "configs", "config", *_BY_TASK):
        if not isinstance(content, dict) or not isinstance(
            content.get(key, None if key == "results" else {}), dict
        ):
            raise InputError(f"{file} is no result of lm-evaluation-harness: it has no `{key}` by task")
    return dict(content)


def _settings(content: Mapping[str, Any]) -> dict[tuple[str, str], object]:
    """The settings that the file states, by task and name."""
    settings: dict[tuple[str, str], object] = {
        (task, name): given.get("effective") if isinstance(given, dict) else given
        for key, name in _BY_TASK.items()
        for task, given in content.get(key, {}).items()
    }
    general = {name: content[name] for name in _IN_FILE if name in content}
    if "chat_template" in content:
        # Each checkpoint brings its own template, so only whether it was used is a setting.
        general["chat_template"] = bool(content["chat_template"])
    if "n-shot" not in content:
        # Before version 0.4, these were stated once for all tasks.
        general |= {name: value for name, value in content.get("config", {}).items() if name in _IN_CONFIG}
    for task in content["results"]:
        own = dict(general)
        if isinstance(config := content.get("configs", {}).get(task), dict):
            # A function is written with its address in memory, which differs in every run.
            config = json.loads(_ADDRESS.sub("", json.dumps(config)))
            own |= {name: config.get(name) or None for name in _IN_TASK_CONFIG}
            own["generation_kwargs"] = own["generation_kwargs"] or {}
        settings |= {(task, name): value for name, value in own.items()}
    return settings


def _scores(file: Path, content: Mapping[str, Any]) -> Iterator[StatedScore]:
    for task, values in content["results"].items():
        directions = content.get("higher_is_better", {}).get(task)
        for key, value in values.items() if isinstance(values, dict) else ():
            name, comma, _ = key.partition(",")
            # Since version 0.4 a score's key is `metric,filter`, and other keys describe the task.
            describes = not comma and (isinstance(value, str) or any("," in other for other in values))
            if describes or name.endswith("_stderr") or name in ("bypass", "sample_len", "samples"):
                continue
            if type(value) not in (int, float) or not math.isfinite(value):
                note(f"{file}: {key} of {task} is {quote(str(value))}, which is no score, and was left out")
                continue
            higher = directions.get(name) if isinstance(directions, dict) else None
            higher = direction_in_name(name) != "lower" if higher is None else higher
            yield StatedScore(task, metric_name(key), value, "higher" if higher else "lower")


def _tasks_of(name: str, groups: Mapping[str, list[str]]) -> list[str]:
    """The tasks in a group and in the groups within it. A task is its own only one."""
    rest = {group: members for group, members in groups.items() if group != name}
    return [task for each in groups[name] for task in _tasks_of(each, rest)] if groups.get(name) else [name]


def _samples_file(results: Path, task: str) -> Path | None:
    """The task's samples of the result file's date, or its only ones if that file's name has no date."""
    date = re.search(f"{_DATE}$", results.stem)
    name = re.compile(f"samples_{re.escape(task)}_{re.escape(date[0]) if date else _DATE}")
    found = [
        each
        for each in results.parent.glob(f"samples_{glob.escape(task)}_*.jsonl")
        if name.fullmatch(each.stem)
    ]
    if len(found) > 1:
        note(f"{results} has no date in its name, so it is not clear which samples of {task} are its own")
    return found[0] if len(found) == 1 else None


def _task_items(
    file: Path, stated: Mapping[str, float], count: object
) -> tuple[dict[str, Items | None], dict[str, str]]:
    """Each metric's items, and each item's prompt. `count` is the number of documents that were scored."""
    samples = sorted(_samples(file, list(stated)), key=lambda each: each.position)
    documents = {each.position: each for each in samples}
    if count is not None and len(documents) != count:
        raise _UnusableSamples(f"has {len(documents):,} documents, and its scores are of {count}")
    ids = dict(zip(documents, item_ids(each.document for each in documents.values()), strict=True))
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for sample in samples:
        for metric, value in sample.values.items():
            values[metric][ids[sample.position]] = value
    items = {
        metric: items_behind(metric, score, list(values[metric]), list(values[metric].values()))
        for metric, score in stated.items()
    }
    return items, {ids[position]: each.prompt for position, each in documents.items()}


def _samples(file: Path, metrics: list[str]) -> Iterator[_Sample]:
    """A sample for each document and filter. Older versions do not name the filter, and log them in turn."""
    keys = [metric.partition(",") for metric in metrics]
    filters, seen = list(dict.fromkeys(filtered or "none" for _, _, filtered in keys)), Counter[int]()
    try:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                try:
                    row = json.loads(line)
                    position, document = int(row["doc_id"]), digest(row["doc"])
                    prompt = digest([row["arguments"], row["target"]])
                except (ValueError, KeyError, TypeError):
                    raise _UnusableSamples(f"has no whole sample on line {number:,}") from None
                own = row.get("filter", filters[seen[position] % len(filters)])
                seen[position] += 1
                values = {
                    "".join(key): row[key[0]] for key in keys if (key[2] or "none") == own and key[0] in row
                }
                yield _Sample(position, document, prompt, values)
    except OSError as error:
        raise _UnusableSamples(f"cannot be read ({error.strerror})") from None
