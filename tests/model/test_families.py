"""Multimodal decoders, and encoders that read padding, beside plain transformers on one text at a time."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from transformers import AutoModelForCausalLM

from statevec.common.corpus import Completion, Corpus
from statevec.common.errors import InputError
from statevec.model.configuration import load_tokenizer
from statevec.model.engine.generation import generate
from statevec.model.engine.prompts import Prompt
from statevec.model.forward import hidden_states, layer_states, logits
from statevec.model.loading import load_network
from statevec.model.scored_tokens import tokenise_answers
from statevec.model.tokens import Tokens
from statevec.probes.measure import measure, prepare_probe
from statevec.study.models import Model
from statevec.study.probing import Probe
from statevec.training.draws import batches, draw
from statevec.training.examples import NO_TARGET
from statevec.training.sections import sections_of
from tests.model.conftest import MULTIMODAL, READING_PADDING, auto_class
from tests.training import runs

pytestmark = pytest.mark.filterwarnings(
    "error::statevec.common.notes.AnalysisNote", "ignore::UserWarning:peft"
)

FAMILIES = [*MULTIMODAL, *READING_PADDING]
CLOSE = {"atol": 1e-4, "rtol": 0}
ROWS = [np.random.default_rng(n).integers(2, 250, length).tolist() for n, length in enumerate((7, 19, 3, 7))]


@torch.no_grad()
def assert_computes(model, plain):
    """Every layer and the logits, with the head and without it."""
    outputs = [plain(input_ids=torch.tensor([row]), output_hidden_states=True) for row in ROWS]
    expected = {n: torch.cat([each.hidden_states[n][0] for each in outputs]) for n in range(4)}
    for lm_head in (None, "any"):
        network = load_network(model, lm_head=lm_head)
        states = layer_states(network, Tokens.of(ROWS), range(4))
        assert_close(states, expected, **CLOSE)
    assert_close(logits(network, states[3]), torch.cat([each.logits[0] for each in outputs]), **CLOSE)


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_batch_gives_what_plain_transformers_gives_for_each_text_alone(build, kind):
    assert_computes(*build(kind))


@pytest.mark.slow
@pytest.mark.parametrize("kind", MULTIMODAL)
@torch.no_grad()
def test_a_probes_loss_is_that_of_plain_transformers(build, kind):
    model, plain = build(kind)
    texts = Corpus({"test": runs.corpus("causal_lm").splits["dev"]})
    [(_, [score])] = measure(model, 0, [prepare_probe("P", "loss", texts, Probe(path="x"), model)], "cpu")
    tokenizer = load_network(model).tokenizer
    rows = [torch.tensor([0, *tokenizer.encode(each.text), 0]) for each in texts.splits["test"]]
    expected = [float(functional.cross_entropy(plain(row[None]).logits[0, :-1], row[1:])) for row in rows]
    assert score.items.x / score.items.y == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MULTIMODAL)
@torch.no_grad()
def test_a_batch_of_prompts_is_continued_as_plain_transformers_continues_each_alone(build, kind):
    model, plain = build(kind)
    answers = generate(load_network(model, lm_head="causal"), [Prompt(row, 5) for row in ROWS], "fp32")
    for row, answer in zip(ROWS, answers, strict=True):
        said = plain(input_ids=torch.tensor([row + answer.ids])).logits[0, len(row) - 1 : -1]
        assert answer.ids == said.argmax(-1).tolist()


def test_a_chat_template_that_only_the_processor_has_is_used(build, tmp_path):
    folder = shutil.copytree(build("mistral3")[0].path, tmp_path / "model")
    template = (
        "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    tokenizer = load_tokenizer(Model(path=str(folder)))
    read = tokenise_answers(tokenizer, [Completion("Why?", "So.")], None, "here").tokens.ids
    assert tokenizer.decode(read, skip_special_tokens=True) == "[user]Why?[assistant]So."


def plainly_trained(plain, job, tokenizer):
    """The losses of a plain loop over the job's batches, which takes one text at a time."""
    (dataset,), train, losses = job.datasets, job.train, []
    optimiser = torch.optim.AdamW(plain.parameters(), train.learning_rate, train.betas, train.eps, 0)
    for _, batch in zip(range(train.steps), batches(job.datasets, train, job.seed), strict=False):
        examples = sections_of(batch, job, [draw(dataset, job.seed)], tokenizer)[0].examples
        rows = torch.tensor(examples.tokens.ids).long().split(examples.tokens.lengths.tolist())
        said = torch.cat([plain(input_ids=row[None]).logits[0] for row in rows])
        targets = torch.tensor(examples.targets["token"]).long()
        loss = functional.cross_entropy(said, targets, ignore_index=NO_TARGET)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses


