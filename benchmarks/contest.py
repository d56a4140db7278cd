"""What the benchmarks of a chat model share: their common flags, a clock, and a profile."""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import torch

R = TypeVar("R")

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Seconds:
    """A reading of the wall clock and of this process's CPU time, or the difference of two."""

    wall: float
    cpu: float

    @staticmethod
    def now() -> "Seconds":
        return Seconds(time.perf_counter(), time.process_time())

    def __sub__(self, earlier: "Seconds") -> "Seconds":
        return Seconds(self.wall - earlier.wall, self.cpu - earlier.cpu)


def timed(function: Callable[[], R]) -> tuple[Seconds, R]:
    began = Seconds.now()
    result = function()
    return Seconds.now() - began, result


def show(name: str, took: Seconds, ours: Seconds, remark: str = "") -> None:
    """A contestant's times, and how many times statevec's those are."""
    wall = f"{took.wall:7.1f} s {took.wall / ours.wall:5.2f}x"
    print(f"  {name:30}{wall}   CPU{took.cpu:7.1f} s {took.cpu / ours.cpu:5.2f}x   {remark}", flush=True)


def show_profile(function: Callable[[], object]) -> None:
    """Run the function, and print the operators of torch that take most of its time."""
    with torch.profiler.profile() as profiler:
        took, _ = timed(function)
    for each in sorted(profiler.key_averages(), key=lambda each: -each.self_cpu_time_total)[:8]:
        print(f"    {each.key:56}{each.self_cpu_time_total / 1e6 / took.wall:6.1%}", flush=True)


def new_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--data-dir", type=Path, help="by default STATEVEC_DATA")
    return parser


def begin(given: argparse.Namespace, peer: str) -> None:
    """Set the number of threads, and print what the figures are of."""
    torch.set_num_threads(given.threads)
    versions = ", ".join(f"{name} {version(name)}" for name in dict.fromkeys(("torch", "transformers", peer)))
    print(f"{given.model} in fp32, {versions}, threads: {given.threads}", flush=True)
