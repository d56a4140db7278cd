"""A task or group of lm-evaluation-harness, scored with its own prompts, filters and metrics."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance

from statevec.common.corpus import Chat
from statevec.common.errors import InputError, named
from statevec.common.metrics import CUT_OFF, Answers, Score, score_items
from statevec.common.notes import note
from statevec.data.lm_eval.benchmark import Benchmark, Document, Figure, HarnessCorpus, Named, ScoreKey
from statevec.data.lm_eval.outcomes import is_number
from statevec.data.lm_eval.requests import in_template
from statevec.grading.reasoning import Reasoning
from statevec.model.chat_template import ChatTemplate
from statevec.model.configuration import load_config, load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.prompts import Prompt, Writer
from statevec.model.engine.support import slow_path_notes
from statevec.model.engine.tree import tokens_to_read
from statevec.model.marked import MarkedTokens
from statevec.model.tokens import Tokens
from statevec.probes.inputs import Inputs
from statevec.probes.lm_eval.lm import EngineLM, TokenisingLM, queries_of, responses_of
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True)
class Asked:
    """A benchmark with its prompts as one model reads them, and the names of its scores."""

    name: str
    benchmark: Benchmark
    scores: Mapping[ScoreKey, Named]
    prompts: Sequence[Prompt]
    """One for each request that generates, in their order."""
    reasoning: Reasoning | None


def prepare(name: str, corpus: HarnessCorpus, probe: Probe, model: Model) -> Inputs:
    """Apply the model's chat template if that is asked for, and check that every request can be tokenised."""
    tokenizer, tested = load_tokenizer(model), []
    # `show` asks for only the first few.
    documents = corpus.benchmark.documents[: len(corpus.splits["test"])]
    with named(f"probe {name}"):
        if probe.chat_template and not tokenizer.chat_template:
            raise InputError(f"the model {model.path} has no chat template; leave out `chat_template`")
        reader = TokenisingLM(tokenizer, load_config(model), probe.max_tokens)
        if probe.chat_template:
            template = ChatTemplate(tokenizer, probe.enable_thinking)
            form = template.format(Chat(()))
            reader.variables, reader.reasoning = template.options, form.reasoning if form.marks else None
        documents = [
            replace(
                each, requests=[in_template(request, reader.apply_chat_template) for request in each.requests]
            )
            for each in documents
        ]
        for document in documents:
            sequences, prompts = len(reader.sequences), len(reader.prompts)
            replace(corpus.benchmark, documents=[document]).responses(reader)
            target = " | ".join(document.expected)
            asked = [MarkedTokens(np.asarray(each.ids), target=target) for each in reader.prompts[prompts:]]
            tested.append([*reader.sequences[sequences:], *asked])
    benchmark = replace(corpus.benchmark, documents=documents)
    notes = [f"probe {name}: {each}" for each in _notes(reader, probe, benchmark.requests)]
    return Inputs(
        Asked(name, benchmark, corpus.scores, reader.prompts, reader.reasoning),
        _encoded(reader),
        (*notes, *slow_path_notes(f"probe {name}", model)),
        tested,
        prompts=reader.prompts,
        metrics=tuple(each.name for each in corpus.scores.values()),
    )


def measure(asked: Asked, probe: Probe, encoder: Encoder) -> list[Score]:
    """Each score of the task with its items, and the share of generated answers that were cut off."""
    model = EngineLM(encoder.network, probe.max_tokens, probe.precision)
    model.reasoning = asked.reasoning
    return _scores(asked, asked.benchmark.responses(model), model.cut_off)


def write(asked: Asked, writer: Writer) -> list[Score]:
    """As `measure`, for a benchmark whose requests all generate."""
    requests = asked.benchmark.requests
    texts, cut_off = responses_of(requests, asked.prompts, writer(asked.prompts))
    return _scores(
        asked, [[text] * each.repeats for text, each in zip(texts, requests, strict=True)], cut_off
    )


def _scores(asked: Asked, responses: Sequence[list[Any]], cut_off: Container[tuple[str, int]]) -> list[Score]:
    benchmark = asked.benchmark
    figures, scores = benchmark.figures(responses), []
    written = _written(benchmark.documents, responses, cut_off)
    for (owner, key), known in asked.scores.items():
        figure = figures.get((owner, key))
        if figure is None or not is_number(figure.value) or not math.isfinite(figure.value):
            note(f"probe {asked.name}: a checkpoint has no finite {known.name}, and so no such score")
            continue
        score = _score(known, figure)
        ids = score.items.ids if score.items and known.metric.higher_is_better else ()
        rows = [written.get(each if owner in benchmark.groups else f"{owner}/{each}") for each in ids]
        answers = Answers(*zip(*filter(None, rows), strict=True)) if rows and all(rows) else None
        scores.append(replace(score, answers=answers))
    if not scores:
        raise InputError("its task gave no score that is a finite number")
    for owner, key in sorted(figures.keys() - asked.scores.keys()):
        note(f"probe {asked.name}: {key} of {owner} is left out, since only some answers give it")
    if written:
        scores.append(score_items(CUT_OFF, list(written), [row[-1] for row in written.values()]))
    return scores


def _score(known: Named, figure: Figure) -> Score:
    """The score in its unit. Items above 1 show that a task gives percentages, which a low mean would not."""
    items = figure.items
    in_percent = (
        known.metric.unit == "points"
        and known.metric.items == "ratio"
        and items
        and (items.x > items.y).any()
    )
    if items and in_percent:
        return Score(known.name, float(figure.value), items=replace(items, x=items.x / 100))
    return Score(known.name, known.metric.scale * float(figure.value), items=items)


def _written(
    documents: Sequence[Document], responses: Sequence[list[Any]], cut_off: Container[tuple[str, int]]
) -> dict[str, tuple[str, tuple[str, ...], str, bool]]:
    """By `TASK/ID`, the question, right answers and text of each generated answer, and if it was cut off."""
    asked = ((document, request) for document in documents for request in document.requests)
    return {
        f"{each.task}/{each.id}": (
            each.question,
            each.expected,
            texts[0],
            (request.task_name, request.doc_id) in cut_off,
        )
        for (each, request), texts in zip(asked, responses, strict=True)
        if request.request_type == "generate_until"
    }


def _encoded(reader: TokenisingLM) -> Tokens:
    """All that the engine will read, with each shared prefix once."""
    parts = [queries_of(reader.sequences).tree.branches if reader.sequences else Tokens.of([])]
    if reader.prompts:
        parts.append(tokens_to_read([np.asarray(each.ids) for each in reader.prompts]))
    return Tokens.join(parts)


def _notes(reader: TokenisingLM, probe: Probe, requests: Sequence[Instance]) -> list[str]:
    notes = []
    if reader.truncated:
        notes.append(
            f"{reader.truncated:,} of {len(requests):,} prompts lose their start to fit "
            f"{reader.max_length:,} tokens, as they do in lm-eval"
        )
    if reader.without_system:
        notes.append(
            "as in lm-eval, the task's description is left out: the chat template has no system turn"
        )
    scored = (each.args[0] for each in requests if each.request_type == "loglikelihood")
    if (marks := reader.reasoning) and any(marks.after(context).is_open for context in scored):
        notes.append(
            "as in lm-eval, choices are scored inside the reasoning that the chat template opens; set "
            "`enable_thinking: false`, or leave out `chat_template`"
        )
    prompted = any(each.request_type != "loglikelihood_rolling" for each in requests)
    if prompted and probe.chat_template is None and reader.tokenizer.chat_template:
        notes.append("as in lm-eval, the model's chat template is not used; `chat_template` settles this")
    return notes
