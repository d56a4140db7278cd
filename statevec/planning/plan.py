"""A study's plan: its graph of checkpoints, and the key of every score that is taken of them."""

from dataclasses import dataclass
from pathlib import Path

from statevec.common.errors import InputError, named
from statevec.planning.about import describe_study
from statevec.planning.aim import check_aim
from statevec.planning.amounts import CanonicalStates, at_fixed_tokens
from statevec.planning.builder import GraphBuilder, ModelVariant
from statevec.planning.graph import Run
from statevec.planning.overlap import held_items, held_notes
from statevec.planning.own_checkpoints import OwnCheckpoints, read_checkpoints
from statevec.planning.screen import uneven_notes
from statevec.planning.sources import DatasetInput, ProbeInput, Sources
from statevec.results.store.folder import PlannedRun, RunName
from statevec.results.store.results import About
from statevec.study.designs.listing import MAX_RUNS, DatasetFacts, planned_states, screen_seeds, too_many_runs
from statevec.study.probing import declared_metrics
from statevec.study.states import State, format_state, parse_state
from statevec.study.study import Study
from statevec.study.variants import DEFAULT, Variant, expand


@dataclass(frozen=True)
class Plan:
    """All that a study asks for, whether or not it is stored already."""

    study: Study
    about: About
    rows: list[PlannedRun]
    """Each run under the study's names. Variants that share a run list it once each."""
    runs: dict[str, Run]
    """The graph: each run by its key, parents before their children."""
    inputs: dict[str, DatasetInput | ProbeInput]
    compared: list[set[str]]
    """Sets of inputs that are one probe under the several tokenizers of a user's own checkpoints."""
    sources: Sources


def make_plan(study: Study, data_dir: Path | None = None) -> Plan:
    """The plan of a study's design. A search then adds its rounds, by `planning.search`."""
    builder, names = GraphBuilder(Sources(data_dir, expand(study))), dict[str, None]()
    variants = list(builder.sources.variants)
    _check_size(variants)
    canonical = {}
    for variant in variants:
        declared_metrics(variant.study.model_dump(include={"probes"})["probes"])
        builder.sources.check(variant.study)
        names |= dict.fromkeys(variant.study.datasets)
        with named("base"):
            canonical[variant.name] = CanonicalStates(
                builder.sources.sizes(variant.study), variant.study.base_state
            )
        if variant.study.datasets or not study.checkpoints:
            for model in variant.study.models:
                model_variant = ModelVariant.of(builder.sources, variant, model, variants)
                _add_design(builder, model_variant, canonical[variant.name])
    # After all the designs, so that a row is checked against every state that the study trains.
    for variant in variants:
        if study.checkpoints:
            own = read_checkpoints(study.checkpoints, variant.study, canonical[variant.name])
            names |= dict.fromkeys(own.datasets)
            _add_own_checkpoints(builder, variant, own, list(names))
        builder.sources.notes |= canonical[variant.name].notes
    if not any(row.scores for row in builder.rows):
        raise InputError("probes: the study measures nothing; name at least one probe")
    if study.aim:
        check_aim(study.aim, builder.sources, builder.rows)
    overlap = held_items(builder.sources.overlap(variant.study) for variant in variants)
    builder.sources.notes |= dict.fromkeys(held_notes(overlap))
    for variant in variants:
        builder.sources.notes |= dict.fromkeys(uneven_notes(variant.study, builder.sources))
    return Plan(
        study,
        describe_study(study, builder.sources, names, overlap),
        builder.rows,
        builder.runs,
        builder.sources.inputs,
        [inputs for inputs in builder.probe_inputs.values() if len(inputs) > 1],
        builder.sources,
    )


def _check_size(variants: list[Variant]) -> None:
    """Refuse too large a study before any file without slices is read. `grouped` is checked later."""
    runs = 0
    for study in (variant.study for variant in variants if "grouped" not in variant.study.design_entries):
        states, _ = planned_states(study, DatasetFacts())
        runs += (len(states) - 1) * len(study.seeds) * len(study.models)
        if runs > MAX_RUNS:
            raise too_many_runs()


def _add_design(builder: GraphBuilder, model_variant: ModelVariant, canonical: CanonicalStates) -> None:
    """Add one model's initial state, and its runs of all the design's states."""
    sources, study = builder.sources, model_variant.study
    facts = DatasetFacts(
        group=lambda name: sources.dataset(name, study).group,
        mean_tokens=lambda name: sources.mean_tokens(name, study, model_variant.model),
    )
    written, notes = planned_states(study, facts)
    with named("design"):
        states = [state for state in dict.fromkeys(map(canonical.of, written)) if state]
        for state in states:
            _check_label(state, study)
        if study.train.tokens:
            states = at_fixed_tokens(states, study, model_variant.sizes, sources.notes)
    seeds = study.seeds
    if study.search:
        # Any dataset may join a later round, and is checked before the first.
        for name in study.datasets:
            facts.mean_tokens(name)
        searches = model_variant.name == study.search.in_turn(study.models)[0]
        states, seeds = states * searches, seeds if study.design_entries else seeds[:1]
    sources.notes |= dict.fromkeys(notes)
    if len(builder.rows) + len(states) * len(study.seeds) > MAX_RUNS:
        raise too_many_runs()
    builder.add_initial(model_variant, model_variant.variant.name)
    own_seeds = {canonical.of(state): own for state, own in screen_seeds(study, facts).items()}
    for state in states:
        for seed in own_seeds.get(state, seeds):
            builder.add_trained(model_variant, state, seed)


def _check_label(state: State, study: Study) -> None:
    """Refuse a state whose label would be read as another, as a dataset named `math@500` can cause."""
    label = format_state(state, study.datasets)
    if parse_state(label, study.datasets) != state:
        raise InputError(
            f"the state {label} cannot be told from a dataset of such a name; rename that dataset"
        )


def _add_own_checkpoints(
    builder: GraphBuilder, variant: Variant, own: OwnCheckpoints, order: list[str]
) -> None:
    """Add the checkpoints of a user's table, and the initial state of each model for which it lists none."""
    study, sources = variant.study, builder.sources
    sources.notes |= dict.fromkeys(own.notes)
    states = {text: parse_state(text, order) for text in {row.datasets for row in builder.rows}}
    planned = {(row.model, row.variant, states[row.datasets]) for row in builder.rows}

    def label(own_variant: str) -> str:
        return ",".join(name for name in (own_variant, variant.name) if name != DEFAULT) or DEFAULT

    with_initial = {(each.model, label(each.variant)) for each in own.rows if not each.state}
    with_initial |= {(model, name) for model, name, _ in planned}
    for model, name in dict.fromkeys((each.model, label(each.variant)) for each in own.rows):
        if (model, name) not in with_initial and model in study.models:
            builder.add_initial(ModelVariant(sources, variant, model, None), name)
    first_places: dict[str, str] = {}
    for each in own.rows:
        run = RunName(each.model, label(each.variant), format_state(each.state, order), each.seed)
        if (run.model, run.variant, each.state) in planned:
            raise InputError(
                f"{each.place} is a checkpoint of {run.state}, which the study has already; give the table's "
                "rows a `variant` of their own to compare the two, or leave the state out of one of them"
            )
        with named(each.place):
            pinned = sources.model(each.model, each.settings)
        # The same weights under two seeds would pass for a result without any variance.
        if each.state and first_places.setdefault(pinned.key, each.place) != each.place:
            sources.notes[f"{each.place} has the same weights as {first_places[pinned.key]}"] = None
        builder.add_existing(run, pinned, study, each.step)
