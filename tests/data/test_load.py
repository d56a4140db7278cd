"""A user's labelled texts, as a dataset and as a probe."""

import time
from collections import Counter
from dataclasses import astuple

import pytest

from statevec.common.corpus import Completion, Labelled, Text
from statevec.common.errors import InputError
from tests.forms import FORMS

AWKWARD = [
    "NA",
    "null",
    "007",
    "Good, but; slow",
    'She said "no"',
    "two\nlines",
    "café 日本",
    "=SUM(A1)",
    '"Open',
]
TEXTS = [*AWKWARD, *(f"plain sentence number {n}" for n in range(31))]
ROWS = [[text, ["good", "bad"][n % 2]] for n, text in enumerate(TEXTS)]
REVIEWS = [["text", "label"], *ROWS]
SCORES = [["text", "score"], *([text, n / 4 - 1.125] for n, text in enumerate(TEXTS))]


def every(loaded):
    return sorted((example for split in loaded.corpus.splits.values() for example in split), key=astuple)


def sizes(loaded):
    return {name: len(split) for name, split in loaded.corpus.splits.items()}


def labelled(labels, name="label"):
    return [["text", name], *([f"sentence {n}", label] for n, label in enumerate(labels))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_dataset_or_probe_gives_the_clean_result(tmp_path, dataset, probe, form):
    path = str(FORMS[form](tmp_path, REVIEWS))
    for load in (dataset, probe):
        loaded = load(path=path)
        assert every(loaded) == [Labelled(*row) for row in sorted(ROWS)]
        assert loaded.corpus.digests == load(REVIEWS).corpus.digests


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_regression_gives_the_same_numbers(tmp_path, dataset, form):
    loaded = dataset(path=str(FORMS[form](tmp_path, SCORES)), label="score")
    assert (loaded.task, loaded.metrics) == ("regression", ("pearson", "spearman"))
    assert every(loaded) == [Labelled(*row) for row in sorted(SCORES[1:])]


@pytest.mark.parametrize(
    ("spellings", "clean"),
    [
        (["Good", " bad", "GOOD ", "Bad"], ["good", "bad"]),
        (["1", "0.0", "1.0", "0"], ["1", "0"]),
        (["1,0", "-1", "+1", "\N{MINUS SIGN}1"], ["1", "-1"]),
        (["1E+00", "1.200000000000000000e+01", "1", "12"], ["1", "12"]),
        (["TRUE", "false", "True", "FALSE"], ["true", "false"]),
        (["très  bon", "NA", "tre\u0300s bon", "na"], ["très bon", "na"]),
    ],
)
def test_spellings_of_a_label_are_one_class_and_the_user_is_told(dataset, probe, spellings, clean):
    for load in (dataset, probe):
        loaded = load(labelled(spellings * 10))
        assert loaded.corpus.digests == load(labelled(clean * 20)).corpus.digests
        assert "read as one label" in loaded.corpus.notes[0]


def test_a_spreadsheets_error_among_numbers_is_no_class(dataset):
    loaded = dataset(labelled(["1", "2", "3"] * 10 + ["#DIV/0!"]))
    assert {example.label for example in every(loaded)} == {"1", "2", "3"}
    assert "left out 1 of 31 rows (line 32)" in loaded.corpus.notes[0]


def test_a_tsv_with_an_unbalanced_quote_loses_no_row(dataset, probe):
    text = 'text\tlabel\n"Open\ta\n' + "".join(f"row {n}\t{'ab'[n % 2]}\n" for n in range(19))
    for load in (dataset, probe):
        examples = every(load(text, "d.tsv"))
        assert (len(examples), examples[0]) == (20, Labelled('"Open', "a"))


def test_a_file_that_is_not_utf8_needs_the_key(tmp_path, dataset, probe):
    (path := tmp_path / "old.csv").write_bytes("text,label\ncafé,a\nthé,b\neau,a\n".encode("cp1252"))
    for load in (dataset, probe):
        with pytest.raises(InputError, match=r"old.csv, line 2 is not utf-8.*`encoding`"):
            load(path=str(path))
        assert every(load(path=str(path), encoding="cp1252"))[0].text == "café"


def test_rows_without_a_text_or_label_are_counted_and_named(dataset):
    loaded = dataset([*labelled("01" * 10), ["no label", ""], ["", "1"], ["unknown", "NA"]])
    assert len(every(loaded)) == 20
    assert "1 of 23 rows (line 23), with no value in 'text'" in loaded.corpus.notes[0]
    assert "2 of 22 rows (line 22, 24), with no value in 'label'" in loaded.corpus.notes[1]


@pytest.mark.parametrize(
    ("name", "labels", "task"),
    [
        ("label", ["0.0", "1.0"] * 10, "classification"),
        ("stars", [1, 2, 3, 4, 5] * 4, "classification"),
        ("label", list(range(77)), "classification"),
        ("label", [0.5, 1, 1.5, 2] * 5, "regression"),
        ("score", list(range(0, 100, 3)), "regression"),
    ],
)
def test_the_task_follows_from_the_labels(dataset, name, labels, task):
    assert dataset(labelled(labels, name)).task == task


def test_many_whole_numbers_are_not_guessed_at(dataset):
    rows = labelled(range(0, 100, 3))
    with pytest.raises(InputError, match="could be classes or quantities; set `task`"):
        dataset(rows)
    assert every(dataset(rows, task="regression"))[1].label == 3.0


def test_a_word_among_quantities_is_an_error_not_a_class(dataset):
    with pytest.raises(InputError, match="line 5: 'five' in 'label' is not a number"):
        dataset(labelled([0.5, 1.5, 2.5, "five", 3.5]))


def test_a_total_under_the_rows_is_no_example(dataset):
    loaded = dataset([*SCORES, ["Total", 150.0]], label="score")
    assert loaded.corpus.digests == dataset(SCORES).corpus.digests
    assert loaded.corpus.notes[0].endswith("(line 43), which is a total")
    assert len(every(dataset([*labelled("0101"), ["average", 0]]))) == 5


def test_a_missing_half_of_a_pair_is_told(dataset):
    loaded = dataset([["text", "pair", "label"], ["a", "b", "x"], ["c", "", "y"]])
    assert "the second text is empty in 1 of 2 rows (line 3)" in loaded.corpus.notes[0]


def test_a_label_is_not_taken_for_a_missing_text(dataset):
    with pytest.raises(InputError, match="looks like the text; set `text`"):
        dataset([["id", "label"], [1, "good"], [2, "bad"]])


def test_a_probe_refuses_quantities(probe):
    with pytest.raises(InputError, match=r"probes\.P: its labels are 40 different quantities"):
        probe(SCORES)


@pytest.mark.parametrize(
    ("labels", "has_f1"), [("01", True), (["no", "yes"], True), (["hate", "none"], False)]
)
def test_f1_is_scored_only_where_the_positive_class_is_plain(dataset, labels, has_f1):
    assert ("f1" in dataset(labelled(list(labels) * 10)).metrics) == has_f1


def test_columns_are_found_by_content_and_the_choice_is_told(dataset):
    rows = [[n, f"2024-01-0{n % 3 + 1}", *row, "EU"] for n, row in enumerate(ROWS)]
    loaded = dataset([["Order ID", "Date", "Kommentar", "Urteil", "Region"], *rows])
    assert loaded.corpus.digests == dataset(REVIEWS).corpus.digests
    assert "'Urteil' was taken for the label" in loaded.corpus.notes[1]


def test_two_possible_labels_need_the_key(dataset):
    rows = [["text", "mood", "shop"], *([*row, "abc"[n % 3]] for n, row in enumerate(ROWS))]
    with pytest.raises(InputError, match="could be any of 'mood', 'shop'; set `label`"):
        dataset(rows)
    assert {example.label for example in every(dataset(rows, label=" SHOP"))} == set("abc")


def test_a_pair_is_read_by_its_usual_names_and_is_otherwise_not_overlooked(dataset):
    rows = [[f"first text {n}", f"second text {n}", n % 2] for n in range(10)]
    expected = Labelled("first text 0", "0", "second text 0")
    assert every(dataset([["premise", "hypothesis", "label"], *rows]))[0] == expected
    unusual = [["query", "document", "label"], *rows]
    assert "and not 'document'" in dataset(unusual).corpus.notes[0]
    assert every(dataset(unusual, text="query", pair="document"))[0] == expected


def test_a_file_without_a_header_does_not_lose_its_first_row(dataset):
    with pytest.raises(InputError, match=r"line 1 looks like an example.*`columns`"):
        dataset(ROWS[9:])
    assert len(every(dataset(ROWS, columns=["text", "label"]))) == 40


def test_one_class_is_no_reason_to_read_a_file_as_plain_text(dataset):
    assert dataset(labelled(["good"] * 10, "sentiment")).task == "classification"


def test_unsplit_rows_are_split_by_class(dataset, probe):
    rows = labelled("aaab" * 50)
    trained, probed = dataset(rows), probe(rows)
    assert (sizes(trained), sizes(probed)) == (
        {"train": 180, "dev": 20},
        {"train": 160, "dev": 20, "test": 20},
    )
    assert Counter(example.label for example in probed.corpus.splits["test"]) == {"a": 15, "b": 5}
    assert probed.corpus.splits["test"] == trained.corpus.splits["dev"]


def test_a_split_column_is_followed(dataset, probe):
    rows = [
        ["text", "label", "Split"],
        *([*row, ["Train", "train", "valid", "TEST"][n % 4]] for n, row in enumerate(ROWS)),
    ]
    for load in (dataset, probe):
        assert [example.text for example in load(rows).corpus.splits["dev"]] == TEXTS[2::4]
    with pytest.raises(InputError, match="line 43: 'trian' in 'Split' is no split"):
        dataset([*rows, ["x", "good", "trian"]])


def test_a_folder_has_a_file_for_each_split(tmp_path, write, dataset, probe):
    write(REVIEWS[:31], "set/reviews_train.csv")
    write([REVIEWS[0], *ROWS[30:]], "set/reviews_val.csv")
    write([["text", "label"], ["hidden", -1]], "set/reviews_test.csv")
    loaded = dataset(path=str(tmp_path / "set"))
    assert sizes(loaded) == {"train": 30, "dev": 10}
    assert "the test split has no labels" in loaded.corpus.notes[0]
    assert probe(path=str(tmp_path / "set")).corpus.splits["test"] == loaded.corpus.splits["dev"]


def test_a_further_test_set_is_read_with_the_same_columns(write, dataset):
    hard = write([["Label", "text"], ["BAD", "so so"]], "hard.csv")
    assert dataset(REVIEWS, tests={"hard": hard}).corpus.splits["hard"] == [Labelled("so so", "bad")]


def test_where_keeps_the_rows_named(dataset):
    rows = [["text", "label", "ok"], *([*row, n < 10] for n, row in enumerate(ROWS))]
    assert len(every(dataset(rows, where={"ok": True}))) == 10
    with pytest.raises(InputError, match=r"no row has 'maybe' in 'ok'.*'False', 'True'"):
        dataset(rows, where={"ok": ["true", "maybe"]})


def test_sizes_cap_a_probes_splits(probe):
    loaded = probe(labelled("ab" * 100), sizes={"train": 10, "dev": "all", "test": 500})
    assert sizes(loaded) == {"train": 10, "dev": 20, "test": 20}


def test_labelled_rows_serve_as_text_or_as_answers(dataset, probe):
    assert every(dataset(REVIEWS, task="masked_lm")) == [Text(text) for text in sorted(TEXTS)]
    assert every(dataset(REVIEWS, task="sft")) == [Completion(*row) for row in sorted(ROWS)]
    assert probe(REVIEWS, kind="loss").corpus.splits == {"test": [Text(text) for text in TEXTS]}


@pytest.mark.parametrize("keys", [{}, {"text": "text"}])
def test_a_text_file_has_one_text_on_each_line(dataset, keys):
    lines = ["Good, bad, or neither.", '"Quoted; yes', "text"]
    loaded = dataset("\n\n".join(lines), "d.txt", **keys)
    assert (loaded.task, every(loaded)) == ("causal_lm", [Text(line) for line in sorted(lines)])


def test_a_text_file_in_sentevals_layout_is_a_probe(probe):
    loaded = probe('tr\tA\t" Hi\ntr\tB\tb\nva\tA\tc\nte\tB\td\n', "own.txt")
    assert loaded.corpus.splits["train"] == [Labelled('" Hi', "a"), Labelled("b", "b")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"label": "stars"},
            r"d\.csv has no column 'stars'; its columns are 'text', 'label'; correct `label`",
        ),
        ({"text": "label", "label": "label"}, "`text` and `label` are both"),
        ({"messages": "text", "label": "label"}, "`label` does not go with `messages`"),
        ({"task": "nlu"}, "looks like the tags; set `tags`"),
        ({"task": "regression"}, "line 2: 'good' in 'label' is not a number"),
        ({"tests": {"dev": "x.csv"}}, "tests.dev: the name"),
        ({"tests": {"hard": "unseen_slot_values"}}, "is for utterances with slots"),
    ],
)
def test_a_wrong_key_is_named(dataset, keys, message):
    with pytest.raises(InputError, match=rf"^datasets\.d: .*{message}"):
        dataset(REVIEWS, **keys)


