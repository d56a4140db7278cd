"""A parsed study into a `Study`, or one message that says where it is wrong and how to mend it."""

import typing
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from os.path import expanduser
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from statevec.common.errors import InputError
from statevec.study.probing import is_task_file
from statevec.study.study import Study
from statevec.study.training import UNSEEN_SLOT_VALUES

KeyPath = Sequence[str | int]
"""The keys and list positions that lead to a value in a study file."""


def validate(raw: Any, folder: Path, locate: Callable[[KeyPath], str]) -> Study:
    """The study that `raw` describes. `folder` anchors its paths, and `locate` names the line of a key."""
    if not isinstance(raw, dict):
        raise InputError(f"{locate(())}: a study is a mapping with keys such as models, datasets and probes")
    try:
        # A key with nothing after it, as when its entries are commented out, is an empty block.
        study = Study.model_validate({key: value for key, value in raw.items() if value is not None})
    except ValidationError as error:
        raise InputError(_explain(error.errors(), raw, locate)) from None
    study = _anchor(study, folder)
    study._folder = folder
    return study


def _anchor(study: Study, folder: Path) -> Study:
    def absolute(path: str) -> str:
        return str(folder / Path(expanduser(path)))

    raw = study.model_dump(exclude_unset=True)
    for model in raw.get("models", {}).values():
        if model["path"].startswith((".", "~")) or Path(absolute(model["path"])).is_dir():
            model["path"] = absolute(model["path"])
    for source in (*raw.get("datasets", {}).values(), *raw.get("probes", {}).values()):
        for key in ("path", "function"):
            if isinstance(source.get(key), str):
                source[key] = absolute(source[key])
        if source.get("files"):
            source["files"] = list(map(absolute, source["files"]))
        if isinstance(check := source.get("check"), dict) and check.get("function"):
            check["function"] = absolute(check["function"])
        if is_task_file(source.get("harness") or ""):
            source["harness"] = absolute(source["harness"])
        for key in ("path", "tests"):
            if isinstance(source.get(key), dict):
                source[key] = {
                    name: file if file == UNSEEN_SLOT_VALUES else absolute(file)
                    for name, file in source[key].items()
                }
    if raw.get("checkpoints"):
        raw["checkpoints"]["path"] = absolute(raw["checkpoints"]["path"])
    if raw.get("tracking", {}).get("tensorboard"):
        raw["tracking"]["tensorboard"] = absolute(raw["tracking"]["tensorboard"])
    return Study.model_validate(raw)


def _explain(errors: list[ErrorDetails], raw: dict[str, Any], locate: Callable[[KeyPath], str]) -> str:
    # A misspelt key also makes the right one missing, so it is the better cause to name.
    # Of a union's alternatives, the one whose own check failed is the one that was meant.
    errors = sorted(errors, key=lambda e: (e["type"] != "extra_forbidden", e["type"] != "value_error"))
    first = errors[0]
    place = _place(first, raw)
    if first["type"] not in ("extra_forbidden", "value_error"):
        # Failing that, it is the one that got furthest into the value.
        within = (error for error in errors if _place(error, raw)[: len(place)] == place)
        first = max(within, key=lambda error: len(_place(error, raw)))
        place = _place(first, raw)
    if first["type"] == "extra_forbidden":
        problem = f"unknown key; {_suggest(place)}"
    elif first["type"] == "missing":
        problem = "this key is required; add it"
    elif first["type"] == "value_error":
        problem = first["msg"].removeprefix("Value error, ")
    else:
        # Each alternative of a union fails in its own way.
        wanted = dict.fromkeys(_wanted(error) for error in errors if _place(error, raw) == place)
        problem = f"{str(first['input'])[:60]!r} will not do; give {', or '.join(wanted)}"
    dotted = ".".join(map(str, place))
    return f"{locate(place)}: {dotted + ': ' if dotted else ''}{problem}"


def _wanted(error: ErrorDetails) -> str:
    if error["type"] in ("model_type", "dict_type"):
        return "a mapping, as {key: value}"
    if error["type"] in ("tuple_type", "list_type"):
        return "a list, in square brackets"
    message = error["msg"].removeprefix("Input should be ").removeprefix("Value error, give ")
    return message.split(", unable to")[0]


def _place(error: ErrorDetails, raw: Any) -> list[str | int]:
    """The error's location, without the names that pydantic gives to a union's alternatives."""
    place = []
    for part in error["loc"]:
        if (isinstance(raw, dict) and part in raw) or (isinstance(raw, list) and part in range(len(raw))):
            raw = typing.cast(Any, raw)[part]
            place.append(part)
    return [*place, error["loc"][-1]] if error["type"] == "missing" else place


def _suggest(place: KeyPath) -> str:
    block: type[BaseModel] = Study
    parts = iter(place[:-1])
    for part in (part for part in parts if isinstance(part, str)):
        annotation = block.model_fields[str(part)].annotation
        if typing.get_origin(annotation) is dict:
            next(parts)
        block = next(
            kind
            for kind in (annotation, *typing.get_args(annotation))
            if typing.get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)
        )
    typed = str(place[-1]).lower()
    initials = [key for key in block.model_fields if typed == "".join(word[0] for word in key.split("_"))]
    nearest = initials or get_close_matches(typed, block.model_fields, n=1, cutoff=0.5)
    return (
        f"did you mean {nearest[0]!r}?" if nearest else f"the keys here are {', '.join(block.model_fields)}"
    )
