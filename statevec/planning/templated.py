"""New keys for data whose tokens differ from those that the first release made of the same examples."""

from statevec.corpus import Chat, Corpus
from statevec.model.templated import Edges, already_written, edges_of, special_tokens
from statevec.packed import computed, types_in
from statevec.planning.keys import digest
from statevec.study.models import Model


def edges_in(corpus: Corpus) -> set[Edges]:
    """All that looks like a special token at the start or the end of one of the corpus's examples."""
    plain = (examples for examples in corpus.splits.values() if types_in(examples) != {Chat})
    found = set().union(*(computed(examples, edges_of, "Looking for special tokens") for examples in plain))
    return found - {Edges()}


def revised_key(key: str, edges: set[Edges], model: Model) -> str:
    """The key itself, or another if some example has one of this model's special tokens written into it.

    The first release gave such an example a second start or end token, or a second chat template.
    """
    if not edges:
        return key
    from statevec.model.configuration import load_tokenizer

    tokenizer = load_tokenizer(model)
    special = special_tokens(tokenizer)
    changed = any(any(already_written(each, tokenizer, special)) for each in edges)
    return digest(key, "special tokens as written") if changed else key
