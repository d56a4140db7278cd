import json

import pytest

from statevec.data.load import load_dataset, load_probe
from statevec.study.probing import Probe
from statevec.study.training import Dataset
from tests.forms import as_text, save


@pytest.fixture
def write(tmp_path):
    """Save text, rows with a header, or records, and give the file's path."""

    def saved(content, name=None):
        if not isinstance(content, str) and isinstance(content[0], dict):
            content, name = "".join(json.dumps(record) + "\n" for record in content), name or "d.jsonl"
        path = tmp_path / (name or "d.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        return str(save(path, content if isinstance(content, str) else as_text(content)))

    return saved


@pytest.fixture
def dataset(write):
    def loaded(content=None, name=None, **keys):
        return load_dataset("d", Dataset(**({"path": write(content, name)} if content else {}), **keys), None)

    return loaded


@pytest.fixture
def probe(write):
    def loaded(content=None, name=None, **keys):
        return load_probe("P", Probe(**({"path": write(content, name)} if content else {}), **keys), None)

    return loaded
