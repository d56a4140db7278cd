"""`show --overlap`: each test item beside a training row that holds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from statevec.common.corpus import Question
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.packed import places_of
from statevec.common.progress import with_progress
from statevec.data.content import texts
from statevec.data.overlap.items import row_texts
from statevec.data.overlap.search import ItemIndex
from statevec.planning.overlap import Corpora, ScoredSplits, scored_splits
from statevec.planning.sources import Sources
from statevec.study.choosing import choose
from statevec.study.sources import whole_of
from statevec.study.study import Study
from statevec.study.variants import expand


@dataclass(frozen=True)
class Match:
    """A test item and the first row of one dataset that holds it, each as its text and with its place."""

    probe: str
    id: str
    """The item's id in stored results."""
    item: str
    item_place: str
    dataset: str
    row: str
    row_place: str


@dataclass(frozen=True)
class ShownOverlap:
    matches: list[Match]
    notes: list[str]


def show_overlap(study: Study, name: str, variant: str | None, data_dir: Path | None) -> ShownOverlap:
    """The matches of a probe, of an own score such as `dev:cola`, or of all that a dataset holds.

    Without `variant` they are those of all variants, which are the items that results leave out.
    """
    sources = Sources(data_dir, expand(study))
    studies = {each.name: each.study for each in sources.variants}
    chosen = [choose(studies, variant, "--variant")[1]] if variant else list(studies.values())
    compared = [each for own in chosen if (each := _compared(sources, own, name))]
    if not compared:
        known = listing(dict.fromkeys(own for each in chosen for own in (*each.probes, *each.datasets)), 50)
        raise InputError(f"there is no probe or dataset {quote(name)}; choose one of {known}")
    # Most variants have the same data.
    distinct = {
        (*map(id, data.values()), *(id(c) for c, _ in tests.values())): (data, tests)
        for data, tests in compared
    }
    matches = dict.fromkeys(match for each in distinct.values() for match in _matches(*each))
    notes = dict.fromkeys(
        f"dataset {own} has `decontaminate`, so the rows that it drops are not shown"
        for each in chosen
        for own, dataset in each.datasets.items()
        if dataset.decontaminate
    )
    return ShownOverlap(list(matches), list(notes))


def _compared(sources: Sources, study: Study, name: str) -> tuple[Corpora, ScoredSplits] | None:
    """The datasets and the test sets that a name asks to compare. A probe's slice asks for the probe."""
    probe, dataset = name.removeprefix("probes."), name.removeprefix("datasets.")
    probe = whole_of(probe, study.probes) or probe
    datasets = {own: sources.dataset(own, study).corpus for own in study.datasets}
    if probe in study.probes:
        return datasets, scored_splits({}, {probe: sources.probe(probe, study).corpus})
    if dataset in datasets:
        probes = {own: sources.probe(own, study).corpus for own in study.probes}
        return {dataset: datasets[dataset]}, scored_splits(datasets, probes)
    own_scores = scored_splits(datasets, {})
    return (datasets, {name: own_scores[name]}) if name in own_scores else None


def _matches(datasets: Corpora, tests: ScoredSplits) -> Iterator[Match]:
    index = ItemIndex({test: corpus.splits[split] for test, (corpus, split) in tests.items()})
    for dataset, trained in datasets.items():
        rows = trained.splits["train"]
        for test, found in index.search(with_progress(rows, f"Looking for test items in {dataset}")).items():
            corpus, split = tests[test]
            items, ids = corpus.splits[split], corpus.item_ids(split)
            for item, row in sorted(found.row_of.items()):
                yield Match(
                    test,
                    ids[item],
                    "\n".join(texts(items[item].asked if isinstance(items[item], Question) else items[item])),
                    places_of(items, [item]),
                    dataset,
                    "\n".join(row_texts(rows[row])),
                    places_of(rows, [row]),
                )
