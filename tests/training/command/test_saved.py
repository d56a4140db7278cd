"""What a command is given as its model, and what is accepted of what it saves."""

import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

from statevec.common.errors import StatevecError
from statevec.common.notes import collected_notes
from statevec.model.configuration import load_tokenizer
from statevec.model.tokens import tokenise
from statevec.planning.models import pin
from statevec.study.models import Model
from statevec.sweep.command import remove_secrets
from statevec.training.command.saved import checkpoint_of
from statevec.training.command.start import own_folder, save_whole
from tests.models import TINY_BERT
from tests.studies import save_model


@pytest.fixture
def start(tmp_path):
    save_model(tmp_path / "start")
    return Model(path=str(tmp_path / "start"))


@pytest.fixture
def out(tmp_path, start):
    AutoModel.from_pretrained(start.path).save_pretrained(tmp_path / "out")
    return tmp_path / "out"


def test_a_hub_model_is_given_as_the_folder_of_its_pinned_commit():
    model = pin(Model(path=TINY_BERT)).settings
    folder = own_folder(model)
    assert folder.name == model.revision and (folder / "model.safetensors").is_file()
    assert AutoTokenizer.from_pretrained(folder).tokenize("rains") == ["rains"]


def test_a_saved_tokenizer_cuts_no_text_for_a_trainer_that_reads_its_file_directly(tmp_path, start, out):
    text = "red cat " * 7
    tokenise(load_tokenizer(start), [text], max_tokens=4)
    for folder in (checkpoint_of(out, start, start, tmp_path), save_whole(start, 0, tmp_path / "whole")):
        assert len(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids) == 16


def test_pickles_and_earlier_steps_are_not_stored_and_a_missing_tokenizer_is_the_starts(tmp_path, start, out):
    (out / "training_args.bin").write_bytes(b"a pickle")
    shutil.copytree(start.path, out / "checkpoint-5")
    folder = checkpoint_of(out, start, start, tmp_path)
    assert {file.suffix for file in folder.iterdir()} == {".json", ".safetensors"}
    assert AutoTokenizer.from_pretrained(folder).tokenize("red cat") == ["red", "cat"]


def test_a_hub_token_leaves_every_text_file_and_a_stand_in_for_one_leaves_the_vocabulary_whole(
    tmp_path, start, out
):
    secret = "a-secret-of-no-known-form"
    for name in ("args.json", "settings.py"):
        (out / name).write_text(f"token = {secret}")
    folder = checkpoint_of(out, start, start, tmp_path)
    remove_secrets(folder, ["cat"])
    remove_secrets(folder, [secret])
    assert AutoTokenizer.from_pretrained(folder).tokenize("red cat") == ["red", "cat"]
    assert {(folder / name).read_text() for name in ("args.json", "settings.py")} == {"token = [hidden]"}


def test_a_hub_token_leaves_the_folder_in_which_a_tokenizer_keeps_its_other_chat_templates(tmp_path, start):
    tokenizer = AutoTokenizer.from_pretrained(start.path)
    tokenizer.chat_template = {"default": "plain", "tool_use": "hf_" + "a" * 34}
    tokenizer.save_pretrained(tmp_path / "saved")
    remove_secrets(tmp_path / "saved", [])
    templates = AutoTokenizer.from_pretrained(tmp_path / "saved").chat_template
    assert templates == {"default": "plain", "tool_use": "[hidden]"}


def nothing(out):
    shutil.rmtree(out)


def a_pickle(out):
    (out / "model.safetensors").rename(out / "pytorch_model.bin")


def only_a_step(out):
    shutil.move(shutil.move(out, out.with_name("checkpoint-9")), out / "run" / "checkpoint-9")


def no_configuration(out):
    (out / "config.json").unlink()


def cut_short(out):
    (out / "model.safetensors").write_bytes((out / "model.safetensors").read_bytes()[:-9])


def diverged(out):
    weights = {name: each.clone() for name, each in load_file(out / "model.safetensors").items()}
    weights["pooler.dense.bias"][3] = torch.nan
    save_file(weights, out / "model.safetensors")


def without_a_layer(out):
    weights = load_file(out / "model.safetensors")
    save_file(
        {name: each.clone() for name, each in weights.items() if "layer." not in name},
        out / "model.safetensors",
    )


