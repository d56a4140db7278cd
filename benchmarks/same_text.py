"""Whether the engine writes what transformers' `generate` writes for one prompt at a time.

    python -m benchmarks.same_text [--model NAME] [--items N] [--max-new-tokens N]

The prompts are those of two generation probes, GSM8K and a task of BBH, with shots and without stop strings.
Where an answer parts from transformers', it counts as a tie if transformers' own logits for the two tokens
are within rounding of each other. Any other difference makes this command fail.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from benchmarks.contest import begin, new_parser
from statevec.data.load import load_probe
from statevec.model.engine.generation import generate
from statevec.model.engine.prompts import Prompt
from statevec.model.loading import load_network
from statevec.probes.measure import prepare_probe
from statevec.study.models import Model
from statevec.study.probing import Probe

SHOTS = {"gsm8k": 1, "bbh/word_sorting": 3}
# fp32 resolves a logit near 100, as GPT-2's are, to 1e-5, and a pass adds many such errors up.
ROUNDING = 1e-4


def prompts_of(name: str, model: Model, items: int, most: int, data_dir: Path | None) -> Sequence[Prompt]:
    probe = Probe(builtin=name, shots=SHOTS[name], max_new_tokens=most, stop=[], sizes={"test": items})
    return prepare_probe(
        name, "generation", load_probe(name, probe, data_dir).corpus, probe, model
    ).inputs.prompts


def verdict(plain: Any, prompt: Prompt, ours: list[int]) -> str:
    """`equal`, `tied` or `different`."""
    ids = torch.tensor(np.array([prompt.ids]))
    found = plain.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        max_new_tokens=prompt.max_new_tokens,
        output_scores=True,
        return_dict_in_generate=True,
    )
    theirs = found.sequences[0, len(prompt.ids) :].tolist()
    for one, other, (logits,) in zip(ours, theirs, found.scores, strict=False):
        if one != other:
            return "tied" if logits[other] - logits[one] <= ROUNDING else "different"
    return "equal" if ours == theirs else "different"


def compare(model: Model, prompts: Sequence[Prompt]) -> Counter[str]:
    """The number of answers with each verdict, and of the engine's new tokens."""
    answers = generate(load_network(model, lm_head="causal"), prompts, "fp32")
    plain = AutoModelForCausalLM.from_pretrained(model.path, dtype=torch.float32)
    counts = Counter(verdict(plain, prompt, each.ids) for prompt, each in zip(prompts, answers, strict=True))
    return counts + Counter(tokens=sum(len(each.ids) for each in answers))


if __name__ == "__main__":
    parser = new_parser(__doc__)
    parser.add_argument("--items", type=int, default=5, help="of each probe")
    parser.add_argument("--max-new-tokens", type=int, default=48)
    given = parser.parse_args()
    begin(given, "transformers")
    model, sizes = Model(path=given.model), (given.items, given.max_new_tokens)
    counts = compare(
        model, [each for name in SHOTS for each in prompts_of(name, model, *sizes, given.data_dir)]
    )
    verdicts = ", ".join(f"{counts[each]} {each}" for each in ("equal", "tied", "different"))
    print(f"Answers of {counts['tokens']:,} tokens in all: {verdicts}")
    sys.exit(bool(counts["different"]))
