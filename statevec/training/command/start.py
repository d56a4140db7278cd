"""The folder that a user's command is given as `{model}`. It always holds a whole model."""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModel

from statevec.model.configuration import base_of_adapter, find_file, hub_options, load_tokenizer, reading
from statevec.model.loading import load_network
from statevec.model.weight_files import save_weights, weight_files
from statevec.study.models import Model


def is_stored_whole(model: Model) -> bool:
    """Whether the model's own files hold its weights. An adapter's and a random model's do not."""
    return model.init == "pretrained" and base_of_adapter(model) is None


def own_folder(model: Model) -> Path:
    """The folder of a model that is stored whole. A hub model's is its pinned commit in the cache."""
    if Path(model.path).is_dir():
        return Path(model.path)
    load_tokenizer(model)
    find_file(model, "generation_config.json")
    weight_files(model)
    if model.trust_remote_code:
        # Building the model fetches its code.
        with reading(model, "code"), torch.device("meta"):
            config = AutoConfig.from_pretrained(model.path, **hub_options(model))
            AutoModel.from_config(config, trust_remote_code=True, code_revision=model.revision)
    config_file = find_file(model, "config.json")
    assert config_file
    return config_file.parent


def save_whole(model: Model, seed: int, folder: Path) -> Path:
    """Save the weights that a probe of this model reads: an adapter merged, or those that the seed draws."""
    network = load_network(model, seed=seed, lm_head="any")
    save_weights(network, model, folder)
    network.tokenizer.save_pretrained(folder)
    return folder
