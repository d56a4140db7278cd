"""What bf16 may round, and what it may not."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from statevec.model.forward import autocast, logits
from statevec.model.loading import load_network
from statevec.planning.plan import make_plan
from statevec.study.file import load_study
from statevec.study.models import Model
from tests.models import DISTILGPT2
from tests.studies import make_project, source
from tests.training import runs


@torch.no_grad()
def test_the_head_scores_in_fp32_under_bf16(twins):
    network, _ = twins
    hidden = torch.randn(5, network.width, generator=torch.Generator().manual_seed(0)).bfloat16()
    with autocast(network, "bf16"):
        found = logits(network, hidden)
    assert_close(found, logits(network, hidden.float()), atol=0, rtol=0)


@pytest.mark.slow
def test_a_runs_own_loss_under_bf16_is_that_of_transformers_with_an_fp32_head(tmp_path):
    model = Model(path=DISTILGPT2)
    job = runs.job(["causal_lm"], model, precision="bf16", steps=1, learning_rate=1e-12, lora={})
    (dataset,) = job.datasets
    found = runs.run(job, tmp_path).score(dataset, "loss").items.x
    plain, tokens = load_network(model, lm_head="causal").module, dataset.data.held_out["dev"].examples.tokens
    expected = []
    with torch.no_grad():
        for ids in torch.tensor(tokens.ids).long().split(tokens.lengths.tolist()):
            with torch.autocast("cpu", torch.bfloat16):
                hidden = plain.transformer(ids[None]).last_hidden_state[0, :-1]
            loss = torch.nn.functional.cross_entropy(plain.lm_head(hidden.float()), ids[1:], reduction="sum")
            expected.append(float(loss))
    assert np.abs(found - expected).mean() < 0.1


def test_only_results_that_were_rounded_get_new_keys(tmp_path):
    project = make_project(tmp_path, seeds=[1], datasets={"a": source("a")})
    for name in ("train", "dev", "probe"):
        rows = (json.dumps({"text": f"the {name} cat {number}"}) for number in range(20))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    text = {"path": {"train": "train.jsonl", "dev": "dev.jsonl"}, "task": "causal_lm"}
    changes = {"datasets.text": text, "probes.Loss": {"path": "probe.jsonl", "kind": "loss"}}
    found = {}
    for precision in ("fp32", "bf16"):
        study = load_study(
            project.study, changes | {"train.precision": precision, "probing.precision": precision}
        )
        for row in make_plan(study).rows:
            if row.datasets == "none":
                found |= {(precision, score.probe): score.key[:8] for score in row.scores}
            else:
                found[precision, row.datasets] = row.key[:8]
    released = {
        ("fp32", "P"): "b7dabc59",
        ("fp32", "Loss"): "efeaa69e",
        ("fp32", "a"): "6be72ab2",
        ("fp32", "text"): "2754df18",
        ("fp32", "a+text"): "e102f134",
        ("bf16", "P"): "25dddacd",
        ("bf16", "Loss"): "e85a6326",
        ("bf16", "a"): "db491e86",
        ("bf16", "text"): "935403f1",
        ("bf16", "a+text"): "ff772a4e",
    }
    changed = {name for name in found if found[name] != released[name]}
    assert changed == {("bf16", "text"), ("bf16", "a+text"), ("bf16", "Loss")}
