"""How the workers of one fine-tune find each other."""

import os
import uuid
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import ray
from ray.train.torch import TorchConfig
from ray.train.torch.config import _set_torch_distributed_env_vars, _setup_torch_process_group, _TorchBackend


def rendezvous(folder: str) -> TorchConfig:
    """Ray Train's settings for torch. Under a Ray on loopback, the workers meet at a file in `folder`.

    Ray Train's own way is torch's TCP store, which listens on every interface whatever address it is given,
    and asks the name server about its peers.
    """
    try:
        on_loopback = ip_address(ray.util.get_node_ip_address()).is_loopback
    except ValueError:  # A cluster's nodes may go by host names.
        on_loopback = False
    return _FileConfig(folder=folder) if on_loopback else TorchConfig()


@dataclass
class _FileConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _FileBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # A group that is started again must not find the file of the one before.
        file = Path(backend_config.folder, uuid.uuid4().hex)
        url = f"file://{file}"  # torch would not undo the quoting of `as_uri`.
        worker_group.execute(_join, backend_config.backend, url, backend_config.timeout_s)


def _join(backend: str, url: str, timeout_seconds: int) -> None:
    _set_torch_distributed_env_vars()
    rank, workers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    _setup_torch_process_group(backend, rank, workers, url, timeout_seconds)
