"""Whether torch can compute on a GPU, and if not, why."""

import sys

import torch

LEFT_FOR_CORES = "this machine's GPU cannot be used, so its cores do the work"


def build_fault() -> str | None:
    """Why this torch can use no GPU at all. Finding that out touches none."""
    if torch.backends.cuda.is_built():
        return None
    if sys.platform == "darwin":
        return "statevec computes with CUDA, which Apple's GPUs lack"
    return f"torch {torch.__version__} was built without CUDA; install a build that has it"


def gpu_fault(index: int) -> str | None:
    """Why torch cannot compute on this card.

    It runs a kernel, since `is_available` is true even of a card for which this build has no code.
    """
    if fault := build_fault():
        return fault
    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:
        said = str(error).strip().partition("\n")[0]
        return f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, says: {said}"
    return None
