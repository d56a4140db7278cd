"""What one log of an evaluation says, whichever tool wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from statevec.common.metrics import Items
from statevec.common.notes import first_few, note

ITEM_COUNT = "number of test items"
"""The name of that setting, in the logs of any tool."""


@dataclass(frozen=True)
class StatedScore:
    """A score as the log states it, with the items that add up to it if the log has them."""

    probe: str
    metric: str
    score: float
    better: Literal["higher", "lower"] | None
    items: Items | None = None
    weighted_alike: Items | None = None
    """For a group, its items with each task weighted alike, if that gives the score. In `items` tasks
    count by their size. A log does not say which the group does, and both may fit one run by chance."""


@dataclass(frozen=True)
class Evaluation:
    """A log's scores, and what two logs must share for their scores to be compared."""

    scores: list[StatedScore]
    settings: dict[tuple[str, str], object] = field(default_factory=dict)
    """The value of each setting that decides a score, by its probe and its name. It may be a dict of more."""
    prompts: dict[str, dict[str, str]] = field(default_factory=dict)
    """By a probe and an item's id, a hash of what the model was asked and of the right answer."""


def note_without_items(file: Path, scores: Sequence[str]) -> None:
    """Name the scores of a log that its samples do not add up to."""
    note(
        f"{file}: these scores are no mean of their samples, and are imported without items: "
        f"{first_few(scores, most=8)}"
    )
