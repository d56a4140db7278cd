"""statevec against the published recipe and the best usual practice, on the CPU and on the real data.

    python -m benchmarks.speed [encoding] [fitting] [training] [probe] [profile] [--full] [--sentences N]

Each contestant runs in turn, in a process of its own, with every core. Encoding is also timed as a sweep does
it, with a process for each core. It needs statevec[bench].
"""

import argparse
import json
import math
import multiprocessing
import os
import resource
import subprocess
import sys
import time
import timeit
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch
import yaml
from threadpoolctl import threadpool_limits

from benchmarks import baselines
from benchmarks.baselines import Batch, Split
from benchmarks.workload import BERT, Workload, read_workload
from statevec.model.configuration import load_config, load_tokenizer
from statevec.model.encode import encode_sentences
from statevec.model.kernels import product
from statevec.model.loading import load_network
from statevec.model.tokens import tokenise
from statevec.probes.fitting.logistic import fit_best
from statevec.study.models import Model
from statevec.training.draws import draw
from statevec.training.examples import Examples
from statevec.training.job import Job
from statevec.training.loop import fine_tune

CONTESTANTS = ("statevec", "published recipe", "usual practice")


@dataclass(frozen=True)
class Bench:
    workload: Workload
    model: str
    threads: int
    full: bool
    sentences: int | None
    data_dir: Path | None

    def alone(
        self, function: Callable[..., tuple[float, Any]], *arguments: object
    ) -> tuple[float, Any, float]:
        """What the function returns, and the peak memory of its process in GB."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["benchmarks.baselines", "statevec.training.loop"])
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(_with_peak, self.threads, function, *arguments).result()

    def side_by_side(self, function: Callable[..., tuple[float, Any]], calls: list[tuple]) -> list[tuple]:
        """Each call alone in a process with one thread, and all at once."""
        single = replace(self, threads=1)
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(lambda arguments: single.alone(function, *arguments), calls))

    def core_by_core(
        self, encode: Callable[..., tuple[float, np.ndarray]], model: str, texts: list[str]
    ) -> tuple[float, np.ndarray, float]:
        """As `alone`, but each core has a process and a share of the texts. The slowest sets the time."""
        shares = [part.tolist() for part in np.array_split(np.array(texts, dtype=object), self.threads)]
        seconds, features, peaks = zip(
            *self.side_by_side(encode, [(model, each) for each in shares]), strict=True
        )
        return max(seconds), np.concatenate(features), max(peaks)


def _with_peak(threads: int, function: Callable[..., tuple], *arguments: object) -> tuple:
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        result = function(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return *result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def show(title: str, rows: Sequence[tuple[float, float, str]]) -> None:
    """A time, a peak and a remark for each contestant."""
    print(f"\n{title}")
    for name, (cost, peak, remark) in zip(CONTESTANTS, rows, strict=True):
        print(f"  {name:17}{cost:9.2f}{cost / rows[0][0]:8.2f}x{peak:7.2f} GB  {remark}", flush=True)


def product_rates() -> tuple[float, dict[str, float]]:
    """The best GFLOP/s that each library reaches, at any of these shapes."""
    rates: dict[str, float] = {}
    for rows, inner, columns in [(1024, 768, 768), (1024, 3072, 768), (2048, 2048, 2048)]:
        left, right = torch.randn(rows, inner), torch.randn(inner, columns)
        for name, timer in {
            "torch": timeit.Timer(lambda a=left, b=right: a @ b),
            "statevec's kernel": timeit.Timer(lambda a=left, b=right: product(a, b)),
            "NumPy": timeit.Timer(lambda a=left, b=right: a.numpy() @ b.numpy()),
        }.items():
            rate = 2 * rows * inner * columns / min(timer.repeat(8, 1)) / 1e9
            rates[name] = max(rate, rates.get(name, 0))
    return max(rates.values()), rates


def our_encoding(model: str, texts: list[str]) -> tuple[float, np.ndarray]:
    network = load_network(Model(path=model))
    began = time.perf_counter()
    [features] = encode_sentences(
        network, tokenise(network.tokenizer, texts), [network.depth], "cls"
    ).values()
    return time.perf_counter() - began, features.numpy()


def our_fit(train: Split, dev: Split, test: Split, l2s: Sequence[float]) -> tuple[float, float]:
    *known, x, y = map(torch.tensor, (*train, *dev, *test))
    began = time.perf_counter()
    right = fit_best(*known, int(train[1].max()) + 1, l2s).predict(x) == y
    return time.perf_counter() - began, 100 * float(right.double().mean())


def our_training(job: Job) -> tuple[float, int]:
    """The second of two epochs."""
    ends: list[float] = []
    fine_tune(job, on_step_saved=lambda *_: None, on_progress=lambda *_: ends.append(time.perf_counter()))
    steps = len(ends) // 2
    return ends[-1] - ends[-1 - steps], steps


def encoding_gflop(model: Model, texts: list[str]) -> float:
    """What statevec computes of an encoder: in the last layer, only each sentence's first token."""
    config, lengths = load_config(model), tokenise(load_tokenizer(model), texts).lengths
    width, depth = config.hidden_size, config.num_hidden_layers
    linear = (lengths.sum() * (depth - 1) + len(lengths)) * (4 * width + 2 * config.intermediate_size) * width
    attention = 2 * width * ((depth - 1) * (lengths**2).sum() + config.num_attention_heads * lengths.sum())
    return 2 * float(linear + attention) / 1e9


