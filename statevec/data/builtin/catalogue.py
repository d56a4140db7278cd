"""The built-in data. Each entry says where its files are, and what the study would otherwise have to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from statevec.common.corpus import SPLITS, Kind, Task
from statevec.common.errors import InputError
from statevec.common.notes import quote
from statevec.data.builtin import benchmarks, blimp, demo, leyzer
from statevec.data.builtin.download import Repository, from_github, from_hub, in_data_folder
from statevec.data.builtin.published import FIRST_PAPER
from statevec.data.readers.examples import Parts
from statevec.data.readers.files import SENTEVAL, read_sequences
from statevec.data.splits import UNSPLIT
from statevec.data.tables.read import read_table
from statevec.data.tables.table import Table
from statevec.study.sources import Layout

GLUE = Repository("nyu-mll/glue", "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c")
SENTEVAL_SOURCE = Repository("facebookresearch/SentEval", "5d6dc117d1ac30357ddaeb7347fb5684e9b87015")
EWT = Repository("UniversalDependencies/UD_English-EWT", "15d613d8447b3478787d4c278730a1e48a945efb")
SNIPS = Repository("monologg/JointBERT", "00324f60dda4a491b2913bc3065ae93966caea3f")

PAPER_SIZES = {"train": 10_000, "dev": 1_000, "test": 1_000}


@dataclass(frozen=True)
class Builtin:
    """A built-in dataset: how to open it, and the settings that a study need not give for it."""

    open: Callable[[Path | None], Parts]
    """Takes the data folder."""
    task: Task | None = None
    metrics: tuple[str, ...] = ()
    """A dataset's own scores under that task, where its benchmark names them."""
    group: str | None = None
    family: str | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    question: str = ""
    answers: Mapping[str, str] = field(default_factory=dict)
    """`question` and `answers` put the task and its labels into words, for `task: sft`."""
    kind: Kind | None = None
    """Its kind as a probe, where that does not follow from its examples."""
    meaning: str = ""
    """A few plain words on what it measures as a probe, for the report."""
    meaning_by_kind: Mapping[str, str] = field(default_factory=dict)
    """The same, for the kinds of probe that measure something else with this data."""


def _glue(name: str, folder: str, data_dir: Path | None) -> Parts:
    local = f"glue/{folder}"
    if found := in_data_folder(data_dir, local):
        columns = ("source", "label", "mark", "sentence") if name == "cola" else None
        layout = Layout(separator="\t", quoting=False, columns=columns)
        tables = {split: read_table(found / f"{split}.tsv", layout) for split in ("train", "dev")}
        return {split: _relabelled(table, "label", "Quality", "score") for split, table in tables.items()}
    files = {"train": "train", "dev": "validation"}
    tables = {
        s: read_table(from_hub(GLUE, f"{name}/{f}-00000-of-00001.parquet", local)) for s, f in files.items()
    }
    return {s: _entailment(table) if name in ("qnli", "rte") else table for s, table in tables.items()}


def _relabelled(table: Table, *names: str) -> Table:
    column = table.find(*names)
    return replace(table, header=tuple("label" if each == column else each for each in table.header))


def _entailment(table: Table) -> Table:
    """The hub's numbers as the original files' names, so that both give the same examples."""
    index, names = table.header.index(table.require("label")), {"0": "entailment", "1": "not_entailment"}
    return replace(table, rows=[[*row[:index], names[row[index]], *row[index + 1 :]] for row in table.rows])


def _senteval(file: str, data_dir: Path | None) -> Parts:
    local = f"senteval/{file}.txt"
    path = in_data_folder(data_dir, local) or from_github(SENTEVAL_SOURCE, f"data/probing/{file}.txt", local)
    return {UNSPLIT: read_table(path, SENTEVAL)}


