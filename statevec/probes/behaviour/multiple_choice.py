"""Multiple choice: after the question, does the model find the right choice the likeliest?"""

from collections.abc import Sequence
from dataclasses import replace

from statevec.common.corpus import Chat, Choice, Corpus, FillInTheBlank, Question
from statevec.common.metrics import Score, score_items
from statevec.model.configuration import load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.engine.likelihood import log_likelihoods
from statevec.model.engine.support import slow_path_notes
from statevec.probes.behaviour.alternatives import (
    Alternatives,
    Item,
    margins,
    preference_scores,
    prepare_alternatives,
)
from statevec.probes.behaviour.prompting import PARAGRAPH, in_template
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


def prepare(name: str, corpus: Corpus[Choice], probe: Probe, model: Model) -> Inputs:
    """Tokenise each question with each of its choices."""
    shots, test = corpus.splits.get("train", ()), corpus.splits["test"]
    items = _in_template(name, model, probe, shots, test) if probe.chat_template else _as_text(shots, test)
    inputs = prepare_alternatives(
        name, corpus.item_ids("test"), items, probe, model, bool(probe.chat_template)
    )
    return replace(inputs, notes=(*inputs.notes, *(slow_path_notes(f"probe {name}", model) if shots else ())))


def measure(questions: Alternatives, probe: Probe, encoder: Encoder) -> list[Score]:
    """How often the right choice is the likeliest, in all and for each of its characters."""
    likelihoods = log_likelihoods(encoder.network, questions.queries, probe.precision).sums
    right_per_character = margins(questions, likelihoods / questions.characters) > 0
    return [
        *preference_scores(questions, likelihoods),
        score_items("accuracy_per_character", questions.ids, right_per_character),
    ]


def _as_text(shots: Sequence[Choice], test: Sequence[Choice]) -> list[Item]:
    solved = "".join(shot.prompt + shot.continuations[0] + PARAGRAPH for shot in map(_item, shots))
    return [Item(solved + item.prompt, item.continuations) for item in map(_item, test)]


def _in_template(
    name: str, model: Model, probe: Probe, shots: Sequence[Choice], test: Sequence[Choice]
) -> list[Item]:
    """Each question as a turn of the user, and its choices as the start of the answer."""

    def asked(example: Choice) -> Chat:
        return Chat((("user", example.question),))

    solved = [Question(asked(shot), (shot.choices[shot.answer],)) for shot in shots]
    prompts, form = in_template(
        name, load_tokenizer(model), solved, list(map(asked, test)), probe.enable_thinking
    )
    # A choice stands where training puts an answer without reasoning, such as after Qwen3's empty block.
    given = "" if form.lead.isspace() else form.lead.rstrip(" ")
    gap = form.lead[len(given) :]
    return [
        Item(prompt + given, _choices(example, gap)) for prompt, example in zip(prompts, test, strict=True)
    ]


def _item(example: Choice) -> Item:
    """A question as a prompt and its continuations, the right one first.

    The space after a question goes with each choice, since most tokenizers join it to the next word.
    A choice that fills a blank is scored together with the words after it.
    """
    if isinstance(example, FillInTheBlank):
        before, after = example.question[: example.blank[0]], example.question[example.blank[1] :]
        prompt = before.rstrip()
        return Item(prompt, [each + after for each in _choices(example, before[len(prompt) :])])
    prompt = example.question.rstrip()
    gap = example.question[len(prompt) :] or (" " if prompt else "")
    return Item(prompt, _choices(example, gap))


def _choices(example: Choice, gap: str) -> list[str]:
    choices = list(example.choices)
    choices.insert(0, choices.pop(example.answer))
    return [gap + choice.lstrip() if choice.strip() else "" for choice in choices]