def another_vocabulary(out):
    words = (out.parent / "start/vocab.txt").read_text().split()
    (out / "vocab.txt").write_text("\n".join(words[:5] + words[:4:-1]))
    AutoTokenizer.from_pretrained(out).save_pretrained(out)


def another_base(out):
    (out / "model.safetensors").rename(out / "adapter_model.safetensors")
    (out / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "some/other"}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (nothing, "it saved nothing"),
        (a_pickle, "pytorch_model.bin, and pickles are never loaded"),
        (only_a_step, "only in {out}/run/checkpoint-9"),
        (no_configuration, "needs config.json"),
        (cut_short, "model.safetensors that it saved cannot be read"),
        (diverged, "pooler.dense.bias that it saved is not finite"),
        (without_a_layer, "the model {out} lacks 16 of the weights"),
        (another_vocabulary, "another vocabulary"),
        (another_base, "an adapter of some/other"),
    ],
)
def test_what_is_no_usable_model_is_refused_with_its_cause(tmp_path, start, out, spoil, message):
    spoil(out)
    with pytest.raises(StatevecError) as raised:
        checkpoint_of(out, start, start, tmp_path)
    assert message in str(raised.value)


def test_a_template_for_a_model_that_had_none_is_said_not_to_be_the_one_that_asks(tmp_path, start, out):
    AutoTokenizer.from_pretrained(start.path, chat_template="{{ messages }}").save_pretrained(out)
    with collected_notes() as notes:
        checkpoint_of(out, start, start, tmp_path)
    assert any("another chat template" in note for note in notes)


TURNS = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }} {% endfor %}"


@pytest.mark.parametrize(
    ("template", "tokens", "refusal"),
    [
        (TURNS.replace(": ", " says "), {}, "another chat template"),
        (TURNS.replace("in messages", "in messages if turn.role != 'system'"), {}, "another chat template"),
        (TURNS + "{% if tools %}Tools{% endif %}", {}, "another chat template"),
        (TURNS + "{% if not add_generation_prompt %}End{% endif %}", {}, "another chat template"),
        (TURNS, {"additional_special_tokens": ["<call>"]}, "the new tokens <call>"),
        (
            TURNS.replace("{{ turn.content }}", "{% generation %}{{ turn.content }}{% endgeneration %}"),
            {},
            "",
        ),
        (TURNS, {"pad_token": "<filler>"}, ""),
    ],
)
def test_a_tokenizer_is_refused_if_it_reads_a_prompt_otherwise(
    tmp_path, start, out, template, tokens, refusal
):
    AutoTokenizer.from_pretrained(start.path, chat_template=TURNS).save_pretrained(start.path)
    tokenizer = AutoTokenizer.from_pretrained(start.path, chat_template=template)
    tokenizer.add_special_tokens(tokens)
    tokenizer.save_pretrained(out)
    if refusal:
        with pytest.raises(StatevecError, match=refusal):
            checkpoint_of(out, start, start, tmp_path)
    else:
        assert (checkpoint_of(out, start, start, tmp_path) / "model.safetensors").is_file()


@pytest.mark.parametrize("base_lasts", [True, False])
def test_an_adapter_gives_pefts_outputs_after_the_workers_copy_of_its_start_is_gone(
    tmp_path, start, base_lasts
):
    copy = Model(path=str(shutil.copytree(start.path, tmp_path / "copy")))
    settings = peft.LoraConfig(target_modules=["query", "dense"], init_lora_weights=False)
    adapted, ids = (
        peft.get_peft_model(AutoModel.from_pretrained(copy.path), settings),
        torch.tensor([[2, 7, 9]]),
    )
    adapted.save_pretrained(tmp_path / "out")
    expected = adapted.eval()(input_ids=ids).last_hidden_state

    folder = checkpoint_of(tmp_path / "out", copy, start if base_lasts else None, tmp_path)

    shutil.rmtree(copy.path)
    assert (folder / "adapter_model.safetensors").exists() == base_lasts
    torch.testing.assert_close(AutoModel.from_pretrained(folder)(ids).last_hidden_state, expected)
    assert not torch.allclose(AutoModel.from_pretrained(start.path)(ids).last_hidden_state, expected)
