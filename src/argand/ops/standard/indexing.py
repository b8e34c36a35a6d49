"""Operators that read and write at positions which are data."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import axis_of, require
from argand.ops.annotations import T, Tensor
from argand.ops.domains import standard
from argand.program.reductions import Combiner
from argand.types import dims, dtypes

Indices = Tensor[np.integer]
Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINERS: dict[str, Combiner] = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
_BOOLEAN_COMBINERS: dict[str, Combiner] = _COMBINERS | {"add": "maximum", "mul": "minimum"}


@standard.formula
def Gather(x: Tensor[T], indices: Indices, *, axis: int = 0) -> Tensor[T]:
    return xp.take(x, indices, axis)


@standard.formula
def GatherElements(x: Tensor[T], indices: Indices, *, axis: int = 0) -> Tensor[T]:
    return xp.gather(x, _along(x, indices, axis))


@standard.formula
def GatherND(x: Tensor[T], indices: Indices, *, batch_dims: int = 0) -> Tensor[T]:
    return xp.gather(x, _tuples(x, indices, batch_dims)[0])


@standard.formula
def ScatterElements(
    x: Tensor[T], indices: Indices, updates: Tensor[T], *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor[T]:
    updates = xp.conform(updates, indices.shape, "the updates differ from the indices in shape")
    return _scatter(x, _along(x, indices, axis), updates, reduction)


@standard.formula
def Scatter(x: Tensor[T], indices: Indices, updates: Tensor[T], *, axis: int = 0) -> Tensor[T]:
    return ScatterElements(x, indices, updates, axis=axis)


@standard.formula
def ScatterND(
    x: Tensor[T], indices: Indices, updates: Tensor[T], *, reduction: Reduction = "none"
) -> Tensor[T]:
    places, shape = _tuples(x, indices, 0)
    updates = xp.conform(updates, shape, f"the updates must have the shape {list(shape)}")
    return _scatter(x, places, updates, reduction)


@standard.formula
def TensorScatter(
    cache: Tensor[T],
    update: Tensor[T],
    starts: Tensor[np.int64] | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor[T]:
    axis = axis_of(axis, cache.ndim)
    require(axis > 0, "the sequence axis cannot be the batch axis")
    require(update.ndim == cache.ndim, "the update differs from the cache in rank")
    capacity, shape = cache.shape[axis], (*cache.shape[:axis], update.shape[axis], *cache.shape[axis + 1 :])
    update = xp.conform(update, shape, f"the update differs from the cache outside axis {axis}")
    require(shape[axis] <= capacity, "the update is longer than the cache")
    places = [xp.positions(shape, at) for at in range(cache.ndim)]
    if starts is not None:
        starts = xp.conform(starts, shape[:1], "'write_indices' needs one index for each sample")
        place = places[axis] + xp.reshape(starts, places[0].shape)
        # A negative place must be refused, rather than count from the end.
        places[axis] = place % capacity if mode == "circular" else xp.where(place < 0, capacity, place)
    return xp.scatter(cache, places, update)


def _along(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """An index for each axis of `x`: `indices` for one, and each element's own position for the others."""
    axis = axis_of(axis, x.ndim)
    require(indices.ndim == x.ndim, "the indices differ from the data in rank")
    return [indices if at == axis else xp.positions(indices.shape, at) for at in range(x.ndim)]


def _tuples(x: Tensor, indices: Tensor, batch_dims: int) -> tuple[list[Tensor], dims.Shape]:
    """An index for each axis of `x` from the tuples on the last axis of `indices`, and the shape picked."""
    require(
        0 <= batch_dims < min(indices.ndim, x.ndim), "the data and the indices need an axis past the batch"
    )
    leading, depth = indices.shape[:-1], int(indices.shape[-1])
    require(batch_dims + depth <= x.ndim, f"an index has {depth} parts, which is more than the data's axes")
    for axis in range(batch_dims):
        require(leading[axis] == x.shape[axis], "the indices differ from the data in their batch sizes")
    rest = x.shape[batch_dims + depth :]
    shape = (*leading, *rest)
    places = [
        *(xp.positions(shape, axis) for axis in range(batch_dims)),
        *(xp.reshape(indices[..., part], (*leading, *[1] * len(rest))) for part in range(depth)),
        *(xp.positions(shape, axis) for axis in range(len(leading), len(shape))),
    ]
    return places if depth else [xp.broadcast_to(place, shape) for place in places], shape


def _scatter(x: Tensor, places: Sequence[Tensor], updates: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return xp.scatter(x, places, updates)
    if reduction == "mean":
        return _scatter_mean(x, places, updates)
    combiner = (_BOOLEAN_COMBINERS if x.dtype == dtypes.BOOL else _COMBINERS)[reduction]
    return xp.cast(xp.scatter(xp.widen(x), places, xp.widen(updates), combiner), x.dtype)


def _scatter_mean(x: Tensor, places: Sequence[Tensor], updates: Tensor) -> Tensor:
    """The mean of each element and its updates. Each term is divided first, so that no sum can overflow."""
    whole = dtypes.is_integer(x.dtype)
    require(whole or dtypes.is_float(x.dtype), f"{dtypes.name(x.dtype)} has no mean")
    wide = dtypes.FLOAT64 if not whole else x.dtype if x.dtype.itemsize == 8 else dtypes.INT64
    counts = xp.scatter(xp.full(x.shape, 1, wide), places, xp.full(updates.shape, 1, wide), "add")
    own, given, shares = xp.cast(x, wide), xp.cast(updates, wide), xp.gather(counts, places)
    if not whole:
        return xp.cast(xp.scatter(own / counts, places, given / shares, "add"), x.dtype)
    quotients = xp.scatter(own // counts, places, given // shares, "add")
    remainders = xp.scatter(own % counts, places, given % shares, "add")
    return xp.cast(quotients + remainders // counts, x.dtype)
