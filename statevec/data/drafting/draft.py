"""A commented study file, from what was found in a user's files."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from statevec.common.notes import listing
from statevec.data.drafting.naming import Files
from statevec.data.drafting.search import DraftedAim, DraftedSearch, held_out_names
from statevec.data.drafting.survey import SurveyedSource, held_out_rows, own_probe
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.kinds.tasks import TASKS
from statevec.study.study import DEFAULT_SEEDS
from statevec.study.syntax import parse

SMALL_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
SMALL_DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_DECODER_TOKENS = 8192

_MOST_EXAMPLES = 10_000
_MOST_FOR_PAIRS = 5
_REMARKS = {
    "max_new_tokens": "  # room for any label; remove it for a model that reasons first",
    "skip_bad_rows": "  # some rows cannot be used; `statevec plan` names them",
    "check": "  # exact, contains, number, choice, f1, {regex: PATTERN} or {function: file.py:name}",
    "shots": "  # solved examples before each question, which show the form of an answer",
}
_SENTEVAL = {
    "Length": "length",
    "Depth": "depth",
    "TopConst": "top_const",
    "BigramShift": "bigram_shift",
    "Tense": "tense",
    "SubjNumber": "subj_number",
    "ObjNumber": "obj_number",
    "OddManOut": "odd_man_out",
    "CoordInv": "coord_inv",
}


def need_a_decoder(entries: Sequence[SurveyedSource]) -> bool:
    return any(
        (TASKS[entry.task] if entry.task else PROBE_KINDS[entry.kind or ""]).lm_head == "causal"
        for entry in entries
    )


def draft_study(
    entries: Sequence[SurveyedSource],
    base: Sequence[str],
    model: str | None,
    aim: DraftedAim | None,
    search: DraftedSearch | None,
    folder: Path,
) -> str:
    """The text of a study file. `folder` is where it will be saved."""
    datasets, decoder = [entry for entry in entries if entry.task], need_a_decoder(entries)
    blocks = [
        ["# `statevec plan` checks this study and tells its cost, and `statevec run` runs it."],
        _model(model, decoder, folder),
        _datasets(datasets, search is not None, folder),
        _search(search, base, model is None) if search else _design(datasets, base),
        () if search else _train(datasets, decoder, model is None),
        _probes(entries, search.items if search else None, decoder, folder),
        _aim(aim) if aim else (),
    ]
    return "\n".join(text for lines in blocks if (text := "".join(f"{line}\n" for line in lines)))


def _model(model: str | None, decoder: bool, folder: Path) -> Iterator[str]:
    if model is None:
        yield "# Small enough for a first run without a GPU. Effects differ between models: put yours here."
    elif Path(model).is_dir():
        yield f"models:\n  {_value(Path(model).resolve().name)}: {_value(_relative(Path(model), folder))}"
        return
    yield f"models: [{_value(model or (SMALL_DECODER if decoder else SMALL_ENCODER))}]"


def _datasets(datasets: Sequence[SurveyedSource], searched: bool, folder: Path) -> Iterator[str]:
    if datasets:
        yield "datasets:"
    for entry in datasets:
        yield from _entry(entry.name, entry.summary, entry.files, entry.keys, entry.doubts, folder)
        yield from _offer(entry)
        if searched:
            if own_probe(entry) and not entry.keys.keys() & {"held_out_examples", "tests"}:
                yield "    held_out_examples: 0  # its held-out rows are scored once, by its probe"
        elif len(entry.corpus.splits["train"]) > _MOST_EXAMPLES and "examples" not in entry.keys:
            yield f"    examples: {_MOST_EXAMPLES}  # each seed draws this many; `all` takes every one"


def _offer(entry: SurveyedSource) -> Iterator[str]:
    if entry.offered:
        yield f"    # slices: {_value(entry.offered[0])}  # {offer_in_words(entry)}"


def offer_in_words(entry: SurveyedSource) -> str:
    """What `slices` would make of an entry that has a column for it."""
    assert entry.offered
    values = entry.offered[1]
    return f"a {'dataset' if entry.task else 'score'} for each of {len(values)} values: {listing(values, 3)}"


def _search(search: DraftedSearch, base: Sequence[str], is_small: bool) -> Iterator[str]:
    if base:
        yield f"base: {_value(list(base))}  # the mix that you have, from which gains and limits are measured"
    yield f"search: {{runs: {search.runs}}}  # the most in all, with those that confirm the best mixture"
    yield "train:  # effects depend on the recipe, so make this one like your real run's"
    yield f"  tokens: {search.tokens}  # every mixture trains on this many, so only its shares differ"
    yield "  epochs: 1"
    # A short run needs smaller batches to take enough steps.
    yield f"  batch_size: {2 if search.tokens < 50_000 else 8}"
    yield "  lora: {rank: 8}"
    if is_small:
        yield "  learning_rate: 1.0e-3  # for so small a model; remove it with the model"


def _aim(aim: DraftedAim) -> Iterator[str]:
    yield "aim:"
    if len(set(aim.improve.values())) > 1:
        yield f"  improve: {_value(aim.improve)}  # gains of equal worth, in points or nats per token"
    else:
        yield f"  improve: {_value(list(aim.improve))}"
    if aim.protect:
        yield f"  protect: {_value(aim.protect)}  # the most that each may worsen, in its own unit"


def _design(datasets: Sequence[SurveyedSource], base: Sequence[str]) -> Iterator[str]:
    if not datasets:
        yield "design: []  # nothing is trained: the probes measure the model as it is"
        return
    if base:
        yield f"base: {_value(list(base))}  # the mix that you have, to which the other datasets are added"
    elif len(datasets) > 1:
        yield '# To ask "should I add this dataset?", name the mix that you have:'
        yield f"# base: {_value([entry.name for entry in datasets[:-1]])}"
    if sum(entry.slices for entry in datasets if entry.name not in base) > _MOST_FOR_PAIRS:
        yield "design: singles  # each dataset alone; `pairs` also shows which of them interfere"
    else:
        yield "design: pairs  # each dataset alone, and each two together"
    yield f"seeds: {list(DEFAULT_SEEDS)}  # fewer are quicker, and give wider intervals"


def _train(datasets: Sequence[SurveyedSource], decoder: bool, is_small: bool) -> Iterator[str]:
    if not datasets:
        return
    yield "train:"
    yield f"  epochs: {1 if decoder else 3}"
    yield f"  batch_size: {8 if decoder else 32}"
    if is_small and not decoder:
        yield "  learning_rate: 3.0e-4  # so small a model needs this; BERT-base takes 2.0e-5"


def _probes(
    entries: Sequence[SurveyedSource], most_items: int | None, decoder: bool, folder: Path
) -> Iterator[str]:
    def sized(entry: SurveyedSource, keys: Mapping[str, Any]) -> Mapping[str, Any]:
        if not most_items or PROBE_KINDS[entry.kind or ""].splits != "test":
            return keys
        return {**keys, "sizes": {"test": min(most_items, held_out_rows(entry))}}

    lines: list[str] = []
    names, own = held_out_names(entries), "what each dataset does to this one's task, on rows held out"
    for entry in entries:
        if entry.task is None:
            keys = entry.keys if "sizes" in entry.keys else sized(entry, entry.keys)
            lines += _entry(entry.name, entry.summary, entry.files, keys, entry.doubts, folder)
            lines += _offer(entry)
        elif probe := own_probe(entry):
            lines += _entry(names[entry.name], own, entry.files, sized(entry, probe), {}, folder)
    if lines or not decoder:
        yield "probes:"
    yield from lines
    if decoder:
        return
    yield "  # The nine probes of SentEval (Conneau et al. 2018), for English. Each is downloaded once."
    for name, builtin in _SENTEVAL.items():
        yield f"  {'# ' if lines else ''}{name}: {{builtin: senteval/{builtin}}}"


def _entry(
    name: str, remark: str, files: Files, keys: Mapping[str, Any], doubts: Mapping[str, str], folder: Path
) -> Iterator[str]:
    path = (
        _relative(files, folder)
        if isinstance(files, Path)
        else {s: _relative(f, folder) for s, f in files.items()}
    )
    yield f"  # {remark}"
    yield f"  {_value(name)}:"
    for key, value in {"path": path, **keys}.items():
        remark = f"  # a guess; or {doubts[key]}" if key in doubts else _REMARKS.get(key, "")
        yield f"    {key}: {_value(value)}{remark}"


def _relative(path: Path, folder: Path) -> str:
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    return str(path.absolute()) if relative.startswith(("~", "../../../")) else relative


def _value(value: Any) -> str:
    """As YAML on one line, in which any text stays that text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_value(key)}: {_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[\w./][\w./-]*( [\w./-]+)*", value) and parse(f"[{value}]", "") == [value]:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
