"""Opening results: a results folder, a state table, or the first paper's published runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import expanduser
from pathlib import Path

import polars as pl

from statevec.analysis.cut_off import note_cut_off
from statevec.analysis.diverged import note_diverged, without_runs
from statevec.analysis.item_noise import ItemReader
from statevec.analysis.judged import note_judged
from statevec.analysis.overlap import AsMeasured, clean_scores, note_overlap
from statevec.analysis.probe_slices import held_in_slices, slice_scores
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.shown import is_shown, shown_scores
from statevec.common.errors import InputError
from statevec.common.metrics import JUDGED, METRICS
from statevec.common.notes import first_few, note
from statevec.results.failed_runs import runs_without_finite_scores
from statevec.results.store.folder import results_named
from statevec.results.store.reader import open_results, split_plan
from statevec.results.store.results import SCORES, About, RunProblem
from statevec.study.states import NONE

PAPER = "paper"
_PROBLEMS_NAMED = 20


def load_results(
    location: ResultsLike,
    *,
    data_dir: str | Path | None = None,
    read: Mapping[str, object] | None = None,
    drop: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
) -> Results:
    """Open a results folder or its URI, a state table (a file or a frame), or `paper`, the authors' scores.

    A study file stands for its folder, `results/NAME`.
    A file of a results folder's `plans/` opens that folder as it was when that plan was run.
    `read` settles how a state table is read, with the keys that a study gives a file, as `{"decimal": ","}`.
    It also maps columns, as `{"datasets": "data_name"}`, and gives directions, as `{"lower": ["Toxicity"]}`.
    `drop` leaves out runs, each written `STATE:SEED`. A run that seems to have diverged is named, and kept.
    `where` keeps the notes to the models, variants, seeds and probes that are to be shown.
    """
    if isinstance(location, Results) and not drop:
        return location
    results = read_results(location, data_dir=data_dir, read=read, drop=drop, where=where)
    if not isinstance(location, Results):
        _note_problems([problem for problem in results.problems if is_shown(problem, where)])
        scores = shown_scores(results.scores, where)
        note_overlap({k: v for k, v in results.overlap.items() if k in scores["probe"]}, results.metrics)
        wholes = scores.filter(~pl.col("probe").is_in(list(results.slices)))
        note_cut_off(wholes)
        if JUDGED in wholes["metric"]:
            note_judged(wholes, results.label(results.base_state))
    return results


def read_results(
    location: ResultsLike,
    *,
    data_dir: str | Path | None = None,
    read: Mapping[str, object] | None = None,
    drop: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
) -> Results:
    """`load_results` without its notes on failed runs, overlap and cut-off answers: a decision has those."""
    results = location if isinstance(location, Results) else _opened(location, data_dir, read or {})
    if drop:
        results = _without(results, [drop] if isinstance(drop, str) else drop)
    note_diverged(shown_scores(results.scores, where), results.metrics)
    return results


def results_before_training(about: About) -> Results:
    """A study's results while it has no score."""
    scores = SCORES.to_frame().with_columns(once=False)
    return Results(about.name, scores, about.datasets, METRICS | about.metrics, about)


def _without(results: Results, runs: Sequence[str]) -> Results:
    """The results without these runs, be they scored or failed. A state alone names all its failed runs."""

    def is_named(problem: RunProblem, run: str) -> bool:
        state, _, rest = run.partition(":")
        own = (str(problem.seed), problem.model, problem.variant)
        return results.respelt(state) == problem.datasets and rest.strip() in (
            ":".join(own[:n]) for n in range(4)
        )

    failed = {run: [each for each in results.problems if is_named(each, run)] for run in runs}
    scored = [
        run for run in runs if not failed[run] or (any(each.probes for each in failed[run]) and ":" in run)
    ]
    return replace(
        results,
        scores=without_runs(results.scores, scored, results.respelt),
        problems=tuple(each for each in results.problems if not any(each in own for own in failed.values())),
        dropped=tuple(dict.fromkeys([*results.dropped, *runs])),
    )


def _opened(
    location: str | Path | pl.DataFrame, data_dir: str | Path | None, read: Mapping[str, object]
) -> Results:
    if isinstance(location, pl.DataFrame):
        return _from_table(location, read, "table")
    if (folder := results_named(str(location))) != str(location):
        return _from_folder(folder)
    path = Path(expanduser(location))
    if location == PAPER:
        from statevec.data.builtin.published import published_states

        if path.exists():
            note(f"`{PAPER}` means the authors' published scores; write ./{PAPER} for what is in this folder")
        table = published_states(Path(data_dir) if data_dir else None)
        return replace(_from_table(table, {}, PAPER, "accuracy"), published=True)
    folder, plan = split_plan(str(path))
    if "://" in str(location) or path.is_dir() or (plan and Path(folder, "scores").is_dir()):
        return _from_folder(str(location))
    if not path.exists():
        raise InputError(f"{location} does not exist; give a results folder, a state table, or `{PAPER}`")
    return _from_table(path, read, path.stem)


def _from_table(
    source: Path | pl.DataFrame, read: Mapping[str, object], name: str, metric: str | None = None
) -> Results:
    from statevec.results.importers.state_table import read_state_table

    table = read_state_table(source, read, metric)
    items = ItemReader(table.items.read, table.metrics) if table.items else None
    return Results(
        name,
        table.scores,
        table.datasets,
        table.metrics,
        items=items,
        problems=table.problems,
        assumed_higher=table.assumed_higher,
    )


def _note_problems(problems: Sequence[RunProblem]) -> None:
    for problem in problems[:_PROBLEMS_NAMED]:
        note(str(problem))
    if rest := dict.fromkeys(problem.datasets for problem in problems[_PROBLEMS_NAMED:]):
        note(f"more runs lack scores, of these states: {first_few(rest)}")


def _from_folder(location: str) -> Results:
    from statevec.study.probing import declared_metrics

    stored = open_results(location)
    metrics = METRICS | declared_metrics(stored.about.study.get("probes", {})) | stored.about.metrics
    scores = stored.scores().with_columns(once=(pl.col("datasets") == NONE) & pl.col("seed").is_null())
    problems = [*stored.problems(), *runs_without_finite_scores(scores)]
    scores = scores.filter(pl.col("score").is_finite())
    if left_out := stored.left_out():
        note(left_out)
    about = stored.about
    sliced = slice_scores(scores, about.probe_slices, stored.items, metrics)
    items, answers = sliced.with_slices(stored.items), sliced.with_slices(stored.answers)
    clean = clean_scores(sliced.scores, about.overlap | held_in_slices(about), items, metrics)
    return Results(
        about.name,
        clean.scores,
        about.datasets,
        metrics,
        about,
        ItemReader(clean.without_them(items), metrics),
        tuple(problems),
        answers=clean.without_them(answers),
        overlap=clean.overlap,
        before_overlap=AsMeasured(clean.measured, items, answers) if clean.overlap else None,
    )
