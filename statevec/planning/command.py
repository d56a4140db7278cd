"""Pinning a user's trainer or server: the files that it names, its key, and what it does not read."""

import os
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from os.path import expanduser
from pathlib import Path

from statevec.common.digests import remembered_digest
from statevec.common.errors import InputError
from statevec.common.python_imports import imported_by
from statevec.planning import keys
from statevec.planning.graph import CommandFile, PinnedCommand
from statevec.planning.script_files import NamedFile, is_interpreter, is_shell_script, named_in_shell
from statevec.study.command import LOOPBACK, placeholders
from statevec.study.study import Study
from statevec.training.schedule import FINAL

MAX_BYTES = 10**7
MAX_FILES = 2_000
_OPTION = re.compile(r"(-{0,2}[\w.-]+=)?(.*)", re.DOTALL)
_SCRIPT = re.compile(r"[^\s:]+\.(py|sh)")


def pin_command(study: Study, notes: dict[str, None]) -> PinnedCommand:
    """A study's command with the content of its files. Nothing is executed. Warnings go into `notes`."""
    assert study.train.command
    _check_study(study)
    notes |= dict.fromkeys(_ignored(study))
    files = _Files(study._folder, "train.command")
    for name in study.train.files:
        files.add_all(name)
    arguments, for_key, listed = _pinned(study.train.command, files, notes)
    # A trainer's batch is usually that of one GPU, so their number changes what it learns.
    key = keys.command_key(for_key, study.train.passed(), listed, study.resources.trial.processes)
    return PinnedCommand(arguments, study.train.passed(), tuple(files.found.values()), key)


def pin_server(study: Study, notes: dict[str, None]) -> PinnedCommand:
    """A study's server, as `pin_command` gives its trainer."""
    command = study.probing.server
    assert command
    files = _Files(study._folder, "probing.server")
    arguments, for_key, listed = _pinned(command, files, notes)
    is_vllm = Path(command[0]).name == "vllm" or any(each.startswith("vllm.entrypoints") for each in command)
    if is_vllm and not any(each.partition("=")[0] == "--host" for each in command):
        arguments += ("--host", LOOPBACK)  # Its default is every address.
    return PinnedCommand(arguments, {}, tuple(files.found.values()), keys.digest("server", for_key, listed))


def _pinned(
    command: Sequence[str], files: "_Files", notes: dict[str, None]
) -> tuple[tuple[str, ...], tuple[object, ...], list[tuple[str, str, str]]]:
    """The arguments as they are run and as they are in the key, and the further files that the key holds."""
    _add_modules(command, files)
    listed = sorted(map(_for_key, files.found.values()))
    program, *rest = command
    pinned = [_program(program, files, notes), *(_argument(each, files, notes) for each in rest)]
    arguments, for_key = zip(*pinned, strict=True)
    files.follow(rest)
    listed += sorted(_for_key(files.found[name]) for name in files.followed)
    listed += sorted((path.name, path.suffix, digest) for path, digest in files.in_place.items())
    return arguments, for_key, listed


class _Files:
    """The files that a command has named so far, by their paths from the study's folder."""

    def __init__(self, folder: Path, owner: str) -> None:
        self.folder, self.owner = folder, owner
        self.found: dict[str, CommandFile] = {}
        self.followed: set[str] = set()
        """Those among them that only a script or a shell's line names."""
        self.in_place: dict[Path, str] = {}
        """The hashes of the files that are not copied, since the command reads them where they are."""
        self._bytes = 0

    def place(self, name: str) -> Path:
        return self.folder / expanduser(name)

    def add(self, path: Path) -> CommandFile:
        name = os.path.relpath(path, self.folder)
        if name not in self.found:
            try:
                self._bytes += path.stat().st_size
                if self._bytes > MAX_BYTES or len(self.found) == MAX_FILES:
                    raise InputError(
                        f"with {path} its files pass the limit of {MAX_BYTES // 10**6} MB or {MAX_FILES:,} "
                        "files; put large ones in a folder on a shared disk, and give that folder's "
                        "absolute path as an argument"
                    )
                self.found[name] = CommandFile(name, path.read_bytes(), os.access(path, os.X_OK))
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
        return self.found[name]

    def add_all(self, name: str) -> None:
        """Add an entry of `train.files`: a file, or a folder without its hidden files and bytecode."""
        if os.path.isfile(self.place(name)):
            self.add(self.place(name))
            return
        if not os.path.isdir(self.place(name)):
            raise InputError(f"train.files has {name}, and {self.place(name)} does not exist")
        for parent, folders, names in os.walk(self.place(name), followlinks=True):
            if "statevec.json" in names or Path(parent).resolve() == self.folder.resolve():
                raise InputError(
                    f"train.files has {name}, which holds the study or results, so that every change to "
                    "those would train all runs again; list only the trainer's own files and folders"
                )
            folders[:] = sorted(each for each in folders if each[0] != "." and each != "__pycache__")
            for each in sorted(each for each in names if each[0] != "."):
                self.add(Path(parent, each))

    def follow(self, arguments: Sequence[str]) -> None:
        """Add what these arguments name for a shell, and then all that the scripts found so far name."""
        lines = [argument for argument in arguments if re.search(r"[\s;&|$]", argument)]
        waiting = [
            *(NamedFile(self.folder / name, False, (self.folder / name).parent) for name in self.found),
            *(NamedFile(path, True, path.parent) for path in self.in_place),
            *(each for line in lines for each in named_in_shell(line, self.folder)),
        ]
        seen = set()
        while waiting:
            path, in_place, root = waiting.pop()
            if (path := Path(os.path.normpath(path)), in_place) in seen:
                continue
            seen.add((path, in_place))
            if in_place:
                self.read_in_place(path)
            elif os.path.relpath(path, self.folder) not in self.found:
                self.followed.add(self.add(path).path)
            if path.suffix == ".py":
                waiting += (NamedFile(module, in_place, root) for module in imported_by(path, root))
            elif os.access(path, os.R_OK) and is_shell_script(path):
                waiting += named_in_shell(path.read_text(errors="replace"), self.folder)

    def read_in_place(self, path: Path) -> None:
        try:
            self.in_place[path] = remembered_digest(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None


def _program(program: str, files: _Files, notes: dict[str, None]) -> tuple[str, object]:
    """The first argument as it is run and as it is in the key. Only a script is copied, never a binary."""
    path = files.place(program)
    if "/" not in program:
        if _SCRIPT.fullmatch(program) and os.path.isfile(path):
            raise InputError(f"{program} is no program on the PATH; begin with python, or write ./{program}")
        return program, program
    if not os.path.isfile(path):
        if Path(program).is_absolute():
            _note_unkeyed(program, files, notes)
            return program, program  # Only the workers need have it.
        raise InputError(f"the program {path} does not exist")
    if not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"{path} is not executable; begin with its interpreter, or run chmod +x on it")
    with path.open("rb") as file:
        if file.read(2) != b"#!":
            if not is_interpreter(program):
                files.read_in_place(path)
            return str(path), program
    script = files.add(path)
    return f"./{script.path}", _for_key(script)[1:]


