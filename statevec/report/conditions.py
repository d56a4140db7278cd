"""The conditions under which results were measured, for a report and for a card."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from statevec.common.metrics import CUT_OFF
from statevec.common.notes import first_few
from statevec.data.tables.directions import UNNAMED
from statevec.report.content import Content, metric_name
from statevec.report.phrasing import count, joined, listed
from statevec.study.command import placeholders

PAPER = "Sahak, Zhu and Rudzicz, “A State-Vector Framework for Dataset Effects” (EMNLP 2023)"
_BATCHES = {
    "mixed": "datasets mixed in each batch",
    "by_dataset": "each batch from one dataset",
    None: "language-model datasets mixed in each batch, the others apart",
}


def conditions(content: Content) -> list[tuple[str, str]]:
    """Pairs of a label and plain text, without what the results do not say."""
    results, about = content.results, content.results.about
    study = about.study if about else {}
    models = _models(content) or study.get("models", {})
    variants = dict.fromkeys(setting.variant for setting in content.settings if setting.variant != "default")
    varied = "; a variant may override these" * bool(variants)
    rows = [
        ("Scores", source(content)),
        ("Models", "; ".join(_model(name, study.get("models", {}).get(name, {})) for name in models)),
        (
            "Datasets",
            "; ".join(_dataset(name, study.get("datasets", {}).get(name, {})) for name in results.datasets),
        ),
        ("Base", results.label(results.base_state) if results.base_state else ""),
        ("Seeds", ", ".join(map(str, _seeds(content)))),
        ("Training", _training(study["train"]) + varied if study.get("datasets") else ""),
        (
            "Variants",
            "; ".join(
                _variant(name, about.variants.get(name, {}) | about.implied.get(name, {}) if about else {})
                for name in variants
            ),
        ),
        ("Probes", _probes(content, study.get("probes", {}))),
        ("Server", shlex.join(study.get("probing", {}).get("server") or ())),
        (
            "Selection",
            "; ".join(f"{key} = {joined(*_values(value))}" for key, value in (content.where or {}).items()),
        ),
        ("Runs left out by choice (state:seed)", "; ".join(results.dropped)),
        ("Test", _test(content) if content.effects else ""),
        ("Regression", _regression(content) if content.share_effects else ""),
        (
            "Software",
            ", ".join(f"{name} {version}" for name, version in about.versions.items()) if about else "",
        ),
    ]
    return [(label, text) for label, text in rows if text]


def source(content: Content) -> str:
    if about := content.results.about:
        return f"Measured by statevec in the study “{about.name}” of {about.created.partition('T')[0]}"
    if content.results.published:
        return f"Published by {PAPER}, and tested again here"
    return f"Read from the table “{content.results.name}”"


def _models(content: Content) -> list[str]:
    return list(content.results.models_as_seeds or dict.fromkeys(each.model for each in content.settings))


def _seeds(content: Content) -> list[int]:
    """The seeds of the runs that are shown, of which there are none where models stand in for them."""
    if content.results.models_as_seeds:
        return []
    used = {seed for layout in {panel.grid for panel in content.panels} for _, seed, _ in layout.entries}
    return [
        seed
        for seed in content.results.scores["seed"].drop_nulls().unique(maintain_order=True)
        if seed in used
    ]


def extent(content: Content) -> str:
    """As `2 models, 6 datasets, 30 states, 5 seeds and 9 probes`."""
    amounts = {
        "model": len(_models(content)),
        "variant": len({setting.variant for setting in content.settings}),
        "dataset": len(content.results.datasets),
        "state": len({state for panel in content.panels for state in panel.grid.runs}),
        "seed": len(_seeds(content)),
        "probe": len({measure.probe for measure in content.measures if not content.is_own(measure)}),
    }
    return listed([count(amount, noun) for noun, amount in amounts.items() if amount > (noun == "variant")])


def _values(value: object) -> Iterable[str]:
    return map(str, value if isinstance(value, list | tuple | set) else [value])


def _with_details(name: str, *details: str) -> str:
    return f"{name} ({joined(*details)})" if any(details) else name


def _model(name: str, model: Mapping[str, Any]) -> str:
    return _with_details(
        name,
        model.get("path", "") * (model.get("path") != name),
        f"revision {model['revision'][:12]}" if model.get("revision") else "",
        "random weights" * (model.get("init") == "random"),
    )


def _dataset(name: str, dataset: Mapping[str, Any]) -> str:
    return _with_details(
        name,
        dataset.get("builtin") or dataset.get("hub") or "",
        f"{dataset['examples']} examples" if dataset.get("examples") else "",
        f"weight {dataset['weight']:g}" if dataset.get("weight", 1) != 1 else "",
        "shuffled labels" * bool(dataset.get("shuffle_labels")),
    )


def _training(train: Mapping[str, Any]) -> str:
    kept = {"train_loss": "lowest training loss kept", "dev_loss": "lowest dev loss kept"}
    most = train["examples"]
    drawn = "all examples" if most == "all" else f"up to {most:,} examples of each dataset"
    if command := train.get("command"):
        passed = (f"{name} {train[name]}" for name in placeholders(command) if name in train)
        return joined(drawn, f"by the command {shlex.join(command)}", *passed)
    return joined(
        drawn,
        count(train["steps"], "step") if train.get("steps") else count(train["epochs"], "epoch"),
        f"batches of {train['batch_size']}",
        f"learning rate {train['learning_rate']:g}",
        _BATCHES[train.get("batches", "by_dataset")],
        f"at most {train['max_tokens']:,} tokens" if train.get("max_tokens") else "whole examples",
        f"LoRA of rank {train['lora']['rank']}" if train.get("lora") else "",
        "frozen encoder" * bool(train.get("freeze_encoder")),
        train["precision"],
        kept.get(train["select"], "last model kept"),
    )


def _variant(name: str, overrides: Mapping[str, Any]) -> str:
    return _with_details(
        name, *(f"{key} = {value}" for key, value in overrides.items() if f"{key}=" not in name)
    )


def _probes(content: Content, probes: Mapping[str, Mapping[str, Any]]) -> str:
    """Probes that were read in the same way are listed together."""
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(m.probe for m in content.measures if not content.is_own(m)):
        own, probe = [m for m in content.measures if m.probe == name], probes.get(name, {})
        sizes = [
            f"{size} {split}" for split, size in probe.get("sizes", {}).items() if size not in (None, "all")
        ]
        most = probe.get("max_new_tokens")
        details = joined(
            *dict.fromkeys(metric_name(m.metric) for m in own if m.metric != UNNAMED),
            *dict.fromkeys(
                "last layer" * bool(probe) if m.layer == "last" else f"layer {m.layer}" for m in own
            ),
            f"{probe['pooling']} pooling" if probe.get("pooling") else "",
            f"at most {listed(sizes)} examples" if sizes else "",
            *_prompting(probe),
            f"at most {most:,} new tokens" if most and (name, CUT_OFF) in content.results.extremes else "",
        )
        groups.setdefault(details, []).append(name)
    return "; ".join(_with_details(first_few(names, most=70), details) for details, names in groups.items())


def _prompting(probe: Mapping[str, Any]) -> list[str]:
    """What a benchmark's score cannot be compared without. A task's file is named without its folder."""
    task, limit, shots = (probe.get(key) for key in ("harness", "limit", "shots"))
    temperature, judge = probe.get("temperature"), probe.get("judge")
    return [
        f"lm-eval's task {PurePath(task).name}" if task else "",
        f"its first {count(limit, 'document')}" if limit else "",
        "" if shots is None else count(shots, "shot"),
        "in the chat template" if probe.get("chat_template") else "",
        {True: "thinking on", False: "thinking off", None: ""}[probe.get("enable_thinking")],
        f"{count(probe['samples'], 'sample')} at temperature {temperature:g}" if temperature else "",
        f"judged by {judge['model']} for {judge['rubric'] or 'a rubric of its own'}" if judge else "",
    ]


def _regression(content: Content) -> str:
    rows = content.share_effects
    items = ", and the noise of test items" if any(row["items"] for row in rows) else ", on these test sets"
    return (
        f"Least squares on each dataset's amount, over {max(row['references'] for row in rows):,} mixtures. "
        f"The 95% intervals count the mixtures' scatter about the fit{items}. Stars follow q, which is p "
        "corrected for the number of these tests."
    )


def _test(content: Content) -> str:
    if content.method == "paper":
        return (
            "That of Sahak, Zhu and Rudzicz: runs are taken as independent and test items as fixed, and "
            "stars follow p, with no correction for the number of tests."
        )
    with_items = {row["items"] > 0 for row in content.effects}
    noise = "seeds only, so they hold for these test sets"
    if True in with_items:
        noise = "seeds and of test items" + " (where those are stored)" * (False in with_items)
    correction = "Holm" if content.correction == "holm" else "Benjamini and Hochberg"
    shared = ", with a variance that is partly shared between states and probes" * (
        content.method == "default"
    )
    aim = content.results.aim
    apart = f" The aim's probes ({first_few(aim.probes)}) are corrected apart from the others." if aim else ""
    models = " Each model stands in for a seed." * (content.results.replicates == "model")
    return (
        f"Contrasts are formed within each seed and tested across seeds{shared}.{models} The 95% intervals "
        f"count the noise of {noise}. Stars follow q, which is p corrected for the number of tests by "
        f"{correction}'s rule, over all effects or over all interactions.{apart}"
    )
