"""The time and memory of fitting the structural probe to all of English-EWT at width 768.

    python benchmarks/structural.py [--layer 1]

A low layer is quick to encode, and as wide as any other.
"""

import argparse
import resource
import sys
import time

import torch

from statevec.data.load import load_probe
from statevec.model.encode import Encoder
from statevec.model.loading import load_network
from statevec.probes.representation import structural
from statevec.probes.representation.treebank import word_features
from statevec.study.models import Model
from statevec.study.probing import Probe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layer", type=int, default=1)
    probe = Probe(builtin="ud/en_ewt", layers=(parser.parse_args().layer,))
    model = Model(path="google-bert/bert-base-cased")
    treebank = structural.prepare("Tree", load_probe("Tree", probe, None).corpus, probe, model).data
    encoder = Encoder(load_network(model))

    start = time.perf_counter()
    word_features(treebank, probe, encoder)
    encoded = time.perf_counter()
    # The encoder has kept the features.
    scores = structural.measure(treebank, probe, encoder)
    fitted = time.perf_counter()

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{torch.get_num_threads()} thread(s), peak memory {peak / 1e9:.1f} GB")
    print(f"Seconds: {encoded - start:.0f} to encode, {fitted - encoded:.0f} to fit and score")
    print(*(f"{score.metric} {score.value:.1f}" for score in scores), sep=", ")


if __name__ == "__main__":
    main()
