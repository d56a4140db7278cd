"""What bf16 does to an effect: `python -m benchmarks.precision [--device cuda] [--seeds N]`.

A model is fine-tuned on GSM8K, whole and with LoRA, at two rates. The effect is the change in its loss on
held-out answers, as a mean over the seeds. It is measured all in fp32, and then with bf16 for probing, for
training, and for both.
"""

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from statevec.common.corpus import Corpus
from statevec.data.builtin.download import in_data_folder
from statevec.data.load import load_dataset
from statevec.probes.measure import measure, prepare_probe
from statevec.study.models import Model
from statevec.study.probing import Probe
from statevec.study.training import Dataset, Lora, Train
from statevec.training.job import Job, RunDataset
from statevec.training.loop import fine_tune
from statevec.training.prepare import prepare_dataset
from tests.pretend_card.site import bf16_products

GSM8K = "gsm8k/train.jsonl"
PRECISIONS = ("fp32", "bf16")
RECIPES = {
    "lora-2e-5": (Lora(), 2e-5),
    "lora-2e-4": (Lora(), 2e-4),
    "whole-2e-5": (None, 2e-5),
    "whole-2e-4": (None, 2e-4),
}
TEST_ROWS = 10
# Short problems alone, so that a CPU takes minutes.
MOST_CHARACTERS = 350


def short(problems: Sequence[Any]) -> list[Any]:
    return [each for each in problems if len(each.prompt + each.completion) <= MOST_CHARACTERS]


def losses(model: Model, test: Corpus, device: str) -> dict[str, float]:
    """A model's loss, by the precision of probing."""
    found = {}
    for precision in PRECISIONS:
        probe = prepare_probe(
            "loss", "loss", test, Probe(path="", max_tokens=512, precision=precision), model
        )
        [(_, [score])] = measure(model, 0, [probe], device)
        found[precision] = score.value
    return found


def trained_losses(job: Job, test: Corpus, precision: str) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        fine_tune(
            replace(job, train=job.train.model_copy(update={"precision": precision})),
            on_step_saved=lambda _, folder, __: shutil.copytree(folder, scratch, dirs_exist_ok=True),
        )
        return losses(Model(path=scratch), test, job.device)


def print_effects(name: str, effects: Sequence[float]) -> None:
    exact, *rough = effects
    print(f"{name:<20}{exact:+8.3f}", *(f"{each / exact - 1:+8.1%}" for each in rough), flush=True)


def main(
    model: Model, file: Path, device: str, steps: int, batch_size: int, recipes: Sequence[str], seeds: int
) -> None:
    settings = Dataset(path=str(file), task="sft")
    splits = load_dataset("gsm8k", settings, None).corpus.splits
    rows, test = Corpus({"train": short(splits["train"])}), Corpus({"test": short(splits["dev"])[:TEST_ROWS]})
    before, count = losses(model, test, device), steps * batch_size
    print("Each effect in nats; then how far it moves with bf16 for probing, for training, and for both")
    for name in recipes:
        lora, rate = RECIPES[name]
        train = Train(steps=steps, batch_size=batch_size, max_tokens=512, learning_rate=rate, lora=lora)
        draws = dict.fromkeys(range(seeds), count)
        data = prepare_dataset("gsm8k", "sft", rows, (), settings, train, model, draws=draws)
        by_seed = []
        for seed in draws:
            job = Job(model, train, seed, (RunDataset("gsm8k", data, settings, count),), device=device)
            by_seed.append(
                [
                    after - before[probing]
                    for training in PRECISIONS
                    for probing, after in trained_losses(job, test, training).items()
                ]
            )
            print_effects(f"{name}, seed {seed}", by_seed[-1])
        if seeds > 1:
            print_effects(f"{name}, mean", np.mean(by_seed, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--recipes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    if not (file := in_data_folder(given.data_dir, GSM8K)):
        parser.error(f"give a --data-dir that holds {GSM8K}")
    bf16_products.install()
    model = Model(path=given.model)
    main(model, file, given.device, given.steps, given.batch_size, given.recipes, given.seeds)
