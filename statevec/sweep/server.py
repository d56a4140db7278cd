"""`probing.server` on a worker: starting the user's server on one checkpoint, and ending it.

The server's own chat template is not used. Prompts are sent as token ids, or as text to a server that takes
no ids. Its options decide the precision. Its sampling defaults are overridden, while a checkpoint's
`repetition_penalty` is left for it to apply.
"""

import ipaddress
import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import openai
import psutil

from statevec.common.api_client import api_client
from statevec.common.errors import StatevecError
from statevec.model.configuration import load_tokenizer
from statevec.model.engine.prompts import Writer
from statevec.model.engine.served import ServerWriter
from statevec.model.tokens import end_tokens
from statevec.planning.graph import PinnedCommand
from statevec.study.command import LOOPBACK, filled
from statevec.study.models import Model
from statevec.sweep.process import Process, started_process, working_folder
from statevec.training.command.start import is_stored_whole, own_folder, save_whole

START_SECONDS = 3_600
"""How long a server may take to answer for the first time."""
_GENERATION = "generation_config.json"
_NOT_SERVED = (
    *("max_new_tokens", "max_length", "num_beams", "_from_model_config"),
    *("temperature", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
)


@contextmanager
def serving(
    command: PinnedCommand,
    model: Model,
    seed: int,
    environment: Mapping[str, str],
    log: Callable[[Mapping[str, object], str], None],
) -> Iterator[Writer]:
    """A block in which this server writes the model's text. It has ended, with all its processes, after it.

    `log` is given the values of the placeholders and the server's output, every few seconds.
    """
    with TemporaryDirectory(prefix="statevec-", ignore_cleanup_errors=True) as temporary, _port() as port:
        scratch = Path(temporary).resolve()
        values = {"model": _served_folder(model, seed, scratch), "port": port}
        arguments, folder = filled(command.arguments, values), working_folder(command.files, scratch)
        # A server may keep a request waiting for as long as all the others take.
        timeout = openai.Timeout(None, connect=60)
        client = api_client(f"http://{LOOPBACK}:{port}/v1", _api_key(arguments, environment), timeout=timeout)
        with (
            client,
            started_process(arguments, folder, environment, scratch, partial(log, values)) as process,
        ):
            name = _model_name(client, process, port)
            try:
                yield ServerWriter(client, name, load_tokenizer(model), lambda: _check_running(process, 0))
            except StatevecError:
                # If it has died, that is the cause of whatever failed.
                _check_running(process, 1.0)
                raise


def _served_folder(model: Model, seed: int, scratch: Path) -> Path:
    """The whole model, without the limit and the sampling that a server would take from its settings."""
    whole = own_folder(model) if is_stored_whole(model) else save_whole(model, seed, scratch / "whole")
    (folder := scratch / "model").mkdir()
    for file in (each for each in whole.iterdir() if each.name != _GENERATION):
        (folder / file.name).symlink_to(file.resolve())
    tokenizer, own = load_tokenizer(model), whole / _GENERATION
    source = json.loads((own if own.is_file() else whole / "config.json").read_bytes())
    settings = {name: value for name, value in source.items() if own.is_file() and name not in _NOT_SERVED}
    ends = end_tokens(tokenizer, source.get("eos_token_id"))
    # Each request sets the temperature. Without a top-k of its own, transformers takes 50.
    settings |= {"eos_token_id": ends or None, "do_sample": True, "top_k": tokenizer.embedded_tokens}
    (folder / _GENERATION).write_text(json.dumps(settings))
    return folder


@contextmanager
def _port() -> Iterator[int]:
    """A free port. Its twin for UDP is held, so that no other task takes it while the server starts."""
    while True:
        with socket.socket(type=socket.SOCK_DGRAM) as held:
            held.bind((LOOPBACK, 0))
            with socket.socket() as trial:
                try:
                    trial.bind(address := held.getsockname())
                except OSError:
                    continue
            yield address[1]
            return


def _api_key(arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """The key that the server itself was given, if any."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    given = (value for option, value in pairwise(words) if option == "--api-key")
    return next(given, environment.get("VLLM_API_KEY") or "")


def _model_name(client: openai.OpenAI, process: Process, port: int) -> str:
    """Wait until the server answers, and return its name for the model."""
    deadline, impatient = time.monotonic() + START_SECONDS, client.with_options(max_retries=0, timeout=10)
    while time.monotonic() < deadline:
        _check_running(process, 0.25)
        _check_private(port)
        try:
            names = [each.id for each in impatient.models.list().data]
        except openai.APIConnectionError:
            continue
        except openai.APIStatusError as error:
            if error.status_code >= 500:  # It is still loading.
                continue
            raise StatevecError(f"it answered {error.status_code} when asked for /v1/models") from None
        except (ValueError, AttributeError, TypeError):
            raise StatevecError("it does not list its model as OpenAI's API does") from None
        _check_private(port)
        if len(names) != 1:
            raise StatevecError(f"it lists {len(names)} models; have it serve only {{model}}")
        return names[0]
    raise StatevecError(f"it did not answer on {LOOPBACK} at {{port}} within {START_SECONDS:,} seconds")


def _check_running(process: Process, seconds: float) -> None:
    if process.has_ended(seconds):
        raise process.failure()


def _check_private(port: int) -> None:
    """Refuse a server that other machines could reach. Only Linux shows that without root."""
    with suppress(psutil.AccessDenied):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port:
                host = ipaddress.ip_address(each.laddr.ip)
                if not (getattr(host, "ipv4_mapped", None) or host).is_loopback:
                    raise StatevecError(
                        f"it listens on {host}, where other machines could use it; add --host {LOOPBACK}"
                    )
