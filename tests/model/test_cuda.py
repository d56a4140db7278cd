import pytest
import torch

from statevec.model.cuda import gpu_fault


@pytest.mark.parametrize(("platform", "cause"), [("darwin", "Apple's GPUs"), ("linux", "built without CUDA")])
def test_a_torch_without_cuda_is_named(monkeypatch, platform, cause):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr("sys.platform", platform)
    assert cause in gpu_fault(0)


def test_a_driver_that_is_too_old_is_named_in_torchs_own_words(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).\nCompile with")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", refuse)
    assert gpu_fault(0).endswith("says: The NVIDIA driver on your system is too old (found version 12020).")
