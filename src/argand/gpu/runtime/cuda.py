"""Loading and launching kernels through the CUDA driver, in PyTorch's context and on its stream."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_int64, c_uint, c_void_p
from typing import Any

import torch
from torch import Tensor

from argand.gpu.kernels import Entry, Source
from argand.gpu.runtime.ptx import ptx_of

LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"

_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
"""A `CUfunction_attribute`. Until it is set, a kernel may have only 48 KiB."""


class CudaKernels:
    def __init__(self, source: Source, device: torch.device) -> None:
        most = max((grid.shared_bytes for grid in source.entries), default=0)
        self._device = device
        self._functions = _functions(ptx_of(source), tuple(source.functions), most, device.index)

    def launch(self, entry: Entry, blocks: int, tensors: Sequence[Tensor], sizes: Sequence[int]) -> None:
        words = (c_int64 * (len(tensors) + len(sizes)))(*[x.data_ptr() for x in tensors], *sizes)
        first = ctypes.addressof(words)
        parameters = (c_void_p * len(words))(*range(first, first + ctypes.sizeof(words), 8))
        blocks = min(blocks, 1 << 31)  # The driver refuses so many, and more would wrap round.
        shape = map(c_uint, [blocks, 1, 1, entry.grid.threads, 1, 1, entry.grid.shared_bytes])
        stream = c_void_p(torch.cuda.current_stream(self._device).cuda_stream)
        with _current(self._device.index):
            _call("cuLaunchKernel", self._functions[entry.name], *shape, stream, parameters, None)


@functools.cache  # A module stays for good, since CUDA graphs and queued launches point into it.
def _functions(ptx: str, names: tuple[str, ...], shared_bytes: int, index: int) -> dict[str, c_void_p]:
    functions = {name: c_void_p() for name in names}
    with _current(index):
        _call("cuModuleLoadData", byref(module := c_void_p()), ptx.encode())
        for name, function in functions.items():
            _call("cuModuleGetFunction", byref(function), module, name.encode())
            _call("cuFuncSetAttribute", function, c_int(_MAX_DYNAMIC_SHARED_SIZE_BYTES), c_int(shared_bytes))
    return functions


@contextmanager
def _current(index: int) -> Iterator[None]:
    """A thread on which PyTorch has started nothing yet has no context."""
    _call("cuCtxPushCurrent_v2", _context(index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@functools.cache
def _context(index: int) -> c_void_p:
    _call("cuInit", c_uint(0))
    _call("cuDeviceGet", byref(device := c_int()), c_int(index))
    _call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), device)
    return context


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL(LIBRARY)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        _driver().cuGetErrorString(status, byref(message := c_char_p()))
        raise RuntimeError(
            f"{name} failed with CUDA error {status}: {(message.value or b'unknown').decode()}"
        )
