"""A class or a number for each text, or pair of texts."""

from collections.abc import Sequence

import numpy as np

from statevec.common.corpus import Labelled
from statevec.model.tokens import Tokens, tokenise
from statevec.training.examples import Classes, Examples, Outcomes, number_classes
from statevec.training.objectives.objective import AS_THEY_ARE, Encoding, ItemsByMetric, Objective, Scale

_LARGEST_PLAIN_LABEL = 10


def _tokenise(examples: Sequence[Labelled], encoding: Encoding) -> Tokens:
    paired = any(example.pair is not None for example in examples)
    pairs = [example.pair or "" for example in examples] if paired else None
    return tokenise(encoding.tokenizer, [example.text for example in examples], pairs, encoding.max_tokens)


def _classes(examples: Sequence[Labelled]) -> Classes:
    return {"example": tuple(sorted({str(example.label) for example in examples}))}


def _encode_classes(examples: Sequence[Labelled], encoding: Encoding) -> Examples:
    labels = number_classes([str(example.label) for example in examples], encoding.classes["example"])
    return Examples(_tokenise(examples, encoding), {"example": labels})


def _class_items(outcomes: Outcomes, originals: Sequence[Labelled], classes: Classes) -> ItemsByMetric:
    gold, predicted = outcomes.examples.targets["example"], outcomes.predicted["example"]
    items: ItemsByMetric = {"accuracy": (gold == predicted, 1.0), "matthews": (gold, predicted)}
    if len(classes["example"]) != 2:
        return items
    # The positive class is the one that sorts last: 1, true, yes, positive.
    is_positive, said_positive = (gold == 1) * 1.0, (predicted == 1) * 1.0
    return {**items, "f1": (2 * is_positive * said_positive, is_positive + said_positive)}


def _scale(examples: Sequence[Labelled]) -> Scale:
    """Large labels, such as prices or years, are standardised. Ratings are trained on as they usually are.

    A new head starts near 0, and would spend a whole run on reaching their mean. Correlations have no scale.
    """
    labels = np.array([example.label for example in examples], dtype=np.float64)
    if np.abs(labels).max() <= _LARGEST_PLAIN_LABEL:
        return AS_THEY_ARE
    return Scale(float(labels.mean()), float(labels.std()) or 1.0)


def _encode_numbers(examples: Sequence[Labelled], encoding: Encoding) -> Examples:
    labels = np.array([example.label for example in examples], dtype=np.float64)
    targets = (labels - encoding.scale.centre) / encoding.scale.unit
    return Examples(_tokenise(examples, encoding), {"example": targets.astype(np.float32)})


def _number_items(outcomes: Outcomes, originals: Sequence[Labelled], classes: Classes) -> ItemsByMetric:
    pairs = ([float(example.label) for example in originals], outcomes.predicted["example"])
    return {"pearson": pairs, "spearman": pairs}


CLASSIFICATION = Objective(_encode_classes, _class_items, _classes)
REGRESSION = Objective(_encode_numbers, _number_items, lambda examples: {"example": ("value",)}, _scale)
