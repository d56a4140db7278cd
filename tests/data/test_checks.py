import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from statevec.common.corpus import Corpus, Labelled
from statevec.data.checks import dataset_notes, probe_notes
from statevec.data.content import squeezed


def rows(name, labels):
    return [Labelled(f"{name} sentence {n}", label) for n, label in enumerate(labels)]


CLEAN = {split: rows(split, "ab" * 50) for split in ("train", "dev", "test")}


def test_clean_data_has_no_notes():
    corpus = Corpus(CLEAN)
    assert dataset_notes("d", corpus) == probe_notes("P", "sentence", corpus) == []


def test_each_fault_of_a_dataset_has_its_note():
    def notes(**splits):
        return dataset_notes("d", Corpus(CLEAN | splits))

    assert "2 test example(s) have a label that training never sees" in notes(test=rows("t", "acc"))[0]
    assert "every training example has the label 'a'" in notes(train=rows("t", "aaa"))[0]
    assert "may be slips: 'q'" in notes(train=rows("t", "ab" * 30 + "q"))[0]
    assert "only by their last mark: 'a.'" in notes(train=rows("t", ["a", "b", "a."]))[0]


def test_a_probe_that_can_show_little_has_a_note():
    few, skewed = probe_notes("P", "sentence", Corpus(CLEAN | {"test": rows("t", "a" * 19 + "b")}))
    assert "only 20 test examples" in few
    assert "95% of its test examples are 'a'" in skewed
    (leaked,) = probe_notes("P", "sentence", Corpus(CLEAN | {"dev": CLEAN["train"][:3]}))
    assert "3 of its 3 dev examples are in its train split" in leaked


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("aZ \t\x1c\x85\xa0\u0301\u2019ßİΣ")))
def test_texts_are_compared_without_case_or_spaces_in_any_script(text):
    assert squeezed(text) == "".join(unicodedata.normalize("NFC", text).casefold().split())
