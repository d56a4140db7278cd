"""A log of Inspect, as JSON or `.eval`, read by Inspect's own library."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import Any, Literal

from statevec.common.errors import InputError
from statevec.common.notes import note
from statevec.data.lm_eval.outcomes import digest, item_ids, items_behind
from statevec.data.tables.directions import direction_in_name
from statevec.results.importers.evaluation import ITEM_COUNT, Evaluation, StatedScore, note_without_items

_SPREAD = re.compile(r"(^|_)(stderr|std|var|ci)\d*($|_)")
"""The metrics that describe a score's noise, and are no scores."""
_GENERATION_SETTINGS = {
    *("max_tokens", "temperature", "top_p", "top_k", "stop_seqs", "best_of", "num_choices", "system_message"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "reasoning_effort", "reasoning_tokens"),
}
"""Those that decide what a model writes, and not how it is reached."""
_DIRECTIONS: dict[str, Literal["higher", "lower"]] = {"higher": "higher", "lower": "lower"}


def is_inspect_log(file: Path) -> bool:
    """Whether the file is a `.eval` archive, or JSON that opens with Inspect's description of the run."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return file.suffix.lower() == ".eval" and file.is_file()
    try:
        with file.open("rb") as opened:
            start = opened.read(4096)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    return bool(re.match(rb'\W*\{\s*(?:"\w+"\s*:\s*[^{}\[\],]+,\s*)*"eval"\s*:\s*\{', start))


def can_read_inspect() -> bool:
    return find_spec("inspect_ai") is not None


def read_inspect(file: Path) -> Evaluation:
    log = _read(file)
    if log.status != "success" or not log.results:
        note(f"{file} was left out: its evaluation has the status `{log.status}` and no final scores")
        return Evaluation([])
    task, samples = log.eval.task, log.samples or []
    if failed := sum(each.error is not None for each in samples):
        note(f"{file}: {failed:,} of {len(samples):,} samples ended in an error; its scores are as it states")
    first_epochs = {each.id: each for each in sorted(samples, key=lambda each: -each.epoch)}
    questions = sorted(first_epochs.values(), key=lambda each: str(each.id))
    ids = dict(zip((each.id for each in questions), item_ids(map(_question, questions)), strict=True))
    scores = list(_scores(file, log, ids))
    if samples and (unexplained := [each.metric for each in scores if each.items is None]):
        note_without_items(file, unexplained)
    epochs = log.eval.config.epochs or 1
    generation = log.eval.model_generate_config.merge(log.plan.config)
    settings = {
        (task, "task version"): str(log.eval.task_version),
        (task, ITEM_COUNT): log.results.total_samples // epochs,
        (task, "task_args"): log.eval.task_args,
        (task, "generation settings"): generation.model_dump(include=_GENERATION_SETTINGS),
        (task, "solvers"): [(step.solver, step.params) for step in log.plan.steps],
    }
    prompts = {ids[each.id]: _prompt(each) for each in questions if each.error is None}
    return Evaluation(scores, settings, {task: prompts} if samples else {})


def _read(file: Path) -> Any:
    if not can_read_inspect():
        raise InputError(f"{file} is a log of Inspect; install statevec[inspect] to read it")
    from inspect_ai.log import read_eval_log

    try:
        # As an open file, so that the library takes no part of its name for the address of a server.
        with file.open("rb") as opened:
            return read_eval_log(opened, resolve_attachments="core")
    except Exception as error:  # It passes on the errors of zip files, of JSON and of pydantic.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"Inspect cannot read {file} ({cause}); give the log as Inspect wrote it") from None


def _scores(file: Path, log: Any, ids: dict[Any, str]) -> Iterator[StatedScore]:
    """A metric is named with its scorer and its reducer of epochs where the log has several."""
    stated = log.results.scores
    reducers = Counter((each.scorer, each.name) for each in stated)
    repeated = Counter(name for _, name in reducers)
    for each in stated:
        parts = [each.scorer] * (repeated[each.name] > 1) + [each.name] * (len(reducers) > 1)
        parts += [each.reducer or "unreduced"] * (reducers[each.scorer, each.name] > 1)
        values = {ids[sample]: value for sample, value in _values(log, each).items() if sample in ids}
        for name, metric in each.metrics.items():
            if _SPREAD.search(name) or _SPREAD.search(metric.group or ""):
                continue
            if metric.value is None or not math.isfinite(metric.value):
                note(f"{file}: {name} of {each.name} is {metric.value}, which is no score, and was left out")
                continue
            full = ",".join([name, *parts])
            # A metric of one part of the samples may equal the mean of all by chance.
            of_all = name in ("accuracy", "mean", "all")
            items = items_behind(full, metric.value, list(values), list(values.values())) if of_all else None
            better = _DIRECTIONS.get(direction_in_name(name))
            yield StatedScore(log.eval.task, full, metric.value, better, items)


def _values(log: Any, score: Any) -> dict[Any, float]:
    """Each scored sample's value by its id, with its epochs reduced to one."""
    from inspect_ai.scorer import value_to_float

    reduced = [r for r in log.reductions or () if (r.scorer, r.reducer) == (score.scorer, score.reducer)]
    if reduced:
        given = [(each.sample_id, each.value) for each in reduced[0].samples]
    else:
        scored = (each for each in log.samples or () if score.scorer in (each.scores or {}))
        given = [(each.id, each.scores[score.scorer].value) for each in scored]
    to_float, epochs = value_to_float(), defaultdict(list)
    for sample, value in given:
        own = value.get(score.name) if isinstance(value, dict) else value
        if isinstance(own, str | int | float) and not math.isnan(number := to_float(own)):
            epochs[sample].append(number)
    return {sample: fmean(values) for sample, values in epochs.items()}


def _question(sample: Any) -> object:
    """What makes a sample the same in two logs. Its id is often its position, and choices may be shuffled."""
    asked = sample.input if isinstance(sample.input, str) else [each.text for each in sample.input]
    return asked, sorted(sample.choices or ())


def _prompt(sample: Any) -> str:
    roles = [each.role for each in sample.messages]
    asked = sample.messages[: roles.index("assistant") if "assistant" in roles else None]
    if not sample.choices:
        return digest([[(each.role, each.text) for each in asked], sample.target])
    # The same question with its choices in another order has the same words, and the same right choice.
    by_letter = dict(zip(ascii_uppercase, sample.choices, strict=False))
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    right = sorted(by_letter.get(target, target) for target in targets)
    return digest([[(each.role, sorted(each.text.split())) for each in asked], right])
