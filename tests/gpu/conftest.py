"""Makes PyTorch's CPU as strict as a card, wherever the back end computes."""

from contextlib import contextmanager

import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from argand.gpu import Device, backend
from tests.gpu.support import ON_CUDA


class CudaRules(TorchDispatchMode):
    """Fails on what the CPU allows or merely refuses, and CUDA lacks or stops the whole process for."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if name in ("mm", "bmm", "addmm", "mv", "dot", "_convolution") and not args[0].is_floating_point():
            pytest.fail(f"CUDA has no {name} of {args[0].dtype}")
        if name in ("gather", "scatter", "scatter_reduce", "scatter_reduce_") and not args[0].is_meta:
            source, axis, index = args[:3]
            if ((index < 0) | (index >= source.shape[axis])).any():
                pytest.fail(f"{name} would stop on a device-side assertion")
        return function(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def cuda_rules(monkeypatch):
    computing = Device.computing

    @contextmanager
    def strictly(device):
        with computing(device), CudaRules():
            yield

    monkeypatch.setattr(backend, "ON_TRIAL", None)  # Falling back would hide the faults that tests look for.
    if not ON_CUDA:
        monkeypatch.setattr(Device, "computing", strictly)
