"""The providers that run on PyTorch's devices: whether they can be had, and their options."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from argand.program.backend import Backend
from argand.session.shell.options import SessionOptions
from argand.types.errors import Fail, InvalidArgument

_SWITCHES = {"0": False, "false": False, "1": True, "true": True}

_TUNING = (
    "arena_",
    "cudnn_",
    "do_copy_",
    "enable_cudnn",
    "enable_skip_",
    "fuse_",
    "prefer_",
    "sdpa_",
    "tunable_",
    "use_ep_",
)
"""How ORT's options start that only tune its own kernels."""

_UNMET = ("gpu_mem_limit", "gpu_external_", "has_user_compute_stream", "user_compute_stream")
"""ORT's options for memory and streams, which here are PyTorch's."""


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def has_cuda() -> bool:
    """Importing PyTorch takes seconds, so a machine with no driver is spared it."""
    if not has_torch() or not ("torch" in sys.modules or _has_driver()):
        return False
    import torch

    return torch.cuda.is_available()


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return os.path.exists("/dev/kfd")  # AMD's, which PyTorch also calls CUDA.
    return True


def cuda_backend(given: Mapping[str, Any], session: SessionOptions) -> Backend:
    options = {name: value for name, value in given.items() if not str(name).startswith(_UNMET)}
    for name in sorted(given.keys() - options.keys()):
        warnings.warn(f"option {name!r} has no effect: set memory and streams with torch.cuda", stacklevel=2)
    index = str(options.pop("device_id", 0))
    if not index.isdecimal():
        raise InvalidArgument(f"device_id is a GPU's number, from 0, and not {given['device_id']!r}")
    return _backend(f"cuda:{int(index)}", options, "device_id", session)


def torch_backend(given: Mapping[str, Any], session: SessionOptions) -> Backend:
    options = dict(given)
    return _backend(str(options.pop("device", "cpu")), options, "device", session)


def _backend(device: str, options: dict[str, Any], device_option: str, session: SessionOptions) -> Backend:
    tf32, graphs = _switch(options, "use_tf32", False), _switch(options, "enable_cuda_graph", True)
    if (kernels := options.pop("kernels", None)) not in (None, "generated", "torch"):
        raise InvalidArgument(f"option 'kernels' is 'generated' or 'torch', and not {kernels!r}")
    if unknown := [name for name in options if not str(name).startswith(_TUNING)]:
        known = f"{device_option}, use_tf32, enable_cuda_graph and kernels"
        raise InvalidArgument(f"the provider has no option {unknown[0]!r}. It has {known}")
    try:
        from argand.gpu import TorchBackend
    except (ImportError, OSError) as error:
        raise Fail(f"PyTorch cannot be imported: {error}") from None
    timed, direct = session.enable_profiling, session.use_deterministic_compute
    return TorchBackend(device, tf32, graphs, timed, direct, kernels and kernels == "generated")


def _switch(options: dict[str, Any], name: str, default: bool) -> bool:
    value = options.pop(name, default)
    if str(value).lower() not in _SWITCHES:
        raise InvalidArgument(f"option {name!r} is 0 or 1, and not {value!r}")
    return _SWITCHES[str(value).lower()]
