import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.common.corpus import Choice, Completion, Labelled, Text
from statevec.data.load import load_dataset, load_probe
from statevec.data.study_files import StudyFiles
from statevec.planning.overlap import find_overlap
from statevec.study.file import load_study
from tests.forms import FORMS, as_text, save, save_workbook
from tests.models import DISTILGPT2, SMOLLM, TINY_BERT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reviews(word, header=("Review", "Stars"), size=60):
    return [list(header), *([f"the {word} number {n}, really", n % 3 + 1] for n in range(size))]


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)])


def written(*arguments, out="study.yaml"):
    """The study, with its datasets and probes as a run would load them."""
    result = init(*arguments, "--out", out)
    assert result.exit_code == 0, result.output
    study = load_study(out)
    files = StudyFiles.of([study], None)
    datasets = {name: load_dataset(name, each, None, files) for name, each in study.datasets.items()}
    return study, datasets, {name: load_probe(name, each, None, files) for name, each in study.probes.items()}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_a_study_that_reads_all_its_rows(tmp_path, form):
    _, datasets, probes = written(FORMS[form](tmp_path, reviews("film")))
    for loaded in (*datasets.values(), *probes.values()):
        examples = {(e.text, int(e.label)) for split in loaded.corpus.splits.values() for e in split}
        assert examples == set(map(tuple, reviews("film")[1:]))


def test_two_spreadsheets_and_the_question_whether_to_add_one():
    save_workbook(Path("have.xlsx"), data=reviews("film"))
    save_workbook(Path("new one.xlsx"), data=reviews("meal"))
    study, datasets, probes = written("new one.xlsx", "--base", "have.xlsx", out="studies/add.yaml")
    assert (study.base, list(datasets), list(study.models)) == (("have",), ["have", "new_one"], [TINY_BERT])
    assert list(probes) == ["have_held_out", "new_one_held_out"]
    found = find_overlap(*({n: each.corpus for n, each in side.items()} for side in (datasets, probes)))
    assert not (found.held or found.notes)
    assert "path: ../have.xlsx" in Path("studies/add.yaml").read_text()


def test_the_choices_are_shown_and_a_guess_is_called_one():
    rows = [[*row, "ab"[n % 2]] for n, row in enumerate(reviews("film")[1:])]
    save(Path("d.csv"), as_text([["Body", "Grade", "Shop"], *rows]))
    shown = init("d.csv").stdout
    assert "Dataset d: classification; 54 train, 6 dev; 3 classes" in shown
    assert "text: Body\n  label: Grade (a guess; or 'Shop')" in shown
    assert "label: Grade  # a guess; or 'Shop'" in Path("study.yaml").read_text()
    assert written("d.csv", "--read", "label=Shop", out="other.yaml")[0].datasets["d"].label == "Shop"


def test_files_named_for_their_splits_are_one_dataset():
    for name, size in {"x_train.csv": 40, "x_test.csv": 7, "y_test.csv": 30}.items():
        save(Path(name), as_text(reviews(name, size=size)))
    _, datasets, probes = written("x_train.csv", "x_test.csv", "y_test.csv")
    assert (list(datasets), len(datasets["x"].corpus.splits["test"])) == (["x"], 7)
    assert list(probes) == ["x_held_out", "y_test"]


def test_a_file_named_as_a_test_split_is_trained_on_only_when_asked():
    for name in ("films.csv", "meals_test.csv"):
        save(Path(name), as_text(reviews(name)))
    assert "so it is a probe" in init("films.csv", "meals_test.csv").stderr
    assert list(load_study("study.yaml").datasets) == ["films"]
    flag = "--read", "meals_test.csv:task=classification"
    asked = written("films.csv", "meals_test.csv", *flag, out="asked.yaml")[1]
    in_base = written("films.csv", "--base", "meals_test.csv", out="base.yaml")[1]
    assert asked.keys() == in_base.keys() == {"films", "meals_test"}

    save(Path("prices_dev.csv"), as_text([["text", "label"], *([f"house {n}", n + 0.5] for n in range(40))]))
    no_probe = init("prices_dev.csv", "--out", "prices.yaml")
    assert not no_probe.exit_code and "if it is a dev split, give it with its train file" in no_probe.stderr


def test_a_topic_or_a_folder_with_a_splits_word_in_its_name_is_a_dataset():
    names = ["unit_test_code.csv", "web_development.csv", "web_dev/train.csv", "web_dev/test.csv"]
    Path("web_dev").mkdir()
    for name in names:
        save(Path(name), as_text(reviews(name)))
    assert "unit_test_code.csv is trained on; if it is a test split" in init(*names[:2], "web_dev").stderr
    assert list(load_study("study.yaml").datasets) == ["unit_test_code", "web_development", "web_dev"]


