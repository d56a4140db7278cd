import pytest
from transformers import AutoTokenizer, ElectraConfig, ElectraModel

from statevec.planning import estimate
from statevec.running import check_study
from tests.models import TINY_BERT
from tests.studies import make_project, source

# Each text has seven words and two special tokens.
TOKENS = 9 * 200


def probing_seconds(folder, monkeypatch, probes, encoding, fitting, model=TINY_BERT):
    rates = {"mean": encoding, "last": encoding / 4}
    monkeypatch.setattr(estimate, "_encoding", lambda _run, _prepared, pooling, _device: rates[pooling])
    monkeypatch.setattr(estimate, "_fitting", lambda probe, *_: fitting[probe.name])
    project = make_project(folder, models=[model], design=[], probes=probes)
    rows = (folder / "P.csv").read_text().splitlines()[1:]
    by_three = [f"{row.partition(',')[0]},{'xyz'[n % 3]}" for n, row in enumerate(rows)]
    (folder / "three.csv").write_text("\n".join(["text,label", *by_three]))
    checked = check_study(project.study, project.out, None, ())
    return estimate.time_needed(checked.plan, checked.work, checked.prepared).probing


@pytest.mark.parametrize(
    ("probes", "passes"),
    [
        ({"P": source("P"), "Q": source("Q")}, 2),
        ({"P": source("P"), "Q": source("P", l2=[0.5])}, 1),
        ({"P": source("P", layers=[0, 1])}, 0.5),
        ({"P": source("P", layers=[1, "last"])}, 1),
        ({"P": source("P"), "Q": source("P", pooling="cls")}, 1.25),
    ],
)
def test_a_shared_pass_counts_once_and_only_to_its_deepest_layer(tmp_path, monkeypatch, probes, passes):
    assert probing_seconds(tmp_path, monkeypatch, probes, 1.0, {"P": 0, "Q": 0}) == passes * TOKENS


def test_a_slow_fit_is_not_taken_for_that_of_probes_with_fewer_classes(tmp_path, monkeypatch):
    probes = {"Three": source("three"), "P": source("P"), "Q": source("Q", layers=[1, 2])}
    seconds = probing_seconds(tmp_path, monkeypatch, probes, 0.0, {"Three": 10, "P": 1, "Q": 1})
    assert seconds == (10 + 1 + 2) * TOKENS


def test_a_model_on_the_padded_path_runs_whole_for_any_layer(tmp_path, monkeypatch):
    sizes = {"embedding_size": 8, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 4}
    ElectraModel(ElectraConfig(**sizes)).save_pretrained(tmp_path / "electra")
    AutoTokenizer.from_pretrained(TINY_BERT).save_pretrained(tmp_path / "electra")
    probes = {"P": source("P", layers=[1])}
    assert probing_seconds(tmp_path, monkeypatch, probes, 1.0, {"P": 0}, "./electra") == TOKENS
