"""What the tasks on a worker share: its device, and the results folder's models and scores."""

import json
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch

from statevec.common.errors import InputError, StatevecError
from statevec.model.configuration import saved_model
from statevec.model.cuda import gpu_fault, share_of_card
from statevec.model.kernels import PROCESSOR
from statevec.planning.graph import PinnedModel, Run
from statevec.planning.models import ADAPTER, pin
from statevec.results.store.entries import Entry
from statevec.results.store.location import Location
from statevec.results.store.scores import save_scores
from statevec.study.models import Model
from statevec.sweep.assignments import Request, Sweep
from statevec.sweep.coordinator import Metrics, score_values
from statevec.sweep.deaths import end_for_lost_gpu
from statevec.sweep.failures import unusable_gpu
from statevec.training.evaluate import Scores

_USED_CARDS: set[int] = set()


@contextmanager
def granted_device(request: Request) -> Iterator[str]:
    """The device that Ray gave this task. A GPU that torch cannot use is an error."""
    torch.set_num_threads(request.cpus)
    if not request.gpus:
        yield "cpu"
        return
    index = granted_card()
    if fault := card_fault(index):
        raise unusable_gpu(fault)
    torch.cuda.set_device(index)
    try:
        with share_of_card(request.gpus):
            yield f"cuda:{index}"
    finally:
        torch.cuda.empty_cache()


def card_fault(index: int) -> str | None:
    """Why torch cannot use a card. A process that could use one before is ended instead.

    After an error such as a device-side assert, CUDA refuses all further work of a process. As a warm
    worker, it would fail every task that it is given.
    """
    if not (fault := gpu_fault(index)):
        _USED_CARDS.add(index)
    elif _USED_CARDS:
        end_for_lost_gpu(fault)
    return fault


def granted_card() -> int:
    """torch's index of the GPU that Ray gave this task.

    A warm worker goes from card to card, and CUDA reads CUDA_VISIBLE_DEVICES only once. So Ray is told to
    leave that variable alone, and the card is chosen here.
    """
    granted, visible = str(ray.get_gpu_ids()[0]), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",").index(granted) if visible else int(granted)


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    return f"{PROCESSOR or platform.machine()} {torch.backends.cpu.get_cpu_capability()}"


def made_on(device: str, request: Request, workers: int = 1) -> dict[str, Any]:
    """What a manifest records: on CPUs, scores repeat exactly where all of this is the same."""
    return {
        "hardware": hardware(device),
        "workers": workers,
        "threads": request.cpus,
        "torch": str(torch.__version__),
        "node": ray.get_runtime_context().get_node_id(),
        "gpus": [str(number) for number in ray.get_gpu_ids()],
    }


def local_model(model: PinnedModel, location: Location) -> Model:
    """The model as this worker can open it: a folder that it lacks, or has in another version, is fetched."""
    with suppress(InputError):
        if not model.files or pin(model.settings).key == model.key:
            return model.settings
    if location.is_local:
        raise StatevecError(
            f"a worker finds {model.settings.path} missing, or changed since the sweep began; "
            "keep it unchanged on a disk that all nodes share, and run the same command again"
        )
    folder, _ = _fetched(location.uri, model.key)
    return model.settings.model_copy(update={"path": str(folder)})


@lru_cache(maxsize=2)
def _fetched(out: str, key: str) -> tuple[Path, ExitStack]:
    """The folder lasts while the cache holds its stack."""
    stack = ExitStack()
    return stack.enter_context(Entry(Location.at(out), "models", key).on_disk()), stack


@contextmanager
def stored_checkpoint(key: str, began_as: PinnedModel, location: Location) -> Iterator[Path]:
    """A checkpoint in a local folder. An adapter names its base by a path, which may have moved since."""
    with Entry(location, "checkpoints", key).on_disk() as folder:
        if not began_as.files or not (folder / ADAPTER).is_file():
            yield folder
            return
        with TemporaryDirectory(prefix="statevec-") as scratch:
            for file in folder.iterdir():
                if file.name != ADAPTER:
                    Path(scratch, file.name).symlink_to(file)
            base = {"base_model_name_or_path": local_model(began_as, location).path}
            Path(scratch, ADAPTER).write_text(json.dumps(json.loads((folder / ADAPTER).read_bytes()) | base))
            yield Path(scratch)


@contextmanager
def stored_model(key: str, began_as: PinnedModel, location: Location) -> Iterator[Model]:
    """A stored checkpoint as a model that can be loaded."""
    with stored_checkpoint(key, began_as, location) as folder:
        yield saved_model(folder, began_as.settings)


def store_own_scores(
    sweep: Sweep, location: Location, run: Run, label: str, scores: Scores, made: dict[str, Any]
) -> None:
    """Store a checkpoint's scores on the held-out splits, and hand them to the trackers."""
    for key, (dataset, split) in run.checkpoints[label].own.items():
        save_scores(location, key, scores[dataset.key][split], made)
        values = score_values(f"{split}_{dataset.name}", scores[dataset.key][split])
        sweep.coordinator.add_metrics(run.key, Metrics(run.step_number(label), values))
