"""Checks that the runs of an import were evaluated alike: a difference would pass for a dataset's effect."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from statevec.common.errors import InputError
from statevec.common.notes import note
from statevec.data.tables.table import fold
from statevec.results.importers.evaluation import Evaluation
from statevec.results.importers.read_options import IGNORE

_LONGEST_VALUE = 60


class _Seen(NamedTuple):
    value: object
    file: Path


@dataclass
class Comparability:
    """Remembers the first log of each task, and holds each later one to it."""

    ignored: Collection[str] = ()
    """The settings in which the user lets logs differ."""
    _settings: dict[tuple[object, ...], _Seen] = field(default_factory=dict)
    _prompts: dict[tuple[object, str], tuple[dict[str, str], Path]] = field(default_factory=dict)

    def check(self, groups: Collection[object], file: Path, evaluation: Evaluation) -> None:
        """Refuse a log whose settings or test items are not those of the earlier logs in its `groups`."""
        for group in groups:
            accepted = set()
            for (task, name), value in evaluation.settings.items():
                first = self._settings.setdefault((group, task, name), _Seen(value, file))
                self._refuse_difference(task, name, _Seen(value, file), first)
                if value != first.value:
                    accepted.add(task)
            for task, prompts in evaluation.prompts.items():
                earlier, other = self._prompts.setdefault((group, task), (prompts, file))
                for name, difference in _differences(task, prompts, earlier):
                    said = f"{file} and {other} are not the same test: {difference}"
                    # A setting that was let differ, such as the shots, changes the items or prompts too.
                    if task not in accepted and not self._is_ignored(name):
                        raise InputError(f"{said}. {_advice(name)}")
                    note(f"{said}, and effects will include that")

    def _is_ignored(self, name: str) -> bool:
        return fold(name) in map(fold, self.ignored)

    def _refuse_difference(self, task: str, name: str, later: _Seen, first: _Seen) -> None:
        if later.value == first.value or self._is_ignored(name):
            return
        if isinstance(later.value, dict) and isinstance(first.value, dict):
            for key in later.value | first.value:
                own, other = _Seen(later.value.get(key), later.file), _Seen(first.value.get(key), first.file)
                self._refuse_difference(task, key, own, other)
            return
        raise InputError(
            f"{task} differs in its {name}: {_shown(later.value)} in {later.file}, {_shown(first.value)} in "
            f"{first.file}. {_advice(name)}"
        )


def _differences(task: str, prompts: dict[str, str], earlier: dict[str, str]) -> Iterator[tuple[str, str]]:
    """How two logs' test items differ, each way with the name under which a user can accept it."""
    shared, either = prompts.keys() & earlier.keys(), prompts.keys() | earlier.keys()
    if shared < either:
        yield "items", f"only {len(shared):,} of the {len(either):,} items of {task} are in both"
    if reworded := sum(prompts[item] != earlier[item] for item in shared):
        yield "prompts", f"{reworded:,} of {len(shared):,} items of {task} differ in prompt or target"


def _advice(name: str) -> str:
    return (
        "That would pass for an effect of the data. Evaluate every state alike, tell the two apart by "
        f"`variant`, or accept it with --read {IGNORE}={name.replace(' ', '_')}"
    )


def _shown(value: object) -> str:
    text = "not set" if value is None else json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
