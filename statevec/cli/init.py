"""`statevec init`: a study written from a user's files."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from statevec.cli.init_time import duration, sized_to_time
from statevec.cli.options import pairs, read_settings
from statevec.common.errors import BadExamples, InputError
from statevec.common.output_files import written_whole

if TYPE_CHECKING:
    from statevec.data.drafting.naming import Files
    from statevec.data.drafting.survey import SurveyedSource

_FILE = click.Path(path_type=Path)
# GPT-2's, the shortest in common use.
_LEAST_CONTEXT = 1024
_TEMPLATE_TOKENS = 128
# More slices than this need a screen, and not a search.
_MOST_SLICES = 12
_ANSWER_MARGIN = 4
_OF_CLASSES = ("classification", "nlu", "sentence")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, type=_FILE)
@click.option(
    "--base",
    multiple=True,
    type=_FILE,
    help="A dataset that you train on already; the others are added to it.",
)
@click.option(
    "--probe", "probes", multiple=True, type=_FILE, help="A file to improve on, and not to train on."
)
@click.option(
    "--model", metavar="ID", help="A hub id or a folder. By default a small model that suits the files."
)
@click.option(
    "--time",
    "seconds",
    callback=duration,
    metavar="TIME",
    help="Size the search to take about this long on this machine, as 30m or 8h.",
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
    seconds: float | None,
    out: Path,
    read: Sequence[str],
) -> None:
    """Write a study from your own files.

    Each FILE becomes a dataset, or a probe if it holds trees, minimal pairs or multiple-choice questions, or
    is named as x_test.csv or x_dev.csv is, with no train split beside it.
    A --probe of questions with short or numeric answers is scored on the answers that the model writes.
    For a chat model, labels become written answers, and the study searches for the best mixture.
    Files such as x_train.csv and x_test.csv become the splits of one dataset.
    Where a file's task is not plain, this stops and shows the --read flags that settle it.
    """
    from statevec.common.notes import visible
    from statevec.data.drafting.draft import draft_study
    from statevec.data.drafting.naming import gather, with_globs
    from statevec.data.drafting.search import draft_aim, draft_search

    if not (files or base or probes):
        raise InputError("give at least one file, as in `statevec init reviews.csv tickets.xlsx`")
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or name another file with --out")
    files, base, probes = map(with_globs, (files, base, probes))
    settings = _by_file(read, [*base, *files, *probes])
    in_base = gather(base)
    datasets = in_base | gather((file for file in files if file not in base), in_base)

    readers, givens, entries = {}, {}, []
    for name, paths in (datasets | gather(probes, datasets)).items():
        each = [paths] if isinstance(paths, Path) else list(paths.values())
        givens[name] = {key: value for path in each for key, value in settings[path].items()}
        one_of = each[0] if len(settings) > 1 else None
        readers[name] = partial(_entry, name, paths, name not in datasets, model, one_of)
        entry = readers[name](givens[name])
        if entry.task and name not in in_base and "task" not in givens[name] and _is_held_out(entry):
            readers[name] = partial(_entry, name, paths, True, model, one_of)
            entry = readers[name](givens[name])
        entries.append(entry)

    def with_keys(entry: "SurveyedSource", **keys: object) -> "SurveyedSource":
        """The entry, read again from the same columns with these keys, unless the user has set them."""
        if keys.keys() & givens[entry.name].keys():
            return entry
        return replace(readers[entry.name](entry.keys | keys), doubts=entry.doubts)

    entries = _with_written_labels(entries, model, with_keys)
    base_names = [each.name for each in entries if each.task and each.name in in_base]
    if aim := draft_aim(entries, base_names):
        entries = [
            with_keys(each, slices=each.offered[0])
            if each.task and each.offered and len(each.offered[1]) <= _MOST_SLICES
            else each
            for each in entries
        ]
    entries = _with_room_for_labels(entries, model)
    for entry in entries:
        _describe(entry)
    _note_unused_labels(list(settings), entries)

    draft = partial(draft_study, entries, base_names, model, aim)
    search = draft_search(entries, base_names, is_small=model is None) if aim else None
    timed = "`plan` estimates its time, and --time would size it"
    if seconds:
        if not search:
            raise InputError(
                "--time sizes a search, which needs a model that writes, two datasets or slices to mix, and "
                "a probe to improve; remove it, and `statevec plan` tells this study's time"
            )
        click.echo("Timing a short sample on this machine", err=True)
        search, takes, machine = sized_to_time(search, seconds, draft)
        timed = f"that takes about {timedelta(seconds=round(takes))} on {machine}"
        timed += ", which is over --time, but a smaller one would show nothing" * (takes > 1.01 * seconds)
    if aim:
        click.echo(f"\nAim: {visible(aim.in_words())}")
    if search:
        click.echo(f"Search: {search.in_words()}; {timed}")
    with written_whole(out) as (file,):
        file.write_text(draft(search, out.parent), encoding="utf-8")
    study = visible(shlex.quote(str(out)))
    click.echo(f"\nWrote {study}. Next:")
    click.echo(f"  statevec show {study} {visible(shlex.quote(entries[0].name))}   # as the model reads it")
    click.echo(f"  statevec plan {study}\n  statevec run {study}")
    if aim:
        click.echo(f"  statevec export {study} --out mix.jsonl   # --tokens N scales it to your real run")


def _is_held_out(dataset: "SurveyedSource") -> bool:
    """Whether a file that could be trained on is a probe, since its name makes it a test or dev split."""
    from statevec.common.notes import visible
    from statevec.data.drafting.naming import ends_with_split
    from statevec.data.readers.paths import split_in_name

    path = dataset.files
    if not isinstance(path, Path) or path.is_dir() or (split := split_in_name(path)) not in ("dev", "test"):
        return False
    if is_probe := bool(dataset.kind) and ends_with_split(path):
        note = f"{path.name} is named as a {split} split, so it is a probe; to train on it, rename it"
    else:
        way = "as --probe" if dataset.kind else "with its train file"
        note = f"{path.name} is trained on; if it is a {split} split, give it {way}"
    click.echo(f"Note: {visible(note)}", err=True)
    return is_probe


def _describe(entry: "SurveyedSource") -> None:
    from statevec.common.notes import visible
    from statevec.data.drafting.draft import offer_in_words

    click.echo(visible(f"{'Dataset' if entry.task else 'Probe'} {entry.name}: {entry.summary}"))
    for key, value in (entry.keys | entry.further).items():
        doubt = f" (a guess; or {entry.doubts[key]})" if key in entry.doubts else ""
        if doubt or key not in ("task", "kind"):
            click.echo(visible(f"  {key}: {_shown(value)}{doubt}"))
    if entry.offered:
        click.echo(visible(f"  `slices: {entry.offered[0]}` would give {offer_in_words(entry)}"))
    for note in entry.notes:
        click.echo(f"Note: {visible(note)}", err=True)


def _with_written_labels(
    entries: list["SurveyedSource"], model: str | None, with_keys: Callable[..., "SurveyedSource"]
) -> list["SurveyedSource"]:
    """For a chat model, the entries with their labels as answers that it writes, and not a head's classes."""
    from statevec.data.drafting.draft import need_a_decoder

    labelled = {each.name for each in entries if (each.task or each.kind) in _OF_CLASSES}
    if not labelled or not (_chat_tokenizer(model) if model else need_a_decoder(entries)):
        return entries
    return [
        with_keys(each, **({"task": "sft"} if each.task else {"kind": "generation"}))
        if each.name in labelled
        else each
        for each in entries
    ]


