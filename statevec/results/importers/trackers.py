"""The columns that W&B, MLflow and similar trackers export beside the scores.

They hold each run's status, its settings and the tracker's own bookkeeping. None of them is a probe.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from statevec.common.errors import InputError
from statevec.common.notes import first_few, listing, note, quote
from statevec.data.tables.directions import direction_in_name
from statevec.data.tables.numbers import is_missing, parse
from statevec.data.tables.table import Table, fold
from statevec.results.importers.read_options import IGNORE, PROBES

FAILED = frozenset(
    {"crashed", "failed", "fail", "error", "errored", "killed", "aborted", "cancelled", "canceled"}
    | {"preempted", "preempting", "timeout", "diverged", "stopped", "pruned"}
)
_UNDER_WAY = frozenset({"running", "inprogress", "pending", "scheduled", "queued", "waiting", "paused"})
_FINISHED = frozenset(
    {"finished", "completed", "complete", "succeeded", "success", "done", "ok", "terminated"}
)

_SETTING_PREFIX = re.compile(r"(params?|parameters|config|hparams|tags)[./:]", re.IGNORECASE)
_SCORE_PREFIX = re.compile(r"(metrics|summary)\.", re.IGNORECASE)
_TRAINING_LOG = re.compile(r"train/|train_loss$", re.IGNORECASE)
# These two are matched against the last part of a column's name, after `fold`.
_TRAINING_SETTING = re.compile(
    r"(learningrate|lr|lrscheduler(type)?|warmup(steps|ratio)?|weightdecay|optim(izer)?|maxgradnorm"
    r"|(perdevice)?(train|global|micro)?batchsize|gradientaccumulationsteps|(n|num|numtrain|max)?epochs"
    r"|max(seq)?len(gth)?|cutofflen|dropout|lora(r|rank|alpha|dropout)|(model)?nameorpath|basemodel"
    r"|temperature|topp|max(new|gen)tok(en)?s|numfewshot)"
)
_BOOKKEEPING = re.compile(
    r"(eval|test|train|total)?(runtime|duration|(samples|steps|tokens)persecond|numtokens|flos)(s|sec|seconds)?"
    r"|(start|end|wall|relative|modelpreparation)time|timestamp|timetotals|timethisiters|created|updated"
    r"|(run|trial|experiment|job)(id|name)|id|name|sweep|notes|tags|user|pid|trainingiteration"
    r"|epoch|(global|max|total|eval|save|logging)steps?|gradnorm|(data|eval)seed|gpucount"
)


def with_plain_names(table: Table, labels: Collection[str]) -> Table:
    """The table without the prefixes of its labels, so that `params.seed` is found as `seed`."""
    # W&B's `_step` counts its calls to log, and would be found as `step`.
    renamed = {"_step": "_step count"}
    for column in table.header:
        if prefix := _SETTING_PREFIX.match(column):
            name = fold(column[prefix.end() :])
            if name in labels and not table.find(name) and name not in renamed.values():
                renamed[column] = name
    return replace(table, header=tuple(renamed.get(column, column) for column in table.header))


def probe_name(column: str) -> str:
    """A column's name without the prefix that MLflow gives every score."""
    prefix = _SCORE_PREFIX.match(column)
    return column[prefix.end() :] if prefix else column


def status_column(table: Table) -> str | None:
    """The column that says how each run ended, if the table has one."""
    named = (column for column in table.header if _last_part(column) in ("state", "status", "runstatus"))
    known = FAILED | _UNDER_WAY | _FINISHED
    return next((column for column in named if not known.isdisjoint(map(fold, table.texts(column)))), None)


def unfinished_statuses(table: Table) -> list[str]:
    """Each row's status, such as `crashed`, or the empty string where its run finished or nothing is said."""
    if (column := status_column(table)) is None:
        return [""] * len(table)
    statuses = [
        "" if is_missing(cell) or fold(cell) in _FINISHED else fold(cell) for cell in table.texts(column)
    ]
    for row, status in enumerate(statuses):
        if status and status not in FAILED | _UNDER_WAY:
            raise InputError(
                f"{table.place(row)}: {quote(table.texts(column)[row])} under {quote(column)} does not show "
                "whether the run finished; write `finished` or `failed`"
            )
    return statuses


def score_columns(table: Table, numeric: Sequence[str]) -> list[str]:
    """Those of a wide table's `numeric` columns that are neither settings nor bookkeeping."""
    marked = [column for column in numeric if _SCORE_PREFIX.match(column)]
    is_export = bool(marked or status_column(table))

    def is_score(column: str) -> bool:
        name = _last_part(column)
        if column.startswith("_") or _SETTING_PREFIX.match(column):
            return False
        if _TRAINING_SETTING.fullmatch(name) or _BOOKKEEPING.fullmatch(name):
            return False
        # Each state has its own training data, so a training loss says nothing of which is better.
        if is_export and _TRAINING_LOG.match(probe_name(column)):
            return False
        return not is_export or bool(marked or direction_in_name(column)) or not _is_constant(table, column)

    scores = list(filter(is_score, marked or numeric))
    if others := [quote(column) for column in numeric if column not in scores]:
        note(
            f"{table.source}: these columns were taken for settings or bookkeeping, and not for probes: "
            f"{first_few(others, most=8)}; --read {PROBES}=COLUMN,COLUMN chooses the probes"
        )
    return scores


def refuse_other_settings(
    table: Table, columns: Sequence[str], groups: Sequence[object], ignored: Collection[str]
) -> None:
    """Refuse a training setting among `columns` that differs between runs which will be contrasted.

    `groups` has each row's model and variant, or None for a row that was not trained.
    """
    for column in columns:
        if not _TRAINING_SETTING.fullmatch(_last_part(column)) or fold(column) in map(fold, ignored):
            continue
        # `train/learning_rate` is where the schedule ended, and not what was set.
        if _TRAINING_LOG.match(column) or _SCORE_PREFIX.match(column):
            continue
        values: dict[object, dict[object, str]] = defaultdict(dict)
        for group, cell in zip(groups, table.texts(column), strict=True):
            if group is not None and not is_missing(cell):
                values[group].setdefault(_value(cell), cell)
        if differing := next((own for own in values.values() if len(own) > 1), None):
            raise InputError(
                f"{table.source}: the runs differ in the setting {quote(column)} "
                f"({listing(differing.values(), 4)}), which would pass for an effect of their data. Tell "
                f"them apart with --read variant={column}, or accept that with --read {IGNORE}={column}"
            )


def _is_constant(table: Table, column: str) -> bool:
    values = [_value(cell) for cell in table.texts(column) if not is_missing(cell)]
    return len(values) > 1 and len(set(values)) == 1


def _value(cell: str) -> object:
    """A cell as it is compared, so that 2e-5 equals 0.00002."""
    number = parse(cell, ".")
    return cell if number is None else number


def _last_part(column: str) -> str:
    return fold(re.split(r"[./:]", re.sub(r"\s*\(.*\)$", "", column))[-1])
