"""Opening the models and tokenising the data that some work needs. Only then is torch imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import psutil

from statevec.kinds.probes import PROBE_KINDS
from statevec.kinds.tasks import TASKS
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

    def pass_of(self, probe: str) -> str:
        """The same for tokenised probes that encode the same text. A user's own probe shares nothing."""
        tokens = self.inputs[probe].inputs.tokens
        return str(tokens.digest) if len(tokens) else probe

    def training_tokens(self, run: Run) -> float:
        """How many tokens the run learns from before its last missing step."""
        if not run.to_train:
            return 0.0
        sizes = [part.examples for part in run.datasets]
        last = max(step_of(label, sizes, run.train) for label in run.to_train)
        data = [self.inputs[part.input] for part in run.datasets]
        epoch = sum(size * each.tokens / each.size for size, each in zip(sizes, data, strict=True))
        return epoch * last / steps_per_epoch(sizes, run.train)


def prepare(plan: Plan, work: Work, known_notes: Mapping[str, list[str]]) -> Prepared:
    """`known_notes` come from an earlier plan, and spare tokenising what nothing will read."""
    prepared = Prepared()
    # Of a user's own checkpoints, which may be hundreds, one of each shape is opened.
    models = {r.model.shape if r.model.files and not r.datasets else r.model.key: r.model for r in work.runs}
    predicting = {run.model.shape for run in work.runs if any(_predicts(plan.inputs[i]) for i in run.inputs)}
    for model in models.values():
        prepared.parameters[model.shape], whole = _open(model.settings, model.shape in predicting)
        prepared.all_opened &= whole
    pairs = {(run.model.shape, run.teacher.model.shape): run for run in work.trainings if run.teacher}
    for run in pairs.values():
        from statevec.training.prepare import check_teacher

        assert run.teacher
        check_teacher(run.model.settings, run.teacher.model.settings)
    needed = set().union(*(run.inputs for run in work.runs))
    read, digests = needed | (plan.inputs.keys() - known_notes.keys()), {}
    compared = [names for names in plan.compared if names & read]
    read = read.union(*compared)
    for name, source in plan.inputs.items():
        if name not in read:
            prepared.notes[name] = known_notes[name]
            continue
        tokenised = _tokenise(source)
        prepared.notes[name] = list(tokenised.notes)
        if name in needed:
            prepared.inputs[name] = tokenised
        if isinstance(source, ProbeInput):
            digests[name] = tokenised.inputs.tokens.digest
    for names in (names for names in compared if len({digests[name] for name in names}) > 1):
        for name in names:
            prepared.notes[name].append(
                f"probe {plan.inputs[name].name} is not the same tokens for all of a model's checkpoints, so "
                "effects include that difference; give them all one tokenizer and chat template"
            )
    return prepared


def _predicts(source: DatasetInput | ProbeInput) -> bool:
    """Whether it needs a decoder's language-model head."""
    declared = TASKS[source.task] if isinstance(source, DatasetInput) else PROBE_KINDS[source.kind]
    return declared.lm_head == "causal"


def _open(model: Model, predicts: bool) -> tuple[int, bool]:
    """The model's size, and whether its weights were read: a cluster's head may be too small for them."""
    import torch
    from transformers import AutoModel

    from statevec.model.loading import is_decoder, load_config, load_network, load_tokenizer

    config = load_config(model)
    load_tokenizer(model)
    with torch.device("meta"):
        parameters = AutoModel.from_config(config, trust_remote_code=model.trust_remote_code).num_parameters()
    fits = 8 * parameters < psutil.virtual_memory().available
    if fits:
        # An encoder is refused where the data is prepared, with the name of the probe or dataset.
        load_network(model, lm_head="causal" if predicts and is_decoder(config) else None)
    return parameters, fits


def _tokenise(source: DatasetInput | ProbeInput) -> Any:
    from statevec.probes.measure import prepare_probe
    from statevec.training.prepare import prepare_dataset

    return (prepare_dataset if isinstance(source, DatasetInput) else prepare_probe)(**vars(source))
