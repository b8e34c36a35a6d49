"""Operators that work along axes: reductions, running totals, and the search for extremes."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from argand import native as xp
from argand.native import axes_of, axis_of, require
from argand.ops.annotations import Integer, Number, Real, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.framework.operator import Operator
from argand.ops.standard.helpers import in_floats, magnitude, one_size
from argand.ops.standard.indexing import GatherElements
from argand.program.reductions import Combiner
from argand.types import dims

Ordered = TypeVar("Ordered", bound=np.floating | np.integer | np.bool_)
Axes = tuple[int, ...]


def _reduction(element: Any) -> Callable[[Callable[..., Data]], Operator]:
    """Define an operator by a function of `x` and its axes, which leaves those with size 1."""

    def define(function: Callable[..., Data]) -> Operator:
        @standard.formula(name=function.__name__, promoted={"axes": "axes"})
        def reduction(
            x: Tensor[element],
            axes: Tensor[np.integer] | None = None,
            *,
            keepdims: bool = True,
            noop_with_empty_axes: bool = False,
        ) -> Tensor[element]:
            listed = () if axes is None or dims.same(axes.size, 0) else xp.integers(axes)
            places = axes_of(listed if listed or noop_with_empty_axes else None, x.ndim)
            result = function(x, places)
            return result if keepdims else xp.squeeze(result, places)

        return reduction

    return define


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return xp.reduce("add", x, axes, keepdims=True)


@_reduction(Number)
def ReduceSum(x: Tensor, axes: Axes) -> Tensor:
    return _sum(x, axes)


@_reduction(Number)
def ReduceProd(x: Tensor, axes: Axes) -> Tensor:
    return xp.reduce("multiply", x, axes, keepdims=True)


@_reduction(Ordered)
def ReduceMax(x: Tensor, axes: Axes) -> Tensor:
    return xp.reduce("maximum", x, axes, keepdims=True)


@_reduction(Ordered)
def ReduceMin(x: Tensor, axes: Axes) -> Tensor:
    return xp.reduce("minimum", x, axes, keepdims=True)


@_reduction(Number)
def ReduceMean(x: Tensor, axes: Axes) -> Tensor:
    count = dims.product(x.shape[axis] for axis in axes)
    if dims.nonnegative(count - 1):
        return xp.mean(x, axes, keepdims=True)
    # As in ORT, the mean of nothing is 0.
    total = _sum(xp.widen(x), axes)
    return xp.cast(xp.apply("divide", total, xp.constant(dims.maximum(count, 1), total.dtype)), x.dtype)


@_reduction(Number)
def ReduceSumSquare(x: Tensor, axes: Axes) -> Tensor:
    wide = xp.widen(x)
    return xp.cast(_sum(wide * wide, axes), x.dtype)


@magnitude
@_reduction(Real)
def ReduceL1(x: Tensor, axes: Axes) -> Tensor:
    return _sum(abs(x), axes)


@magnitude
@_reduction(Real)
@in_floats
def ReduceL2(x: Tensor, axes: Axes) -> Tensor:
    x = abs(x) if x.dtype.kind == "c" else x
    return xp.sqrt(_sum(x * x, axes))


@_reduction(Number)
@in_floats
def ReduceLogSum(x: Tensor, axes: Axes) -> Tensor:
    return xp.log(_sum(x, axes))


@_reduction(Number)
@in_floats
def ReduceLogSumExp(x: Tensor, axes: Axes) -> Tensor:
    peak = xp.reduce("maximum", x.real if x.dtype.kind == "c" else x, axes, keepdims=True)
    shift = xp.where(abs(peak) < np.inf, peak, 0)
    return xp.log(_sum(xp.exp(x - shift), axes)) + shift


def _search(name: str, function: Literal["minimum", "maximum"]) -> Operator:
    @standard.formula(name=name)
    def search(
        x: Tensor[Real], *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
    ) -> Tensor[np.int64]:
        axis = axis_of(axis, x.ndim)
        if select_last_index:
            return x.shape[axis] - 1 - xp.argreduce(function, xp.flip(x, axis), axis, keepdims)
        return xp.argreduce(function, x, axis, keepdims)

    return search


ArgMax = _search("ArgMax", "maximum")
ArgMin = _search("ArgMin", "minimum")


def _running(name: str, function: Combiner, identity: int) -> Operator:
    @standard.formula(name=name)
    def running(
        x: Tensor[Number], axis: Tensor[Integer], *, exclusive: bool = False, reverse: bool = False
    ) -> Tensor[Number]:
        require(axis.size == 1, "'axis' must hold one element")
        along = axis_of(xp.integers(axis)[0], x.ndim)
        totals = xp.scan(function, xp.flip(x, along) if reverse else x, along)
        if exclusive:
            widths = [(int(at == along), 0) for at in range(x.ndim)]
            totals = xp.narrow(xp.pad(totals, widths, identity), along, 0, x.shape[along])
        return xp.flip(totals, along) if reverse else totals

    return running


CumSum = _running("CumSum", "add", 0)
CumProd = _running("CumProd", "multiply", 1)


@standard.formula(promoted={"k": "k"})
def TopK(
    x: Tensor[Real],
    k: Tensor[np.int64],
    *,
    axis: int = -1,
    largest: bool = True,
    sorted: bool = True,
) -> tuple[Tensor[Real], Tensor[np.int64]]:
    axis = axis_of(axis, x.ndim)
    order = xp.argsort(x, axis, largest, one_size(k, "K"))
    return GatherElements(x, order, axis=axis), order