def _senteval_of_paper(file: str, data_dir: Path | None) -> Parts:
    local = f"senteval/{file}.txt"
    # A data folder may hold the publisher's whole file under the same name.
    if (path := in_data_folder(data_dir, local)) and len(table := read_table(path, SENTEVAL)) == 12_000:
        return {UNSPLIT: table}
    path = from_github(FIRST_PAPER, f"nlp/SentEval/data/probing/{file}.txt", f"the paper's sample as {local}")
    return {UNSPLIT: read_table(path, SENTEVAL.model_copy(update={"quoting": True}))}


def _ewt(data_dir: Path | None) -> Parts:
    def find(file: str, sha256: str) -> Path:
        return in_data_folder(data_dir, f"ud/{file}") or from_github(EWT, file, f"ud/{file}", sha256)

    return {split: find(f"en_ewt-ud-{split}.conllu", sha256) for split, sha256 in _EWT_SHA256.items()}


def _snips(data_dir: Path | None) -> Parts:
    folder = in_data_folder(data_dir, "snips")
    if folder is None:
        files = [from_github(SNIPS, f"data/snips/{f}", f"snips/{f}", h) for f, h in _SNIPS_SHA256.items()]
        folder = files[0].parents[1]
    return {split: read_sequences(folder / split, "utf-8") for split in SPLITS}


_EWT_SHA256 = {
    "train": "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b",
    "dev": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "test": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
}
_SNIPS_SHA256 = {
    "train/seq.in": "04ad1e3f2121d83c6478f9a4b17d2dbdc21d06d6127f73cb7af835ed733f9855",
    "train/seq.out": "fd5f2121d8055827e5d6b3d3bac30f3d7e94e82a5d437751960cbdd9e1b4f6d3",
    "train/label": "bfd7df6cf9dd76c5da5d8b61bc85f90386197bdd3d7510c1d324c051537b962f",
    "dev/seq.in": "64e0f6d8ad8aab3a3828164d7d53731a0993d3ca1aed437ceaca6d3d568d410e",
    "dev/seq.out": "712e6d34feb8d52d208b820a5f8bae6e6ff990f08374507dfde22de389088319",
    "dev/label": "9c1dd041216f647bcfca838aaf1a48eb5781e4404256d31ff07cd38a5436c52f",
    "test/seq.in": "c1e341173fcea2951a8ca371956a6f81c76de87b9583c62eb87edd6158fa3a7c",
    "test/seq.out": "58c07c9097d5e1f78889765c2a535a160f6455b90b3142055c8051847afcca47",
    "test/label": "37a26da3ad079bb41c42c85a3a8f827eb47efec4c5917ce5d08f4b2736e4f830",
}
_YES_IS_1 = {"1": "yes", "0": "no"}
_YES_IS_ENTAILMENT = {"entailment": "yes", "not_entailment": "no"}
_PROBING_TASKS = {
    "length": ("sentence_length", "surface", "sentence length"),
    "depth": ("tree_depth", "syntactic", "nesting of phrases"),
    "top_const": ("top_constituents", "syntactic", "a sentence's main parts"),
    "bigram_shift": ("bigram_shift", "syntactic", "word order"),
    "tense": ("past_present", "semantic", "past or present"),
    "subj_number": ("subj_number", "semantic", "plural subjects"),
    "obj_number": ("obj_number", "semantic", "plural objects"),
    "odd_man_out": ("odd_man_out", "semantic", "spotting an odd word"),
    "coord_inv": ("coordination_inversion", "semantic", "clause order"),
    "word_content": ("word_content", "surface", "which words occur"),
}

