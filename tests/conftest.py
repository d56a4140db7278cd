"""Fixtures for every test, and settings that keep the tests' traffic on loopback."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.network import keep_to_loopback

keep_to_loopback()
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_OFFLINE="1",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
)
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The collector would go through all the libraries' objects again and again.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data."""
    if not os.environ.get("STATEVEC_DATA"):
        pytest.skip("needs the real data: set STATEVEC_DATA")
    return Path(os.environ["STATEVEC_DATA"])


@pytest.fixture
def little_memory(monkeypatch):
    """Every row and example but the first is kept on disk, as those of a large file are."""
    monkeypatch.setattr("statevec.common.packed.MEMORY_BYTES", 0)