def test_sources_that_give_nothing_to_train_on_are_refused(tmp_path, write, dataset):
    for keys, message in [
        ({"path": str(tmp_path / "absent.csv")}, "absent.csv does not exist"),
        ({"path": str(tmp_path)}, "no file named train"),
        ({"path": {"test": write(REVIEWS, "a.csv")}}, "none in train"),
        ({"path": {"holdout": "x.csv"}}, "further test sets under `tests`"),
        ({"path": write(REVIEWS[:2], "b.csv")}, "too few to hold some out"),
        ({"path": write(labelled(["", ""]), "c.csv")}, "no row is left"),
        ({"path": write(labelled(['["a", "b"]'] * 2), "e.csv")}, "give each row one label"),
        ({"builtin": "cola"}, "did you mean 'glue/cola'"),
        ({"builtin": "demo/tense", "separator": ";"}, "`separator` is for your own files"),
    ]:
        with pytest.raises(InputError, match=message):
            dataset(**keys)


def test_input_past_a_limit_is_refused_at_once(dataset, probe):
    start = time.process_time()
    for load in (dataset, probe):
        with pytest.raises(InputError, match="2,001 different labels, past the limit of 2,000"):
            load(labelled(f"c{n}" for n in range(2001)))
        with pytest.raises(InputError, match="line 2 is longer than the limit of 1,000,000"):
            load("text,label\n" + "[" * 1_000_001 + ",a\n")
    assert time.process_time() - start < 2


def test_a_probe_is_not_fitted_on_the_texts_that_it_is_tested_on(probe):
    def split(name, rows):
        return [[text, label, name] for text, label in rows]

    header, held_out = [["text", "label", "split"]], [*split("dev", ROWS[10:15]), *split("test", ROWS[15:20])]
    copies = [[ROWS[10][0].upper(), "good"], ROWS[15]]
    clean = probe([*header, *split("train", ROWS[20:]), *held_out])
    leaking = probe([*header, *split("train", [*copies, *ROWS[20:]]), *held_out])
    assert leaking.corpus.digests == clean.corpus.digests and not clean.corpus.notes
    assert "2 of its 22 train rows are in its dev or test split too" in leaking.corpus.notes[0]
    with pytest.raises(InputError, match="all its train rows are in its dev or test split"):
        probe([*header, *split("train", copies), *held_out])
