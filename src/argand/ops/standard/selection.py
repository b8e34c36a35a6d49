"""Operators whose results have sizes that depend on the data."""

import numpy as np

from argand import native as xp
from argand.native import axis_of, require
from argand.ops.annotations import T, Tensor
from argand.ops.domains import standard
from argand.types import dims, dtypes

Positions = Tensor[np.int64]


@standard.formula
def NonZero(x: Tensor) -> Positions:
    flat = xp.flatnonzero(x)
    if x.ndim == 0:
        return xp.full((0, flat.size), 0, np.int64)
    coordinates = []
    for size in reversed(x.shape[1:]):
        divisor = dims.maximum(size, 1)
        coordinates.append(flat % divisor)
        flat = flat // divisor
    return xp.stack([flat, *reversed(coordinates)], 0)


@standard.formula
def Compress(x: Tensor[T], condition: Tensor[np.bool_], *, axis: int | None = None) -> Tensor[T]:
    require(condition.ndim == 1, "the condition must be a vector")
    if axis is None:
        x, axis = xp.reshape(x, [x.size]), 0
    return xp.take(x, xp.flatnonzero(condition[: x.shape[axis_of(axis, x.ndim)]]), axis)


@standard.op
def Unique(
    x: Tensor[T], *, axis: int | None = None, sorted: bool = True
) -> tuple[Tensor[T], Positions, Positions, Positions]:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    keys = x.astype(str) if x.dtype == dtypes.STRING else xp.widen(x)
    _, firsts, inverse, counts = np.unique(keys, True, True, True, axis if x.ndim > 1 else None)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return x.take(firsts, axis), firsts, inverse.ravel(), counts
