"""The checks of `statevec doctor`: our ways of computing on one device, against plain ones on a CPU.

Nothing here needs Ray, data or a network.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from transformers import AutoModel

from statevec.common.notes import collected_notes
from statevec.model.fast_paths import VARIABLE_LENGTH, check_fast_paths
from statevec.model.forward import autocast, hidden_states
from statevec.model.loading import load_network
from statevec.model.network import Network
from statevec.model.tokens import Tokens
from statevec.probes.fitting.logistic import fit_path
from statevec.study.models import Model
from statevec.study.training import Lora
from statevec.sweep.sample_runs import SampleRun, sample_run, save_random_model

T = TypeVar("T")

# A sentence of one token, and some that are longer than a block of the flash kernel.
LENGTHS = (7, 23, 1, 7, 150, 12, 40, 260) * 2
FIT_ROWS = 4000
LIMITS = {
    "forward pass": 1e-4,
    "gradients": 1e-3,
    "bf16": 5e-2,
    "a probe's fit": 2e-3,
    "an encoder's run": 1e-3,
    "a decoder's run": 1e-3,
    "a small effect in bf16": 5e-2,
}
"""The largest error that passes, as a share of the norm of the CPU's result."""

_SHAPE: dict[str, Any] = {
    "vocab_size": 100,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.05,
}
_MODELS = {"bert": _SHAPE, "llama": _SHAPE | {"num_key_value_heads": 2}}


@dataclass(frozen=True)
class Finding:
    """How one check went."""

    check: str
    result: Literal["ok", "failed", "skipped"]
    error: float | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    """The time that the computation it is held to took on one core."""
    detail: str | None = None


def diagnose(device: str) -> list[Finding]:
    """Run every check on a device. One that raises has failed, and the others still run."""
    with TemporaryDirectory(prefix="statevec-") as scratch, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        encoder, decoder = (save_random_model(kind, Path(scratch, kind), **_MODELS[kind]) for kind in _MODELS)
        checks: dict[str, Callable[[], Finding]] = {
            name: partial(_check_passes, name, (encoder, decoder), device)
            for name in ("forward pass", "gradients", "bf16")
        }
        checks["a probe's fit"] = partial(_check_fit, device)
        runs: dict[str, tuple[Model, str, dict[str, Any]]] = {
            "an encoder's run": (encoder, "fp32", {"learning_rate": 2e-4}),
            "a decoder's run": (decoder, "fp32", {"learning_rate": 2e-4, "lora": _lora_if_installed()}),
            # At this rate, rounding the trained weights to bf16 would give most of them their old values.
            "a small effect in bf16": (decoder, "bf16", {"learning_rate": 1e-5}),
        }
        checks |= {name: partial(_check_run, name, *run, device) for name, run in runs.items()}
        return [*(_guarded(name, check) for name, check in checks.items()), *_fast_paths(device)]


