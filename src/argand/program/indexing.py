"""Primitives whose positions or sizes come from data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from argand.program.builder import SMALL, Decline, Sizing, constant, current, emit, emit_many, require
from argand.program.elementwise import cast
from argand.program.graph import Array, Primitive, Value
from argand.program.movement import (
    Broadcast,
    Iota,
    Region,
    Reshape,
    axis_of,
    broadcast_shapes,
    broadcast_to,
    moveaxis,
    narrow,
    overwrite,
    positions,
    reshape,
    transpose,
    windows,
)
from argand.program.reductions import Combiner
from argand.types import dims, dtypes
from argand.types.dims import Dim


@dataclass(frozen=True)
class Gather(Primitive):
    """`x[i, j, ...]` with an int64 index for each axis, all in the result's shape.

    A negative index counts from the end. One that is out of range is a fault.
    """

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        x, *indices = inputs
        return None if any(index.dtype == object for index in indices) else np.asarray(x[tuple(indices)])


@dataclass(frozen=True)
class Scatter(Primitive):
    """For inputs `x, updates, i, j, ...`: a copy of `x` with `x[i, j, ...] = updates`, in order.

    Indices are as for `Gather`. With a function, each update is combined with what is there.
    """

    function: Combiner | None


@dataclass(frozen=True)
class NonZero(Sizing):
    """The int64 flat positions of the true elements. Their number is the one symbol."""


@dataclass(frozen=True)
class Measure(Sizing):
    """Reads a small int64 vector into symbols, clamping each to `dims.LARGEST` either way."""


def gather(x: Value, indices: Sequence[Value]) -> Value:
    """`x[i, j, ...]`, with one index for each axis. `positions` makes the index of an axis left alone."""
    require(len(indices) == x.ndim >= 1, f"{x} needs one index for each axis")
    shape = broadcast_shapes(*(index.shape for index in indices))
    return emit(Gather(), [x, *_spread(indices, shape)], x.dtype, shape)


def take(x: Value, indices: Value, axis: int) -> Value:
    """`np.take`. Evenly spaced known indices become a slice, or windows."""
    axis = axis_of(axis, x.ndim)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    before = (slice(None),) * axis
    if indices.known is not None and indices.known.size == 1:
        return reshape(x[(*before, indices.known.item())], shape)
    if x.known is not None and dims.same(x.shape[axis], 1) and dims.same(indices.size, 1):
        # There is nothing to choose, so the result stays known. That is how a model makes an assertion.
        current().trace.samples.setdefault(indices, np.zeros(1, dtypes.INT64))
        require(abs(2 * sizes(indices)[0] + 1) == 1, "an index is out of range")
        return reshape(x, shape)
    if indices.constant is not None and (run := _progression(indices.constant.ravel())):
        require(run[-1] < x.shape[axis], "an index is out of range")
        return reshape(x[(*before, slice(run.start, run.stop, run.step))], shape)
    chosen = reshape(indices, (*(1,) * axis, *indices.shape, *(1,) * (x.ndim - axis - 1)))
    if x.known is not None and indices.constant is not None and dims.hint(dims.product(shape)) <= SMALL:
        return constant(np.take(x.known, indices.constant, axis), x.dtype)
    is_table = x.known is None and indices.ndim == 2
    if (
        is_table
        and indices.constant is not None
        and (view := _sliding(x, indices.constant, axis)) is not None
    ):
        return view
    kept = [positions(shape, at) for at in range(len(shape)) if not axis <= at < axis + indices.ndim]
    return gather(x, [*kept[:axis], chosen, *kept[axis:]])


def _sliding(x: Value, table: Array, axis: int) -> Value | None:
    """`take` as a view, if a matrix of indices spells out sliding windows, as PyTorch's `unfold` does."""
    starts, taps = _progression(table[:, :1].ravel()), _progression(table[:1].ravel())
    if not starts or not taps or not np.array_equal(table, np.add.outer(starts, taps) - starts.start):
        return None
    covered = narrow(moveaxis(x, axis, -1), -1, starts.start, int(table[-1, -1]) + 1 - starts.start)
    order = [*range(axis), x.ndim - 1, x.ndim, *range(axis, x.ndim - 1)]
    return transpose(windows(covered, [len(taps)], [starts.step], [taps.step]), order)


