"""Results with known effects, as state tables and as results folders."""

import csv
import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain, combinations
from zlib import crc32

import numpy as np

from benchmarks.search import EXAMPLES, LIMIT, SimulatedStudy
from statevec.common.metrics import CUT_OFF, Score, score_items
from statevec.results.store.folder import (
    Failure,
    PlannedRun,
    PlannedScore,
    StoredPlan,
    save_failure,
    save_plan,
)
from statevec.results.store.location import Location
from statevec.results.store.results import About, DatasetSize
from statevec.results.store.scores import save_scores
from statevec.study.states import parse_state
from statevec.study.study import Study

ODD_NAMES = [
    "<script>",
    "=SUM(A1)",
    "a_b & 50%",
    "x|y",
    "../x",
    "</script><img src=x>",
    r"$\frac$",
    "{{7*7}}",
]
SEEDS = (1, 2, 3)
# Added to the runs of a state that has an odd number of datasets. Its mean is 0, and its spread 0.1.
WOBBLE = dict(zip(SEEDS, (-0.1, 0.0, 0.1), strict=True))


def pairs_design(datasets):
    return [state for size in (0, 1, 2) for state in combinations(datasets, size)]


def write_table(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def planted(path, seeds=SEEDS, names=("cola", "rte"), probes=("Depth", "Tense", "wiki loss"), model="bert"):
    """The first dataset adds 5 to the first probe and 0.25 to the loss; the pair takes 3 from the second."""
    rows = []
    for state in pairs_design(names):
        for seed in seeds:
            wobble = WOBBLE[seed] * (len(state) == 1) * (1 + (names[0] in state))
            first, both = names[0] in state, state == tuple(names[:2])
            scores = [60 + 5 * first + wobble, 80 - 3 * both + wobble, 3 + 0.25 * first + wobble / 10]
            labels = {"model": model, "datasets": "+".join(state) or "none", "seed": seed}
            rows.append(labels | dict(zip(probes, scores, strict=False)))
    return write_table(path, rows)


def noisy(path, datasets, probes, models=("bert",), effect=2.0, seed=0):
    """Random additive effects of about `effect` points under noise of 0.4."""
    random = np.random.default_rng(seed)
    rows = []
    for model in models:
        pulls = dict(zip(datasets, random.laplace(0, effect / 2, (len(datasets), len(probes))), strict=True))
        for state in pairs_design(datasets):
            for run in range(5):
                scores = (
                    70 + sum(pulls[name] for name in state) + random.normal(0, 0.4, len(probes)) * bool(state)
                )
                labels = {"model": model, "datasets": "+".join(state) or "none", "seed": run}
                rows.append(labels | dict(zip(probes, scores.round(2), strict=True)))
    return write_table(path, rows)


def folder(
    path, score, *, datasets=("leyzer",), variants=None, steps=("final",), failed=(), notes=(), name="nlu"
):
    """`score(variant, state, seed, step)` gives each probe's scores; the states in `failed` have none."""
    location, runs = Location.at(path), []
    variants = variants or {"default": {}}
    by_key = {}
    for variant in variants:
        for state in pairs_design(datasets):
            label = "+".join(state) or "none"
            for seed in SEEDS if state else [None]:
                run = f"{crc32(repr((variant, label, seed) if state else label).encode()):08x}"
                planned = []
                for step in steps if state else ["final"]:
                    for probe, scores in score(variant, state, seed, step).items():
                        key = f"{run}{crc32(f'{step} {probe}'.encode()):08x}"
                        planned.append(PlannedScore(step=step, probe=probe, key=key))
                        by_key[key] = None if label in failed else scores
                labels = {"model": "bert", "variant": variant, "datasets": label, "seed": seed}
                runs.append(PlannedRun(**labels, key=run, checkpoints={}, scores=planned))
    sources = {dataset: {"path": "data.csv"} for dataset in datasets}
    study = Study(models=["bert"], datasets=sources, train={"examples": 500, "epochs": 10}).model_dump(
        mode="json"
    )
    about = About(
        name,
        "2026-01-02T03:04:05",
        tuple(datasets),
        (),
        (),
        {},
        {},
        variants,
        tuple(notes),
        study,
        {"torch": "2.11"},
    )
    save_plan(location, StoredPlan(about=about, runs=runs, token_notes={}))
    for key, scores in by_key.items():
        if scores:
            save_scores(location, key, scores, {})
    for run in runs:
        if run.datasets in failed:
            save_failure(location, run.key, Failure("the loss became <nan>"))
    return path


def trajectory(variant, state, seed, step):
    """Trees fade by 2 points an epoch with 500 examples and by 1 with 100, while the task is learnt."""
    epoch = {"final": 10, "epoch:1": 1, "epoch:5": 5}[step] * bool(state)
    work, wobble = epoch * (1 if variant.endswith("100") else 2), WOBBLE.get(seed, 0)
    trees = [Score("uuas", 40 + wobble, "0"), Score("uuas", 66 - work + wobble, "4")]
    own = {f"dev:{name}": [Score("frame_accuracy", 4 * work + wobble)] for name in state}
    return {"Tree": trees, "Tags": [Score("f1", 90 + wobble)], **own}


SIZES = {f"train.examples={size}": {"train.examples": size} for size in (500, 100)}


def odd(path):
    """Every odd name is a dataset and a probe, and two are models."""
    return noisy(path, ODD_NAMES, ODD_NAMES, models=ODD_NAMES[:2], effect=8)


def with_decodability(variant, state, seed, step):
    """Training takes 10 points from both probes, and a stronger probe wins those of `Hidden` back."""
    drop, wobble = 10 * bool(state), WOBBLE.get(seed, 0)

    def probe(strongest_drop):
        scores = {
            "accuracy": 90 - drop + wobble,
            "small_sample_accuracy": 80 - drop + wobble,
            "strongest_accuracy": 92 - strongest_drop + wobble,
            "compression": 3 - drop / 10,
            "presence_p": 0.001,
        }
        return [Score(metric, value) for metric, value in scores.items()]

    return {"Hidden": probe(0), "Erased": probe(drop)}


def stored(path, measured, datasets, study, examples=2000, **about):
    """A results folder of `measured`: by state and seed, each probe's scores. `study` has resolved keys."""
    location, runs, by_key = Location.at(path), [], {}
    for (state, seed), probes in measured.items():
        planned = []
        for probe, scores in probes.items():
            planned.append(PlannedScore(step="final", probe=probe, key=f"{len(by_key):032x}"))
            by_key[planned[-1].key] = scores
        labels = {"model": "llama", "variant": "default", "datasets": state, "seed": seed}
        runs.append(PlannedRun(**labels, key=f"{len(runs):032x}", checkpoints={}, scores=planned))
    defaults = Study(
        models=["llama"], datasets={name.split("/")[0]: {"path": "data.csv"} for name in datasets}
    )
    resolved = defaults.model_dump(mode="json") | study
    sizes = {"default": dict.fromkeys(datasets, DatasetSize(examples, examples))}
    plain = About("chat", "2026-01-02", datasets, (), (), {}, {}, {"default": {}}, (), resolved, {}, sizes)
    save_plan(location, StoredPlan(about=replace(plain, **about), runs=runs, token_notes={}))
    for key, scores in by_key.items():
        save_scores(location, key, scores, {})
    return path


def simulated(path, truth, *, base=(), aim=None, seeds=SEEDS, noise=0.3, probes=None, examples=2000):
    """A results folder around `truth`, each state's true scores by probe. `Text` is a loss."""
    random = np.random.default_rng(0)

    def measure(probe, score, seed):
        metric, scale = ("loss", 0.05) if probe == "Text" else ("accuracy", 1)
        return [Score(metric, score + random.normal(0, noise * scale) * bool(seed))]

    measured = {
        (state, seed): {probe: measure(probe, score, seed) for probe, score in scores.items()}
        for state, scores in truth.items()
        for seed in (seeds if state != "none" else [None])
    }
    names = tuple(dict.fromkeys(name for state in truth for name in sorted(parse_state(state).datasets)))
    return stored(path, measured, names, {"aim": aim, "probes": probes or {}}, examples, base=base)


AIM = {"improve": ["Sums"], "protect": {"Piqa": 1}}
MEANINGS = {"Sums": {"meaning": "arithmetic"}, "Piqa": {"meaning": "common sense"}}


def added_to_chat(path, pulls, largest=2, **options):
    """Each dataset moves Sums, Piqa and Text by its `pulls`, and the effects add up."""
    truth = {"none": {"Sums": 20, "Piqa": 70, "Text": 3}}
    for state in (state for size in range(largest + 1) for state in combinations(pulls, size)):
        scores = np.array([30, 70, 2.5]) + sum(np.array(pulls[name]) for name in state)
        truth["+".join(["chat", *state])] = dict(zip(("Sums", "Piqa", "Text"), scores, strict=True))
    return simulated(path, truth, **{"base": ("chat",), "aim": AIM, "probes": MEANINGS} | options)


def amounts_of_math(path, **options):
    """Sums gains 8 points, nearly all by 25% of math; Piqa loses 3, most of it after 50%."""
    truth = {"none": {"Sums": 20, "Piqa": 70}, "chat": {"Sums": 30, "Piqa": 70}}
    for share in (0.1, 0.25, 0.5, 1):
        state = "chat+math" + f"@{share:.0%}" * (share < 1)
        truth[state] = {"Sums": 30 + 8 * (1 - np.exp(-14 * share)), "Piqa": 70 - 3 * share**3}
    defaults = {"base": ("chat",), "aim": AIM, "probes": MEANINGS, "noise": 0.15}
    return simulated(path, truth, **defaults | options)


def replay_of_chat(path, **options):
    """Math, trained after chat, takes 8 points from Piqa, and replaying chat beside it wins them back."""
    truth = {"none": {"Sums": 20, "Piqa": 70}, "chat": {"Sums": 20, "Piqa": 78}}
    for share in (0, 0.01, 0.1, 0.5):
        state = "chat then math" + f"+chat@{share:.0%}" * (share > 0)
        truth[state] = {"Sums": 30 - 2 * share, "Piqa": 78 - 8 * np.exp(-30 * share)}
    return simulated(path, truth, **{"probes": MEANINGS} | options)


def in_both_orders(path, **options):
    """Math helps Sums by 8 points if it comes last, by 5 mixed, and by 2 if chat follows it."""
    sums = {"none": 20, "chat": 20, "math": 27, "chat+math": 25, "chat then math": 28, "math then chat": 22}
    truth = {state: {"Sums": score, "Piqa": 70 + 4 * ("chat" in state)} for state, score in sums.items()}
    return simulated(path, truth, **{"aim": AIM, "probes": MEANINGS} | options)


def searched(path, wildchat=0):
    """A finished search. Maths raises Sums by up to 20 points and wildchat by so many; code lowers Piqa."""

    def truth(shares):
        return 20 * min(shares[1] / 0.4, 1) + wildchat * min(shares[3] / 0.1, 1), -30 * shares[2]

    study = SimulatedStudy(truth, seed=1)
    names = dict(zip(study.datasets, ("chat", "maths", "code", "wildchat"), strict=True))

    def named(state):
        return re.sub("[a-z]+", lambda letter: names[letter[0]], state)

    study.search()
    measured = defaultdict(dict)
    for _, _, state, seed, _, probe, _, _, score, _ in study.rows:
        measured[named(state), seed][{"P": "Sums", "Q": "Piqa"}[probe]] = [Score("accuracy", score)]
    aim = {"improve": ["Sums"], "protect": {"Piqa": LIMIT}}
    keys = {"aim": aim, "probes": MEANINGS, "search": {"runs": study.runs}}
    rounds = (
        replace(each, runs=tuple((named(s), seed) for s, seed in each.runs)) for each in study.record.rounds
    )
    about = {
        "base": ("chat",),
        "search": replace(study.record, rounds=tuple(rounds)),
        "token_shares": {"default": {"llama": dict.fromkeys(names.values(), 1 / EXAMPLES)}},
    }
    return stored(path, measured, tuple(names.values()), keys, EXAMPLES, **about)


def with_answers_cut_off(path):
    """Code gains 4 points on Sums. Maths loses 5, but 40% of its answers were cut off."""
    truth = {"chat": (30, 0), "chat+code": (34, 0), "chat+maths": (25, 40)}
    random = np.random.default_rng(0)
    measured = {
        (state, seed): {
            "Sums": [Score("accuracy", random.normal(sums, 0.3)), Score(CUT_OFF, cut_off)],
            "Piqa": [Score("accuracy", random.normal(70, 0.2))],
        }
        for state, (sums, cut_off) in truth.items()
        for seed in SEEDS
    }
    return stored(path, measured, ("chat", "code", "maths"), {"aim": AIM, "probes": MEANINGS}, base=("chat",))


def sliced(path):
    """Three slices of `mix` on top of chat. On the slices of Exam, flan helps law, and one harms anatomy."""
    subjects = ("anatomy", "law", "high_school_mathematics")
    pulls = {"mix/flan": (0, 15, 0), "mix/wildchat": (-15, 0, 0), "mix/personahub_math": (0, 0, 12)}
    ids = {subject: tuple(f"{subject} {number}" for number in range(400)) for subject in subjects}
    random = np.random.default_rng(0)
    difficulty = random.uniform(0, 100, (len(subjects), 400))
    measured = {}
    for added in [(), *combinations(pulls, 1)]:
        skill = sum((np.array(pulls[name]) for name in added), np.full(len(subjects), 50))
        for seed in SEEDS:
            right = skill[:, None] + random.normal(0, 2, difficulty.shape) > difficulty
            exam = score_items("accuracy", [*chain(*ids.values())], right.ravel())
            measured["+".join(["chat", *added]), seed] = {"Exam": [exam]}
    aim = {"improve": ["Exam/law"], "protect": {"Exam/anatomy": 3}}
    return stored(path, measured, ("chat", *pulls), {"aim": aim}, base=("chat",), probe_slices={"Exam": ids})
