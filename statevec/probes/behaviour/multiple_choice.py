"""Multiple choice: after the question, does the model find the right choice the likeliest?"""

from statevec.corpus import Choice, Corpus
from statevec.metrics import Score, score_items
from statevec.model.encode import Encoder
from statevec.model.engine.likelihood import log_likelihoods
from statevec.probes.behaviour.alternatives import (
    Alternatives,
    Item,
    margins,
    preference_scores,
    prepare_alternatives,
)
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


def prepare(name: str, corpus: Corpus[Choice], probe: Probe, model: Model) -> Inputs:
    """Tokenise each question with each of its choices."""
    items = [_item(example) for example in corpus.splits["test"]]
    return prepare_alternatives(name, corpus.item_ids("test"), items, probe, model)


def measure(questions: Alternatives, probe: Probe, encoder: Encoder) -> list[Score]:
    """How often the right choice is the likeliest, in all and for each of its characters."""
    likelihoods = log_likelihoods(encoder.network, questions.queries, probe.precision).sums
    right_per_character = margins(questions, likelihoods / questions.characters) > 0
    return [
        *preference_scores(questions, likelihoods),
        score_items("accuracy_per_character", questions.ids, right_per_character),
    ]


def _item(example: Choice) -> Item:
    """A question as a prompt and its continuations, the right one first.

    The space after a question goes with each choice, since most tokenizers join it to the next word.
    """
    prompt = example.question.rstrip()
    gap = example.question[len(prompt) :] or (" " if prompt else "")
    choices = list(example.choices)
    choices.insert(0, choices.pop(example.answer))
    return Item(prompt, [gap + choice.lstrip() if choice.strip() else "" for choice in choices])
