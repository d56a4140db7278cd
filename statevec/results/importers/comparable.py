"""Checks that the runs of an import were evaluated alike: a difference would pass for a dataset's effect."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.data.tables.table import fold
from statevec.results.importers.evaluation import ITEM_COUNT, Evaluation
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
    _prompts: dict[tuple[object, ...], tuple[dict[str, str], Path]] = field(default_factory=dict)

    def check(self, groups: Collection[object], file: Path, evaluation: Evaluation) -> None:
        """Refuse a log whose settings or test items are not those of the earlier logs in its `groups`."""
        for group in groups:
            for (task, name), value in evaluation.settings.items():
                first = self._settings.setdefault((group, task, name), _Seen(value, file))
                self._refuse_difference(task, name, _Seen(value, file), first)
            for task in evaluation.prompts:
                self._refuse_other_items(group, task, file, evaluation)
        self._note_other_items(file, evaluation)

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

    def _refuse_other_items(self, group: object, task: str, file: Path, evaluation: Evaluation) -> None:
        """Logs of as many items must have the same ones, and logs of the same settings the same prompts."""
        settings = {name: value for (each, name), value in evaluation.settings.items() if each == task}
        for parts in [value for value in settings.values() if isinstance(value, dict)]:
            settings |= parts
        free = {name: value for name, value in settings.items() if self._is_ignored(name)}
        prompts = evaluation.prompts[task]
        for name, alike in (("items", settings.get(ITEM_COUNT)), ("prompts", free)):
            key = group, task, name, json.dumps(alike, sort_keys=True, default=str)
            earlier, other = self._prompts.setdefault(key, (prompts, file))
            if not self._is_ignored(name) and (said := _differences(task, prompts, earlier).get(name)):
                raise InputError(f"{file} and {other} are not the same test: {said}. {_advice(name)}")

    def _note_other_items(self, file: Path, evaluation: Evaluation) -> None:
        """Say what was let differ, and what differs between models or variants."""
        differences: dict[Path, list[str]] = {}
        for task, prompts in evaluation.prompts.items():
            first, other = self._prompts.setdefault((task,), (prompts, file))
            if found := _differences(task, prompts, first):
                differences.setdefault(other, []).extend(found.values())
        for other, said in differences.items():
            note(
                f"{file} and {other} are not the same test, and effects will include that: "
                f"{first_few(said, most=4)}"
            )


def _differences(task: str, prompts: dict[str, str], earlier: dict[str, str]) -> dict[str, str]:
    """How two logs' test items differ, by the names under which a user can accept that."""
    shared, either = prompts.keys() & earlier.keys(), prompts.keys() | earlier.keys()
    found = {}
    if shared < either:
        found["items"] = f"only {len(shared):,} of the {len(either):,} items of {task} are in both"
    if reworded := sum(prompts[item] != earlier[item] for item in shared):
        found["prompts"] = f"{reworded:,} of {len(shared):,} items of {task} differ in prompt or target"
    return found


def _advice(name: str) -> str:
    return (
        "That would pass for an effect of the data. Evaluate every state alike, tell the two apart by "
        f"`variant`, or accept it with --read {IGNORE}={name.replace(' ', '_')}"
    )


def _shown(value: object) -> str:
    text = "not set" if value is None else json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
