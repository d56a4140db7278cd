"""What `plan` costs on a large file of conversations, of which three seeds each draw 500.

python -m benchmarks.large_data [ROWS ...] [--format jsonl|parquet]

Each size is planned in a process of its own. The default sizes are 3,000 and 30,000.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.models import SMOLLM

_WORDS = (
    "the of and to in is that for it with as was on be at by this have from or one had not but what all "
    "were when there can use each which how their will other about many then these would make like into "
    "time number people water called first because through different between important example question "
    "answer system information following problem however function results, value. steps: Then, It\u2019s"
)
# With SmolLM2's template, two exchanges of these many words are about 400 tokens.
_TURNS = (("user", 30), ("assistant", 130), ("user", 20), ("assistant", 130))
_SHARD_ROWS = 100_000


def conversations(count: int, seed: int) -> Iterator[dict[str, object]]:
    """Random words, some of them not ASCII, since real text seldom is ASCII alone."""
    rng = random.Random(seed)
    words = rng.choices(_WORDS.split(), k=1_000_000)
    for _ in range(count):
        spans = [(role, rng.randrange(len(words) - size), size) for role, size in _TURNS]
        yield {"messages": [{"role": role, "content": " ".join(words[a : a + n])} for role, a, n in spans]}


def write(folder: Path, name: str, count: int, form: str, seed: int) -> str:
    """Returns the `path` of what was written."""
    rows = conversations(count, seed)
    if form == "jsonl":
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
        return f"{name}.jsonl"
    import pyarrow
    import pyarrow.parquet

    for shard in range(-(-count // _SHARD_ROWS)):
        batches = [list(islice(rows, 1000)) for _ in range(_SHARD_ROWS // 1000)]
        table = pyarrow.concat_tables(pyarrow.Table.from_pylist(batch) for batch in batches if batch)
        pyarrow.parquet.write_table(table, folder / f"{name}-{shard:05}.parquet")
    return f"{name}-*.parquet"


def write_study(folder: Path, count: int, form: str) -> Path:
    study = {
        "models": {"smol": SMOLLM},
        "datasets": {"chat": {"path": write(folder, "chat", count, form, 0), "examples": 500}},
        "probes": {"Other": {"path": write(folder, "other", 100, "jsonl", 1), "kind": "loss"}},
        "seeds": [1, 2, 3],
        "train": {"max_tokens": 512},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"


def plan(study: Path) -> tuple[float, float, float]:
    """The CPU seconds, the wall seconds and the peak gigabytes of `statevec plan`."""
    command = [sys.executable, "-m", "statevec", "plan", str(study), "--out", str(study.parent / "out")]
    began, process = time.monotonic(), subprocess.Popen([*command, "--no-time"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("plan failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, time.monotonic() - began, peak / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[3_000, 30_000])
    parser.add_argument("--format", choices=["jsonl", "parquet"], default="jsonl")
    options, costs = parser.parse_args(), []
    for rows in options.rows:
        with TemporaryDirectory() as scratch:
            cpu, wall, peak = plan(write_study(Path(scratch), rows, options.format))
        costs.append(cpu)
        ratio = f", {cpu / costs[0]:.2f} times the first" * (len(costs) > 1)
        print(
            f"{rows:,} rows: {cpu:.1f} s of CPU{ratio}; {wall:.1f} s in all; peak {peak:.2f} GB", flush=True
        )
