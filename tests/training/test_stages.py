"""A run that starts from an earlier stage's checkpoint, amounts that repeat, and schedules."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from statevec.study.models import Model
from statevec.study.training import Train
from statevec.training.draws import draw
from statevec.training.schedule import learning_rate
from tests.training.runs import BERT, SMALL_BERT, SMALL_LLAMA, job, run, run_dataset


def after(first, saved, datasets, **train):
    second = job(datasets, first.model, **train)
    heads = {each.head for each in second.datasets}
    earlier = tuple(each for each in first.datasets if each.head not in heads)
    return replace(second, parents={"earlier stage": saved.checkpoint()}, earlier=earlier)


@pytest.mark.parametrize(
    ("model", "tasks"),
    [
        (SMALL_BERT, ("classification", "nlu")),
        (SMALL_BERT, ("masked_lm", "regression")),
        (SMALL_LLAMA, ("causal_lm", "sft")),
    ],
)
def test_a_second_stage_equals_training_from_the_saved_checkpoint_bit_for_bit(tmp_path, model, tasks):
    first = job([tasks[0]], model)
    saved = run(first, tmp_path / "first")

    staged = run(after(first, saved, [tasks[1]]), tmp_path / "staged").weights()
    by_hand = run(job([tasks[1]], Model(path=str(saved.checkpoint()))), tmp_path / "by hand").weights()

    assert all(torch.equal(staged[name], weight) for name, weight in by_hand.items())
    assert any(not torch.equal(staged[name], weight) for name, weight in saved.weights().items())


@pytest.mark.parametrize("task", ["classification", "masked_lm"])
def test_the_first_stages_dataset_is_scored_with_the_second_stages_weights(tmp_path, task):
    first = job([task], learning_rate=0.01)
    saved, (dataset,) = run(first, tmp_path / "first"), first.datasets
    second = after(first, saved, ["regression"], learning_rate=0.02)
    staged = run(second, tmp_path / "second")

    # A stage that learns nothing scores the checkpoint that it is given.
    idle = run(replace(after(second, staged, [dataset], learning_rate=1e-30), earlier=()), tmp_path / "idle")

    metric = dataset.data.metrics[0]
    assert staged.score(dataset, metric).value == pytest.approx(idle.score(dataset, metric).value, rel=1e-5)


def test_heads_go_on_from_the_first_stage_and_an_unused_one_is_kept(tmp_path):
    first = job(["classification", "regression"], learning_rate=0.01)
    saved = run(first, tmp_path / "first")

    staged = run(after(first, saved, ["classification"], learning_rate=1e-30), tmp_path / "second")

    before, now = (load_file(each.checkpoint() / "heads.safetensors") for each in (saved, staged))
    torch.testing.assert_close(now, before)
    assert len(json.loads((staged.checkpoint() / "heads.json").read_text())["classes"]) == 2


def test_under_lora_a_second_stage_goes_on_with_the_adapter(tmp_path):
    first = job(["classification"], BERT, lora={"rank": 2}, epochs=1, learning_rate=0.01)
    saved = run(first, tmp_path / "first")

    def adapter(outputs):
        return load_file(outputs.checkpoint() / "adapter_model.safetensors")

    idle, staged = (
        run(
            after(first, saved, ["nlu"], lora={"rank": 2}, epochs=1, learning_rate=rate), tmp_path / str(rate)
        )
        for rate in (1e-30, 0.01)
    )
    assert any(weight.abs().max() > 1e-3 for name, weight in adapter(saved).items() if "lora_B" in name)
    torch.testing.assert_close(adapter(idle), adapter(saved))
    assert any(not torch.equal(weight, adapter(saved)[name]) for name, weight in adapter(staged).items())
    config = json.loads((staged.checkpoint() / "adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == BERT.path


def test_an_amount_above_the_datasets_size_repeats_it_evenly_and_keeps_the_smaller_draws():
    whole, more = (
        draw(run_dataset("regression", examples=count), 1).targets["example"] for count in (21, 50)
    )
    assert more.tolist() == [*whole, *whole, *whole[:8]]


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
@pytest.mark.parametrize("warmup", [0, 0.1])
def test_a_schedules_rates_are_those_of_transformers(schedule, warmup):
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.5)
    theirs, expected = transformers.get_scheduler(schedule, optimiser, int(warmup * 40), 40), []
    for _ in range(40):
        expected += theirs.get_last_lr()
        optimiser.step()
        theirs.step()
    train = Train(schedule=schedule, warmup=warmup, learning_rate=0.5)
    np.testing.assert_allclose(
        [learning_rate(step, 40, train) for step in range(1, 41)], expected, atol=1e-12
    )
