"""`statevec init`: a study written from a user's files."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from statevec.cli.options import pairs, read_settings
from statevec.errors import InputError

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, type=_FILE)
@click.option(
    "--base",
    multiple=True,
    type=_FILE,
    help="A dataset that you train on already; the others are added to it.",
)
@click.option(
    "--probe", "probes", multiple=True, type=_FILE, help="A file to measure with, and not to train on."
)
@click.option(
    "--model", metavar="ID", help="A hub id or a folder. By default a small model that suits the files."
)
@click.option("--out", type=_FILE, default="study.yaml", show_default=True, help="The study file to write.")
@click.option(
    "--read",
    multiple=True,
    metavar="[FILE:]KEY=VALUE",
    help="A key of the study for one file or for all, such as old.csv:encoding=cp1252 or label=stars.",
)
def init(
    files: Sequence[Path],
    base: Sequence[Path],
    probes: Sequence[Path],
    model: str | None,
    out: Path,
    read: Sequence[str],
) -> None:
    """Write a study from your own files.

    Each FILE becomes a dataset, or a probe if it holds trees, minimal pairs or multiple-choice questions.
    Files such as x_train.csv and x_test.csv become the splits of one dataset.
    """
    from statevec.drafting.draft import draft_study
    from statevec.drafting.survey import gather, survey
    from statevec.kinds.tasks import tasks_on_plain_text
    from statevec.report.formats.grid import visible

    if not (files or base or probes):
        raise InputError("give at least one file, as in `statevec init reviews.csv tickets.xlsx`")
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or name another file with --out")
    settings = _by_file(read, [*base, *files, *probes])
    in_base = gather(base)
    datasets = in_base | gather((file for file in files if file not in base), in_base)

    entries = []
    for name, paths in (datasets | gather(probes, datasets)).items():
        each = [paths] if isinstance(paths, Path) else list(paths.values())
        given = {key: value for path in each for key, value in settings[path].items()}
        try:
            entry = survey(name, paths, given, as_probe=name not in datasets)
            is_plain_text = entry.task in tasks_on_plain_text("causal") and "task" not in given
            if is_plain_text and model and not _is_decoder(model):
                entry = survey(
                    name, paths, given | {"task": tasks_on_plain_text("masked")[0]}, as_probe=False
                )
        except InputError as error:
            hint = f"\nTo set a key here, add --read {shlex.quote(f'{each[0]}:KEY=VALUE')}" * (
                "`" in str(error)
            )
            raise InputError(f"{error}{hint}") from None
        entries.append(entry)
        click.echo(visible(f"{'Dataset' if entry.task else 'Probe'} {name}: {entry.summary}"))
        for key, value in entry.keys.items():
            doubt = f" (a guess; or {entry.doubts[key]})" if key in entry.doubts else ""
            if doubt or key not in ("task", "kind"):
                click.echo(visible(f"  {key}: {value}{doubt}"))
        for note in entry.notes:
            click.echo(f"Note: {visible(note)}", err=True)

    text = draft_study(entries, [e.name for e in entries if e.task and e.name in in_base], model, out.parent)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}; name another file with --out") from None
    study = visible(shlex.quote(str(out)))
    click.echo(f"\nWrote {study}. Next: statevec plan {study}, then statevec run {study}")


def _is_decoder(model: str) -> bool:
    from statevec.model.loading import is_decoder, load_config
    from statevec.study.models import Model

    return is_decoder(load_config(Model(path=model)))


def _by_file(read: Sequence[str], files: Sequence[Path]) -> dict[Path, dict[str, object]]:
    settings: dict[Path, dict[str, object]] = {file: {} for file in files}
    for place, value in pairs(read, "--read", "encoding=cp1252"):
        name, _, key = place.rpartition(":")
        meant = [file for file in files if not name or Path(name) in (file, Path(file.name))]
        if not meant:
            raise InputError(f"--read {place}: {name} is none of the files given; correct it")
        for file in meant:
            settings[file] |= read_settings([f"{key}={value}"])
    return settings
