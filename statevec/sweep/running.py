"""Running a study: plan it, compute what its results folder lacks, and write the report."""

from pathlib import Path

from rich.console import Console

from statevec.analysis.opening import load_results
from statevec.analysis.results import Results
from statevec.common.errors import StatevecError
from statevec.common.notes import visible
from statevec.results.store.folder import results_folder
from statevec.results.store.heartbeat import beating, own_heartbeat
from statevec.results.store.location import Location
from statevec.study.file import load_study
from statevec.sweep.checking import CheckedStudy, Overrides, check_study
from statevec.sweep.cluster import Cluster
from statevec.sweep.computing import REPORT, compute


class RunsFailed(StatevecError):
    """Some runs have no result. All the others are stored, and can be analysed."""


def run(
    study: str | Path,
    out: str | Path | None = None,
    *,
    address: str | None = None,
    data_dir: str | Path | None = None,
    overrides: Overrides = (),
) -> Results:
    """Run a study, computing only what `out` lacks, and return its results.

    `overrides` change the study by dotted keys, as `{"train.epochs": 1}`. Without `address`, the work goes
    to the Ray that this program has started, or else to a private one on this machine.
    Raises `RunsFailed` if any run has no result; `load_results(out)` then gives the rest.
    """
    with beating(results_folder(load_study(study, overrides).name, out)):
        checked = check_study(study, out, data_dir, overrides)
        failures = run_checked(checked, address)
    if failures:
        raise RunsFailed("\n".join(failures))
    return load_results(checked.location.uri)


def run_checked(checked: CheckedStudy, address: str | None, training: bool = True) -> list[str]:
    """Do a checked study's work and write its report. Returns a line for each run that lacks a score."""
    location = checked.location
    work = checked.work if training else checked.work.without_training()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    for line in checked.warnings:
        console.print(f"warning: {visible(line)}")
    to_do = f"{len(work.trainings):,} runs to train, {work.probings:,} probes to score"
    if (search := checked.plan.study.search) and training:
        to_do = f"A search of at most {search.runs:,} runs"
    console.print(f"{to_do}, {work.stored:,} scores already stored in {visible(location.uri)}")
    for judge, calls in checked.judge_calls.items():
        console.print(f"At most {calls:,} calls to the judge {visible(judge)}")
    own_heartbeat().doing = "starting its workers"
    with Cluster(address) as cluster:
        if checked.plan.study.search and training:
            from statevec.sweep.rounds import run_search

            failures = run_search(checked, cluster, console)
        else:
            failures = list(compute(checked, cluster, console, training=training).values())
    own_heartbeat().doing = "writing the report"
    return failures + _write_report(location, console)


def _write_report(location: Location, console: Console) -> list[str]:
    from statevec.report.page import render_report

    try:
        location.write(REPORT, render_report(location.uri).encode())
    except (OSError, StatevecError) as error:
        return [f"cannot write {location.show(REPORT)}: {error}"]
    console.print(f"Report: {visible(location.show(REPORT))}")
    return []
