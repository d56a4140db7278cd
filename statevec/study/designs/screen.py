"""The `screen` design: halves of many datasets, from the start of one endless sequence.

Each half is as unlike all those before it as a search can make it. So every dataset is in about half of them,
and any two are together about equally often, which lets a regression tell them apart. A half depends only on
those before it, so asking for more keeps the ones that are trained already.
"""

import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import comb

import numpy as np
from numpy.typing import NDArray

from statevec.common.errors import InputError

FIRST_SEED = 10_001
"""Where each state has a seed of its own, as a screen's halves and a search's mixtures do, the first."""
_SPARE = 4
"""The fewest halves beyond one for each dataset. Only these show the noise."""
_STARTS = 8

Signs = NDArray[np.int64]
"""For each dataset, 1 if a half has it and -1 if not."""


@lru_cache(4)
def screen_design(number: int, datasets: int, size: int) -> tuple[tuple[int, ...], ...]:
    """`number` different sets, each of `size` of the datasets, which are counted from 0."""
    least, most = datasets + _SPARE, comb(datasets, size)
    if most < least:
        raise InputError(
            f"design: {datasets} datasets have too few sets of {size} for a screen; use `singles` or `full`"
        )
    if not least <= number <= most:
        raise InputError(
            f"design: a screen of {datasets} datasets needs at least {least} runs"
            + f", and has at most {most:,}" * (number > most)
            + f"; `screen: {min(3 * datasets, most)}` is a good start"
        )
    return tuple(islice(_halves(datasets, size), number))


def _halves(datasets: int, size: int) -> Iterator[tuple[int, ...]]:
    # Python promises that `random()` gives the same numbers in every version, and all else is in whole
    # numbers, so stored runs stay in use.
    rng, seen = random.Random(0), set()
    together, held = np.zeros((datasets, datasets), dtype=np.int64), np.zeros(datasets, dtype=np.int64)

    def drawn() -> Signs:
        return np.where(np.array(sorted(range(datasets), key=lambda _: rng.random())) < size, 1, -1)

    def likeness(signs: Signs) -> int:
        return int(signs @ together @ signs + 2 * held @ signs)

    while True:
        starts = [drawn() for _ in range(_STARTS)]
        found = [*(_unlike(each, together, held) for each in starts), *starts]
        if new := [each for each in found if each.tobytes() not in seen]:
            best = min(new, key=likeness)
            seen.add(best.tobytes())
            together += np.outer(best, best)
            # A dataset is in many pairs, so its own balance needs more weight than one pair's.
            held += (1 + datasets // 4) * best
            yield tuple(np.flatnonzero(best > 0).tolist())


def _unlike(signs: Signs, together: Signs, held: Signs) -> Signs:
    """Swap one dataset for another, for as long as that lowers the likeness to the earlier halves."""
    signs = signs.copy()
    while True:
        inside, outside = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
        pull = together @ signs + held
        change = pull[outside] - pull[inside, None] + 2 * (together[0, 0] - together[np.ix_(inside, outside)])
        if change.min() >= 0:
            return signs
        leaves, joins = np.unravel_index(change.argmin(), change.shape)
        signs[inside[leaves]], signs[outside[joins]] = -1, 1
