"""The depth probe: does the length of a word's features tell how far it is from the root?"""

from collections.abc import Sequence

from numpy.typing import NDArray

from statevec.corpus import Corpus, Tree
from statevec.errors import InputError
from statevec.metrics import Score, score_items
from statevec.model.encode import Encoder
from statevec.probes import trees
from statevec.probes.inputs import Inputs
from statevec.probes.treebank import Treebank, measure_geometry, prepare_treebank
from statevec.study.models import Model
from statevec.study.probing import Probe


def prepare(name: str, corpus: Corpus[Tree], probe: Probe, model: Model) -> Inputs:
    inputs = prepare_treebank(name, corpus, probe, model)
    if not any(tree.heads.index(0) in trees.without_punctuation(tree) for tree in corpus.splits["test"]):
        raise InputError(
            f"probe {name}: the root of every test sentence is punctuation; check the UPOS column"
        )
    return inputs


def measure(treebank: Treebank, probe: Probe, encoder: Encoder) -> list[Score]:
    return measure_geometry(treebank, probe, encoder, trees.tree_depths, _score)


def _score(treebank: Treebank, depths: Sequence[NDArray]) -> list[Score]:
    return [
        score_items("root_accuracy", treebank.test_ids, *trees.roots_found(treebank.trees["test"], depths))
    ]