def encoding(bench: Bench) -> None:
    _, rates, _ = bench.alone(product_rates)
    each_core = bench.side_by_side(product_rates, [()] * bench.threads)
    rates["the sum of each core's best"] = sum(rate for rate, _, _ in each_core)
    best = max(rates.values())
    print("Matrix products, GFLOP/s:", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()))
    every = sorted(
        {example.text for each in bench.workload.probes.values() for example in each.splits["train"]}
    )
    texts = [
        every[index]
        for index in np.random.default_rng(0).permutation(len(every))[: 4000 if bench.full else 1600]
    ]
    gflop = encoding_gflop(Model(path=bench.model), texts)
    for title, run in [("in one process", bench.alone), ("with a process for each core", bench.core_by_core)]:
        results = [
            run(our_encoding, bench.model, texts),
            # Padded to one length, every sentence costs the same.
            run(baselines.published_encoding, bench.model, texts[: 64 * bench.threads]),
            run(baselines.usual_encoding, bench.model, texts),
        ]
        seconds, ours, _ = results[0]
        remarks = [f"{gflop / seconds / best:.0%} of the best matrix-product rate"]
        remarks += [
            f"features differ by {np.abs(theirs - ours[: len(theirs)]).max():.0e}"
            for _, theirs, _ in results[1:]
        ]
        show(
            f"Encoding {len(texts):,} probe sentences {title}, ms a sentence",
            [
                (1e3 * took / len(rows), peak, remark)
                for (took, rows, peak), remark in zip(results, remarks, strict=True)
            ],
        )


def one_probe(bench: Bench) -> None:
    """The whole of `statevec run` on one probe of one model, against the published recipe's encoding alone.

    The recipe pads to one length, so a sample gives its time. That is taken with a process for each core
    before the run, and in one process after it, and the quicker counts.
    """
    name = "BigramShift"
    splits = bench.workload.probes[name].splits
    share = min(1, (bench.sentences or math.inf) / sum(map(len, splits.values())))
    sizes = {split: math.ceil(share * len(examples)) for split, examples in splits.items()}
    probe = bench.workload.study.probes[name].model_dump(mode="json", exclude_defaults=True)
    sample, total = [each.text for each in splits["train"][: 64 * bench.threads]], sum(sizes.values())

    before, *_ = bench.core_by_core(baselines.published_encoding, bench.model, sample)
    ours, probing, busy = _timed_run(bench, {name: probe | {"sizes": sizes}})
    after, *_ = bench.alone(baselines.published_encoding, bench.model, sample)

    each_core, one_process = (seconds * total / len(sample) for seconds in (before, after))
    print(
        f"\nOne probe, {name}, of {total:,} sentences, s\n"
        f"  statevec run     {ours:9.1f}  with the machine's cores {busy:.0f}% busy\n"
        f"    its probe      {probing:9.1f}  loading the model, encoding and fitting\n"
        f"    all else       {ours - probing:9.1f}  reading the data, starting Ray, and the report\n"
        f"  published recipe {each_core:9.1f}  encoding alone, with a process for each core\n"
        f"                   {one_process:9.1f}  the same in one process\n"
        f"  {min(each_core, one_process) / ours:.2f}x against the quicker of the two",
        flush=True,
    )


def _timed_run(bench: Bench, probes: dict[str, Any]) -> tuple[float, float, float]:
    """The seconds of `statevec run` and of its one probe, and the percentage of time that cores were busy."""
    with TemporaryDirectory() as folder:
        study = Path(folder, "study.yaml")
        resources = {"probe": {"cpus": bench.threads}}
        study.write_text(yaml.safe_dump({"models": [bench.model], "probes": probes, "resources": resources}))
        command = [sys.executable, "-m", "statevec", "run", str(study), "--out", f"{folder}/out"]
        psutil.cpu_percent()
        began = time.perf_counter()
        subprocess.run(command + (["--data-dir", str(bench.data_dir)] if bench.data_dir else []), check=True)
        seconds, busy = time.perf_counter() - began, psutil.cpu_percent()
        (manifest,) = Path(folder).glob("out/scores/*/manifest.json")
        return seconds, json.loads(manifest.read_bytes())["made"]["seconds"], busy


