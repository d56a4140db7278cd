"""Opening the models and tokenising the data that some work needs. Only then is torch imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import psutil

from statevec.planning.plan import Plan
from statevec.planning.runs import Run
from statevec.planning.sources import DatasetInput, ProbeInput
from statevec.planning.work import Work
from statevec.study.models import Model
from statevec.training.schedule import step_of, steps_per_epoch


@dataclass
class Prepared:
    inputs: dict[str, Any] = field(default_factory=dict)
    """A `PreparedDataset` or `PreparedProbe` for each input of the work."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """The warnings about each input of the whole plan."""
    parameters: dict[str, int] = field(default_factory=dict)
    """The number of weights, by a model's shape."""
    all_opened: bool = True
    """False if a model was too large to open here, so that a worker may still have to download it."""

    def training_tokens(self, run: Run) -> float:
        """How many tokens the run learns from before its last missing step."""
        if not run.to_train:
            return 0.0
        sizes = [part.examples for part in run.parts]
        last = max(step_of(label, sizes, run.train) for label in run.to_train)
        data = [self.inputs[part.input] for part in run.parts]
        epoch = sum(size * each.tokens / each.size for size, each in zip(sizes, data, strict=True))
        return epoch * last / steps_per_epoch(sizes, run.train)


def prepare(plan: Plan, work: Work, known_notes: Mapping[str, list[str]]) -> Prepared:
    """`known_notes` come from an earlier plan, and spare tokenising what nothing will read."""
    prepared, opened = Prepared(), set()
    for run in work.runs:
        # Of a user's own checkpoints, which may be hundreds, one of each shape is opened.
        identity = run.model.shape if run.model.files and not run.parts else run.model.key
        if identity not in opened:
            opened.add(identity)
            prepared.parameters[run.model.shape], whole = _open(run.model.settings)
            prepared.all_opened &= whole
    pairs = {(run.model.shape, run.teacher.model.shape): run for run in work.trainings if run.teacher}
    for run in pairs.values():
        from statevec.training.prepare import check_teacher

        assert run.teacher
        check_teacher(run.model.settings, run.teacher.model.settings)
    needed = set().union(*(run.inputs for run in work.runs))
    for name, source in plan.inputs.items():
        if name in known_notes and name not in needed:
            prepared.notes[name] = known_notes[name]
            continue
        tokenised = _tokenise(source)
        prepared.notes[name] = list(tokenised.notes)
        if name in needed:
            prepared.inputs[name] = tokenised
    return prepared


def _open(model: Model) -> tuple[int, bool]:
    """The model's size, and whether its weights were read: a cluster's head may be too small for them."""
    import torch
    from transformers import AutoModel

    from statevec.model.loading import load_config, load_network, load_tokenizer

    config = load_config(model)
    load_tokenizer(model)
    with torch.device("meta"):
        parameters = AutoModel.from_config(config, trust_remote_code=model.trust_remote_code).num_parameters()
    fits = 8 * parameters < psutil.virtual_memory().available
    if fits:
        load_network(model)
    return parameters, fits


def _tokenise(source: DatasetInput | ProbeInput) -> Any:
    from statevec.probes.measure import prepare_probe
    from statevec.training.prepare import prepare_dataset

    return (prepare_dataset if isinstance(source, DatasetInput) else prepare_probe)(**vars(source))
