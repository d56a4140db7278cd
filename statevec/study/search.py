"""The `search` key: a budget of runs, within which `run` finds a mixture for the aim and confirms it."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from statevec.study.settings import Count, Settings

FEWEST_RUNS, MOST_RUNS = 4, 2_000
ENOUGH_TO_CONFIRM = 10
"""A smaller budget only explores."""
_Runs = Annotated[Count, Field(ge=FEWEST_RUNS, le=MOST_RUNS)]


class Confirm(Settings):
    """The model that matters, on which a smaller model's best mixtures are trained."""

    model: str
    """Its name under `models`. The decision is this model's."""
    runs: _Runs = 12
    """How many of the search's runs it gets."""


class Search(Settings):
    """A search in rounds, each chosen from the results so far."""

    runs: _Runs
    """The most runs in all, counting those that are stored and those that confirm."""
    confirm: Confirm | None = None
    """Search with the study's other model, and decide on this one."""

    @property
    def searching_runs(self) -> int:
        """The budget of the model that searches."""
        return self.runs - (self.confirm.runs if self.confirm else 0)

    def in_turn(self, models: Iterable[str]) -> list[str]:
        """A study's models as the search uses them: the one that explores, and then any that confirms."""
        return sorted(models, key=lambda name: bool(self.confirm and name == self.confirm.model))

    @model_validator(mode="after")
    def _leaves_runs_to_search(self) -> Self:
        if self.searching_runs < FEWEST_RUNS:
            raise ValueError(
                f"`runs` is a total, which counts `confirm.runs` too; raise it to at least "
                f"{self.runs - self.searching_runs + FEWEST_RUNS}"
            )
        return self