def profiled_encoding(model: str, texts: list[str]) -> tuple[float, Counter[str]]:
    """The seconds that encoding takes, and those of each of torch's operators."""
    network = load_network(Model(path=model))
    tokens = tokenise(network.tokenizer, texts)
    with torch.profiler.profile() as profiler:
        began = time.perf_counter()
        encode_sentences(network, tokens, [network.depth], "cls")
        seconds = time.perf_counter() - began
    return seconds, Counter({each.key: each.self_cpu_time_total / 1e6 for each in profiler.key_averages()})


def profile(bench: Bench) -> None:
    texts = [each.text for probe in bench.workload.probes.values() for each in probe.splits["train"][::200]]
    seconds, operators, _ = replace(bench, threads=1).alone(profiled_encoding, bench.model, texts)
    print("\nWhere encoding's time goes, on one core")
    for name, own in operators.most_common(6):
        print(f"  {name:52}{own / seconds:6.1%}")


def fitting(bench: Bench) -> None:
    """Nearly all of the time goes on making the features, so by default two probes stand for the nine."""
    names, step = (list(bench.workload.probes), 1) if bench.full else (["BigramShift", "TopConst"], 2)
    totals = np.zeros(len(CONTESTANTS))
    for name in names:
        splits = [bench.workload.probes[name].splits[split][::step] for split in ("train", "dev", "test")]
        examples, cuts = [each for split in splits for each in split], np.cumsum([len(s) for s in splits])[:2]
        _, features, encoding_peak = bench.core_by_core(
            our_encoding, bench.model, [each.text for each in examples]
        )
        classes, labels = np.unique([each.label for each in examples], return_inverse=True)
        data = (
            *zip(np.split(features, cuts), np.split(labels, cuts), strict=True),
            bench.workload.study.probing.l2,
        )
        results = [bench.alone(fit, *data) for fit in (our_fit, baselines.published_fit, baselines.usual_fit)]
        totals += [seconds for seconds, _, _ in results]
        show(
            f"Fitting {name}, {len(classes)} classes and {cuts[0]:,} sentences, s "
            f"(a worker that encoded {len(examples) // bench.threads:,} peaked at {encoding_peak:.2f} GB)",
            [(seconds, peak, f"accuracy {score:.1f}") for seconds, score, peak in results],
        )
    print("\nAll these fits:", ", ".join(f"{CONTESTANTS[i]} {totals[i] / totals[0]:.1f}x" for i in (1, 2)))


def training(bench: Bench) -> None:
    """All take the same examples: as many batches of each of the six datasets."""
    model, train = Model(path=bench.model), bench.workload.train(epochs=2, select="last")
    size, count = train.batch_size, 4 if bench.full else 1
    datasets = tuple(bench.workload.run_datasets(model, size * count, held_out=False).values())
    drawn = [draw(each, 0) for each in datasets]
    batches = [
        _batch(head, examples.take(rows))
        for head, examples in enumerate(drawn)
        for rows in np.split(np.arange(size * count), count)
    ]
    # The largest, so that no baseline is timed while its memory first grows.
    warm_up = max(batches, key=lambda batch: max(map(len, batch.ids)))
    results = [
        bench.alone(our_training, Job(model, train, 0, datasets)),
        bench.alone(baselines.published_training, bench.model, [warm_up, *batches[: 2 * count]], train),
        bench.alone(baselines.usual_training, bench.model, [warm_up, *batches], train),
    ]
    lengths = np.array([list(map(len, batch.ids)) for batch in batches])
    tokens = [lengths.mean(), baselines.PADDED["max_length"], lengths.max(1).mean()]
    show(
        "Fine-tuning on the six datasets, s a step",
        [
            (seconds / steps, peak, f"{each:.0f} tokens an example")
            for (seconds, steps, peak), each in zip(results, tokens, strict=True)
        ],
    )


def _batch(head: int, examples: Examples) -> Batch:
    tokens = examples.tokens
    ids, types = (
        [row.tolist() for row in np.split(each, tokens.offsets[1:-1])] for each in (tokens.ids, tokens.types)
    )
    return Batch(head, ids, types, examples.targets["example"])


PARTS = {
    "encoding": encoding,
    "fitting": fitting,
    "training": training,
    "probe": one_probe,
    "profile": profile,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument(
        "--full", action="store_true", help="all nine probes at full size, and larger samples"
    )
    parser.add_argument("--sentences", type=int, help="the size of `probe`; by default all 12,000")
    parser.add_argument("--model", default=BERT, help="a BERT of any size")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--data-dir", type=Path)
    given = parser.parse_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"{unknown.pop()} is none of {', '.join(PARTS)}")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if "probe" in (given.parts or PARTS) and given.threads != usable:
        parser.error(f"in `probe`, statevec takes all {usable} cores; give as many --threads, or use taskset")
    print(f"{given.model}, torch {torch.__version__}, threads: {given.threads}")
    workload = read_workload(given.data_dir)
    bench = Bench(workload, given.model, given.threads, given.full, given.sentences, given.data_dir)
    for part in given.parts or PARTS:
        PARTS[part](bench)