@pytest.mark.slow
@pytest.mark.parametrize("lora", [None, {"rank": 2}], ids=["whole", "lora"])
@pytest.mark.parametrize("kind", FAMILIES)
def test_a_run_learns_what_a_plain_loop_does_and_its_checkpoint_reopens(build, tmp_path, kind, lora):
    model, before = build(kind)
    # A large epsilon keeps AdamW from magnifying the rounding of gradients that are nearly zero.
    recipe = {"batch_size": 3, "dropout": 0, "weight_decay": 0, "clip": None, "eps": 0.1, "lora": lora}
    recipe |= {"learning_rate": 0.01, "warmup": 0, "gradient_checkpointing": kind != "fnet"}
    task = "causal_lm" if kind in MULTIMODAL else "masked_lm"
    job = runs.job([runs.run_dataset(task, model, held_out_examples=2)], model, steps=3, **recipe)
    ours = runs.run(job, tmp_path / "ours")

    def opened(folder):
        if lora:
            base = auto_class(kind).from_pretrained(model.path)
            return peft.PeftModel.from_pretrained(base, folder, is_trainable=True).eval()
        return auto_class(kind).from_pretrained(folder).eval()

    start = model.path
    if lora:
        still = runs.job(job.datasets, model, steps=1, **(recipe | {"learning_rate": 1e-20}))
        start = runs.run(still, tmp_path / "start").checkpoint()
        assert not [name for name in ours.weights() if "vision" in name or "visual" in name]
    plain = opened(start)
    losses = plainly_trained(plain, job, load_network(model).tokenizer)
    assert ours.record()["losses"] == pytest.approx(losses, abs=1e-4)
    saved = opened(ours.checkpoint())
    assert_close(saved.state_dict(), plain.state_dict(), **CLOSE)
    assert_computes(Model(path=str(ours.checkpoint())), saved)
    ids = torch.tensor(ROWS[:1])
    assert (saved(input_ids=ids).logits - before(input_ids=ids).logits).abs().max() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kind", MULTIMODAL)
def test_a_multimodal_model_learns_labels_from_random_weights_of_another_depth(build, tmp_path, kind):
    model = build(kind)[0].model_copy(update={"init": "random", "config": {"num_hidden_layers": 4}})
    done = runs.run(runs.job(["classification"], model, steps=2), tmp_path)
    network = load_network(Model(path=str(done.checkpoint())), lm_head="causal")
    assert len(network.base.layers) == network.depth == 4
    with torch.no_grad():
        first, second = (load_network(model, seed=1, lm_head=head) for head in (None, "causal"))
        assert_close(hidden_states(first, Tokens.of(ROWS)), hidden_states(second, Tokens.of(ROWS)))


@pytest.mark.parametrize(
    ("kind", "auto", "settings"),
    [
        ("gemma3", None, {"target_modules": "all-linear"}),
        ("mistral3", None, {"target_modules": r".*language_model.*q_proj", "modules_to_save": ["lm_head"]}),
        ("qwen3_5", AutoModelForCausalLM, {"target_modules": "all-linear"}),
        ("llama4", AutoModelForCausalLM, {"target_modules": ["q_proj", "lm_head"]}),
    ],
)
@torch.no_grad()
def test_a_users_adapter_opens_whichever_class_it_was_trained_with(build, tmp_path, kind, auto, settings):
    base = (auto or auto_class(kind)).from_pretrained(build(kind)[0].path)
    wrapped = peft.get_peft_model(base, peft.LoraConfig(r=2, **settings)).eval()
    torch.manual_seed(0)
    for weight in (each for each in wrapped.parameters() if each.requires_grad):
        weight += 0.05 * torch.randn_like(weight)
    wrapped.save_pretrained(tmp_path, save_embedding_layers=False)
    assert_computes(Model(path=str(tmp_path)), wrapped)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["qwen3_5", "llama4"])
def test_the_text_model_that_another_trainer_saved_alone_opens(build, tmp_path, kind):
    model, plain = build(kind)
    AutoModelForCausalLM.from_pretrained(model.path).save_pretrained(tmp_path)
    load_network(model).tokenizer.save_pretrained(tmp_path)
    assert_computes(Model(path=str(tmp_path)), plain)


def test_a_model_with_text_settings_that_writes_no_text_is_refused(build, tmp_path):
    folder = shutil.copytree(build("bert")[0].path, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": "clip"}))
    with pytest.raises(InputError, match="not a plain text encoder or decoder"):
        load_network(Model(path=str(folder)))
