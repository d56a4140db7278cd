"""The description of a study that is stored with its plan, for the analysis and the report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from platform import python_version
from typing import Any

from statevec.common.errors import InputError
from statevec.common.metrics import Metric
from statevec.planning.builder import ModelVariant
from statevec.planning.screen import sample_rows
from statevec.planning.sources import ProbeInput, Sources
from statevec.results.held_items import HeldItems
from statevec.results.search_record import SearchRecord
from statevec.results.store.results import About
from statevec.study.command import with_secrets_hidden
from statevec.study.kinds.tasks import TASKS
from statevec.study.probing import declared_metrics
from statevec.study.study import Study
from statevec.study.variants import Variant

LIBRARIES = (
    "statevec",
    "torch",
    "transformers",
    "tokenizers",
    "accelerate",
    "ray",
    "numpy",
    "scipy",
    "polars",
)


def describe_study(
    study: Study, sources: Sources, names: Iterable[str], overlap: dict[str, HeldItems]
) -> About:
    """All that results need of a study, so that they open without its files.

    `names` are those of all the datasets, the ones of a user's own checkpoints included.
    """
    variants = sources.variants
    studies = [variant.study for variant in variants]
    if len({each.base_state for each in studies}) > 1:
        raise InputError("base: its slices differ between the variants; slice it in one way in all of them")
    datasets = [(name, each) for each in studies for name in each.datasets]
    families = {name: sources.dataset(name, each).family for name, each in datasets}
    unshuffled = {name for name, each in datasets if not each.datasets[name].shuffle_labels}
    probes = {name: sources.probe(name, each).family for each in studies for name in each.probes}
    slices = _probe_slices(studies, sources)
    probes |= {f"{probe}/{value}": probes[probe] for probe, values in slices.items() for value in values}
    resolved = study.model_dump(mode="json")
    resolved["models"] = {
        name: sources.model(name, model).settings.model_dump(mode="json")
        for name, model in study.models.items()
    }
    resolved["probes"] = {
        name: probe.under(each.probing).model_dump(mode="json")
        for each in (*studies, study)
        for name, probe in each.probes.items()
    }
    for name, probe in resolved["probes"].items():
        planned = (each for each in sources.inputs.values() if isinstance(each, ProbeInput))
        probe["max_new_tokens"] = _shared(each.probe.max_new_tokens for each in planned if each.name == name)
    trains = {variant.name: _resolved_train(variant.study, sources) for variant in variants}
    # The study's own `train` block, as it acts on the first variant's models and datasets.
    resolved["train"] |= _resolved_train(studies[0].model_copy(update={"train": study.train}), sources)
    implied = {
        variant.name: {
            f"train.{key}": value
            for key, value in trains[variant.name].items()
            if value not in (None, resolved["train"][key]) and key not in variant.study.train.model_fields_set
        }
        for variant in variants
    }
    # A tracker's address may hold a password, and results are made to be shared.
    del resolved["tracking"]
    metrics = _metrics_of_tasks(studies, sources, declared_metrics(resolved["probes"]))
    libraries = (*LIBRARIES, "lm-eval") if metrics else LIBRARIES
    return About(
        name=study.name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        datasets=tuple(names),
        base=studies[0].base,  # With each sliced dataset as its slices.
        placebos=tuple(name for name in families if name not in unshuffled),
        dataset_families={name: family for name, family in families.items() if family},
        probe_families={name: family for name, family in probes.items() if family},
        variants={variant.name: with_secrets_hidden(variant.overrides) for variant in variants},
        notes=tuple(sources.notes),
        study=with_secrets_hidden(resolved),
        versions={"python": python_version(), **{name: version(name) for name in libraries}},
        sizes={variant.name: sources.sizes(variant.study) for variant in variants if variant.study.datasets},
        token_shares={
            variant.name: {name: _token_shares(sources, variant, name) for name in variant.study.models}
            for variant in variants
            if variant.study.train.tokens
        },
        search=SearchRecord() if study.search else None,
        metrics=metrics,
        implied={name: values for name, values in implied.items() if values},
        overlap=overlap,
        probe_slices=slices,
        sample_rows={each.name: rows for each in variants if (rows := sample_rows(each.study, sources))},
    )


def _probe_slices(studies: Sequence[Study], sources: Sources) -> dict[str, dict[str, tuple[str, ...]]]:
    """By probe and slice, the ids of the slice's test items in any variant."""
    items: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for study in studies:
        for probe in study.probes:
            for value, ids in sources.probe(probe, study).slices.items():
                items[probe][value] |= dict.fromkeys(ids)
    wholes = {f"{probe}/{value}": probe for probe, values in items.items() for value in values}
    for name in sorted(wholes.keys() & {name for study in studies for name in study.probes}):
        raise InputError(f"probes.{name} has the name of a slice of {wholes[name]}; rename it")
    return {probe: {value: tuple(ids) for value, ids in each.items()} for probe, each in items.items()}


def _token_shares(sources: Sources, variant: Variant, model: str) -> dict[str, float]:
    sizes = ModelVariant(sources, variant, model, None).sizes
    return {name: size.token_share for name, size in sizes.items() if size.token_share}


def _resolved_train(study: Study, sources: Sources) -> dict[str, Any]:
    """The settings of `train` whose defaults vary. One that differs between models or datasets is None."""
    if not study.datasets or not study.models:
        return {}
    tasks = [TASKS[sources.dataset(name, study).task] for name in study.datasets]
    contexts = [sources.limits(sources.model(*each)).context for each in study.models.items()]
    trains = [study.train.resolved(context, tasks) for context in contexts]
    limit = study.train.max_tokens if study.train.command else None
    return {
        "learning_rate": study.train.learning_rate,
        "batches": trains[0].batches,
        "max_tokens": limit or _shared(each.max_tokens for each in trains) or study.train.max_tokens,
    }


def _shared(values: Iterable[int | None]) -> int | None:
    """The value, if all are the same."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _metrics_of_tasks(
    studies: Sequence[Study], sources: Sources, declared: Mapping[str, Metric]
) -> dict[str, Metric]:
    """The metrics that the harness's tasks name. One name has one meaning in a study's results.

    `declared` are those of its custom probes. A metric is diagnostic only if it is so in every probe.
    """
    found: dict[str, Metric] = {}
    for probe, study in ((probe, each) for each in studies for probe in each.probes):
        for name, metric in sources.probe(probe, study).metrics.items():
            other = found.get(name, declared.get(name, metric))
            if replace(other, diagnostic=metric.diagnostic) != metric:
                raise InputError(
                    f"probes.{probe}: another probe gives the metric {name} another unit or direction; "
                    "rename one of them, or put them in separate studies"
                )
            found[name] = replace(metric, diagnostic=metric.diagnostic and other.diagnostic)
    return found
