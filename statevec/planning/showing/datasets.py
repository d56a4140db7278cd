"""A dataset's first examples, tokenised by the objective that trains on them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from statevec.common.bad_examples import BadExampleFilter
from statevec.common.notes import remark_notes
from statevec.common.packed import places_of
from statevec.data.load import LoadedDataset
from statevec.model.configuration import is_decoder, load_config, load_tokenizer
from statevec.model.marked import MarkedTokens
from statevec.model.tokens import token_limit
from statevec.planning.showing.first import first_usable
from statevec.planning.showing.passages import Passage, decode
from statevec.study.kinds.tasks import TASKS
from statevec.study.models import Model
from statevec.study.training import Dataset, Train
from statevec.training.examples import NO_TARGET, Examples, Level
from statevec.training.objectives.objective import Encoding, Objective
from statevec.training.prepare import check_training
from statevec.training.streams import stream


def dataset_passages(
    name: str, loaded: LoadedDataset, dataset: Dataset, train: Train, model: Model, count: int
) -> tuple[list[Passage], list[str]]:
    """The passages of up to `count` examples, and notes. Held-out splits follow a small train split."""
    check_training(name, loaded.task, loaded.corpus, dataset, train, model)
    task, tokenizer = TASKS[loaded.task], load_tokenizer(model)
    objective: Objective = resolve_name(task.objective)
    trained, limit = loaded.corpus.splits["train"], token_limit(tokenizer, train.max_tokens)
    classes, scale = objective.classes(trained), objective.scale(trained)
    passages: list[Passage] = []
    notes = [f"dataset {name}: training shuffles the labels that are shown"] if dataset.shuffle_labels else []
    for split, examples in loaded.corpus.splits.items():
        if not count:
            break
        where = f"dataset {name}, {split} split"
        encoding = Encoding(tokenizer, is_decoder(load_config(model)), limit, classes, where, scale)
        encode = partial(_encode, objective, encoding)
        encoded, shown, left_out = first_usable(
            BadExampleFilter(examples, encode, dataset.skip_bad_rows, where), count
        )
        notes += [*left_out, *remark_notes(where, encoded.remarks, len(shown))]
        if cut := encoded.tokens.truncated:
            notes.append(f"{where}: {cut:,} of the sequences shown are truncated to {limit} tokens")
        encoded = objective.corrupt(encoded, tokenizer, stream("held out"))
        for index in range(len(shown)):
            marked = _marked(
                encoded.take(np.array([index])), encoding, task.lm_head == "causal", objective.sequence_names
            )
            passages += [decode(tokenizer, each, split, places_of(shown, [index])) for each in marked]
        count -= len(shown)
    return passages, notes


def _encode(objective: Objective, encoding: Encoding, examples: Sequence[Any]) -> Examples:
    return objective.encode(examples, encoding)


def _marked(
    example: Examples, encoding: Encoding, predicts_next: bool, names: Sequence[str]
) -> Iterator[MarkedTokens]:
    """Each sequence of one example, read off the targets that its loss is computed from."""

    def named(level: Level, target: np.generic) -> str:
        if target.dtype.kind == "f":
            return str(target)
        if level not in encoding.classes:
            return encoding.tokenizer.decode([target.item()]) if level == "token" else str(target)
        return encoding.classes[level][target.item()] if target.item() >= 0 else "(not in training)"

    label = named("example", example.targets["example"][0]) if "example" in example.targets else None
    for number in range(example.sequences):
        positions = example.tokens.positions([number])
        ids = example.tokens.ids[positions]
        targets = example.targets["token"][positions] if "token" in example.targets else ids[:0]
        asked = targets != NO_TARGET
        name = names[number] if names else f"sequence {number + 1} of {example.sequences}"
        target = label if example.sequences == 1 else label or name
        if predicts_next and "token" not in encoding.classes:
            yield MarkedTokens(ids, np.roll(asked, 1), target)
        else:
            tags = {int(place): named("token", targets[place]) for place in np.flatnonzero(asked)}
            yield MarkedTokens(ids, target=target, tags=tags)