def test_text_and_answers_get_a_decoder_and_probes_on_rows_held_out():
    save(Path("notes.txt"), "".join(f"A note, number {n}.\n" for n in range(50)))
    rows = [{"prompt": f"Count {n} " + "x" * 3000 * (n == 7), "completion": f"It is {n}"} for n in range(50)]
    save(Path("asks.jsonl"), "\n".join(map(json.dumps, rows)))
    save(Path("pairs.csv"), "good,bad\nIt is.,It are.\n")
    study, datasets, probes = written("notes.txt", "asks.jsonl", "pairs.csv")
    assert [each.task for each in datasets.values()] == ["causal_lm", "sft"]
    assert [each.kind for each in probes.values()] == ["loss", "loss", "minimal_pairs"]
    assert list(study.models) == [SMOLLM] and "max_tokens" not in study.train.model_fields_set
    for name, loaded in datasets.items():
        assert probes[f"{name}_held_out"].corpus.splits["test"] == loaded.corpus.splits["dev"]


@pytest.mark.parametrize(
    "name", ["<script>", "=SUM(A1)", "a_b & 50%", "x|y", "007", "null", "a: b # c", 'q"\\', "x\ny", "😀"]
)
def test_any_name_of_a_file_or_column_stays_text(name):
    save(Path(f"{name}.csv"), as_text(reviews("film", (name, "label"))))
    (dataset,) = written(f"{name}.csv")[0].datasets.values()
    assert (Path(dataset.path).name, dataset.text) == (f"{name}.csv", name)


def test_names_that_a_dataset_may_not_have_are_changed():
    Path("more").mkdir()
    names = ["none.csv", "a+b.csv", "more/A+B.csv"]
    for name in names:
        save(Path(name), as_text(reviews(name)))
    assert list(written(*names)[1]) == ["none_2", "a_b", "A_B_2"]


def test_a_key_for_one_file_reaches_only_that_file():
    Path("old.csv").write_bytes(as_text(reviews("café")).encode("cp1252"))
    save(Path("new.csv"), as_text(reviews("thé")))
    refused = init("old.csv", "new.csv")
    assert (refused.exit_code, Path("study.yaml").exists()) == (2, False)
    assert "`encoding`" in refused.stderr
    assert "--read old.csv:KEY=VALUE" in refused.stderr
    _, datasets, _ = written("old.csv", "new.csv", "--read", "old.csv:encoding=cp1252")
    assert [each.corpus.splits["dev"][0].text.split()[1] for each in datasets.values()] == ["café", "thé"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give at least one file"),
        (["absent.csv"], "absent.csv does not exist"),
        (["d.csv", "--out", "d.csv"], "d.csv exists already"),
        (["d.csv", "--read", "lable=x"], "--read lable: there is no such key"),
        (["d.csv", "--read", "e.csv:label=x"], "e.csv is none of the files given"),
    ],
)
def test_bad_input_gives_one_message(arguments, message):
    save(Path("d.csv"), as_text(reviews("film")))
    result = init(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.slow
def test_the_study_passes_planning_as_it_is():
    save(Path("d.csv"), as_text(reviews("film")))
    save(Path("notes.txt"), "".join(f"A note, number {n}.\n" for n in range(50)))
    assert written("d.csv", "notes.txt", "--model", TINY_BERT)[1]["notes"].task == "masked_lm"
    result = CliRunner().invoke(main, ["plan", "study.yaml", "--no-time"])
    assert result.exit_code == 0, result.output
    assert "none, d, notes, d+notes" in result.stdout


def test_no_file_is_passed_over_in_silence(tmp_path):
    files = [save(tmp_path / f"x_{name}.csv", as_text(reviews(name))) for name in ("train", "dev", "val")]
    assert "could both be the dev split" in init(*files).stderr
    files[2].rename(tmp_path / "extra.csv")
    assert "were not read: 'extra.csv'" in init(tmp_path).stderr


def lines(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return save(Path(name), "".join(json.dumps(row) + "\n" for row in rows))


def flags_for(meaning, refusal):
    """The flags that a refusal offers for one reading."""
    return shlex.split(refusal.split(f"for {meaning}")[1].splitlines()[1])


def sentence(word, n):
    return f"The {word} of number {n}, at some length."


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (lambda n: {"en": sentence("text", n), "de": sentence("Text", n)}, "would be left unread"),
        (lambda n: {"text": sentence("story", n), "summary": f"No. {n}"}, "'summary' would be left unread"),
        (lambda n: {"query": sentence("ask", n), "reply": f"No. {n}", "category": "ab"[n % 2]}, "'reply'"),
        (lambda n: {"text": sentence("page", n), "source": ["web", "book"][n % 2]}, "only describe the text"),
        (lambda n: {"text": sentence("page", n), "length": n + 0.5}, "only describe the text"),
        (lambda n: {"input": f"Is {n} odd?", "target": ["no", "yes"][n % 2]}, "a class or an answer"),
        (lambda n: {"thread": [{"by": "me", "says": sentence("post", n)}]}, "lists or objects"),
        (lambda n: {"question": f"{n}?", "opa": "this", "opb": "that", "answer": "a"}, "several choices"),
        (lambda n: {"question": f"Is {n}?", "answers": ["no", "yes"], "answer": n % 2}, "several choices"),
        (lambda n: {"question": f"Is {n}?", "answers": ["no", "yes"], "correct": n % 2}, "'answers' would"),
        (lambda n: {"text": sentence("page", n), "label": 7 * n + 3}, "classes or quantities"),
    ],
)
@pytest.mark.parametrize("flag", [[], ["--probe"]])
def test_a_task_that_would_be_a_guess_is_refused_with_the_columns(row, reason, flag):
    result = init(*flag, lines("d.jsonl", map(row, range(40))))
    if flag and "quantities" in reason:  # A probe's labels can only be classes.
        assert result.exit_code == 0
        return
    assert (result.exit_code, Path("study.yaml").exists()) == (2, False), result.output
    assert reason in result.stderr and "--read " in result.stderr
    assert all(f"\n  {column!r}" in result.stderr for column in row(0))


