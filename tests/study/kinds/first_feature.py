"""A kind of probe that statevec does not have, as its one module: the square of a text's first feature."""

import numpy as np

from statevec.common.metrics import score_items
from statevec.model.configuration import load_tokenizer
from statevec.model.tokens import tokenise
from statevec.probes.inputs import Inputs


def prepare(name, corpus, probe, model):
    texts = [example.text for example in corpus.splits["test"]]
    tokens = tokenise(load_tokenizer(model), texts, max_tokens=probe.max_tokens)
    return Inputs((corpus.item_ids("test"), tokens), tokens)


def measure(data, probe, encoder):
    ids, tokens = data
    [vectors] = encoder.sentences(tokens, [encoder.network.depth], "mean", probe.precision).values()
    return [score_items("loss", ids, np.square(vectors[:, 0].numpy()))]
