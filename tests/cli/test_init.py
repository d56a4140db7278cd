import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.data.checks import overlap_notes
from statevec.data.load import load_dataset, load_probe
from statevec.study.file import load_study
from tests.forms import FORMS, as_text, save, save_workbook
from tests.models import SMOLLM, TINY_BERT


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
    datasets = {name: load_dataset(name, each, None) for name, each in study.datasets.items()}
    return study, datasets, {name: load_probe(name, each, None) for name, each in study.probes.items()}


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
    assert overlap_notes(*({n: each.corpus for n, each in side.items()} for side in (datasets, probes))) == []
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
    _, datasets, _ = written("x_train.csv", "x_test.csv", "y_test.csv")
    assert (list(datasets), len(datasets["x"].corpus.splits["test"])) == (["x", "y_test"], 7)


def test_text_and_answers_get_a_decoder_and_probes_on_rows_held_out():
    save(Path("notes.txt"), "".join(f"A note, number {n}.\n" for n in range(50)))
    rows = [{"prompt": f"Count {n} " + "x" * 3000 * (n == 7), "completion": f"It is {n}"} for n in range(50)]
    save(Path("asks.jsonl"), "\n".join(map(json.dumps, rows)))
    save(Path("pairs.csv"), "good,bad\nIt is.,It are.\n")
    study, datasets, probes = written("notes.txt", "asks.jsonl", "pairs.csv")
    assert [each.task for each in datasets.values()] == ["causal_lm", "sft"]
    assert [each.kind for each in probes.values()] == ["loss", "loss", "minimal_pairs"]
    assert (list(study.models), study.train.max_tokens) == ([SMOLLM], 2048)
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