def test_the_flags_that_a_refusal_offers_give_the_reading_that_they_promise():
    rows = [
        {"the ask": sentence("ask", n), "reply": sentence("reply", n), "topic": "ab"[n % 2]}
        for n in range(40)
    ]
    files = [lines("my data.jsonl", rows), save(Path("d.csv"), as_text(reviews("film")))]
    refusal = init(*files).stderr
    readings = {
        "prompts with answers": Completion(rows[0]["the ask"], rows[0]["reply"]),
        "texts with labels": Labelled(rows[0]["the ask"], "a"),
        "plain texts": Text(rows[0]["reply"]),
    }
    for number, (meaning, first) in enumerate(readings.items()):
        _, datasets, _ = written(*files, *flags_for(meaning, refusal), out=f"{number}.yaml")
        assert any(first in split for split in datasets["my_data"].corpus.splits.values())
        # Beside a file that needs a chat model, labels are written answers.
        assert datasets["d"].task == ("classification" if isinstance(first, Labelled) else "sft")


def test_columns_of_choices_can_be_named_on_the_command_line():
    lines("d.jsonl", [{"question": f"{n}?", "opa": "this", "opb": "that", "answer": "b"} for n in range(9)])
    test = written("d.jsonl", "--read", "choices=opa,opb")[2]["d"].corpus.splits["test"]
    assert test[0] == Choice("0?", ("this", "that"), 1)


@pytest.mark.parametrize(
    ("row", "task"),
    [
        (lambda n: {"Text": sentence("Film", n), "Bewertung": ["gut", "mies"][n % 2]}, "classification"),
        (lambda n: {"title": f"On {n}", "text": sentence("film", n), "label": n % 2}, "classification"),
        (lambda n: {"question": sentence("ask", n), "category": "ab"[n % 2]}, "classification"),
        (lambda n: {"sentence1": f"A {n}", "sentence2": f"B {n}", "score": n / 7}, "regression"),
        (lambda n: {"id": n, "url": f"u/{n}", "title": f"On {n}", "text": sentence("page", n)}, "causal_lm"),
        (lambda n: {"problem": f"{n}+1?", "type": "ab"[n % 2], "solution": f"It is {n + 1}"}, "sft"),
    ],
)
def test_a_file_whose_task_is_plain_needs_no_flag(row, task):
    assert written(lines("d.jsonl", map(row, range(40))))[1]["d"].task == task


def test_a_file_named_only_for_its_split_takes_its_folders_name():
    names = ["sums/train.jsonl", "news/data/train-00000-of-00001.jsonl", "sums/test.jsonl"]
    files = [
        lines(name, [{"prompt": f"{name} {n}", "completion": "Yes"} for n in range(20)]) for name in names
    ]
    study = written(*files[:2], "--probe", files[2])[0]
    assert (list(study.datasets), list(study.probes)[-1]) == (["sums", "news"], "sums_test")


