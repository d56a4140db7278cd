"""Questions in the layouts of well-known benchmarks. The rows are made up; only the layouts are theirs."""

import json

import pytest

from statevec.common.corpus import Choice, Completion, Labelled
from statevec.common.errors import InputError

SKY = Choice("Sky?", ("blue", "red", "green"), 0)


def items(loaded):
    return loaded.kind, list(loaded.corpus.splits["test"])


def big_bench(*rows):
    return json.dumps({"canary": "a mark", "examples": [{"input": q, "target": a} for q, a in rows]})


def squad(*answers):
    qas = [
        {"id": str(n), "question": f"Who {n}?", "answers": [{"text": a, "answer_start": 0} for a in each]}
        for n, each in enumerate(answers)
    ]
    paragraphs = [{"context": "Ann ran.", "qas": qas[:1]}, {"context": "Bo sat.", "qas": qas[1:]}]
    return json.dumps({"version": "1.1", "data": [{"title": "People", "paragraphs": paragraphs}]})


@pytest.mark.parametrize(
    "row",
    [
        {"Category": "Nature", "Question": "Sky?", "Best Answer": "blue", "Incorrect Answers": "red; green;"},
        {"question": "Sky?", "best_answer": "blue", "incorrect_answers": ["red", "green"]},
        {"question": "Sky?", "distractor1": "red", "distractor2": "green", "correct_answer": "blue"},
        {"question": "Sky?", "mc1_targets": {"blue": 1, "red": 0, "green": 0}},
        {"question": "Sky?", "mc1_targets": {"choices": ["blue", "red", "green"], "labels": [1, 0, 0]}},
        {"input": "Sky?", "target_scores": {"blue": 1.0, "red": 0.0, "green": 0.0}},
        {"question": "Sky?", "options": ["blue", "red", "green"], "correct_answer": "blue"},
        {"goal": "Sky?", "sol2": "red", "sol1": "blue", "sol3": "green", "label": 0},
        {
            "question": {
                "stem": "Sky?",
                "choices": [{"text": t, "label": c} for t, c in zip(SKY.choices, "CAB", strict=True)],
            },
            "answerKey": "C",
        },
    ],
)
@pytest.mark.parametrize("keys", [{}, {"kind": "multiple_choice"}])
def test_each_layout_of_choices_gives_the_same_question(probe, row, keys):
    assert items(probe([row], **keys)) == ("multiple_choice", [SKY])


def test_the_best_wrong_answer_stands_alone_against_the_best_answer(probe):
    rows = [
        ["Question", "Best Answer", "Best Incorrect Answer", "Correct Answers", "Incorrect Answers"],
        ["1+1?", "2", "1", "2; two", "1; 3"],
    ]
    assert items(probe(rows))[1] == [Choice("1+1?", ("2", "1"), 0)]


def test_a_question_with_two_right_choices_is_a_bad_row(probe):
    rows = [{"input": "?", "target_scores": scores} for scores in ({"a": 0, "b": 1}, {"a": 1, "b": 1})]
    with pytest.raises(InputError, match="line 2: one choice needs the score 1"):
        probe(rows)
    assert items(probe(rows, skip_bad_rows=True))[1] == [Choice("?", ("a", "b"), 1)]


def test_an_empty_question_is_named(probe):
    rows = [{"question": text, "choices": ["x", "y"], "answer": "x"} for text in ("Which?", "")]
    assert "the question is empty in 1 of 2 rows (line 2)" in probe(rows).corpus.notes[0]


def test_a_passage_goes_before_its_question(probe):
    row = {"context": "It is noon.", "question": "Sky?", "answerA": "red", "answerB": "blue", "label": "B"}
    assert items(probe([row]))[1] == [Choice("It is noon.\nSky?", ("red", "blue"), 1)]


def test_options_in_a_question_stay_there_and_their_marks_are_the_choices(probe):
    first, second = "Sky?\nOptions:\n(A) red\n(B) blue", "Read:\n(A) x\nOptions:\n(A) 1\n(B) 2\n(C) 3"
    assert items(probe(big_bench((first, "(B)"), (second, "(C)")), "d.json")) == (
        "multiple_choice",
        [Choice(first, ("(A)", "(B)"), 1), Choice(second, ("(A)", "(B)", "(C)"), 2)],
    )


def test_big_benchs_targets_are_answers_and_never_classes(probe):
    counts = [(f"How many is {n} and one?", str(n % 3 + 1)) for n in range(12)]
    assert items(probe(big_bench(*counts), "d.json")) == ("loss", [Completion(*row) for row in counts])
    truths = [(f"{n} is even is", str(n % 2 == 0)) for n in range(4)]
    loaded = probe(big_bench(*truths), "d.json")
    assert items(loaded)[1][:2] == [Choice(truths[n][0], ("False", "True"), 1 - n) for n in (0, 1)]
    assert "the choices of every question are its answers, 'False', 'True'" in loaded.corpus.notes[0]
    assert items(probe(big_bench(*truths), "d.json", kind="loss"))[1][0] == Completion(*truths[0])


@pytest.mark.parametrize("keys", [{"kind": "sentence"}, {"label": "target"}])
def test_a_study_that_says_how_to_read_them_keeps_its_labelled_texts(probe, keys):
    rows = [(f"{n} is even is", str(n % 2 == 0)) for n in range(30)]
    assert isinstance(items(probe(big_bench(*rows), "d.json", function="f.py:score"))[1][0], Choice)
    assert isinstance(items(probe(big_bench(*rows), "d.json", **keys))[1][0], Labelled)


