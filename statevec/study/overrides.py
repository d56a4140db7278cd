"""Changing a study by dotted keys, as `--set`, `vary` and `variants` do."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from statevec.study.study import named_models


def override(raw: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `raw` with `changes`. A mapping is merged into the old one, but for `models` and `design`."""
    result = deepcopy(dict(raw))
    for key, value in changes.items():
        if key in ("models", "design"):
            result.pop(key, None)
        elif key.startswith("models."):
            with suppress(ValueError):  # Validation reports it, with its line.
                result["models"] = named_models(result.get("models", {}))
        if key.startswith("vary."):
            _merge(result, "vary", {key.removeprefix("vary."): value})
        else:
            _assign(result, key, deepcopy(value))
    return result


def _assign(block: dict[str, Any], key: str, value: Any) -> None:
    # A name may have dots of its own, so the longest one that is there comes first.
    known = [name for name in block if key == name or key.startswith(name + ".")]
    head = max(known, key=len, default=key.partition(".")[0])
    if head == key:
        _merge(block, key, value)
        return
    if not isinstance(block.get(head), dict):
        block[head] = {}
    _assign(block[head], key[len(head) + 1 :], value)


def _merge(block: dict[str, Any], key: str, value: Any) -> None:
    if value and isinstance(value, dict) and isinstance(block.get(key), dict):
        for name, inner in value.items():
            _merge(block[key], name, inner)
    else:
        block[key] = value
