"""Primitives that work along an axis: reductions, running totals and sorting."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from argand.program.builder import Decline, emit, require
from argand.program.elementwise import cast, equal, isnan, where, widen
from argand.program.graph import Array, Composite, Primitive, Value
from argand.program.movement import axis_of, positions, squeeze
from argand.types import dims, dtypes

Combiner: TypeAlias = Literal["add", "multiply", "minimum", "maximum"]
Axes: TypeAlias = int | Iterable[int] | None


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combines along `axes`, in any order, and leaves them with size 1. Empty axes give the identity."""

    function: Combiner
    axes: tuple[int, ...]

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        if self.function not in ("add", "multiply") or result.dtype in dtypes.HALVES:
            return None
        method = inputs[0].sum if self.function == "add" else inputs[0].prod
        return method(self.axes, np.float64 if result.dtype.kind == "f" else None, keepdims=True)


@dataclass(frozen=True)
class ArgReduce(Composite):
    """The int64 position of the first extreme, or the first NaN, along `axis`, which is left with size 1."""

    function: Literal["minimum", "maximum"]
    axis: int

    def decompose(self, x: Value) -> Value:
        length = x.shape[self.axis]
        found = equal(x, reduce(self.function, x, self.axis, keepdims=True)) | isnan(x)
        places = positions(x.shape, self.axis)
        places = cast(places, dtypes.INT32) if dims.nonnegative((1 << 31) - 1 - length) else places
        return cast(reduce("minimum", where(found, places, length), self.axis, keepdims=True), dtypes.INT64)


@dataclass(frozen=True)
class Scan(Primitive):
    """The running combination along `axis`, each element included in its own."""

    function: Combiner
    axis: int


@dataclass(frozen=True)
class ArgSort(Primitive):
    """The int64 positions that sort `axis`, as many as the result has. Stable; NaN is the largest."""

    axis: int
    descending: bool


def axes_of(axes: Axes, rank: int) -> tuple[int, ...]:
    """`axes` counted from the front and sorted. `None` means all."""
    listed = range(rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted({axis_of(axis, rank) for axis in listed}))


def reduce(function: Combiner, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    if x.dtype == dtypes.BOOL and function in ("add", "multiply"):
        raise Decline("booleans have no sum or product")
    places = axes_of(axes, x.ndim)
    if long := tuple(axis for axis in places if not dims.same(x.shape[axis], 1)):
        shape = [1 if axis in long else size for axis, size in enumerate(x.shape)]
        x = emit(Reduce(function, long), [x], x.dtype, shape)
    return x if keepdims else squeeze(x, places)


def mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    count = dims.product(x.shape[axis] for axis in axes_of(axes, x.ndim))
    return cast(reduce("add", widen(x), axes, keepdims) / count, x.dtype)


def argreduce(function: Literal["minimum", "maximum"], x: Value, axis: int, keepdims: bool = False) -> Value:
    axis = axis_of(axis, x.ndim)
    require(x.shape[axis] >= 1, "an empty axis has no extreme")
    shape = [1 if at == axis else size for at, size in enumerate(x.shape)]
    found = emit(ArgReduce(function, axis), [x], dtypes.INT64, shape)
    return found if keepdims else squeeze(found, axis)


def scan(function: Combiner, x: Value, axis: int) -> Value:
    return emit(Scan(function, axis_of(axis, x.ndim)), [x], x.dtype, x.shape)


def argsort(x: Value, axis: int, descending: bool = False, count: dims.Dim | None = None) -> Value:
    """The positions that sort `axis`, or the first `count` of them."""
    axis = axis_of(axis, x.ndim)
    count = x.shape[axis] if count is None else count
    require(count <= x.shape[axis], "more elements are asked for than the axis has")
    shape = [count if at == axis else size for at, size in enumerate(x.shape)]
    return emit(ArgSort(axis, descending), [x], dtypes.INT64, shape)
