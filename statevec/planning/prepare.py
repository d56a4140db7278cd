"""Opening the models and tokenising the data that some work needs. Only then is torch imported."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import psutil

from statevec.planning import keys
from statevec.planning.graph import FineTune, Run
from statevec.planning.plan import Plan
from statevec.planning.sources import DatasetInput, ProbeInput
from statevec.planning.work import Work
from statevec.results.store.folder import StoredPlan
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.tasks import TASKS
from statevec.study.models import Model
from statevec.training.job import PreparedDataset
from statevec.training.pool import Draws
from statevec.training.schedule import steps_per_epoch

if TYPE_CHECKING:
    from statevec.probes.measure import PreparedProbe


@dataclass
class Prepared:
    """The tokenised data of some work, and what was learnt of the plan's models and data on the way."""

    datasets: dict[str, PreparedDataset] = field(default_factory=dict)
    """The tokenised datasets that the work reads, by their names among the plan's inputs."""
    probes: dict[str, "PreparedProbe"] = field(default_factory=dict)
    """The tokenised probes, likewise."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """The warnings about each input of the whole plan. A dataset's are under a key of it and its draws."""
    mean_tokens: dict[str, float] = field(default_factory=dict)
    """The mean tokens of a drawn example, for each dataset among the inputs of the whole plan."""
    cut_answers: dict[str, float] = field(default_factory=dict)
    """The share of drawn answers that lose their end to the limit on tokens, for each dataset with some."""
    parameters: dict[str, int] = field(default_factory=dict)
    """The number of weights, by a model's shape."""
    all_opened: bool = True
    """False if a worker may still download: a model too large to open here, or what a command asks for."""
    too_large: list[str] = field(default_factory=list)
    """The models whose weights were not read, since this machine has too little memory."""

    def pass_of(self, probe: str) -> str:
        """A name that tokenised probes share if they encode the same text. A custom probe shares nothing."""
        tokens = self.probes[probe].inputs.tokens
        return str(tokens.digest) if len(tokens) else probe

    def training_tokens(self, run: Run) -> float:
        """How many tokens the run learns from before its last missing step."""
        if not run.to_train:
            return 0.0
        maker = run.fine_tune
        epoch = sum(dataset.examples * self.mean_tokens[dataset.input] for dataset in maker.datasets)
        return epoch * max(map(run.step_number, run.to_train)) / steps_per_epoch(maker.sizes, maker.train)


def prepare(plan: Plan, work: Work, earlier: StoredPlan | None) -> Prepared:
    """Open the work's models, and tokenise its data.

    What only the rest of the plan reads is tokenised for its warnings, unless the `earlier` plan has them.
    """
    prepared = Prepared(all_opened=not work.commands and not any(run.servers for run in work.runs))
    _open_models(plan, work, prepared)
    known_notes, known_means = (earlier.token_notes, earlier.mean_tokens) if earlier else ({}, {})
    needed = set().union(*(run.inputs for run in work.runs))
    draws = _draws(plan)
    # A dataset may have been measured for its length, and be in no run.
    inputs = {n: each for n, each in plan.inputs.items() if n in draws or isinstance(each, ProbeInput)}
    datasets = {name for name, source in inputs.items() if isinstance(source, DatasetInput)}
    # A dataset's warnings are about its drawn examples, so another seed or amount outdates them.
    memo = {n: keys.digest(n, sorted(draws[n].items())) if n in datasets else n for n in inputs}
    read = needed | {name for name in memo if memo[name] not in known_notes} | (datasets - known_means.keys())
    compared = [names for names in plan.compared if names & read]
    read, digests = read.union(*compared), {}
    for name, source in inputs.items():
        if name not in read:
            prepared.notes[memo[name]] = known_notes[memo[name]]
            if name in datasets:
                prepared.mean_tokens[name] = known_means[name]
            if earlier and name in earlier.cut_answers:
                prepared.cut_answers[name] = earlier.cut_answers[name]
            continue
        tokenised = _tokenise(source, draws[name])
        prepared.notes[memo[name]] = list(tokenised.notes)
        if isinstance(tokenised, PreparedDataset):
            prepared.mean_tokens[name] = tokenised.mean_tokens
            if tokenised.cut_answers:
                prepared.cut_answers[name] = tokenised.cut_answers
            if name in needed:
                prepared.datasets[name] = tokenised
        else:
            digests[name] = tokenised.inputs.tokens.digest
            if name in needed:
                prepared.probes[name] = tokenised
    for name in {name for run in plan.runs.values() for name in run.servers} & digests.keys():
        from statevec.model.engine.support import slow_path_notes

        unused = slow_path_notes(f"probe {plan.inputs[name].name}", plan.inputs[name].model)
        prepared.notes[name] = [each for each in prepared.notes[name] if each not in unused]
    for names in (names for names in compared if len({digests[name] for name in names}) > 1):
        for name in names:
            prepared.notes[name].append(
                f"probe {plan.inputs[name].name} is not the same tokens for all of a model's checkpoints, so "
                "effects include that difference; give them all one tokenizer and chat template"
            )
    return prepared