def _with_room_for_labels(entries: list["SurveyedSource"], model: str | None) -> list["SurveyedSource"]:
    """The entries, whose own probes stop an answer that is longer than any label, unless the model reasons.

    Such an answer is wrong however it ends, and would take most of a run's time.
    """
    from statevec.data.drafting.survey import written_labels

    if not any(each.probe_keys for each in entries):
        return entries
    if model:
        from statevec.probes.behaviour.new_tokens import writes_reasoning

        if not (tokenizer := _chat_tokenizer(model)) or writes_reasoning(tokenizer):
            return entries

    def limited(entry: "SurveyedSource") -> "SurveyedSource":
        # No token is under a byte.
        most = max(len(label.encode()) for label in written_labels(entry)) + _ANSWER_MARGIN
        return replace(entry, probe_keys=entry.probe_keys | {"max_new_tokens": most})

    return [limited(each) if each.probe_keys else each for each in entries]


def _chat_tokenizer(model: str) -> object | None:
    """The model's tokenizer, if it has a chat template."""
    from statevec.common.notes import visible
    from statevec.model.configuration import load_tokenizer
    from statevec.study.models import Model

    try:
        tokenizer = load_tokenizer(Model(path=model))
    except InputError as error:
        click.echo(f"Note: {visible(f'{model} is not taken for a chat model: {error}')}", err=True)
        return None
    return tokenizer if tokenizer.chat_template else None


