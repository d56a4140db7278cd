"""One of a study's datasets or probes, as one of its models reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from statevec.common.errors import BadExamples, InputError, named
from statevec.common.notes import listing, quote
from statevec.data.load import load_dataset, load_probe
from statevec.data.readers.verdicts import BadRows
from statevec.data.study_files import StudyFiles
from statevec.planning.models import pin
from statevec.planning.showing.datasets import dataset_passages
from statevec.planning.showing.passages import Passage
from statevec.planning.showing.probes import probe_passages
from statevec.planning.sources import Sources
from statevec.study.choosing import choose
from statevec.study.models import Model
from statevec.study.sources import Source
from statevec.study.study import Study
from statevec.study.variants import expand

S = TypeVar("S", bound=Source)

MOST_ROWS = 10_000
"""How much of a user's file is read, so that a large one takes no longer."""


@dataclass(frozen=True)
class Shown:
    title: str
    passages: list[Passage]
    notes: list[str]


def show(
    study: Study,
    name: str,
    count: int,
    model_name: str | None = None,
    variant: str | None = None,
    data_dir: Path | None = None,
) -> Shown:
    """`count` examples of `name`, which may begin `datasets.` or `probes.` where one of each has it."""
    sources = Sources(data_dir, expand(study))
    variants = {each.name: each.study for each in sources.variants}
    having = next((label for label, each in variants.items() if name in _entries(each)), None)
    variant, study = choose(variants, variant or having, "--variant")
    if name not in (entries := _entries(study)):
        known = listing(dict.fromkeys([*study.datasets, *study.probes]), 50)
        raise InputError(f"there is no dataset or probe {quote(name)}; choose one of {known}")
    if not study.models:
        raise InputError("`show` needs a model's tokenizer; name one with --set 'models=[FOLDER]'")
    model_name, model = choose(study.models, model_name, "--model")
    with named(f"models.{model_name}"):
        # Pinning a folder would hash its weights, and changes nothing that is shown.
        model = model if Path(model.path).is_absolute() else pin(model).settings
    is_dataset, own = entries[name]

    def attempt(most_rows: int | None) -> Shown:
        return _show(study, sources, own, is_dataset, model, count, most_rows)

    shown = _on_first_rows(attempt)
    title = f"{shown.title}, as {model_name} reads it" + (f" in variant {variant}" * (len(variants) > 1))
    both = [f"a probe is called {own} too; ask for probes.{own}"] * (is_dataset and name in study.probes)
    return Shown(title, shown.passages, list(dict.fromkeys([*both, *shown.notes])))


def _show(
    study: Study,
    sources: Sources,
    name: str,
    is_dataset: bool,
    model: Model,
    count: int,
    most: int | None,
) -> Shown:
    data_dir = sources.data_dir
    datasets = [each for variant in sources.variants for each in variant.study.datasets.items()]
    # Slices, and the rows that hold test items, are known only from whole files.
    has_slices = any(dataset.slices for _, dataset in datasets)
    limited = ((own, _limited(dataset, most)) for own, dataset in datasets)
    files = sources.files if has_slices else StudyFiles(data_dir, limited)
    if is_dataset:
        dataset = study.datasets[name]
        if has_slices or dataset.decontaminate:
            data = sources.dataset(name, study)
        else:
            data = load_dataset(name, _limited(dataset, most), data_dir, files)
        passages, notes = dataset_passages(name, data, dataset, study.train.as_read(), model, count)
        return Shown(f"dataset {name} ({data.task})", passages, [*data.corpus.notes, *notes])
    probe = study.probes[name].under(study.probing)
    loaded = load_probe(name, probe if has_slices else _limited(probe, most), data_dir, files)
    passages, notes = probe_passages(name, loaded, probe, model, count)
    return Shown(f"probe {name} ({loaded.kind})", passages, [*loaded.corpus.notes, *notes])


def _on_first_rows(attempt: Callable[[int | None], Shown]) -> Shown:
    """The first rows may lack what the whole file has, such as a second class or a value of `where`."""
    try:
        return attempt(MOST_ROWS)
    except (BadExamples, BadRows):
        raise
    except InputError:
        return attempt(None)


def _limited(source: S, most_rows: int | None) -> S:
    return source if source.builtin else source.with_most_rows(most_rows)


def _entries(study: Study) -> dict[str, tuple[bool, str]]:
    """By each way to ask for one, whether it is a dataset, and its name."""
    return {
        **{f"probes.{name}": (False, name) for name in study.probes},
        **{f"datasets.{name}": (True, name) for name in study.datasets},
        **{name: (False, name) for name in study.probes},
        **{name: (True, name) for name in study.datasets},
    }
