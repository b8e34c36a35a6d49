"""Where a tensor stands for a number, and where a size must become a tensor."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest import mock

import torch
from torch import SymFloat, SymInt

from argand.pytorch.rules.table import aten, overloads


@cache
def number_parameters(function: Callable[..., Any]) -> frozenset[int | str]:
    """The positions and names at which one of PyTorch's functions takes numbers, and never a tensor.

    Given a tensor there, PyTorch would read it out of sight, and lose what it depends on.
    """
    name = getattr(function, "__name__", "")
    if (
        inspect.isfunction(function)
        or name.startswith("_")
        or not hasattr(getattr(aten, name, None), "overloads")
    ):
        return frozenset()
    takes_tensor: dict[int | str, bool] = {}
    for overload in overloads(name):
        for at, parameter in enumerate(overload._schema.arguments):
            for key in [parameter.name] if parameter.kwarg_only else [parameter.name, at]:
                takes_tensor[key] = takes_tensor.get(key, False) or "Tensor" in str(parameter.type)
    return frozenset(key for key, tensor in takes_tensor.items() if not tensor)


@contextmanager
def complex_arithmetic() -> Iterator[None]:
    """Let a size meet a complex number, as in `-2j * pi / n`. The result is a tensor with no axes."""

    def method(original: Callable[..., Any], operation: Callable[..., Any], reflected: bool) -> Any:
        def calculate(size: Any, other: Any) -> Any:
            if not isinstance(other, complex):
                return original(size, other)
            tensor = torch.scalar_tensor(size, dtype=torch.float64)
            return operation(other, tensor) if reflected else operation(tensor, other)

        return calculate

    with ExitStack() as stack:
        for kind in (SymInt, SymFloat):
            for operation in (operator.add, operator.sub, operator.mul, operator.truediv):
                for side in ("", "r"):
                    name = f"__{side}{operation.__name__}__"
                    replacement = method(getattr(kind, name), operation, bool(side))
                    stack.enter_context(mock.patch.object(kind, name, replacement))
        yield
