"""One run of a program: its tensors, its sizes, and whether the device has found a fault."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import torch

from argand.program.backend import Fault
from argand.program.graph import Value
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol

_MOST_FLAGS = 64
"""Past this many, a run's flags are merged, so that a long loop holds few."""


class Run:
    def __init__(self, device: torch.device, constants: Mapping[Value, torch.Tensor]) -> None:
        self.device = device
        self.tensors = dict(constants)
        self.symbols: dict[str, int] = {}
        self.faults: list[torch.Tensor] = []
        """Bool scalars on the device, unread so far. Reading one would wait for all the work before it."""
        self.steps = 0

    def bind(self, shape: Shape, actual: Sequence[int], among: Sequence[Symbol] | None = None) -> None:
        """Give each lone symbol of a shape its size."""
        for dim, size in zip(shape, actual):
            for symbol in dims.symbols(dim):
                if among is None or symbol in among:
                    self.symbols[symbol.key] = size

    def size(self, dim: Dim) -> int:
        return dims.evaluate(dim, self.symbols)

    def sizes(self, shape: Iterable[Dim]) -> list[int]:
        return [dim if isinstance(dim, int) else self.size(dim) for dim in shape]

    def fault_where(self, wrong: torch.Tensor) -> None:
        """Note a fault if any element is true. The caller goes on with harmless values in their place.

        A kernel that is given a bad index stops on an assertion, which ruins CUDA for the whole process.
        """
        self.faults.append(wrong.any())
        if len(self.faults) > _MOST_FLAGS:
            self.faults = [torch.stack(self.faults).any()]

    def flag(self) -> torch.Tensor | None:
        """Whether there has been a fault, still on the device. `None` if there can have been none."""
        return torch.stack(self.faults).any() if len(self.faults) > 1 else next(iter(self.faults), None)

    def settle(self) -> None:
        """Raise any fault so far. It comes before the host acts on data, which a fault makes meaningless."""
        raise_if_set(self.flag())
        self.faults = []


def raise_if_set(flag: torch.Tensor | None) -> None:
    if flag is not None and flag.item():
        raise Fault("an index is out of range, or an integer is divided by zero")
