import pytest

from statevec.planning import estimate
from statevec.running import look_ahead
from tests.models import TINY_BERT
from tests.studies import make_project, source

# Each text has seven words and two special tokens.
TOKENS = 9 * 200


def probing_seconds(folder, monkeypatch, probes, encoding, fitting):
    monkeypatch.setattr(estimate, "_encoding", lambda *_: encoding)
    monkeypatch.setattr(estimate, "_fitting", lambda probe, _: fitting[probe.name])
    project = make_project(folder, models=[TINY_BERT], design=[], probes=probes)
    rows = (folder / "P.csv").read_text().splitlines()[1:]
    by_three = [f"{row.partition(',')[0]},{'xyz'[n % 3]}" for n, row in enumerate(rows)]
    (folder / "three.csv").write_text("\n".join(["text,label", *by_three]))
    outlook = look_ahead(project.study, project.out, None, ())
    return estimate.time_needed(outlook.plan, outlook.work, outlook.prepared).probing


@pytest.mark.parametrize(
    ("probes", "passes"),
    [
        ({"P": source("P"), "Q": source("Q")}, 2),
        ({"P": source("P"), "Q": source("P", l2=[0.5])}, 1),
        ({"P": source("P", layers=[0, 1])}, 0.5),
        ({"P": source("P", layers=[1, "last"])}, 1),
    ],
)
def test_a_shared_pass_counts_once_and_only_to_its_deepest_layer(tmp_path, monkeypatch, probes, passes):
    assert probing_seconds(tmp_path, monkeypatch, probes, 1.0, {"P": 0, "Q": 0}) == passes * TOKENS


def test_a_slow_fit_is_not_taken_for_that_of_probes_with_fewer_classes(tmp_path, monkeypatch):
    probes = {"Three": source("three"), "P": source("P"), "Q": source("Q", layers=[1, 2])}
    seconds = probing_seconds(tmp_path, monkeypatch, probes, 0.0, {"Three": 10, "P": 1, "Q": 1})
    assert seconds == (10 + 1 + 2) * TOKENS