def test_labels_beside_a_file_are_its_labels_and_no_dataset():
    texts = save(Path("x_text.txt"), "".join(f"A line, number {n}\n" for n in range(40)))
    labels = save(Path("x_labels.txt"), "0\n1\n" * 20)
    assert [each.task for each in written(texts, labels)[1].values()] == ["classification"]
    assert "holds the labels of x_text.txt" in init(labels, "--out", "other.yaml").stderr
    texts.unlink()
    own = save(Path("x.csv"), as_text(reviews("film", ("text", "label"))))
    assert "x_labels.txt was not read" in init(own, labels, "--out", "other.yaml").stderr


def answers(empty=0, long=0):
    return [
        {"prompt": f"Say {n}" + " la" * 3000 * (n < long), "completion": "" if n < empty else "Yes"}
        for n in range(40)
    ]


def test_a_few_bad_rows_are_skipped_and_named_but_many_are_refused():
    assert not written(lines("clean.jsonl", answers()))[0].datasets["clean"].skip_bad_rows
    result = init(lines("few.jsonl", answers(empty=2)), "--out", "few.yaml")
    study = load_study("few.yaml")
    assert study.datasets["few"].skip_bad_rows and study.probes["few_held_out"].skip_bad_rows
    assert "left out 2 of 40 rows (line 1, 2)" in result.stderr
    assert "statevec show few.yaml few" in result.stdout
    refused = init(lines("many.jsonl", answers(empty=20)), "--out", "many.yaml")
    assert refused.exit_code == 2 and "skip_bad_rows" in refused.stderr
    assert init("many.jsonl", "--read", "skip_bad_rows=true", "--out", "many.yaml").exit_code == 0


def test_a_prompt_that_the_model_has_no_room_for_is_skipped():
    file = lines("d.jsonl", answers(long=1))
    for model, skips in ((DISTILGPT2, True), (SMOLLM, False)):
        assert written(file, "--model", model, out=f"{skips}.yaml")[0].datasets["d"].skip_bad_rows == skips


def test_shards_that_a_shell_lists_are_one_dataset_and_a_glob_takes_its_folders_name():
    names = ["train-00000-of-00002.csv", "train-00001-of-00002.csv", "dev-00000-of-00001.csv"]
    for folder, each in {"films": names, "books": ["a.csv", "b.csv"]}.items():
        Path(folder).mkdir()
        for number, name in enumerate(each):
            save(Path(folder, name), as_text(reviews(f"{folder} {number}")))
    result = CliRunner().invoke(main, ["init", *(f"films/{name}" for name in names), "books/*.csv"])
    assert "Dataset films: classification; 120 train, 60 dev" in result.output
    assert "Dataset books: classification; 108 train, 12 dev" in result.output
    assert load_study("study.yaml").datasets["films"].path["train"].endswith("films/train-*-of-00002.csv")


def saved(row, size=30):
    Path("d.jsonl").write_text("".join(json.dumps(row(n)) + "\n" for n in range(size)))
    return "d.jsonl"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (lambda n: {"text": f"Turn {n}", "role": ["prompter", "assistant"][n % 2]}, "each row is one turn"),
        (
            lambda n: {"system": f"Tool {n % 2}", "chat": f"USER: Say {n} ASSISTANT: {n}"},
            "part of a conversation",
        ),
        (lambda n: {"text": f"Turn {n}", "labels": {"name": ["spam"], "value": [n % 2]}}, "lists or objects"),
        (lambda n: {"article": f"Story {n} goes on. " * 9, "highlights": f"Story {n}"}, "left unread"),
        (
            lambda n: {"prompt": f"Say {n}", "response_0": f"It is {n}", "response_1": f"No {n}"},
            "--read chosen=",
        ),
    ],
)
def test_the_parts_of_instruction_data_are_not_taken_for_labels_or_plain_text(row, reason):
    result = init(saved(row))
    assert result.exit_code == 2 and reason in result.stderr


def test_the_likeliest_column_of_tags_is_one_with_a_usual_name():
    file = saved(lambda n: {"tokens": ["Ada", f"{n}"], "ner_tags": ["B-PER", "O"], "langs": ["en", "en"]})
    assert written(file)[0].datasets["d"].tags == "ner_tags"


def test_pairs_are_taken_where_a_file_also_has_an_answer_of_its_own():
    file = saved(lambda n: {"prompt": f"Say {n}", "chosen": "Blue", "rejected": "Red", "response": "Blue"})
    assert written(file)[1]["d"].task == "preference"


def test_labels_that_are_made_answers_get_a_probe_of_written_answers():
    file = saved(lambda n: {"text": f"Film {n}", "label": ["Good", "Bad"][n % 2]})
    Path("other.txt").write_text("".join(f"Note {n} is here.\n" for n in range(30)))
    probes = written(file, "other.txt", "--read", "d.jsonl:task=sft")[2]
    assert [each.kind for each in probes.values()] == ["generation", "loss"]