def _note_unused_labels(files: Sequence[Path], entries: Sequence["SurveyedSource"]) -> None:
    """Name each file that was passed over as another's labels, and that the other did not need."""
    from statevec.common.notes import quote, visible
    from statevec.data.readers.label_files import label_file

    for entry in entries:
        for path in [entry.files] if isinstance(entry.files, Path) else entry.files.values():
            labels = label_file(path)
            if labels and labels in files and not any(quote(labels.name) in note for note in entry.notes):
                note = f"{labels} was not read, since {path} needs no labels from beside it"
                click.echo(f"Note: {visible(note)}", err=True)


def _shown(value: object) -> str:
    """A key's value as --read takes it."""
    return ",".join(value) if isinstance(value, list) else "true" if value is True else str(value)


def _entry(
    name: str,
    paths: "Files",
    as_probe: bool,
    model: str | None,
    one_of: Path | None,
    given: Mapping[str, object],
) -> "SurveyedSource":
    """One dataset or probe, as it suits the model. `one_of` is its file, where `init` was given several."""
    from statevec.data.drafting.survey import survey
    from statevec.data.drafting.unknown import UnknownTask
    from statevec.study.kinds.tasks import tasks_on_plain_text

    def flags(keys: Mapping[str, str]) -> str:
        prefix = f"{one_of}:" if one_of else ""
        return " ".join(f"--read {shlex.quote(f'{prefix}{key}={value}')}" for key, value in keys.items())

    try:
        entry = survey(name, paths, given, as_probe)
        is_plain_text = entry.task in tasks_on_plain_text("causal") and "task" not in given
        if is_plain_text and model and not _is_decoder(model):
            entry = survey(name, paths, {**given, "task": tasks_on_plain_text("masked")[0]}, as_probe)
    except UnknownTask as error:
        ways = "".join(f"\n  for {way.meaning}:\n    {flags(way.keys)}" for way in error.ways)
        raise InputError(f"{error}\nSay what its rows are, with the right columns, by adding{ways}") from None
    except InputError as error:
        hint = f"\nTo set a key here, add {flags({'KEY': 'VALUE'})}" if "`" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    return (
        entry
        if "skip_bad_rows" in entry.keys or "skip_bad_rows" in given
        else _with_long_prompts(entry, model)
    )


def _with_long_prompts(entry: "SurveyedSource", model: str | None) -> "SurveyedSource":
    """The entry, with `skip_bad_rows` if a prompt leaves the model no room for its answer."""
    from statevec.data.drafting.draft import SMALL_DECODER, SMALL_DECODER_TOKENS
    from statevec.data.drafting.survey import prompt_bytes

    # Opening a tokenizer takes seconds, so it is done only where a prompt could be too long.
    least_limit = _LEAST_CONTEXT if model else SMALL_DECODER_TOKENS
    long = [each for each in entry.longest_prompts if prompt_bytes(each) + _TEMPLATE_TOKENS > least_limit]
    if not long:
        return entry
    from statevec.model.configuration import load_tokenizer
    from statevec.model.scored_tokens import tokenise_answers
    from statevec.study.models import Model

    try:
        tokenizer = load_tokenizer(Model(path=model or SMALL_DECODER))
        tokenise_answers(tokenizer, long, None, entry.name)
    except BadExamples as bad:
        note = f"{entry.name}: some rows will be left out, since {next(iter(bad.causes.values()))}"
        return replace(entry, keys=entry.keys | {"skip_bad_rows": True}, notes=[*entry.notes, note])
    except InputError as error:
        return replace(entry, notes=[*entry.notes, f"{entry.name}: its long prompts were not tried: {error}"])
    return entry


def _is_decoder(model: str) -> bool:
    from statevec.model.configuration import is_decoder, load_config
    from statevec.study.models import Model

    return is_decoder(load_config(Model(path=model)))


def _by_file(read: Sequence[str], files: Sequence[Path]) -> dict[Path, dict[str, object]]:
    """The keys that the --read flags give to each file."""
    settings: dict[Path, dict[str, object]] = {file: {} for file in files}
    for place, value in pairs(read, "--read", "encoding=cp1252"):
        name, _, key = place.rpartition(":")
        meant = [file for file in files if not name or Path(name) in (file, Path(file.name))]
        if not meant:
            raise InputError(f"--read {place}: {name} is none of the files given; correct it")
        for file in meant:
            if key == "slices.clusters":
                settings[file]["slices"] = {"clusters": value}
            elif key in ("choices", "ignore", "tag_names") and "," in value:
                settings[file][key] = value.split(",")
            else:
                settings[file] |= read_settings([f"{key}={value}"])
    return settings
