"""The table of kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from argand.program.graph import Primitive

Kernel: TypeAlias = Callable[..., Any]
"""`kernel(primitive, step, run, *inputs)` gives a tensor, or a tuple with one for each output."""

KERNELS: dict[type[Primitive], Kernel] = {}

K = TypeVar("K", bound=Kernel)


def kernel(primitive: type[Primitive]) -> Callable[[K], K]:
    def add(function: K) -> K:
        KERNELS[primitive] = function
        return function

    return add