def scatter(x: Value, indices: Sequence[Value], updates: Value, function: Combiner | None = None) -> Value:
    """A copy of `x` with `x[i, j, ...] = updates`. Known indices that pick a region become a plain write."""
    require(len(indices) == x.ndim >= 1, f"{x} needs one index for each axis")
    require(updates.dtype == x.dtype, "the updates differ from the data in dtype")
    spread = _spread(indices, updates.shape)
    if function is None and (region := _region(x, spread)):
        return overwrite(x, region, reshape(updates, region.shape))
    return emit(Scatter(function), [x, updates, *spread], x.dtype, x.shape)


def _spread(indices: Sequence[Value], shape: dims.Shape) -> list[Value]:
    require(all(dtypes.is_integer(index.dtype) for index in indices), "indices must be integers")
    return [broadcast_to(cast(index, dtypes.INT64), shape) for index in indices]


def _progression(indices: Array) -> range | None:
    """The rising, non-negative range that a vector lists, if it lists one."""
    if indices.size == 0:
        return None
    first, step = int(indices[0]), int(indices[1] - indices[0]) if indices.size > 1 else 1
    if first < 0 or step <= 0 or not (np.diff(indices) == step).all():
        return None
    return range(first, int(indices[-1]) + 1, step)


def _table(index: Value) -> Array | None:
    """The contents of an index that is constant or made by `positions`."""
    if index.step is None or not dims.is_static(index.shape):
        return index.constant
    if isinstance(index.step.primitive, Iota):
        return np.arange(dims.hint(index.size))
    if isinstance(index.step.primitive, Reshape | Broadcast):
        inner = _table(index.step.inputs[0])
        return None if inner is None else index.step.primitive.fold(index, inner)
    return None


def _region(x: Value, indices: Sequence[Value]) -> Region | None:
    """The region of `x` that the indices walk through in order, if they do."""
    if dims.hint(indices[0].size) > dims.hint(x.size):
        return None
    tables = [
        np.where(table < 0, table + size, table) if isinstance(size, int) else table
        for index, size in zip(indices, x.shape)
        if (table := _table(index)) is not None
    ]
    runs = [run for table in tables if (run := _progression(np.unique(table)))]
    if len(runs) < x.ndim or math.prod(map(len, runs)) != tables[0].size:
        return None
    for table, grid, run, size in zip(tables, np.meshgrid(*runs, indexing="ij"), runs, x.shape):
        if not np.array_equal(table.ravel(), grid.ravel()):
            return None
        require(run[-1] < size, "an index is out of range")
    return Region(tuple(run.start for run in runs), tuple(run.step for run in runs), tuple(map(len, runs)))


def flatnonzero(x: Value) -> Value:
    """The positions of the non-zero elements of `x`, flattened."""
    mask = reshape(cast(x, dtypes.BOOL), [x.size])
    builder = current()
    if (found := builder.recall(key := ("nonzero", mask))) is None:
        count = builder.trace.symbol()
        found = builder.seen[key] = emit(NonZero((count,)), [mask], dtypes.INT64, [count.dim])
    return found


def sizes(x: Value) -> tuple[Dim, ...]:
    """The elements of a small integer tensor as dimensions, read at run time if they are not known."""
    if x.known is not None:
        return tuple(map(dims.as_dim, x.known.ravel().tolist()))
    builder = current()
    if not builder.trace.knows(x.size) or dims.actual(x.size) > SMALL:
        raise Decline(f"the length of {x} must be fixed and small to be used as sizes")
    count = int(x.size)
    flat = reshape(cast(x, dtypes.INT64), [count])
    if (found := builder.recall(key := ("sizes", flat))) is None:
        sample = builder.trace.samples.get(x)
        guesses = [{}] * count if sample is None else [{"guess": int(item)} for item in sample.flat]
        symbols = tuple(builder.trace.symbol(low=-dims.LARGEST, **guess) for guess in guesses)
        emit_many(Measure(symbols), [flat], [])
        found = builder.seen[key] = tuple(symbol.dim for symbol in symbols)
    return found


def integers(x: Value) -> tuple[int, ...]:
    """The elements of a small integer tensor, such as axes. A plan is tied to them if they can vary."""
    if x.known is None and x not in current().trace.samples:
        raise Decline("an input that must be known when planning is computed by the model")
    return tuple(map(int, sizes(x)))


def contents(x: Value) -> Array:
    """The array of a value that must be constant for this lowering to work."""
    if x.constant is None:
        raise Decline("an input that must be constant is not")
    return x.constant