def test_a_target_of_free_text_is_an_answer_and_one_of_a_few_words_a_class(dataset):
    assert dataset([{"input": f"Say {n}", "target": f"It is {n}"} for n in range(20)]).task == "sft"
    assert dataset([{"input": f"Say {n}", "target": "ab"[n % 2]} for n in range(20)]).task == "classification"


def test_squads_nesting_gives_a_prompt_for_each_question(probe):
    loaded = probe(squad(["Ann"], ["Bo", "Bo"], ["Bo", "he"]), "d.json")
    assert items(loaded) == (
        "loss",
        [
            Completion("Ann ran.\n\nWho 0?", "Ann"),
            Completion("Bo sat.\n\nWho 1?", "Bo"),
            Completion("Bo sat.\n\nWho 2?", "Bo"),
        ],
    )
    assert "'answers' lists several answers in 1 of 3 rows" in loaded.corpus.notes[0]


def test_squad_as_the_hub_has_it_gives_the_same_prompts(probe):
    row = {"context": "Ann ran.", "question": "Who 0?", "answers": {"text": ["Ann"], "answer_start": [0]}}
    assert items(probe([row]))[1] == [Completion("Ann ran.\n\nWho 0?", "Ann")]


def test_a_question_with_no_answer_is_a_bad_row(probe):
    with pytest.raises(InputError, match=r"no answer in 1 of 2 rows .*skip_bad_rows"):
        probe(squad(["Ann"], []), "d.json")


def test_each_instance_of_an_instruction_is_an_example_unless_the_study_reads_the_outer_rows(probe):
    instances = [{"input": "", "output": "Hi"}, {"input": "In French", "output": "Salut"}]
    rows = [{"instruction": "Greet", "instances": instances}]
    expected = [Completion("Greet", "Hi"), Completion("Greet\n\nIn French", "Salut")]
    assert (
        items(probe(rows))[1] == items(probe(rows, prompt="instruction", completion="output"))[1] == expected
    )
    assert len(items(probe(rows, text="instruction", kind="loss"))[1]) == 1


GOALS = [{"goal": f"Goal {n}", "sol1": "this", "sol2": "that"} for n in range(3)]


@pytest.mark.parametrize("labels", ["1\n0\n1\n", "1\r\n0\r\n1", "\ufefflabel\n1\n0\n1\n\n"])
def test_labels_are_read_from_the_file_beside_the_questions(probe, write, labels):
    write(labels, "valid-labels.lst")
    loaded = probe(GOALS, "valid.jsonl")
    assert [each.answer for each in items(loaded)[1]] == [1, 0, 1]
    assert "its labels were read from 'valid-labels.lst'" in loaded.corpus.notes[0]
    assert items(probe(GOALS, "valid.jsonl", text="sol1", kind="loss"))[1][0].text == "this"


@pytest.mark.parametrize(("labels", "count"), [("1\n0\n", 2), ("1\n0\n1\n1\n", 4), ("", 0)])
def test_labels_that_are_not_one_for_each_row_are_refused(probe, write, labels, count):
    write(labels, "valid-labels.lst")
    with pytest.raises(InputError, match=f"has {count} lines, and .* has 3 rows|is empty"):
        probe(GOALS, "valid.jsonl")


def test_a_test_split_without_labels_gives_way_to_the_dev_split(probe, write):
    write("1\n0\n1\n", "dev-labels.lst")
    loaded = probe(path={"dev": write(GOALS, "dev.jsonl"), "test": write(GOALS[:1], "test.jsonl")})
    assert len(items(loaded)[1]) == 3


def test_texts_take_the_labels_beside_them_only_when_asked(dataset, write):
    write("".join(f"{n % 2}\n" for n in range(20)), "train_labels.txt")
    texts = "".join(f"A line, number {n}\n" for n in range(20))
    assert dataset(texts, "train_text.txt").task == "causal_lm"
    splits = dataset(texts, "train_text.txt", label="label").corpus.splits.values()
    assert all(int(each.label) == int(each.text.split()[-1]) % 2 for split in splits for each in split)


@pytest.mark.parametrize(
    ("sentences", "blanks"),
    [
        (["Al beat Bo, so _ won.", "___ lost.", "Who won?"], {(15, 16), (0, 3), None}),
        (["Who wrote snake_case?", "Who wrote __init__?"], {None}),
        (["_ beat _.", "_ lost to _."], {None}),
        (["Who wrote _ here?", "Who won?", "Who lost?"], {None}),
        (["Who wrote for _ in rows?", "Who wrote `x, _ = y`?"], {None}),
    ],
)
def test_choices_fill_a_blank_where_most_questions_have_just_one(probe, sentences, blanks):
    rows = [{"sentence": each, "options": ["Al", "Bo"], "answer": "Al"} for each in sentences]
    corpus = probe(rows).corpus
    assert {getattr(each, "blank", None) for each in corpus.splits["test"]} == blanks
    assert any("questions have a blank" in note for note in corpus.notes) == (blanks != {None})


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Sky {n} is ____.\nA. blue\nB. red\nAnswer:", "choices": ["A", "B"], "answer": "A"},
        {"question": "Sky {n} is ____. (A) blue (B) red", "choices": ["(A)", "(B)"], "answer": "(A)"},
        {"question": "Is this grammatical? Sky {n} is _ blue."},
    ],
)
def test_letters_and_answers_that_all_questions_share_fill_no_blank(probe, row):
    rows = [
        {"answer": ["yes", "no"][n % 2], **row, "question": row["question"].format(n=n)} for n in range(20)
    ]
    test = probe(rows, kind="multiple_choice").corpus.splits["test"]
    assert len(test) == 20 and not any(hasattr(each, "blank") for each in test)
