"""The rows of each stage of one run, in the order of its first epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.model.configuration import load_tokenizer
from statevec.planning.builder import ModelVariant
from statevec.planning.exporting.layouts import ChatLayout, JsonRow, RowWriter
from statevec.planning.graph import Command, FineTune, PlannedDataset
from statevec.planning.sources import Sources
from statevec.study.slices import state_of_slices
from statevec.study.states import State, parse_state
from statevec.study.study import Study
from statevec.study.training import Train
from statevec.study.variants import Variant
from statevec.training.draws import batches
from statevec.training.job import RunDataset
from statevec.training.prepare import prepare_dataset
from statevec.training.schedule import steps_per_epoch, total_steps


@dataclass(frozen=True)
class ExportedStage:
    """One stage's rows, which are made as they are read, and what a user should know of them."""

    rows: Iterator[JsonRow]
    notes: list[str]


def stage_rows(
    sources: Sources, variant: Variant, model: str, state: State, seed: int, layout: ChatLayout
) -> list[ExportedStage]:
    """The stages of a state. All their data is read and checked before this returns."""
    model_variant = ModelVariant(sources, variant, model, None)
    writer = RowWriter(load_tokenizer(model_variant.model.settings), layout)
    stages = (State(state.stages[: count + 1]) for count in range(len(state.stages)))
    return [_stage(sources, model_variant.fine_tune(stage), seed, writer) for stage in stages]


def row_order(datasets: Sequence[RunDataset], train: Train, seed: int) -> Iterator[tuple[int, int]]:
    """The rows of a run's first epoch: each one's dataset by its number, and its place in the train split."""
    drawn = [each.data.rows(seed, each.examples) for each in datasets]
    for batch in islice(batches(datasets, train, seed), train.steps):
        if batch.epoch:
            return
        for number, index in zip(batch.datasets.tolist(), batch.indices.tolist(), strict=True):
            yield number, int(drawn[number][index % len(drawn[number])])


def state_to_export(text: str, study: Study) -> State:
    """The state that `text` writes. Raises `InputError` unless it has rows of the study's own."""
    state = parse_state(state_of_slices(text, study), study.datasets)
    if unknown := sorted(state.datasets - study.datasets.keys()):
        raise InputError(
            f"there is no dataset {quote(unknown[0])}; choose from {listing(study.datasets, 50)}"
        )
    if not state:
        raise InputError("the initial state is trained on nothing; give a state such as a+b@25%")
    if placebos := sorted(name for name in state.datasets if study.datasets[name].shuffle_labels):
        raise InputError(f"{placebos[0]} is a placebo, whose labels are shuffled; export a state without it")
    return state


def _stage(sources: Sources, maker: FineTune, seed: int, writer: RowWriter) -> ExportedStage:
    def prepared(each: PlannedDataset) -> RunDataset:
        data = prepare_dataset(**vars(sources.inputs[each.input]), draws={seed: each.examples})
        return RunDataset(each.key, data, each.settings, each.examples)

    datasets = [prepared(each) for each in maker.datasets]
    corpora = [sources.inputs[each.input].corpus for each in maker.datasets]
    epoch, total = steps_per_epoch(maker.sizes, maker.train), total_steps(maker.sizes, maker.train)

    def rows() -> Iterator[JsonRow]:
        for number, place in row_order(datasets, maker.train, seed):
            example = corpora[number].splits["train"][place]
            yield writer.row(example) | {"dataset": maker.datasets[number].name}

    notes = [note for corpus in corpora for note in corpus.notes]
    notes += [note for each in datasets for note in each.data.notes if "train split" in note]
    notes += [
        f"dataset {each.name} has {available:,} examples, so its {each.examples:,} rows repeat"
        for each, corpus in zip(maker.datasets, corpora, strict=True)
        if each.examples > (available := len(corpus.splits["train"]))
    ]
    notes += [
        f"dataset {each.name} has the loss weight {each.settings.weight:g}, which rows cannot carry"
        for each in maker.datasets
        if each.settings.weight != 1
    ]
    if len(maker.sizes) > 1 and not isinstance(maker, Command):
        notes.append(
            "this run keeps some datasets in batches of their own (train.batches), and a trainer that mixes "
            "their rows gives them other weights"
        )
    if maker.train.distil:
        notes.append("this run also learns from a teacher's outputs, which rows cannot carry")
    if maker.train.steps and total != epoch:
        notes.append(
            f"train.steps is {total / epoch:.2f} epochs of this mixture"
            + (", so only the rows of those steps are written" if total < epoch else "")
        )
    return ExportedStage(rows(), notes)