def _argument(argument: str, files: _Files, notes: dict[str, None]) -> tuple[str, object]:
    """An argument as it is run and as it is in the key, where a file stands for its content."""
    match = _OPTION.fullmatch(argument)
    assert match
    option, value = match[1] or "", match[2]
    if not value or placeholders([value]):
        return argument, argument
    path = files.place(value)
    if os.path.isfile(path):
        file = files.add(path)
        return option + file.path, (option, *_for_key(file)[1:])
    absolute, name = Path(expanduser(value)).is_absolute(), os.path.relpath(path, files.folder)
    if _SCRIPT.fullmatch(value) and not absolute:
        raise InputError(f"{path} does not exist; give the script's path from the study file")
    if os.path.isdir(path) and any(each.startswith(name + "/") for each in files.found):
        return option + name, option + name
    if absolute and (os.path.isdir(path) or _SCRIPT.fullmatch(value)):
        _note_unkeyed(value, files, notes)
    elif os.path.isdir(path):
        fix = "list it under train.files" if files.owner == "train.command" else "give that path"
        notes[
            f"{files.owner}: if {value} means the folder {path}, {fix}, "
            "since the command runs beside copies of the named files only"
        ] = None
    return argument, argument


def _note_unkeyed(path: str, files: _Files, notes: dict[str, None]) -> None:
    """Warn of what the command names and no key can hold: a folder, or a file that only workers have."""
    if not is_interpreter(path):
        notes[
            f"{files.owner}: {path} is read where it is, and its content is in no key, so a change to it "
            f"{'trains' if files.owner == 'train.command' else 'probes'} nothing again"
        ] = None


def _add_modules(arguments: Sequence[str], files: _Files) -> None:
    """Add what `-m NAME` runs, if that is a module or a package beside the study."""
    for option, module in pairwise(arguments):
        if option in ("-m", "--module") and (name := module.partition(".")[0]).isidentifier():
            if any(files.place(name).glob("*.py")):
                files.add_all(name)
            elif os.path.isfile(files.place(f"{name}.py")):
                files.add_all(f"{name}.py")


def _for_key(file: CommandFile) -> tuple[str, str, str]:
    return file.path, Path(file.path).suffix, sha256(file.content).hexdigest()


def _check_study(study: Study) -> None:
    """Refuse what would make a run something else than the study says, if the command ignored it."""
    if study.probing.steps != (FINAL,):
        raise InputError("it saves one checkpoint, so probing.steps can hold only final; remove the others")
    train = study.train
    if "learning_rate" in train.passed().keys() - train.model_fields_set:
        raise InputError(
            "it has {learning_rate}, and the right rate depends on what it trains; set train.learning_rate, "
            "such as 2e-4 for an adapter or 2e-5 for a whole model"
        )
    if train.distil:
        raise InputError("it is given no teacher; remove train.distil, or distil inside the command")
    if study.resources.trial.workers:
        raise InputError("it starts its own processes; in place of resources.trial.workers give gpus or cpus")
    for name in (name for name, dataset in study.datasets.items() if dataset.shuffle_labels):
        raise InputError(f"it is given rows with their true labels, so the placebo {name} would be none")


def _ignored(study: Study) -> Iterator[str]:
    """Warnings about what the study sets and the command is never told."""
    train = study.train
    unread = train.model_fields_set - {"command", "files", "examples", *train.passed()}
    names = [f"train.{name}" for name in sorted(unread) if getattr(train, name) is not None]
    names += [f"datasets.{name}.weight" for name, each in study.datasets.items() if each.weight != 1]
    if names:
        yield (
            f"train.command is not told of {', '.join(names)}, which so changes none of its runs; "
            "a number or word under `train` reaches it through a placeholder, such as {learning_rate}"
        )
    for name in (name for name, each in study.datasets.items() if "beta" in each.model_fields_set):
        yield f"train.command is not told of datasets.{name}.beta, which changes only the held-out scores"
    if "seed" not in placeholders(train.command or ()):
        yield "train.command has no {seed}, so its seeds differ only in the rows drawn and their order"
