"""Random streams that are named by a seed and a purpose, so that no draw disturbs another."""

import hashlib
import json

import numpy as np


def derive_seed(*name: int | str) -> int:
    """A seed that follows from a name alone."""
    return int.from_bytes(hashlib.sha256(json.dumps(name).encode()).digest()[:8])


def stream(*name: int | str) -> np.random.Generator:
    """A random generator that follows from a name alone."""
    return np.random.default_rng(derive_seed(*name))
