"""Logs of Inspect: published ones, and those that Inspect writes here without calling any model."""

import numpy as np
import pytest

from statevec import InputError, compare, import_scores, load_results
from statevec.common.notes import collected_notes
from tests.analysis.studies import only, quiet
from tests.results.importers.test_items import assert_paired_t_test

pytestmark = quiet

BEFORE, AFTER = np.random.default_rng(0).random((2, 6, 2)) < [[[0.3]], [[0.7]]]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


def evaluated(folder, right, order=range(6), failing=None, **options):
    """A log in which question q is answered rightly in epoch e if `right[q, e]`."""
    from inspect_ai import Epochs, Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import includes, match
    from inspect_ai.solver import solver

    @solver
    def scripted():
        async def solve(state, generate):
            question = int(state.input_text.split()[-1])
            if question == failing:
                raise RuntimeError("no answer")
            state.output = ModelOutput.from_content(
                "none", "yes" if right[question, state.epoch - 1] else "no"
            )
            return state

        return solve

    samples = [Sample(input=f"Question {question}", target="yes") for question in order]
    task = Task(
        samples,
        solver=scripted(),
        scorer=[match(), includes()],
        epochs=Epochs(2, ["mean", "max"]),
        name="quiz",
    )
    eval(task, model=None, log_dir=folder, display="none", log_realtime=False, **options)


@pytest.mark.slow
def test_epochs_are_reduced_and_samples_are_paired_by_their_questions():
    evaluated("base", BEFORE, log_format="json")
    evaluated("tuned", AFTER, order=[3, 1, 5, 0, 2, 4], log_format="eval")
    import_scores(["none=base", "chat=tuned"], out="states.csv")
    rows = compare("states.csv", "none", "chat")
    assert len(rows) == 4
    assert_paired_t_test(only(rows, metric="accuracy,match,mean"), AFTER.mean(axis=1), BEFORE.mean(axis=1))
    assert_paired_t_test(only(rows, metric="accuracy,includes,max"), AFTER.max(axis=1), BEFORE.max(axis=1))


@pytest.mark.slow
def test_errored_samples_and_unfinished_logs_are_named():
    evaluated("base", BEFORE)
    evaluated("tuned", AFTER, failing=0, fail_on_error=True)
    evaluated("tuned", AFTER, failing=0, fail_on_error=False)
    with pytest.raises(InputError, match=r"only 5 of the 6 items.*ignore=items"):
        import_scores(["none=base", "chat=tuned"])
    with collected_notes() as notes:
        table = import_scores(["none=base", "chat=tuned"], out="states.csv", read={"ignore": "items"})
    assert only(table, datasets="chat", metric="accuracy,match,mean")["score"] == pytest.approx(
        100 * AFTER[1:].mean()
    )
    for said in (
        "has the status `error`",
        "2 of 12 samples ended in an error",
        "only 5 of the 6 items of quiz",
    ):
        assert said in " ".join(notes)


@pytest.mark.slow
def test_choices_in_another_order_are_the_same_test_and_another_right_choice_is_not():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import choice
    from inspect_ai.solver import multiple_choice

    def answer(*_):
        return ModelOutput.from_content("mockllm", "ANSWER: A").model_copy(update={"usage": ModelUsage()})

    for folder, choices, target in (("base", "xyz", "A"), ("tuned", "zxy", "B"), ("other", "zxy", "A")):
        samples = [Sample(input=f"Question {n}", choices=[*choices], target=target) for n in range(3)]
        task = Task(samples, solver=multiple_choice(), scorer=choice(), name="quiz")
        eval(task, model=get_model("mockllm/model", custom_outputs=answer), log_dir=folder, display="none")
    assert set(import_scores(["none=base", "chat=tuned"])["datasets"]) == {"none", "chat"}
    with pytest.raises(InputError, match="3 of 3 items of quiz differ in prompt or target"):
        import_scores(["none=base", "chat=other"])


def test_published_logs_import_with_the_scores_that_they_state(data_dir):
    table = import_scores(f"none={data_dir}/evaluations/inspect", out="states.csv")
    assert table.select("probe", "metric", "score", "unit", "better").rows() == [
        ("inspect_evals/arc_easy", "accuracy", pytest.approx(100 / 3), "points", "higher"),
        ("inspect_evals/mmlu_0_shot", "accuracy", 0, "points", "higher"),
    ]
    results = load_results("states.csv")
    assert results.items.read(results.scores["result"])["x"].to_list() == [1, 0, 0, 0]


def test_a_damaged_log_and_a_missing_library_are_named(tmp_path, monkeypatch):
    (tmp_path / "run.eval").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=r"Inspect cannot read run\.eval"):
        import_scores("none=run.eval")
    monkeypatch.setattr("statevec.results.importers.inspect_logs.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"install statevec\[inspect\]"):
        import_scores("none=run.eval")
