"""The rows for a user's command. The driver writes each drawn example once, and a worker orders them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from statevec.model.configuration import load_tokenizer
from statevec.planning.exporting.layouts import (
    RowWriter,
    complete_rows,
    has_unscored_answer,
    json_line,
    layout_of,
)
from statevec.planning.exporting.rows import row_order
from statevec.planning.plan import Plan
from statevec.planning.prepare import Prepared
from statevec.planning.work import Work
from statevec.study.training import Train
from statevec.training.job import RunDataset


def add_lines(plan: Plan, work: Work, prepared: Prepared) -> list[str]:
    """Fill in `lines` of each dataset that a command trains on. Returns warnings about those rows."""
    notes, layouts = [], dict[str, set[str]]()
    mixtures = dict.fromkeys(tuple(each.input for each in run.fine_tune.datasets) for run in work.commands)
    for name in dict.fromkeys(name for mixture in mixtures for name in mixture):
        source, data = plan.inputs[name], prepared.datasets[name]
        writer, examples = RowWriter(load_tokenizer(source.model), "messages"), source.corpus.splits["train"]
        lines, weighted = {}, 0
        for place in data.pool.held.tolist():
            row = writer.row(examples[place]) | {"dataset": source.name}
            lines[place] = json_line(row)
            layouts.setdefault(name, set()).add(layout_of(row))
            weighted += has_unscored_answer(row)
        prepared.datasets[name] = replace(data, lines=lines)
        if weighted:
            notes.append(
                f"dataset {source.name}: {weighted:,} rows have an answer with `weight: 0`; "
                "train.command should not train on it, and TRL by itself does not read that key"
            )
    for mixture in mixtures:
        if len(mixed := set().union(*(layouts[name] for name in mixture))) > 1:
            notes.append(
                f"train.command is given rows of several layouts in one file ({'; '.join(sorted(mixed))}), "
                "and must read them all"
            )
    return list(dict.fromkeys(notes))


def write_rows(file: Path, datasets: Sequence[RunDataset], train: Train, seed: int) -> None:
    """Write a run's rows, as `statevec export` does."""
    with file.open("w", encoding="utf-8", newline="\n") as lines:
        lines.writelines(datasets[number].data.lines[row] for number, row in row_order(datasets, train, seed))
    complete_rows(file)
