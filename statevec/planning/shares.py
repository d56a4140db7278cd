"""What each state of a plan is made of, as shares of its examples and of its tokens."""

from collections.abc import Iterator
from dataclasses import dataclass

from statevec.planning.graph import FineTune
from statevec.planning.plan import Plan
from statevec.planning.prepare import Prepared


@dataclass(frozen=True)
class Shares:
    """The last stage of one state, under one model and variant."""

    model: str
    variant: str
    state: str
    examples: dict[str, int]
    """By dataset."""
    tokens: dict[str, float]
    """By dataset: its examples times their mean length as the model reads them, after truncation."""


def state_shares(plan: Plan, prepared: Prepared) -> Iterator[Shares]:
    """The shares of each state that statevec trains. Variants that mix a state alike list it once."""
    seen = set()
    for row in plan.rows:
        maker = plan.runs[row.key].maker
        if isinstance(maker, FineTune):
            examples = {each.name: each.examples for each in maker.datasets}
            tokens = {each.name: each.examples * prepared.mean_tokens[each.input] for each in maker.datasets}
            if (identity := (row.datasets, *examples.items(), *tokens.values())) not in seen:
                seen.add(identity)
                yield Shares(row.model, row.variant, row.datasets, examples, tokens)
