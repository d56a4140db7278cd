"""The scores that Sahak, Zhu and Rudzicz published, as a state table."""

from pathlib import Path

from statevec.data.download import Repository, in_data_folder
from statevec.errors import InputError

FIRST_PAPER = Repository(
    "esmatsahak/EMNLP-2023_A-State-Vector-Framework-for-Dataset-Effects_Repository",
    "134a5f5a0deb33f298d929951d937460f8f7a119",
)


def published_states(data_dir: Path | None) -> Path:
    if found := in_data_folder(data_dir, "published/states.csv"):
        return found
    raise InputError("the published scores need a data folder with published/states.csv; set --data-dir")