CATALOGUE: dict[str, Builtin] = {
    "glue/cola": Builtin(
        partial(_glue, "cola", "CoLA"),
        "classification",
        ("matthews",),
        "single",
        "syntactic",
        question="Is this sentence grammatical?",
        meaning="grammatical or not",
        answers=_YES_IS_1,
    ),
    "glue/sst2": Builtin(
        partial(_glue, "sst2", "SST-2"),
        "classification",
        ("accuracy",),
        "single",
        "semantic",
        question="Is this review positive or negative?",
        meaning="sentiment",
        answers={"1": "positive", "0": "negative"},
    ),
    "glue/mrpc": Builtin(
        partial(_glue, "mrpc", "MRPC"),
        "classification",
        ("accuracy", "f1"),
        "similarity",
        "semantic",
        question="Do these two sentences mean the same?",
        meaning="paraphrase",
        answers=_YES_IS_1,
    ),
    "glue/stsb": Builtin(
        partial(_glue, "stsb", "STS-B"),
        "regression",
        ("pearson", "spearman"),
        "similarity",
        "semantic",
        question="How alike in meaning are these two sentences, from 0 to 5?",
        meaning="similarity of meaning",
    ),
    "glue/qnli": Builtin(
        partial(_glue, "qnli", "QNLI"),
        "classification",
        ("accuracy",),
        "inference",
        "semantic",
        question="Does the sentence answer the question before it?",
        meaning="whether a text answers a question",
        answers=_YES_IS_ENTAILMENT,
    ),
    "glue/rte": Builtin(
        partial(_glue, "rte", "RTE"),
        "classification",
        ("accuracy",),
        "inference",
        "semantic",
        question="Does the second text follow from the first?",
        meaning="whether one text follows from another",
        answers=_YES_IS_ENTAILMENT,
    ),
    **{
        f"senteval/{name}": Builtin(
            partial(_senteval, file), "classification", family=family, sizes=PAPER_SIZES, meaning=meaning
        )
        for name, (file, family, meaning) in _PROBING_TASKS.items()
    },
    **{
        f"senteval-paper/{name}": Builtin(
            partial(_senteval_of_paper, file), "classification", family=family, meaning=meaning
        )
        for name, (file, family, meaning) in _PROBING_TASKS.items()
        if name != "word_content"
    },
    "ud/en_ewt": Builtin(
        _ewt,
        family="syntactic",
        meaning="sentence structure",
        meaning_by_kind={"loss": "English web text", "edge": "the grammar of words"},
    ),
    "leyzer": Builtin(leyzer.as_published, "nlu", family="semantic", meaning="what a request asks for"),
    "leyzer/written": Builtin(leyzer.written, "nlu", family="semantic", meaning="what a request asks for"),
    "snips": Builtin(_snips, "nlu", family="semantic", meaning="what a request asks for"),
    "gsm8k": Builtin(benchmarks.gsm8k, "sft", kind="generation", meaning="maths word problems"),
    **{
        f"bbh/{name}": Builtin(
            partial(benchmarks.bbh, name), "sft", kind="generation", meaning=f"BBH's {name.replace('_', ' ')}"
        )
        for name in benchmarks.BBH_TASKS
    },
    **{
        f"blimp/{name}": Builtin(
            partial(blimp.pairs, name),
            family=blimp.family(name),
            meaning=f"grammar: {name.replace('_', ' ')}",
        )
        for name in blimp.NAMES
    },
    **{
        f"demo/{name}": Builtin(
            partial(demo.tables, name),
            "classification",
            ("accuracy",),
            family=family,
            meaning=demo.MEANINGS[name],
        )
        for name, family in demo.FAMILIES.items()
    },
}


def look_up(name: str) -> Builtin:
    """The catalogue's entry of this name."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    typed = name.casefold()
    nearest = [known for known in CATALOGUE if known.casefold().endswith(f"/{typed}")]
    nearest += get_close_matches(typed, CATALOGUE, n=1, cutoff=0.7)
    collections = ", ".join(dict.fromkeys("".join(known.partition("/")[:2]) for known in CATALOGUE))
    fix = f"did you mean {nearest[0]!r}?" if nearest else f"the names begin with {collections}"
    raise InputError(f"{quote(name)} is no built-in data; {fix}")