def _guarded(name: str, check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except Exception as error:
        return Finding(name, "failed", detail=f"{type(error).__name__}: {error}".partition("\n")[0])


def _lora_if_installed() -> Lora | None:
    return Lora(dropout=0) if find_spec("peft") else None


def _check_run(name: str, model: Model, precision: str, settings: dict[str, Any], device: str) -> Finding:
    """A run from loading to probing what it saved, against the same run on a CPU in fp32."""
    ours, seconds = _timed(partial(sample_run, model, device, precision=precision, **settings), warm=False)
    exact, cpu_seconds = _timed(partial(sample_run, model, "cpu", **settings), warm=False)
    if precision == "fp32" and ours.written != exact.written:
        return Finding(name, "failed", None, seconds, cpu_seconds, "it writes other texts than a CPU does")

    def numbers(run: SampleRun) -> list[Tensor]:
        # A decoder's probe is its loss, whose change is the effect. An encoder's accuracy need not change.
        return [torch.tensor(run.losses), torch.tensor(run.after - run.before if run.written else run.after)]

    return _judged(name, numbers(ours), numbers(exact), seconds, cpu_seconds)


def _check_passes(name: str, models: Sequence[Model], device: str) -> Finding:
    """The last layer of an encoder and of a decoder, and but for the forward pass their gradients too."""
    draw = np.random.default_rng(0)
    rows = [draw.integers(1, _SHAPE["vocab_size"], length).tolist() for length in LENGTHS]
    backward, precision = name != "forward pass", "bf16" if name == "bf16" else "fp32"

    def ours(network: Network) -> Tensor:
        with autocast(network, precision):
            return hidden_states(network, Tokens.of(rows))

    def theirs(plain: Any) -> Tensor:
        return torch.cat([plain(torch.tensor([ids])).last_hidden_state[0] for ids in rows])

    with collected_notes() as fallbacks:
        networks = [load_network(model, device=device) for model in models]
    options = {"dtype": torch.float32, "attn_implementation": "eager", "use_kernels": False}
    plains = [AutoModel.from_pretrained(model.path, **options) for model in models]
    found, seconds = _timed(
        lambda: [x for each in networks for x in _outcome(each.base, partial(ours, each), backward)]
    )
    exact, cpu_seconds = _timed(
        lambda: [x for each in plains for x in _outcome(each, partial(theirs, each), backward)], warm=False
    )
    if not all(each.packed for each in networks):
        return Finding(name, "failed", detail="; ".join(fallbacks))
    return _judged(name, found, exact, seconds, cpu_seconds)


def _outcome(module: Any, states: Callable[[], Tensor], backward: bool) -> list[Tensor]:
    """Hidden states, and with `backward` all gradients in one vector. Fetching them waits for the device."""
    module.zero_grad()
    with torch.set_grad_enabled(backward):
        hidden = states()
        if not backward:
            return [hidden.cpu()]
        direction = torch.randn(hidden.shape, generator=torch.Generator().manual_seed(0))
        hidden.backward(direction.to(hidden))
    gradients = [each.grad.flatten() for each in module.parameters() if each.grad is not None]
    return [hidden.detach().cpu(), torch.cat(gradients).cpu()]


def _check_fit(device: str) -> Finding:
    """The probabilities of a logistic probe, against scikit-learn's."""
    draw, classes, l2 = np.random.default_rng(0), 5, 0.01
    y = draw.integers(classes, size=FIT_ROWS)
    x = (draw.normal(size=(FIT_ROWS, 256)) + 0.1 * draw.normal(size=(classes, 256))[y]).astype(np.float32)

    def ours() -> Tensor:
        features = torch.tensor(x, device=device)
        (fit,) = fit_path(features, torch.tensor(y, device=device), classes, [l2])
        return fit.logits(features).softmax(1).cpu()

    def theirs() -> Tensor:
        fit = LogisticRegression(C=1 / (l2 * FIT_ROWS), tol=1e-9, max_iter=1000).fit(x.astype(np.float64), y)
        return torch.tensor(fit.predict_proba(x))

    (found, seconds), (exact, cpu_seconds) = _timed(ours), _timed(theirs, warm=False)
    return _judged("a probe's fit", [found], [exact], seconds, cpu_seconds)


def _fast_paths(device: str) -> Iterator[Finding]:
    """The checks that every run makes of the kernels which it would take on this device."""
    checks = check_fast_paths(torch.device(device))
    for each in checks:
        error = None if np.isnan(each.error) else each.error
        detail = each.fault and f"{each.fault}; runs use torch's usual kernel, which is slower"
        yield Finding(each.name, "failed" if each.fault else "ok", error, each.seconds, detail=detail)
    if all(each.name != VARIABLE_LENGTH for each in checks):
        yield Finding(VARIABLE_LENGTH, "skipped", detail="it needs an NVIDIA GPU from Ampere on")


def _timed(compute: Callable[[], T], warm: bool = True) -> tuple[T, float]:
    """A result and its seconds. With `warm`, a first call loads the kernels and is not counted."""
    if warm:
        compute()
    began = time.perf_counter()
    return compute(), time.perf_counter() - began


def _judged(
    name: str, found: list[Tensor], exact: list[Tensor], seconds: float, cpu_seconds: float
) -> Finding:
    errors = [(a.double() - b).norm() / b.norm() for a, b in zip(found, exact, strict=True)]
    if (error := float(torch.stack(errors).max())) <= LIMITS[name]:
        return Finding(name, "ok", error, seconds, cpu_seconds)
    return Finding(name, "failed", error, seconds, cpu_seconds, f"the error may be at most {LIMITS[name]:g}")
