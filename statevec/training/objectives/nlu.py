"""An intent for each utterance and a slot tag for each word, learnt together."""

from collections.abc import Sequence

import numpy as np

from statevec.corpus import Utterance
from statevec.model.word_alignment import tokenise_words
from statevec.training.examples import NO_TARGET, Classes, Examples, Outcomes, number_classes
from statevec.training.objectives.objective import Encoding, ItemsByMetric, Objective

OUTSIDE = "O"


def _classes(examples: Sequence[Utterance]) -> Classes:
    return {
        "example": tuple(sorted({example.intent for example in examples})),
        "token": tuple(sorted({tag for example in examples for tag in example.tags})),
    }


def _encode(examples: Sequence[Utterance], encoding: Encoding) -> Examples:
    sentences = [example.words for example in examples]
    words = tokenise_words(encoding.tokenizer, sentences, encoding.max_tokens, windows=False)
    tags = number_classes([tag for example in examples for tag in example.tags], encoding.classes["token"])
    # In a decoder only a word's last token has seen all of it.
    positions = words.ends - 1 if encoding.is_decoder else words.starts
    kept = words.ends > words.starts
    slots = np.full(len(words.tokens.ids), NO_TARGET, dtype=np.int32)
    slots[positions[kept]] = tags[kept]
    intents = number_classes([example.intent for example in examples], encoding.classes["example"])
    return Examples(words.tokens, {"example": intents, "token": slots})


def _items(outcomes: Outcomes, originals: Sequence[Utterance], classes: Classes) -> ItemsByMetric:
    examples = outcomes.examples
    intent_right = examples.targets["example"] == outcomes.predicted["example"]
    asked = examples.asked("token")
    by_utterance = np.split(
        outcomes.predicted["token"][asked], np.searchsorted(asked, examples.tokens.offsets[1:-1])
    )
    tags_right, matched, spans = [], [], []
    for utterance, numbers in zip(originals, by_utterance, strict=True):
        tags = [classes["token"][int(number)] for number in numbers]
        # A slot in the words that truncation removed is a slot missed.
        tags += [OUTSIDE] * (len(utterance.tags) - len(tags))
        gold, found = slot_spans(utterance.tags), slot_spans(tags)
        tags_right.append(tuple(tags) == utterance.tags)
        matched.append(2 * len(gold & found))
        spans.append(len(gold) + len(found))
    return {
        "frame_accuracy": (intent_right & np.array(tags_right), 1.0),
        "intent_accuracy": (intent_right, 1.0),
        "span_f1": (matched, spans),
    }


def slot_spans(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    """Each slot with its first and last word. As in conlleval, an `I-` that continues nothing begins one."""
    spans: list[tuple[str, int, int]] = []
    for index, tag in enumerate(tags):
        if tag == OUTSIDE:
            continue
        slot, first = tag[2:], index
        if tag.startswith("I-") and index and tags[index - 1] in (f"B-{slot}", tag):
            first = spans.pop()[1]
        spans.append((slot, first, index))
    return set(spans)


INTENTS_AND_SLOTS = Objective(_encode, _items, _classes)
