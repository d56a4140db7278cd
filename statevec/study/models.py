"""The `models` block."""

from typing import Any, Literal

from statevec.study.settings import Settings


class Model(Settings):
    """A Hugging Face model to start from."""

    not_in_key = frozenset({"path", "revision", "trust_remote_code"})

    path: str
    """A hub id, or a folder relative to the study file."""
    revision: str | None = None
    """A branch, tag or commit of a hub model."""
    init: Literal["pretrained", "random"] = "pretrained"
    """`random` keeps the architecture and tokenizer, and draws the weights from the seed."""
    config: dict[str, Any] = {}
    """Changes to the model's configuration, such as `num_hidden_layers`; needs `init: random`."""
    trust_remote_code: bool = False
    """Run the code that comes with the model."""
