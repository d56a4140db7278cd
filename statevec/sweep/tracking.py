"""Experiment trackers: the names under which scores are reported, and Tune's callbacks that log them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from statevec.metrics import Score
from statevec.study.tracking import Tracking


def score_values(probe: str, scores: Iterable[Score]) -> dict[str, float]:
    """Scores by `PROBE/METRIC` or `PROBE/METRIC/layer N`, in characters that every tracker takes."""
    return {
        "/".join(
            re.sub(r"[^\w -]", "_", part)
            for part in (probe, score.metric, *([f"layer {score.layer}"] if score.layer != "last" else []))
        ): float(score.value)
        for score in scores
    }


def tracker_callbacks(tracking: Tracking, study: str) -> list[Any]:
    """One of Tune's logger callbacks for each tracker that the study asks for."""
    callbacks = []
    if tracking.tensorboard:
        callbacks.append(_tensorboard(Path(tracking.tensorboard)))
    if tracking.mlflow:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callbacks.append(MLflowLoggerCallback(tracking.mlflow, experiment_name=study))
    if tracking.wandb:
        from ray.air.integrations.wandb import WandbLoggerCallback

        callbacks.append(WandbLoggerCallback(project=tracking.wandb, group=study))
    return callbacks


def _tensorboard(folder: Path) -> Any:
    from ray.tune.logger import TBXLoggerCallback
    from tensorboardX import SummaryWriter

    # The callback takes no folder. Left alone, it writes into a scratch folder that ends with the sweep.
    callback = TBXLoggerCallback()
    callback._summary_writer_cls = lambda trial_folder, **options: SummaryWriter(
        str(folder / Path(trial_folder).name), **options
    )
    return callback
