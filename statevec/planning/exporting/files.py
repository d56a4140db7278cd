"""Writing a run's rows as JSON Lines, a file for each stage."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from statevec.common.errors import InputError
from statevec.common.output_files import check_replaceable, written_whole
from statevec.data.tables.json_files import read_json
from statevec.data.tables.read import FORMATS
from statevec.data.tables.text import unpacked
from statevec.planning.exporting.layouts import complete_rows, has_unscored_answer, json_line, layout_of
from statevec.planning.exporting.rows import ExportedStage
from statevec.study.study import Study

_ROW_KEYS = {
    *("dataset", "text", "text_pair", "label", "words", "tags", "intent"),
    *("messages", "prompt", "completion", "chosen", "rejected", "tools", "chat_template_kwargs"),
}


def stage_files(out: Path, stages: int, study: Study) -> list[Path]:
    """Each stage's file: `out`, or `NAME.stage1.jsonl` and so on.

    None may be the study's own data, or a file that exists and is no earlier export.
    """
    files = [out.with_name(f"{out.stem}.stage{number + 1}{out.suffix}") for number in range(stages)]
    files = [out] if stages == 1 else files
    for file in (file.resolve() for file in files):
        for source in (Path(path).resolve() for path in _data_paths(study)):
            if file == source or fnmatch(str(file), str(source)) or source in file.parents:
                raise InputError(f"--out {out} would change the study's own data, {source}; give another")
    if unpacked(out) != out or FORMATS.get(out.suffix.lower(), read_json) is not read_json:
        raise InputError(f"--out {out} is named as another format than JSON Lines; end its name in .jsonl")
    for file in files:
        check_replaceable(file, partial(_is_export, study.datasets), "an export of this study's datasets")
    return files


def write_stages(
    stages: Sequence[ExportedStage], files: Sequence[Path]
) -> tuple[list[Counter[str]], list[str]]:
    """Write all the files or none. Returns each one's rows by dataset, and notes on how to train on them."""
    counts, notes = [], [note for stage in stages for note in stage.notes]
    with written_whole(*files) as drafts:
        for stage, file, draft in zip(stages, files, drafts, strict=True):
            datasets, layouts, weighted = _write(stage, draft)
            counts.append(datasets)
            notes += _layout_notes(file, layouts, weighted)
    return counts, list(dict.fromkeys(notes))


def _is_export(datasets: Collection[str], file: Path) -> bool:
    """Whether every line is a row as `export` writes it, from one of these datasets."""
    with file.open("rb") as lines:
        try:
            if lines.peek(2)[:2] != b'{"':  # Spares reading a large file of another kind as one line.
                return False
            return all(
                row.keys() <= _ROW_KEYS and row["dataset"] in datasets for row in map(json.loads, lines)
            )
        except (ValueError, AttributeError, KeyError, TypeError):
            return False


def _write(stage: ExportedStage, file: Path) -> tuple[Counter[str], Counter[str], int]:
    """Write one stage. Returns the rows of each dataset, of each layout, and with an unscored answer."""
    datasets, layouts, weighted = Counter[str](), Counter[str](), 0
    with file.open("w", encoding="utf-8", newline="\n") as lines:
        for row in stage.rows:
            datasets[row["dataset"]] += 1
            layouts[layout_of(row)] += 1
            weighted += has_unscored_answer(row)
            lines.write(json_line(row))
    complete_rows(file)
    return datasets, layouts, weighted


def _layout_notes(file: Path, layouts: Counter[str], weighted: int) -> Iterator[str]:
    if len(layouts) > 1:
        counted = ", ".join(f"{count:,} with {layout}" for layout, count in layouts.items())
        yield f"{file} mixes layouts ({counted}), and a trainer reads only one; divide it by `dataset`"
    if weighted:
        yield (
            f"{weighted:,} rows of {file} have an answer with `weight: 0`, which statevec does not train on. "
            "TRL does not read that key, and would train on it; --layout prompt-completion prevents that"
        )
    if "`messages`" in layouts:
        yield (
            "statevec trains on the answers alone. TRL does so with "
            "assistant_only_loss=True, or on a file written with --layout prompt-completion"
        )


def _data_paths(study: Study) -> Iterator[str]:
    for source in (*study.datasets.values(), *study.probes.values()):
        yield from source.path.values() if isinstance(source.path, dict) else filter(None, [source.path])
    for dataset in study.datasets.values():
        yield from dataset.tests.values()