def cut_answers(plan: Plan, prepared: Prepared) -> dict[str, dict[str, float]]:
    """By variant and dataset, the share of training answers that lose their end: the largest of any model."""
    shares: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for row in plan.rows:
        maker = plan.runs[row.key].maker
        for dataset in maker.scored if isinstance(maker, FineTune) else ():
            if share := prepared.cut_answers.get(dataset.input):
                shares[row.variant][dataset.name] = max(share, shares[row.variant].get(dataset.name, 0))
    return dict(shares)


def _draws(plan: Plan) -> defaultdict[str, dict[int, int]]:
    """For each dataset among the inputs, the most examples that a run takes under each seed."""
    draws: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for run in plan.runs.values():
        for dataset in run.maker.datasets if isinstance(run.maker, FineTune) else ():
            own = draws[dataset.input]
            own[run.seed] = max(own.get(run.seed, 0), dataset.examples)
    return draws


def _open_models(plan: Plan, work: Work, prepared: Prepared) -> None:
    # Of a user's own checkpoints, which may be hundreds, one of each shape is opened.
    models = {r.model.shape if r.model.files and not r.to_train else r.model.key: r.model for r in work.runs}
    predicting = {run.model.shape for run in work.runs if any(_predicts(plan.inputs[i]) for i in run.inputs)}
    loaded = {run.model.shape for run in work.runs if run.loads_model}
    for model in models.values():
        loads = model.shape in loaded
        prepared.parameters[model.shape], whole = _open(model.settings, loads, model.shape in predicting)
        prepared.all_opened &= whole
        if loads and not whole:
            prepared.too_large.append(model.settings.path)
    taught = {
        (run.model.shape, parent.model.shape): (run.model.settings, parent.model.settings)
        for run in work.trainings
        for parent in run.parents
        if parent.role == "teacher"
    }
    for student, teacher in taught.values():
        from statevec.training.prepare import check_teacher

        check_teacher(student, teacher)


def _predicts(source: DatasetInput | ProbeInput) -> bool:
    """Whether an input needs a decoder's language-model head."""
    declared = TASKS[source.task] if isinstance(source, DatasetInput) else PROBE_KINDS[source.kind]
    return declared.lm_head == "causal"


def _open(model: Model, loads: bool, predicts: bool) -> tuple[int, bool]:
    """The model's size, and whether its weights were read: a cluster's head may be too small for them."""
    from statevec.model.configuration import is_decoder, load_config, load_tokenizer
    from statevec.model.loading import load_network, outline

    config = load_config(model)
    load_tokenizer(model)
    parameters = outline(model).num_parameters()
    fits = loads and 8 * parameters < psutil.virtual_memory().available
    if fits:
        # An encoder is refused where the data is prepared, with the name of the probe or dataset.
        load_network(model, lm_head="causal" if predicts and is_decoder(config) else None)
    return parameters, fits


def _tokenise(source: DatasetInput | ProbeInput, draws: Draws) -> "PreparedDataset | PreparedProbe":
    from statevec.probes.measure import prepare_probe
    from statevec.training.prepare import prepare_dataset

    if isinstance(source, DatasetInput):
        return prepare_dataset(**vars(source), draws=draws)
    return prepare_probe(**vars(source))
