"""One sequence of tokens with what the model is judged on in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class MarkedTokens:
    ids: NDArray[Any]
    scored: NDArray[Any] | Sequence[bool] = ()
    """Beside `ids`: whether each token is predicted from those before it."""
    target: str | None = None
    """What is expected of the whole sequence, such as its label or its answer."""
    tags: Mapping[int, str] = field(default_factory=dict)
    """By a token's position, the tag or the hidden word that is predicted at it."""
