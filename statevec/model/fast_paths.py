"""Checks of a device's fast kernels against plain arithmetic in float64. One that fails is switched off."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from statevec.model import attention, kernels

TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 2e-2}
"""The largest error, as a share of the exact result's norm. bf16's own rounding gives a fifth of its."""

VARIABLE_LENGTH = "variable-length attention"
"""The name of the flash kernel's check."""

# One sentence is longer than a block of the flash kernel.
_LENGTHS = np.array([7, 150, 1, 23])


@dataclass(frozen=True)
class Check:
    """How one fast path fared."""

    name: str
    error: float
    """The largest relative error of its outputs and gradients; NaN if it gave none."""
    fault: str | None
    """Why it is not used, or None if it passed."""
    seconds: float


def check_fast_paths(device: torch.device) -> tuple[Check, ...]:
    """The checks of the kernels that this device would use in place of torch's usual ones.

    They run once in a process for each device, and need no model.
    """
    return _checks(torch.empty(0, device=device).device)


@cache
def _checks(device: torch.device) -> tuple[Check, ...]:
    checks = []
    if device.type == "cpu" and kernels.USE_ONEDNN:
        checks.append(_check("oneDNN products", _product_errors, device, torch.float32))
        kernels.USE_ONEDNN = checks[-1].fault is None
    if attention.has_flash(device, torch.bfloat16, 64):
        checks.append(_check(VARIABLE_LENGTH, _attention_errors, device, torch.bfloat16))
        if checks[-1].fault:
            attention.FAULTY_FLASH.add(device)
    return tuple(checks)


def _check(
    name: str,
    errors: Callable[[torch.device, torch.dtype], list[float]],
    device: torch.device,
    dtype: torch.dtype,
) -> Check:
    began = time.perf_counter()
    try:
        with torch.enable_grad(), torch.autocast(device.type, enabled=False):
            error = float(np.max(errors(device, dtype)))
        fault = None if error <= TOLERANCE[dtype] else f"its results are off by {error:.1%}"
    except torch.OutOfMemoryError:
        raise
    except (AttributeError, RuntimeError, TypeError) as raised:
        error, fault = np.nan, f"{type(raised).__name__}: {str(raised).splitlines()[0]}"
    return Check(name, error, fault, time.perf_counter() - began)


def _product_errors(device: torch.device, dtype: torch.dtype) -> list[float]:
    return _errors(kernels.linear, functional.linear, [(260, 256), (256, 256), (256,)], device, dtype)


def _attention_errors(device: torch.device, dtype: torch.dtype) -> list[float]:
    """As BERT attends, as ModernBERT does with a window, and as Llama and Mistral do with shared keys."""
    errors, tokens, packing = [], int(_LENGTHS.sum()), attention.Packing(_LENGTHS, device)
    for key_heads, width, causal, window in [
        (4, 64, False, None),
        (4, 64, False, 9),
        (2, 128, True, None),
        (2, 128, True, 9),
    ]:
        fast = partial(
            attention.flash, packing=packing, causal=causal, dropout=0.0, scale=None, window=window
        )
        shapes = [(tokens, heads, width) for heads in (4, key_heads, key_heads)]
        errors += _errors(
            fast, partial(_plain_attention, causal=causal, window=window), shapes, device, dtype
        )
    return errors


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, causal: bool, window: int | None) -> Tensor:
    sentence, place = torch.tensor(np.repeat(np.arange(len(_LENGTHS)), _LENGTHS)), torch.arange(len(query))
    back = place[:, None] - place
    seen = (
        (sentence[:, None] == sentence) & (back.abs() < (window or len(query))) & ((back >= 0) | (not causal))
    )
    key, value = (part.repeat_interleave(query.shape[1] // key.shape[1], 1) for part in (key, value))
    scores = torch.einsum("qhw,khw->hqk", query, key) / query.shape[-1] ** 0.5
    return torch.einsum("hqk,khw->qhw", scores.masked_fill(~seen, -torch.inf).softmax(-1), value)


def _errors(
    fast: Callable[..., Tensor],
    plain: Callable[..., Tensor],
    shapes: Sequence[tuple[int, ...]],
    device: torch.device,
    dtype: torch.dtype,
) -> list[float]:
    """The relative errors of `fast`'s output and of its gradients, on random inputs of these shapes."""
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]

    def outcome(function: Callable[..., Tensor], given: list[Tensor]) -> list[Tensor]:
        output = function(*(each.requires_grad_() for each in given))
        direction = torch.randn(output.shape, generator=generator.manual_seed(1)).to(output)
        return [
            each.detach().cpu().double() for each in (output, *torch.autograd.grad(output, given, direction))
        ]

    exact = outcome(plain, [each.double() for each in inputs])
    found = outcome(fast, [each.to(device) for each in inputs])
    return [float((ours - theirs).norm() / theirs.norm()) for ours, theirs in zip(found, exact, strict=True)]
