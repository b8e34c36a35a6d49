"""One of PyTorch's devices, with the settings that work on it runs under."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch

from argand.gpu.settings import is_out_of_memory, products
from argand.gpu.tensors import TORCH, DeviceArray, copied, on_device
from argand.program.builder import compact
from argand.types.arrays import Array
from argand.types.errors import Fail

T = TypeVar("T")

WITH_GRAPHS = "cuda"
"""The type of device that can record its kernels."""


class Device:
    def __init__(self, name: str | torch.device, tf32: bool = False, graphs: bool = True) -> None:
        try:
            self.torch = torch.empty(1, device=name).device  # With its index, whichever is current later.
        except Exception as error:  # PyTorch's kind depends on the device, and on how it was built.
            raise Fail(f"PyTorch cannot use the device {name!r}: {_first_line(error)}") from None
        self.tf32, self.graphs = tf32, graphs and self.torch.type == WITH_GRAPHS
        self._weights: dict[Any, torch.Tensor] = {}

    def __str__(self) -> str:
        return f"torch:{self.torch}" if self.torch.type == "cpu" else str(self.torch)

    def adopt(self, value: Any) -> Any:
        """A caller's value as the engine takes it. A tensor stays where it lies."""
        return DeviceArray(value) if isinstance(value, torch.Tensor) else value

    def synchronize(self) -> None:
        if self.torch.type != "cpu":
            torch.accelerator.synchronize(self.torch)

    def holds(self, value: Any) -> bool:
        return isinstance(value, DeviceArray) and value.tensor.device == self.torch

    def can_hold(self, value: Any) -> bool:
        return isinstance(value, np.ndarray | DeviceArray) and value.dtype in TORCH

    def upload(self, value: Array | DeviceArray) -> DeviceArray:
        """The value on this device. It is copied only if it lies elsewhere."""
        return DeviceArray(self.do(on_device, value, self.torch))

    def weight(self, array: Array) -> DeviceArray:
        """A constant on this device. All plans share one copy, even of one that each works out anew."""
        held = compact(array)
        order = sorted(range(held.ndim), key=lambda axis: -held.strides[axis])
        stored = np.asarray(held.transpose(order), order="C")
        key = stored.dtype, hashlib.sha256(stored.reshape(-1).view(np.uint8).data).digest()
        if key not in self._weights:
            self._weights[key] = self.upload(stored.reshape(-1)).tensor
        return DeviceArray(
            self._weights[key].view(stored.shape).permute(np.argsort(order).tolist()).expand(array.shape)
        )

    def call(self, function: Callable[..., Any], inputs: Sequence[Any], trusted: bool = False) -> Any:
        """A device kernel's results. Unless trusted, it shares no memory with weights, feeds or results."""
        apart = (lambda tensor: tensor) if trusted else copied

        def taken(result: Any) -> Any:
            if isinstance(result, tuple | list):
                return tuple(map(taken, result))
            if not isinstance(result, torch.Tensor):
                return result
            return DeviceArray(apart(result.to(self.torch)))

        with torch.no_grad(), self.computing():
            return self.do(lambda: taken(function(*(x and apart(x.tensor) for x in inputs))))

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Kernels started inside have this device's precision, whatever the caller has told PyTorch."""
        kind = self.torch.type
        mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        with products(self.tf32), torch.autocast(kind, enabled=False) if mixed else nullcontext():
            yield

    def do(self, work: Callable[..., T], *arguments: Any, make_room: Callable[[], None] | None = None) -> T:
        """`work(*arguments)`. If that runs out of memory, `make_room` is called and `Fail` is raised."""
        try:
            return work(*arguments)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            reason = _first_line(error)
        # Raised out here, so that no traceback keeps the tensors of the failed run.
        if make_room:
            make_room()
        raise Fail(f"{self} has too little memory for this run; the session still works. {reason}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
