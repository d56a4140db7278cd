from dataclasses import replace

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from statevec.model.forward import hidden_states
from statevec.model.loading import load_network
from statevec.model.tokens import Tokens
from statevec.study.models import Model
from tests.training.runs import (
    BERT,
    SMALL_GPT2,
    SMALL_LLAMA,
    corpus,
    job,
    largest_difference,
    run,
    run_dataset,
)


@pytest.fixture(scope="module", params=[SMALL_GPT2, SMALL_LLAMA], ids=["gpt2", "llama"])
def base(request, tmp_path_factory):
    network, folder = load_network(request.param, lm_head="causal"), tmp_path_factory.mktemp("base")
    network.module.save_pretrained(folder)
    network.tokenizer.save_pretrained(folder)
    return Model(path=str(folder))


def test_the_checkpoint_is_an_adapter_that_peft_opens_with_the_stored_dev_loss(base, tmp_path):
    texts = run_dataset("causal_lm", base, examples=16)
    outputs = run(job([texts, "classification"], base, lora={}, epochs=2, learning_rate=0.02), tmp_path)
    assert all("lora_" in name or name.startswith("classification") for name in outputs.weights())

    plain = peft.PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(base.path), outputs.checkpoint()
    )
    ours = load_network(Model(path=str(outputs.checkpoint())))
    tokenizer, items = ours.tokenizer, outputs.score(texts, "loss").items
    for example, nats, count in zip(corpus("causal_lm").splits["dev"][:4], items.x, items.y, strict=False):
        ids = torch.tensor(
            [[tokenizer.bos_token_id, *tokenizer.encode(example.text), tokenizer.eos_token_id]]
        )
        adapted = plain(input_ids=ids, labels=ids, output_hidden_states=True)
        assert count == ids.shape[1] - 1
        assert nats / count == pytest.approx(adapted.loss.item(), abs=1e-4)
    with plain.disable_adapter():
        assert abs(plain(input_ids=ids, labels=ids).loss - adapted.loss) > 0.01
    probed = hidden_states(ours, Tokens.of(ids.tolist()))
    torch.testing.assert_close(probed, adapted.hidden_states[-1][0], rtol=0, atol=1e-4)


def test_an_encoders_adapter_resumes_exactly_with_gradient_checkpointing(tmp_path):
    lora = {"modules": ["query", "value"], "rank": 2, "dropout": 0.1}
    whole = replace(job(["nlu"], BERT, lora=lora), resume_seconds=0)
    clean = run(whole, tmp_path / "clean")
    frugal = replace(whole, train=whole.train.model_copy(update={"gradient_checkpointing": True}))
    resumed = run(frugal, tmp_path / "resumed", clean.points[2])
    assert resumed.progress[0] == (4, 6)
    assert largest_difference(clean.weights(), resumed.weights()) == 0
    updates = [weight for name, weight in clean.weights().items() if "lora_B" in name]
    assert [(weight.shape, bool(weight.any())) for weight in updates] == [((128, 2), True)] * 4
