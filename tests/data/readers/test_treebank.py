import conllu
import pytest

from statevec.common.corpus import Text, Tree
from statevec.common.errors import InputError
from statevec.data.readers.treebank import format_tree, read_trees


def lines(*words):
    return "".join(f"{n}\t{form}\t_\tX\tx\t_\t{head}\tdep\t_\t_\n" for n, form, head in words)


SENTENCE = "# text = du 10 000 #\n" + lines(
    ("1-2", "du", "_"), (1, "de", 3), (2, "le", 3), ("2.1", "gap", "_"), (3, "10 000", 0), (4, "#", 3)
)
TREE = Tree(("de", "le", "10 000", "#"), ("X",) * 4, ("x",) * 4, (3, 3, 0, 3), ("dep",) * 4)


def splits_with(write, text):
    held_out = write(text, "t.conllu")
    return {"train": write(lines((1, "other", 0)), "other.conllu"), "dev": held_out, "test": held_out}


@pytest.mark.parametrize(
    "text", [SENTENCE, f"\ufeff# newdoc\n\n{SENTENCE} \n\n".replace("\n", "\r\n"), format_tree(TREE)]
)
def test_a_tree_has_its_syntactic_words(probe, write, text):
    loaded = probe(path=splits_with(write, text))
    assert (loaded.kind, loaded.corpus.splits["test"]) == ("structural", [TREE])


def test_as_text_a_sentence_is_what_was_written(probe):
    assert probe(SENTENCE, "t.conllu", kind="loss").corpus.splits["test"] == [Text("du 10 000 #")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines((1, "a", 0)).replace("\t", " "), "line 1 has 1 fields"),
        (lines((1, "a", 0), (1, "b", 0)), "line 2: word 2 is numbered '1'"),
        (lines((1, "a", "_")), "line 1: the head is '_'"),
        (lines((1, "a", 0), (2, "b", 3)), "has no word 3"),
        (lines((1, "a", 0), (2, "b", 0)), "has 2 roots"),
        (lines((1, "a", 0), (2, "b", 3), (3, "c", 2)), "word 2 depends on itself"),
        (lines(*((n + 1, "a", n) for n in range(2001))), "has 2,001 words"),
        ("# only a comment\n", "has no sentences"),
    ],
    ids=range(8),
)
def test_what_is_no_tree_is_named(probe, text, message):
    with pytest.raises(InputError, match=message):
        probe(text, "t.conllu")


def test_a_treebank_suits_only_the_probes_of_words(probe, write):
    with pytest.raises(
        InputError, match="trees, which do not suit the kind sentence; set `kind` to structural"
    ):
        probe(path=splits_with(write, SENTENCE), kind="sentence")


@pytest.mark.parametrize(
    "file", ["fr_sequoia-ud-test.conllu", pytest.param("en_ewt-ud-dev.conllu", marks=pytest.mark.slow)]
)
def test_real_treebanks_read_as_the_conllu_library_reads_them(data_dir, file):
    path = data_dir / "ud" / file
    sentences = [
        [w for w in each if isinstance(w["id"], int)] for each in conllu.parse(path.read_text("utf-8"))
    ]
    fields = ("form", "upos", "xpos", "head", "deprel")
    expected = [
        Tree(*(tuple("_" if w[f] is None else w[f] for w in words) for f in fields)) for words in sentences
    ]
    assert read_trees(path) == expected
