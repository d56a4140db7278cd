"""A dataset into tokens and targets, once for all its runs, with every check that can precede training."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import torch
from transformers import AutoModel

from statevec.corpus import Corpus, Task
from statevec.errors import InputError
from statevec.kinds.tasks import TASKS, tasks_on_plain_text
from statevec.model.loading import is_decoder, load_config, load_network, load_tokenizer
from statevec.model.tokens import token_limit
from statevec.study.models import Model
from statevec.study.training import Dataset, Lora, Train
from statevec.training.examples import Examples
from statevec.training.job import HeldOutSplit, PreparedDataset
from statevec.training.objectives.objective import Encoding, Objective


def prepare_dataset(
    name: str,
    task: Task,
    corpus: Corpus[Any],
    metrics: Sequence[str],
    dataset: Dataset,
    train: Train,
    model: Model,
) -> PreparedDataset:
    """Of `train`, only `max_tokens` reaches the result. The rest is checked against the data and model."""
    check_training(name, task, corpus, dataset, train, model)
    objective: Objective = resolve_name(TASKS[task].objective)
    tokenizer = load_tokenizer(model)
    classes, decoder = objective.classes(corpus.splits["train"]), is_decoder(load_config(model))
    limit = token_limit(tokenizer, train.max_tokens)

    corpus = _capped(corpus, dataset.held_out_examples)
    encoded: dict[str, Examples] = {}
    notes = []
    for split, examples in corpus.splits.items():
        if not examples:
            continue
        where = f"dataset {name}, {split} split"
        encoded[split] = objective.encode(examples, Encoding(tokenizer, decoder, limit, classes, where))
        if cut := encoded[split].tokens.truncated:
            notes.append(f"{where}: {cut:,} of {len(examples):,} examples are truncated to {limit} tokens")

    training = encoded.pop("train")
    held_out = {
        split: HeldOutSplit(each, corpus.splits[split], corpus.item_ids(split))
        for split, each in encoded.items()
    }
    # F1 is that of the positive class, and only two classes have one.
    scored = tuple(metric for metric in metrics if metric != "f1" or len(classes["example"]) == 2)
    return PreparedDataset(
        task, TASKS[task], corpus.digests["train"], classes, scored, training, held_out, tuple(notes)
    )


def _capped(corpus: Corpus[Any], most: int | None) -> Corpus[Any]:
    """Item ids are hashes of the content, so the lowest are a fair draw that needs no seed."""
    if most is None:
        return corpus
    splits = dict(corpus.splits)
    for split in splits.keys() - {"train"}:
        ids = corpus.item_ids(split)
        kept = sorted(range(len(ids)), key=ids.__getitem__)[:most]
        splits[split] = [splits[split][index] for index in sorted(kept)]
    return replace(corpus, splits=splits)


def check_training(
    name: str, task: Task, corpus: Corpus[Any], dataset: Dataset, train: Train, model: Model
) -> None:
    """Refuse what cannot be trained, without tokenising anything."""
    where = f"dataset {name}"
    if not corpus.splits.get("train"):
        raise InputError(f"{where}: has no training examples; give it a train split")
    first = corpus.splits["train"][0]
    if not isinstance(first, TASKS[task].reads.types):
        fitting = " or ".join(other for other, each in TASKS.items() if isinstance(first, each.reads.types))
        fix = f"set `task` to {fitting}" if fitting else "use it as a probe"
        raise InputError(f"{where}: its examples do not suit the task {task}; {fix}")
    if train.select == "dev_loss" and not corpus.splits.get("dev"):
        raise InputError(f"{where}: has no dev split; give it one, or change train.select from dev_loss")
    if TASKS[task].lm_head:
        _check_language_model(where, task, dataset, train, model)
    if train.lora:
        _check_lora(train.lora, model)
    if train.gradient_checkpointing and not _outline(model).supports_gradient_checkpointing:
        raise InputError(
            f"train.gradient_checkpointing: the model {model.path} does not support it; remove it"
        )


def check_teacher(student: Model, teacher: Model) -> None:
    """A teacher is given the student's tokens, and is asked for a tag at the same ones."""
    if load_tokenizer(teacher).get_vocab() != load_tokenizer(student).get_vocab() or (
        is_decoder(load_config(teacher)) != is_decoder(load_config(student))
    ):
        raise InputError(
            f"train.distil: the student {student.path} and its teacher must have one tokenizer, and be both "
            "encoders or both decoders; make the student from the teacher's model, with `init: random`"
        )


def _check_language_model(where: str, task: Task, dataset: Dataset, train: Train, model: Model) -> None:
    masked = TASKS[task].lm_head == "masked"
    if masked == is_decoder(load_config(model)):
        other = tasks_on_plain_text("causal" if masked else "masked")[0]
        kind, fix = ("a decoder", other) if masked else ("an encoder", f"{other}, on plain text")
        raise InputError(
            f"{where}: the model {model.path} is {kind}, which cannot learn the task {task}; "
            f"choose another model, or set `task` to {fix}"
        )
    for key, value in {
        "train.freeze_encoder": train.freeze_encoder,
        "train.distil": train.distil,
        "shuffle_labels": dataset.shuffle_labels,
    }.items():
        if value:
            raise InputError(f"{where}: {key} is for datasets with labels, and its task is {task}; remove it")
    if masked and model.init == "pretrained":
        # Many encoders are published without their head, and only the weights show it.
        load_network(model, lm_head="masked")


def _check_lora(lora: Lora, model: Model) -> None:
    if find_spec("peft") is None:
        raise InputError("train.lora: needs peft; install statevec[lora]")
    if model.init == "random":
        raise InputError(
            f"train.lora: an adapter needs stored weights, and {model.path} has `init: random`; remove one"
        )
    if lora.modules == "all-linear":
        return
    paths = [path for path, module in _outline(model).named_modules() if _is_matrix(module)]
    for wanted in lora.modules:
        if not any(f".{path}".endswith(f".{wanted}") for path in paths):
            known = ", ".join(sorted({path.rpartition(".")[2] for path in paths}))
            raise InputError(f"train.lora.modules: the model {model.path} has no {wanted!r}; it has {known}")


def _is_matrix(module: torch.nn.Module) -> bool:
    return any(weight.ndim == 2 for weight in module.parameters(recurse=False))


def _outline(model: Model) -> Any:
    """The model's modules without any weights, which takes no memory however large it is."""
    with torch.device("meta"):
        return AutoModel.from_config(load_config(model), trust_remote_code=model.trust_remote_code)
