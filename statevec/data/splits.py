"""Fixed, stratified draws. They depend on the examples alone: not on a seed, nor on the order of rows."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice

from statevec.corpus import Example
from statevec.data.content import class_of, identity
from statevec.errors import InputError

Splits = Mapping[str, Sequence[Example]]

UNSPLIT = ""
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("dev", "development", "valid", "validation", "val", "va", "eval"), "dev"),
    **dict.fromkeys(("test", "testing", "te"), "test"),
}
HELD_OUT_SHARE = 0.1
# Every run scores its dev split, so a tenth of a large dataset would cost more than it tells.
MOST_DEV_EXAMPLES = 2_000


def for_training(splits: Splits) -> dict[str, Sequence[Example]]:
    """With `train` and `dev`."""
    whole = _with_train(splits)
    if "dev" not in whole:
        whole["train"], whole["dev"] = _hold_out(whole["train"], 1, MOST_DEV_EXAMPLES)
    return whole


def for_fitting(splits: Splits) -> dict[str, Sequence[Example]]:
    """With `train`, `dev` and `test`. Without a test split, as in GLUE, the dev split serves as one."""
    whole = _with_train(splits)
    if "test" not in whole and "dev" in whole:
        whole["test"] = whole.pop("dev")
    # The test split comes first in the draw, as a dataset's dev split does: one file can then be both.
    if missing := [name for name in ("test", "dev") if name not in whole]:
        whole["train"], *held_out = _hold_out(whole["train"], len(missing))
        whole.update(zip(missing, held_out, strict=True))
    return {name: whole[name] for name in ("train", "dev", "test")}


def for_testing(splits: Splits) -> dict[str, Sequence[Example]]:
    """Only `test`: the split that is least likely to have been trained on."""
    return {"test": next(splits[name] for name in ("test", "dev", UNSPLIT, "train") if name in splits)}


def at_most(examples: Sequence[Example], size: int) -> Sequence[Example]:
    """A smaller draw is a subset of a larger one."""
    if len(examples) <= size:
        return examples
    return [examples[row] for row in sorted(islice(chain.from_iterable(_draw(examples)), size))]


def _with_train(splits: Splits) -> dict[str, Sequence[Example]]:
    whole = {name or "train": examples for name, examples in splits.items()}
    if "train" not in whole:
        raise InputError(
            f"its rows are all in {' and '.join(whole)}, and none in train; add a train split, "
            "or remove the splits to have them drawn"
        )
    return whole


def _hold_out(examples: Sequence[Example], parts: int, most: int | None = None) -> list[list[Example]]:
    """What remains, and then each part held out."""
    groups = _draw(examples)
    if len(groups) <= parts:
        raise InputError(
            f"it has {len(groups)} different text(s) to train on, too few to hold some out; add rows"
        )
    size = min(max(1, round(HELD_OUT_SHARE * len(groups))), most or len(groups))
    cuts = [groups[parts * size :], *(groups[part * size : (part + 1) * size] for part in range(parts))]
    return [[examples[row] for row in sorted(chain.from_iterable(cut))] for cut in cuts]


def _draw(examples: Sequence[Example]) -> list[list[int]]:
    """The rows, with copies of one text together, in an order whose every start has the classes' shares."""
    copies: dict[bytes, list[int]] = defaultdict(list)
    for row, example in enumerate(examples):
        copies[hashlib.sha256(identity(example).encode()).digest()].append(row)
    strata: dict[str, list[bytes]] = defaultdict(list)
    for lot in sorted(copies):
        strata[min(class_of(examples[row]) or "" for row in copies[lot])].append(lot)
    spread = (((rank + 0.5) / len(lots), lot) for lots in strata.values() for rank, lot in enumerate(lots))
    return [copies[lot] for _, lot in sorted(spread)]
