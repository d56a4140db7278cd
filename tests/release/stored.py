"""The studies that the release ran, and the results that it stored for them."""

import shutil
import tarfile
from pathlib import Path

HERE = Path(__file__).parent
PROJECT, ARCHIVE, EXPECTED = HERE / "project", HERE / "results.tar.xz", HERE / "expected"
STUDIES = ("encoder", "decoder", "tasks", "own")

NEW_PROBE = {
    "probes.New": {"path": "cat.csv", "function": "length.py:score", "metrics": {"length": {"unit": "norm"}}}
}
"""Overrides that add a probe to the study `encoder`. The archive has no score of it."""


def unpack(folder):
    """Copy the studies into a new folder, with each one's results in `results/NAME`."""
    shutil.copytree(PROJECT, folder)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder
