"""What `statevec plan` costs for a file of conversations in twenty slices, against the same file whole.

    python -m benchmarks.slices [--rows 100000] [--model ID]

Both studies train one state once, on 10,000 rows. The figures are CPU seconds of the whole command.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.command_time import command_seconds

SLICES, DRAWN = 20, 10_000


def write_conversations(file: Path, rows: int) -> None:
    """Conversations of about 130 words, from sources whose sizes fall as those of real mixtures do."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 7))) for _ in range(20_000)]
    sources = rng.choices(range(SLICES), [1 / (rank + 2) for rank in range(SLICES)], k=rows)
    with file.open("w") as out:
        for source in sources:
            lengths = {"user": rng.randint(10, 60), "assistant": rng.randint(20, 170)}
            turns = [{"role": r, "content": " ".join(rng.choices(words, k=n))} for r, n in lengths.items()]
            out.write(json.dumps({"messages": turns, "source": f"source{source}"}) + "\n")


def plan_seconds(folder: Path, model: str, keys: dict[str, object]) -> float:
    study = {"models": [model], "datasets": {"mix": {"path": "mix.jsonl", **keys}}, "design": ["mix"]}
    study |= {"seeds": [1]}
    (folder / "study.yaml").write_text(json.dumps(study))
    return command_seconds("plan", "study.yaml", "--no-time", cwd=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_conversations(Path(name, "mix.jsonl"), options.rows)
        whole = plan_seconds(Path(name), options.model, {"ignore": "source", "examples": DRAWN})
        sliced = plan_seconds(Path(name), options.model, {"slices": "source", "examples": DRAWN // SLICES})
    print(f"{options.rows:,} rows: whole {whole:.1f} s, sliced {sliced:.1f} s, ratio {sliced / whole:.2f}")


if __name__ == "__main__":
    main()
