"""Checking what a user's command saved, and making a checkpoint of it. No pickle is ever opened."""

import json
import math
import shutil
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from statevec.common.errors import InputError, StatevecError
from statevec.common.notes import first_few, note
from statevec.model.chat_writer import ChatWriter, Message, Options, Refused
from statevec.model.configuration import load_tokenizer
from statevec.model.loading import load_network, outline
from statevec.model.weight_files import weight_files
from statevec.study.models import Model
from statevec.training.command.start import save_whole

_ADAPTER = "adapter_config.json"
_TEMPLATES = "additional_chat_templates"
_KEPT = (".safetensors", ".json", ".txt", ".model", ".jinja", ".py", ".tiktoken", ".codes")
_PICKLED = ("pytorch_model*.bin", "adapter_model.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl", "*.distcp")


def checkpoint_of(saved: Path, start: Model, base: Model | None, scratch: Path, served: bool = False) -> Path:
    """A folder with the checkpoint that a command saved after it was given `start`.

    An adapter stays one if `start` is the study's own model, `base`. Any other start is gone when the run
    ends, so the adapter is merged into it. A model that is `served` may be too large to load, so its weights
    are only counted.
    """
    _check_files(saved)
    folder = scratch / "checkpoint"
    folder.mkdir()
    for file in (each for each in saved.iterdir() if each.suffix in _KEPT and each.is_file()):
        if file.suffix == ".safetensors":
            _check_weights(file)
            (folder / file.name).symlink_to(file)
        else:
            shutil.copyfile(file, folder / file.name)
    if (saved / _TEMPLATES).is_dir():
        shutil.copytree(saved / _TEMPLATES, folder / _TEMPLATES)
    model = start.model_copy(update={"path": str(folder)})
    if is_adapter := (folder / _ADAPTER).is_file():
        _name_base(folder, start, base or start)
    if not (folder / "tokenizer_config.json").is_file():
        load_tokenizer(start).save_pretrained(folder)
    try:
        _check_tokenizer(model, start)
        if is_adapter and not base:
            return save_whole(model, 0, scratch / "merged")
        if not served:
            load_network(model)
        elif not is_adapter:
            _check_count(model)
    except InputError as error:
        raise StatevecError(str(error).replace(str(folder), "{out}")) from None
    return folder


def _check_files(saved: Path) -> None:
    names = sorted(each.name for each in saved.glob("*"))
    if not names:
        raise StatevecError("it saved nothing; have it call save_pretrained on the folder {out}")
    weights = "adapter_model.safetensors" if _ADAPTER in names else "model*.safetensors"
    if any(saved.glob(weights)) and {"config.json", _ADAPTER} & set(names):
        return
    if pickled := next((file for pattern in _PICKLED for file in saved.glob(pattern)), None):
        raise StatevecError(
            f"it saved {pickled.name}, and pickles are never loaded; save safetensors with save_pretrained"
        )
    if deeper := min(saved.glob("*/**/*.safetensors"), default=None):
        raise StatevecError(
            f"it saved a model only in {{out}}/{deeper.parent.relative_to(saved)}; save the final one in "
            "{out} itself, as with trainer.save_model"
        )
    raise StatevecError(
        f"it saved {first_few(names, most=8)}, and a model needs config.json and model.safetensors, or "
        f"{_ADAPTER} and adapter_model.safetensors; save it with save_pretrained"
    )


def _check_weights(file: Path) -> None:
    try:
        with safe_open(file, "pt") as weights:
            for name in weights.keys():  # noqa: SIM118 (it is no mapping)
                tensor = weights.get_tensor(name)
                if tensor.is_floating_point() and not tensor.float().isfinite().all():
                    raise StatevecError(f"the weight {name} that it saved is not finite; it has diverged")
    except SafetensorError as error:
        raise StatevecError(f"the {file.name} that it saved cannot be read: {error}") from None


def _check_count(model: Model) -> None:
    found, needed = 0, outline(model, "causal").num_parameters()
    for file in weight_files(model):
        with safe_open(file, "pt") as weights:
            found += sum(math.prod(weights.get_slice(name).get_shape()) for name in weights.offset_keys())
    if found < needed:
        raise StatevecError(f"it saved {found:,} of the {needed:,} weights that its config.json describes")


def _name_base(folder: Path, start: Model, base: Model) -> None:
    """Have an adapter name its base as any machine finds it, and not by this worker's copy."""
    try:
        settings = json.loads((folder / _ADAPTER).read_bytes())
        named = settings.get("base_model_name_or_path")
    except (ValueError, AttributeError):
        raise StatevecError(f"the {_ADAPTER} that it saved is not a JSON object") from None
    if named and Path(named).resolve() != Path(start.path).resolve():
        raise StatevecError(
            f"it saved an adapter of {named}, which is not {{model}}; load the model from there"
        )
    settings |= {"base_model_name_or_path": base.path, "revision": base.revision}
    (folder / _ADAPTER).write_text(json.dumps(settings))


def _check_tokenizer(saved: Model, start: Model) -> None:
    """Probes are tokenised once for all states, so a checkpoint must read the same tokens as its start."""
    after, before = load_tokenizer(saved), load_tokenizer(start)
    vocabulary, known = after.get_vocab(), before.get_vocab()
    if not vocabulary.items() >= known.items():
        raise StatevecError("it saved another vocabulary than that of {model}; keep that model's tokenizer")
    # No text holds a padding token, which trainers often add.
    new = sorted(vocabulary.keys() - known.keys() - {after.pad_token})
    has_other_template = after.chat_template not in (None, before.chat_template)
    if new or (has_other_template and before.chat_template and not _write_alike(after, before)):
        change = f"the new tokens {first_few(new)}" if new else "another chat template"
        raise StatevecError(
            f"it saved a tokenizer with {change}, and every state is asked through that of the study's "
            "model; save that tokenizer into a copy of the model, and give the study the copy"
        )
    if has_other_template or after.eos_token != before.eos_token:
        note(
            "train.command saved a tokenizer with another chat template or end token, and every state is "
            "asked through that of the study's model; if it trained with its own, save that into the model"
        )


def _write_alike(first: Any, second: Any) -> bool:
    """Whether two templates write some conversations alike. A trainer may only have added marks to one."""
    roles = ("system", "user", "assistant", "user", "assistant")
    turns = [{"role": role, "content": f"Said the {role}."} for role in roles]
    tool = {"name": "add", "description": "Adds.", "parameters": {"type": "object", "properties": {}}}
    samples: list[tuple[list[Message], Options]] = [
        (turns[start:end], {}) for start in (0, 1) for end in range(2, len(turns) + 1)
    ]
    samples.append((turns[1:2], {"tools": [{"type": "function", "function": tool}]}))

    def written(tokenizer: Any, messages: list[Message], options: Options) -> str | None:
        try:
            return ChatWriter(tokenizer)(messages, options, prompt=messages[-1]["role"] == "user")
        except Refused:
            return None

    texts, others = ([written(each, *sample) for sample in samples] for each in (first, second))
    return texts == others and any(texts)
