"""Operators that make a tensor from a few numbers."""

import math
from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value, require
from argand.ops.annotations import Real, T, Tensor, U
from argand.ops.domains import standard
from argand.ops.standard.helpers import like_input, one_size, scalar
from argand.program.elementwise import Map
from argand.types import dims, dtypes
from argand.types.dims import Dim

_ZERO = np.zeros(1, np.float32)


@standard.formula
def ConstantOfShape(shape: Tensor[np.integer], *, value: Tensor[T] = _ZERO) -> Tensor[T]:
    return xp.broadcast_to(xp.constant(scalar(value, "value"), value.dtype), xp.sizes(shape))


@standard.op
def Range(
    start: Tensor[Real], limit: Tensor[Real], delta: Tensor[Real], *, stash_type: int = 1
) -> Tensor[Real]:
    first, stop, step = (x.item() for x in _ends(start, limit, delta))
    if dtypes.is_integer(start.dtype):
        count = _count(stop - first, step)
    elif step != 0 and math.isfinite(span := (float(stop) - float(first)) / float(step)):
        count = max(math.ceil(span), 0)
    else:
        raise ValueError(f"a range from {first} to {stop} by {step} has no end")
    return _progression(start, delta, count)


@Range.lower
def _range(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    ends = _ends(start, limit, delta)
    first, stop, step = map(_whole_number, ends)
    if first is not None and stop is not None and step is not None:
        count = _count(stop - first, step)
    elif dtypes.is_integer(start.dtype) and _is(start, 0) and _is(delta, 1):
        count = dims.maximum(xp.sizes(limit)[0], 0)  # The same symbol as any shape that is made of `limit`.
    else:
        (count,) = xp.sizes(_computed_count(*ends))
        require(count >= 0, "the range has no end")
    return _progression(start, delta, count)


def _computed_count(start: Value, limit: Value, delta: Value) -> Value:
    """The length of a range, or -1 if it has no end."""
    if dtypes.is_integer(start.dtype):
        first, stop, step = (xp.cast(x, np.int64) for x in (start, limit, delta))
        still = xp.equal(step, 0)
        return xp.where(still, -1, xp.maximum(-((first - stop) // xp.where(still, 1, step)), 0))
    first, stop, step = (xp.cast(x, np.float64) for x in (start, limit, delta))
    span = xp.ceil((stop - first) / step)
    return xp.cast(xp.where(abs(span) < np.inf, xp.clip(span, 0, dims.LARGEST), -1), np.int64)


def _ends(*ends: Any) -> list[Any]:
    return [scalar(x, name) for x, name in zip(ends, ("start", "limit", "delta"))]


def _whole_number(x: Value) -> Dim | None:
    """A number as a dimension, if it is a whole constant, a size, or a float that was cast from a size."""
    if x.known is not None and dtypes.is_integer(x.dtype):
        return x.known.item()
    if x.constant is not None:
        return int(x.constant.item()) if float(x.constant.item()).is_integer() else None
    # Narrow floats round the sizes of everyday tensors.
    if x.step and x.step.primitive == Map("cast") and x.dtype not in dtypes.HALVES:
        known = x.step.inputs[0].known
        return None if known is None else known.item()
    return None


def _count(span: Dim, step: Dim) -> Dim:
    require(step != 0, "'delta' is 0, so the range has no end")
    distance, stride = (span, step) if step > 0 else (-span, -step)
    return dims.maximum(dims.ceil_divide(distance, stride), 0)


def _progression(start: Any, delta: Any, count: Dim) -> Any:
    wide = dtypes.INT64 if dtypes.is_integer(start.dtype) else dtypes.widened(start.dtype)
    first, step = (xp.cast(xp.reshape(x, ()), wide) for x in (start, delta))
    numbers = xp.cast(xp.arange(count), wide)
    numbers = numbers if _is(step, 1) else numbers * step
    return xp.cast(numbers if _is(first, 0) else numbers + first, start.dtype)


def _is(x: Any, number: int) -> bool:
    known = x.constant if isinstance(x, Value) else x
    return known is not None and known.size == 1 and known.item() == number


@like_input
@standard.formula
def EyeLike(x: Tensor, *, dtype: type[U] | None = None, k: int = 0) -> Tensor[U]:
    require(x.ndim == 2, "the input must be a matrix")
    return xp.cast(xp.equal(xp.positions(x.shape, 1) - xp.positions(x.shape, 0), k), dtype or x.dtype)


@standard.formula
def OneHot(
    indices: Tensor[Real], depth: Tensor[np.integer | np.floating], values: Tensor[T], *, axis: int = -1
) -> Tensor[T]:
    classes = one_size(xp.cast(depth, np.int64) if dtypes.is_float(depth.dtype) else depth, "depth")
    require(classes >= 1, "'depth' must be positive")
    values = xp.conform(values, [2], "'values' must be [off_value, on_value]")
    axis = xp.axis_of(axis, indices.ndim + 1)
    chosen = xp.expand_dims(xp.cast(indices, np.int64), axis)
    candidates = xp.positions([classes] * chosen.ndim, axis)
    hot = xp.equal(xp.where(chosen < 0, chosen + classes, chosen), candidates)
    return xp.where(hot, values[1:], values[:1])
