"""Resume points: all that a run needs to go on exactly as if it had never stopped.

There is no random state to keep, since the order of the data and each step's dropout follow from the seed.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from statevec.training.learner import Learner
from statevec.training.progress import Progress

PROGRESS = "progress.json"
WEIGHTS = "weights.safetensors"
BEST = "best.safetensors"
OPTIMISER = "optimiser.safetensors"


def write_point(folder: Path, learner: Learner, optimiser: torch.optim.AdamW, progress: Progress) -> None:
    """Save the trained weights, the optimiser's state and the run's progress."""
    moments = optimiser.state_dict()["state"]
    save_file(dict(learner.trainable()), folder / WEIGHTS)
    save_file(progress.best_weights, folder / BEST)
    save_file(
        {f"{number}.{name}": value for number, state in moments.items() for name, value in state.items()},
        folder / OPTIMISER,
    )
    record = {
        "batches": progress.batches,
        "losses": progress.losses,
        "best": [progress.best_loss, progress.best_step] if progress.best_weights else None,
    }
    (folder / PROGRESS).write_text(json.dumps(record))


def read_point(folder: Path, learner: Learner, optimiser: torch.optim.AdamW, first_due: int) -> Progress:
    """Restore a point, unless it has passed the first step that is still to be saved: then start afresh."""
    record = json.loads((folder / PROGRESS).read_text())
    progress = Progress([(number, size) for number, size in record["batches"]], record["losses"])
    if progress.step >= first_due:
        return Progress()

    learner.load_state_dict(load_file(folder / WEIGHTS), strict=False)
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key, value in load_file(folder / OPTIMISER).items():
        number, name = key.split(".")
        # A copy, since the file is mapped and the caller may replace it with a later point.
        moments.setdefault(int(number), {})[name] = value.clone()
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    if record["best"]:
        progress.best_loss, progress.best_step = record["best"]
        progress.best_weights = {name: value.clone() for name, value in load_file(folder / BEST).items()}
    return progress
