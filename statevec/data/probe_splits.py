"""Which rows a probe is fitted and tested on, so that none that is tested has been learnt from."""

from collections.abc import Sequence

from statevec.common.corpus import (
    SPLITS,
    Example,
    Kind,
)
from statevec.common.errors import InputError
from statevec.common.packed import places_of, subset
from statevec.data.fingerprints import fingerprints
from statevec.data.held_out import draw_rows, row_contents
from statevec.data.questions import with_shots
from statevec.data.readers.examples import Found
from statevec.data.splits import Splits, for_fitting, for_testing, for_training
from statevec.data.study_files import StudyFiles
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.probing import Probe


def probe_splits(
    name: str, probe: Probe, kind: Kind, found: Found, files: StudyFiles
) -> tuple[dict[str, Sequence[Example]], list[str]]:
    """The splits that this kind of probe takes, and a note if it could have tested on more rows."""
    for key in probe.model_dump(exclude_defaults=True, include={"hold_out", "slice", "per_slice"}):
        raise InputError(f"`{key}` is a key of datasets; set it on the dataset of this file")
    takes = PROBE_KINDS[kind].splits
    given, notes = _without_trained_rows(name, probe, takes, found, files)
    if takes == "test" and probe.shots:
        shots, test, on_shots = with_shots(name, given, probe.shots)
        return {"train": shots, "test": test}, [*notes, *on_shots]
    if takes == "test":
        return for_testing(given), notes
    if takes == "optional_train" and given.keys() <= {"dev", "test"}:
        return (dict(given) if "test" in given else for_testing(given)), notes
    if given.keys() & {"dev", "test"}:
        return for_fitting(given), notes
    if found.has_splits:
        splits = for_fitting(given)
    else:
        splits = draw_rows([row_contents([(found, probe)])]).for_fitting(*given.values())
        if len(splits) < len(SPLITS):
            raise InputError("it has too few different texts to hold some out for dev and test; add rows")
    sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in splits.items())
    way = "; to test on all of a file, write `path: {test: FILE}`" if probe.path else ""
    note = f"probe {name}: its {sum(map(len, splits.values())):,} rows are split into {sizes}{way}"
    return splits, [] if takes == "fitted" else [note]


def _without_trained_rows(
    name: str, probe: Probe, takes: str, found: Found, files: StudyFiles
) -> tuple[Splits, list[str]]:
    """A probe's splits, whose `test` has only held-out rows if a dataset trains on the same file."""
    dataset, given = files.trained_by(probe), dict(found.splits)
    if dataset is None:
        return given, []
    more = f"to hold out more, raise `hold_out` of dataset {dataset}, or name a column of splits with `split`"
    if draw := files.draw_for(probe, found):
        tested = for_testing(given)["test"]
        is_fitted = takes != "test" and not found.has_splits
        drawn = draw.for_fitting(tested) if is_fitted else draw.for_testing(tested)
        if "test" not in drawn:
            raise InputError(f"dataset {dataset} may train on all its {len(tested):,} rows; {more}")
        # A source that says which rows to test keeps its own others.
        given = {s: each for s, each in given.items() if each is not tested}
        given |= {"test": drawn["test"]} if found.has_splits else drawn
    elif given.keys() & {"dev", "test"}:
        return given, []
    elif found.columns:
        raise InputError(f"dataset {dataset} trains on its rows, and none of them is in a dev or test split")
    else:
        tested, more = for_testing(given)["test"], "give the probe a file of its own to test more"
        drawn = for_training(given)
        given = {"train": drawn["train"], "test": drawn["dev"]}
    asked, count = probe.sizes.test or ("all" if takes == "test" else 0), len(given["test"])
    note = (
        f"probe {name}: dataset {dataset} trains on the same file, so only the {count:,} of {len(tested):,} "
        f"rows that are held out are tested; {more}"
    )
    return given, [note] if asked == "all" or int(asked) > count else []


def without_copies_in_train(name: str, splits: Splits) -> tuple[dict[str, Sequence[Example]], list[str]]:
    """A fitted probe's splits, whose `train` has no text of `dev` or `test`, and a note if it had some."""
    train, held_out = splits["train"], {*fingerprints(splits["dev"]), *fingerprints(splits["test"])}
    copies = {row for row, each in enumerate(fingerprints(train)) if each in held_out}
    if len(copies) == len(train):
        raise InputError("all its train rows are in its dev or test split too; give it other rows to test")
    if not copies:
        return dict(splits), []
    note = (
        f"probe {name}: {len(copies):,} of its {len(train):,} train rows are in its dev or test split too, "
        f"so it is fitted without them ({places_of(train, copies)})"
    )
    return {**splits, "train": subset(train, (row for row in range(len(train)) if row not in copies))}, [note]
