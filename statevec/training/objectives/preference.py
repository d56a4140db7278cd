"""Direct preference optimisation (Rafailov et al. 2023), against the weights that the run starts from.

An answer's gain is its summed log-probability under the model, less that under the reference. A pair's loss
is -log sigmoid(beta * (chosen gain - rejected gain)), which starts at ln 2. The reference's log-probabilities
are computed before the first step, so no second model is kept in memory.

Token ids are those of TRL's `DPOTrainer`, except that a plain prompt reads as it does under `sft`, so that a
stage of preferences continues in the format of the stage before it.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from statevec.common.corpus import Preference, Text
from statevec.common.errors import BadExamples
from statevec.model.engine.tree import Ids, common_prefix
from statevec.model.scored_tokens import ScoredTokens, tokenise_answers
from statevec.model.tokens import Tokens
from statevec.training.examples import NO_TARGET, Classes, Examples, Outcomes
from statevec.training.learner import Learner
from statevec.training.losses import log_probabilities, mean_over_examples
from statevec.training.objectives.objective import Encoding, ItemsByMetric, Objective


def _encode(pairs: Sequence[Preference], encoding: Encoding) -> Examples:
    """Two sequences for each pair, the chosen one first. Each is scored from its answer to its end."""
    sides = _tokenise(pairs, encoding)
    rows: list[Ids] = []
    starts: list[int] = []
    alike = []
    for index, pair in enumerate(pairs):
        places = [side.tokens.positions([index]) for side in sides]
        both = [side.tokens.ids[each] for side, each in zip(sides, places, strict=True)]
        if np.array_equal(both[0], both[1]):
            alike.append(index)
        start = common_prefix(*both)
        # Whole texts do not say where their prompt ends, and what they share cancels in the loss.
        if not isinstance(pair.chosen, Text):
            answers = (int(side.scored[each].argmax()) for side, each in zip(sides, places, strict=True))
            start = min(start, *answers)
        rows += both
        starts += [max(start, 1)] * 2
    if alike:
        cause = f"the two answers do not differ within the limit of {encoding.max_tokens} tokens"
        raise BadExamples(
            f"{encoding.where}: {cause} in {len(alike):,} of {len(pairs):,} pairs; raise max_tokens",
            dict.fromkeys(alike, cause),
        )
    tokens = Tokens.of(rows, truncated=sum(side.tokens.truncated for side in sides))
    scored = np.concatenate([np.arange(len(row)) >= start for row, start in zip(rows, starts, strict=True)])
    # No sequence's first token is scored, so the shift never reaches into a neighbour.
    following = np.roll(np.where(scored, tokens.ids, NO_TARGET), -1)
    remarks = Counter(sides[0].remarks) | Counter(sides[1].remarks)
    return Examples(tokens, {"token": following}, sequences=2, remarks=remarks)


def _tokenise(pairs: Sequence[Preference], encoding: Encoding) -> list[ScoredTokens]:
    """The chosen answers and the rejected ones, each as supervised fine-tuning would read it."""
    return [
        tokenise_answers(encoding.tokenizer, side, encoding.max_tokens, encoding.where)
        for side in ([pair.chosen for pair in pairs], [pair.rejected for pair in pairs])
    ]


def _losses_and_margins(learner: Learner, head: str, pairs: Examples) -> tuple[Tensor, Tensor]:
    """A pair's margin is how much more the chosen answer has gained on the reference than the rejected."""
    assert pairs.reference is not None
    gains = log_probabilities(learner, head, pairs) - learner.tensor(pairs.reference)
    margins = learner.dataset_settings[head].beta * (gains[:, 0] - gains[:, 1])
    return -functional.logsigmoid(margins), margins


def _items(outcomes: Outcomes, originals: Sequence[Preference], classes: Classes) -> ItemsByMetric:
    return {
        "dpo_loss": (outcomes.losses["example"], 1.0),
        "dpo_accuracy": (outcomes.predicted["example"] > 0, 1.0),
    }


# The reference has no dropout, so dropout in the model would add noise that can outweigh the margin.
DPO = Objective(
    _encode,
    _items,
    loss=mean_over_examples(_losses_and_margins),
    reference=log_probabilities,
    dropout=False,
    sequence_names=("chosen", "rejected"),
)
