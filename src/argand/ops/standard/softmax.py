"""Softmax and its relatives. Before opset 13 they take all the axes from `axis` on as one."""

from collections.abc import Callable

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.types import dims


@standard.formula(since=13)
def Softmax(x: Tensor[Float], *, axis: int = -1) -> Tensor[Float]:
    return xp.softmax(x, axis)


@standard.formula(since=13)
def LogSoftmax(x: Tensor[Float], *, axis: int = -1) -> Tensor[Float]:
    wide = xp.widen(x)
    peak = xp.reduce("maximum", wide, axis, keepdims=True)
    shifted = wide - peak
    # The peak's own term of 1 stays out of the sum, where it would round a small logarithm to zero.
    ties = xp.reduce("add", xp.cast(wide >= peak, wide.dtype), axis, keepdims=True) - 1
    others = xp.reduce("add", xp.where(wide < peak, xp.exp(shifted), 0), axis, keepdims=True)
    spoilt = peak * 0  # An infinite peak makes its whole row NaN.
    return xp.cast(shifted - xp.log1p(others + ties + spoilt), x.dtype)


@standard.formula(since=13)
def Hardmax(x: Tensor[Float], *, axis: int = -1) -> Tensor[Float]:
    axis = xp.axis_of(axis, x.ndim)
    if dims.same(x.shape[axis], 0):
        return x
    first = xp.argreduce("maximum", xp.widen(x), axis, keepdims=True)
    return xp.cast(xp.equal(xp.positions(x.shape, axis), first), x.dtype)


@standard.formula
def Softmax_1(x: Tensor[Float], *, axis: int = 1) -> Tensor[Float]:
    return _over_trailing_axes(Softmax, x, axis)


@standard.formula
def LogSoftmax_1(x: Tensor[Float], *, axis: int = 1) -> Tensor[Float]:
    return _over_trailing_axes(LogSoftmax, x, axis)


@standard.formula
def Hardmax_1(x: Tensor[Float], *, axis: int = 1) -> Tensor[Float]:
    return _over_trailing_axes(Hardmax, x, axis)


def _over_trailing_axes(function: Callable[[Data], Data], x: Data, axis: int) -> Data:
    axis = xp.axis_of(axis, x.ndim)
    return xp.reshape(function(xp.reshape(x, [*x.shape[:axis], dims.product(x.shape[axis:])])), x.shape)
