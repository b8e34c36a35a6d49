"""One run of a program: its tensors, its sizes, and whether the device has found a fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import torch

from argand.program.backend import Fault, GuardFailed, Work
from argand.program.builder import Check
from argand.types import dims
from argand.types.arrays import Array
from argand.types.dims import Dim, Shape, Symbol

Action: TypeAlias = Callable[..., Any]
Watch: TypeAlias = Callable[[Any, Action], Action]
"""It is given each kernel's key with what starts that kernel, and may wrap that."""

_MOST_FLAGS = 64
"""Past this many, a run's flags are merged, so that a long loop holds few."""


class Routine(Protocol):
    """A program that is ready to run."""

    constants: dict[Any, Array]
    """By their keys among a run's tensors."""
    work: dict[Any, Work]
    """Its kernels, by their keys."""
    reads_data: bool
    """Whether the host must wait for the device on the way, to learn what to do next."""
    calls_cufft: bool

    def __call__(self, run: Run, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]: ...


class Run:
    def __init__(self, device: torch.device, tf32: bool, constants: Mapping[Any, torch.Tensor]) -> None:
        self.device, self.tf32 = device, tf32
        self.tensors = dict(constants)
        self.symbols: dict[str, int] = {}
        self.steps = 0
        self._faults: list[torch.Tensor] = []
        """Bool scalars on the device, unread so far. Reading one would wait for all the work before it."""
        self._open_flag: list[torch.Tensor] = []

    def bind(self, shape: Shape, actual: Sequence[int], among: Sequence[Symbol] | None = None) -> None:
        """Give each lone symbol of a shape its size."""
        for dim, size in zip(shape, actual):
            for symbol in dims.symbols(dim):
                if among is None or symbol in among:
                    self.symbols[symbol.key] = size

    def assign(self, symbol: Symbol, number: int) -> None:
        self.symbols[symbol.key] = max(-dims.LARGEST, min(number, dims.LARGEST))

    def size(self, dim: Dim) -> int:
        return dims.evaluate(dim, self.symbols)

    def sizes(self, shape: Iterable[Dim]) -> list[int]:
        return [dim if isinstance(dim, int) else self.size(dim) for dim in shape]

    def check(self, check: Check) -> None:
        if check.condition is None or not check.condition.holds(self.symbols):
            raise GuardFailed(self.symbols) if check.message is None else Fault(check.message)

    def fault_where(self, wrong: torch.Tensor) -> None:
        """Note a fault if any element is true. The caller goes on with harmless values in their place.

        A kernel that is given a bad index stops on an assertion, which ruins CUDA for the whole process.
        """
        self._faults.append(wrong.any())
        if len(self._faults) > _MOST_FLAGS:
            self._faults = [torch.stack(self._faults).any()]

    def kernels_flag(self) -> torch.Tensor:
        """The flag that generated kernels set."""
        self._open_flag = self._open_flag or [torch.zeros((), dtype=torch.bool, device=self.device)]
        return self._open_flag[0]

    def flag(self) -> torch.Tensor | None:
        """Whether there has been a fault, still on the device. `None` if there can have been none."""
        flags = self._faults + self._open_flag
        return torch.stack(flags).any() if len(flags) > 1 else next(iter(flags), None)

    def settle(self) -> None:
        """Raise any fault so far. It comes before the host acts on data, which a fault makes meaningless."""
        raise_if_set(self.flag())
        self._faults, self._open_flag = [], []


def raise_if_set(flag: torch.Tensor | None) -> None:
    if flag is not None and flag.item():
        raise Fault("an index is out of range, or an integer is divided by zero")
