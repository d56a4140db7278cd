"""`statevec parse`: a dataset's own sentences as a treebank."""

from pathlib import Path

import click

from statevec.common.errors import InputError


@click.command()
@click.argument("study")
@click.argument("dataset")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="The folder for the CoNLL-U files."
)
@click.option(
    "--parser", default="en_core_web_sm", show_default=True, help="A spaCy pipeline, or its folder."
)
@click.option(
    "--data-dir", envvar="STATEVEC_DATA", type=click.Path(path_type=Path), help="A folder of built-in data."
)
def parse(study: str, dataset: str, out: Path, parser: str, data_dir: Path | None) -> None:
    """Parse a dataset into a treebank, for in-domain probes.

    DATASET is a name under `datasets` in STUDY. Its splits are kept, and so are the words of an intent and
    slot dataset. The trees are model-labelled. Needs the `parse` extra.
    """
    from statevec.common.notes import listing, quote, visible
    from statevec.data.load import load_dataset
    from statevec.data.parse import write_treebank
    from statevec.data.study_files import StudyFiles
    from statevec.study.file import load_study

    datasets = load_study(study).datasets
    if dataset not in datasets:
        raise InputError(
            f"{study} has no dataset {quote(dataset)}; name one of {listing(datasets) or 'none'}"
        )
    corpus = load_dataset(dataset, datasets[dataset], data_dir, StudyFiles(data_dir, datasets.items())).corpus
    for note in corpus.notes:
        click.echo(f"Note: {visible(note)}", err=True)
    parsed = write_treebank(corpus, out, parser)
    for file, sentences in parsed.files.items():
        click.echo(visible(f"{file}: {sentences:,} sentences"))
    click.echo(
        f"The trees are model-labelled, by {visible(parsed.parser)}. Give a probe this folder as its `path`."
    )
