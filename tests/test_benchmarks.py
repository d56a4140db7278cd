"""The benchmarks, which nothing else would notice falling behind the code."""

from importlib import import_module
from pkgutil import iter_modules

import pytest

import benchmarks
from benchmarks.workload import read_workload

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", [each.name for each in iter_modules(benchmarks.__path__)])
def test_a_benchmark_finds_all_that_it_imports_of_ours(name):
    try:
        import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        assert error.name.partition(".")[0] not in ("statevec", "benchmarks", "tests")
        pytest.skip(f"needs {error.name}")


def test_the_workload_has_the_first_papers_29_states_and_nine_probes(data_dir):
    workload = read_workload(data_dir)
    assert len(set(map(tuple, workload.states))) == 29 and ["cola", "sst2"] in workload.states
    assert [sum(map(len, each.splits.values())) for each in workload.probes.values()] == [12_000] * 9
