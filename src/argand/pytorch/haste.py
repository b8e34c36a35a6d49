"""Remembering arithmetic on sizes, which is otherwise most of a long export's time.

For each tensor, PyTorch works out strides and a size in memory with SymPy. A network has thousands of
tensors, and a few dozen shapes.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import sympy
import torch

from argand.pytorch.internals import (
    FakeTensor,
    FakeTensorMode,
    FloorDiv,
    SymNode,
    get_proxy_mode,
    in_kernel_invocation_manager,
)

_OPERATIONS = ("add", "sub", "mul", "int_floordiv", "sym_max", "sym_min", "eq", "ne", "lt", "le", "gt", "ge")

_YOUNG_OBJECTS = 100_000
"""A graph's objects stay alive, so Python's collector, which runs after every 700, finds little."""


class Blanks:
    """Makes tensors that have no values. Those of one dtype and shape share their strides and memory."""

    def __init__(self, mode: FakeTensorMode) -> None:
        self._mode = mode
        self._first: dict[Any, torch.Tensor] = {}

    def new(self, dtype: torch.dtype, shape: Sequence[Any]) -> torch.Tensor:
        key = dtype, *(size.node._expr if isinstance(size, torch.SymInt) else size for size in shape)
        if key not in self._first:
            self._first[key] = torch.empty(shape, dtype=dtype)
        with in_kernel_invocation_manager(self._mode):
            return FakeTensor(self._mode, self._first[key], torch.device("cpu"))


@contextmanager
def remembering_arithmetic() -> Iterator[None]:
    """For one pass over a finished graph. A result is shared only within the graph that it was traced in."""
    results: dict[Any, Any] = {}

    def remembered(name: str) -> Callable[[Any, Any], Any]:
        compute = getattr(SymNode, name)

        def method(left: Any, right: Any) -> Any:
            if not isinstance(right, SymNode) or left._hint is None or right._hint is None:
                return compute(left, right)
            key = name, left.expr, left.pytype, right.expr, right.pytype, get_proxy_mode()
            if key not in results:
                results[key] = compute(left, right)
            return results[key]

        return method

    methods: dict[str, Any] = {name: remembered(name) for name in _OPERATIONS}
    with (
        mock.patch.multiple(SymNode, **methods),
        mock.patch.object(sympy.Expr, "is_number", property(cache(vars(sympy.Expr)["is_number"].fget))),
    ):
        yield


@contextmanager
def hastened() -> Iterator[None]:
    """For a whole export. To divide two sizes, PyTorch may have SymPy simplify both."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        with mock.patch.object(FloorDiv, "eval", staticmethod(cache(FloorDiv.eval))):
            yield
    finally:
        gc.set_threshold(*thresholds)
