"""A dataset into tokens and targets, once for all its runs, with every check that can precede training."""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import torch

from statevec.common.bad_examples import BadExampleFilter
from statevec.common.corpus import Corpus, Task, Text
from statevec.common.errors import InputError
from statevec.common.notes import remark_notes
from statevec.common.packed import subset
from statevec.model.adapters import import_peft
from statevec.model.configuration import is_decoder, load_config, load_tokenizer
from statevec.model.loading import load_network, outline
from statevec.model.parts import text_transformer
from statevec.model.tokens import token_limit
from statevec.study.kinds.tasks import TASKS, tasks_on_plain_text
from statevec.study.models import Model
from statevec.study.training import Dataset, Lora, Train
from statevec.training.examples import Examples
from statevec.training.job import HeldOutSplit, PreparedDataset
from statevec.training.objectives.objective import AS_THEY_ARE, Encoding, Objective
from statevec.training.pool import DrawOrder, Draws, make_pool

# As many as the largest dev split that is drawn.
_COSTLY_HELD_OUT = 2_000
_MOST_CUT_ANSWERS = 0.05


def prepare_dataset(
    name: str,
    task: Task,
    corpus: Corpus[Any],
    metrics: Sequence[str],
    dataset: Dataset,
    train: Train,
    model: Model,
    draws: Draws | None = None,
) -> PreparedDataset:
    """A dataset with its held-out splits tokenised, and those training examples that `draws` take.

    Without `draws`, all are tokenised. Of `train`, only `max_tokens` reaches the result; the rest is
    checked against the data and the model.
    """
    check_training(name, task, corpus, dataset, train, model)
    objective: Objective = resolve_name(TASKS[task].objective)
    tokenizer = load_tokenizer(model)
    classes, decoder = objective.classes(corpus.splits["train"]), is_decoder(load_config(model))
    limit, scale = token_limit(tokenizer, train.max_tokens), objective.scale(corpus.splits["train"])
    order = DrawOrder(corpus.digests["train"], len(corpus.splits["train"]))
    corpus = _capped(corpus, dataset.held_out_examples)

    def filter_of(split: str) -> BadExampleFilter[Examples]:
        encoding = Encoding(tokenizer, decoder, limit, classes, f"dataset {name}, {split} split", scale)
        return BadExampleFilter(
            corpus.splits[split],
            lambda examples: objective.encode(examples, encoding),
            dataset.skip_bad_rows,
            encoding.where,
        )

    usable = filter_of("train")
    pool, notes = make_pool(order, usable, draws, classes, dataset.shuffle_labels)
    has_answers = TASKS[task].lm_head == "causal" and not isinstance(corpus.splits["train"][0], Text)
    tokens = pool.examples.tokens
    cut_answers = tokens.truncated / len(tokens) if has_answers else 0.0
    if cut_answers > _MOST_CUT_ANSWERS and train.max_tokens is None:
        # No held-out loss would show this, since the held-out answers are cut too.
        raise InputError(
            f"{usable.where}: {tokens.truncated:,} of {len(tokens):,} answers would lose their end, since "
            f"{model.path} reads at most {limit:,} tokens, and it could learn never to finish one; use a "
            "model with a longer context, shorten or remove those examples, or set "
            f"`train.max_tokens: {limit}` to cut them"
        )
    if pool.bad and pool.is_whole:
        notes.append(
            f"{usable.where}: only {len(pool.held):,} examples are left, "
            "so a run that takes more repeats some"
        )
    notes += _token_notes(
        usable.where, pool.examples, limit, "examples" if pool.is_whole else "drawn examples"
    )

    if scale != AS_THEY_ARE and not train.command:
        notes.append(
            f"dataset {name}: its labels are large, so its head learns "
            f"(label - {scale.centre:.4g}) / {scale.unit:.4g}, which has mean 0 and deviation 1"
        )

    held_out = {}
    most_trained = max(draws.values()) if draws else order.size
    for split in (split for split, examples in corpus.splits.items() if examples and split != "train"):
        usable = filter_of(split)
        encoded, rows, left_out = usable.all_good()
        originals, ids = subset(usable.examples, rows), subset(corpus.item_ids(split), rows)
        held_out[split] = HeldOutSplit(encoded, list(originals), ids)
        notes += [*left_out, *_token_notes(usable.where, encoded, limit, "examples")]
        if dataset.held_out_examples is None and len(rows) >= max(_COSTLY_HELD_OUT, most_trained + 1):
            notes.append(
                f"{usable.where}: every run scores its {len(rows):,} examples, which are more than any "
                "trains on; `held_out_examples` would cap them"
            )

    # F1 is that of the positive class, and only two classes have one.
    scored = tuple(metric for metric in metrics if metric != "f1" or len(classes["example"]) == 2)
    return PreparedDataset(task, TASKS[task], classes, scored, pool, held_out, tuple(notes), cut_answers)


def _token_notes(where: str, examples: Examples, limit: int, called: str) -> list[str]:
    """Notes on what the model does not read of these examples as they were written."""
    notes = remark_notes(where, examples.remarks, len(examples))
    if cut := examples.tokens.truncated:
        counted = called if examples.sequences == 1 else f"sequences of its {called}"
        notes.append(
            f"{where}: {cut:,} of {len(examples.tokens):,} {counted} are truncated to {limit} tokens"
        )
    return notes


def _capped(corpus: Corpus[Any], most: int | None) -> Corpus[Any]:
    """The corpus with at most `most` examples in each held-out split.

    Item ids are hashes of the content, so the lowest are a fair draw that needs no seed.
    """
    if most is None:
        return corpus
    splits = dict(corpus.splits)
    for split in splits.keys() - {"train"}:
        ids = corpus.item_ids(split)
        kept = sorted(range(len(ids)), key=ids.__getitem__)[:most]
        splits[split] = subset(splits[split], sorted(kept))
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
        fix = "raise `held_out_examples` from 0" if dataset.held_out_examples == 0 else "give it one"
        raise InputError(f"{where}: has no dev split; {fix}, or change train.select from dev_loss")
    if TASKS[task].lm_head:
        _check_language_model(where, task, dataset, train, model)
    if train.lora:
        _check_lora(train.lora, model)
    if train.gradient_checkpointing and not outline(model).supports_gradient_checkpointing:
        raise InputError(
            f"train.gradient_checkpointing: the model {model.path} does not support it; remove it"
        )


def check_teacher(student: Model, teacher: Model) -> None:
    """Refuse a teacher that cannot read the student's tokens.

    A teacher is given the student's tokens, and is asked for a tag at the same ones.
    """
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
    import_peft("train.lora: needs peft")
    if model.init == "random":
        raise InputError(
            f"train.lora: an adapter needs stored weights, and {model.path} has `init: random`; remove one"
        )
    if lora.modules == "all-linear":
        return
    paths = [path for path, module in text_transformer(outline(model)).named_modules() if _is_matrix(module)]
    for wanted in lora.modules:
        if not any(f".{path}".endswith(f".{wanted}") for path in paths):
            known = ", ".join(sorted({path.rpartition(".")[2] for path in paths}))
            raise InputError(f"train.lora.modules: the model {model.path} has no {wanted!r}; it has {known}")


def _is_matrix(module: torch.nn.Module) -> bool:
    return any(weight.ndim == 2 for weight in module.parameters(recurse=False))
