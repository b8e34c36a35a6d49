"""Saying a program in the primitives that the CPU has kernels for.

A convolution is a matrix product whose left side is a view of sliding windows, with channels innermost.
Where a product would leave most lanes of a vector empty, it is a multiplication and a sum instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from argand import program as p
from argand.cpu.tactics import winograd
from argand.cpu.tactics.attention import attend_by_parts
from argand.cpu.tactics.channels import normalize_by_channel
from argand.cpu.tactics.filters import can_filter
from argand.cpu.tactics.integers import integer_product
from argand.program.builder import compact, emit
from argand.program.filters import Cascade
from argand.program.graph import Program, Step, Value
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble, Broadcast
from argand.program.products import Conv, IntegerMatMul, MatMul
from argand.program.rebuild import decompose, rebuild
from argand.program.target import Target
from argand.schedule.steps import Padding
from argand.types import dims
from argand.types.dtypes import DType

_LONGEST_ROW = 1 << 14
"""A longer row no longer stays in cache between passes, so a row kernel gains nothing."""


def expand(program: Program, target: Target) -> Program:
    program = decompose(attend_by_parts(normalize_by_channel(program)), partial(_has_kernel, target=target))
    return rebuild(program, partial(_rule, target=target))


def row_axes(primitive: Softmax | Normalize) -> tuple[int, ...]:
    return (primitive.axis,) if isinstance(primitive, Softmax) else primitive.axes


def _has_kernel(step: Step, target: Target) -> bool:
    if isinstance(step.primitive, IntegerMatMul):
        return target.narrowest_product < 4
    if isinstance(step.primitive, Cascade):
        return can_filter(step)
    if not isinstance(step.primitive, Softmax | Normalize):
        return False
    x, axes = step.inputs[0], row_axes(step.primitive)
    length = dims.hint(dims.product(x.shape[axis] for axis in axes))
    trailing = bool(axes) and all(
        axis in axes or dims.same(x.shape[axis], 1) for axis in range(axes[0], x.ndim)
    )
    return trailing and (
        not dims.is_static(x.shape[axes[0] :]) or target.lanes(x.dtype) <= length <= _LONGEST_ROW
    )


def _rule(step: Step, inputs: Sequence[Value], target: Target) -> Value | None:
    if not isinstance(step.primitive, Conv | MatMul | IntegerMatMul):
        return None
    result = step.outputs[0]
    if any(dims.same(value.size, 0) for value in (*inputs, result)):
        return p.full(result.shape, 0, result.dtype)
    if isinstance(step.primitive, IntegerMatMul):
        a, b, a_zero, b_zero = inputs
        narrow = partial(product, target=target, dtype=result.dtype)
        return integer_product(a, _unrepeated(b), a_zero, b_zero, target, narrow)
    left, right = map(p.widen, inputs)
    if isinstance(step.primitive, Conv):
        return p.cast(_convolution(step.primitive, left, right, result.shape[2:], target), result.dtype)
    return p.cast(product(left, right, target), result.dtype)


def _unrepeated(x: Value) -> Value:
    """A stack of matrices, less the repeats that broadcasting made of it."""
    if x.constant is not None:
        return x[tuple(slice(size) for size in compact(x.constant).shape[:-2])]
    if x.step and isinstance(x.step.primitive, Broadcast):
        inner = x.step.inputs[0]
        return p.broadcast_to(inner, (*inner.shape[:-2], *x.shape[-2:]))
    return x


def product(a: Value, b: Value, target: Target, dtype: DType | None = None) -> Value:
    """`a @ b`, for a `b` that broadcasts to `a`'s stack, in the form that suits the sizes."""
    dtype = a.dtype if dtype is None else dtype
    lanes, (*batch, rows, depth), columns = target.lanes(dtype), a.shape, b.shape[-1]
    weights, b = _unrepeated(b), p.broadcast_to(b, (*batch, *b.shape[-2:]))
    weights_on_left = weights.constant is None and _unrepeated(a).constant is not None
    if weights_on_left and a.dtype == dtype and dims.hint(rows) >= lanes:
        # Only the right side is packed, and a constant is packed once.
        return p.moveaxis(product(p.moveaxis(b, -1, -2), p.moveaxis(a, -1, -2), target), -1, -2)
    if batch and dims.same(dims.product(weights.shape[:-2]), 1):
        flat = p.reshape(a, [dims.product(batch) * rows, depth])
        return p.reshape(
            product(flat, p.reshape(weights, b.shape[-2:]), target, dtype), [*batch, rows, columns]
        )
    narrow = isinstance(columns, int) and columns * 4 <= lanes
    # Packing the right side of a small, deep product would cost more than the product.
    few = dims.is_static((rows, columns)) and max(rows, columns) < lanes and dims.hint(depth) >= 4 * lanes
    narrow = narrow or (few and weights.constant is None)
    if narrow or dims.same(depth, 1) or (dims.same(rows, 1) and weights.constant is None):
        a, weights = p.cast(a, dtype), p.cast(p.moveaxis(weights, -1, -2), dtype)
        return p.reduce("add", a[..., None, :] * weights[..., None, :, :], -1)
    return emit(MatMul(), [a, b], dtype, [*batch, rows, columns])


def _convolution(conv: Conv, x: Value, weights: Value, space: dims.Shape, target: Target) -> Value:
    conv, weights = _without_idle_taps(conv, x, weights, space)
    (batch, channels), (filters, width, *taps) = x.shape[:2], weights.shape
    rank, groups = len(taps), conv.groups
    if side := winograd.best_side(conv, weights, batch, space, target):

        def extended(lengths: Sequence[dims.Dim]) -> Value:
            ends = zip(conv.pads, x.shape[2:], lengths)
            return padded_channels_last(x, [(low, length - size - low) for (low, _), size, length in ends])

        multiply = partial(product, target=target)
        y = winograd.convolve(extended, conv, p.contents(weights), side, space, multiply)
        return p.moveaxis(y, -1, 1)
    padded = p.moveaxis(padded_channels_last(x, conv.pads), -1, 1)
    patches = p.windows(padded, taps, conv.strides, conv.dilations)
    patches = p.moveaxis(
        p.conform(patches, [batch, channels, *space, *taps], "the windows do not fit"), 1, -1
    )
    if dims.same(width, 1) and dims.same(filters, groups) and groups > 1:
        weights = p.moveaxis(p.reshape(weights, [filters, *taps]), 0, -1)
        return p.moveaxis(p.reduce("add", patches * weights, range(1 + rank, 1 + 2 * rank)), -1, 1)
    rows, depth, columns = batch * dims.product(space), width * dims.product(taps), filters // groups
    patches = p.moveaxis(p.reshape(patches, [*patches.shape[:-1], groups, width]), -2, 0)
    weights = p.reshape(weights, [groups, columns, width, *taps])
    weights = p.transpose(weights, [0, *range(3, 3 + rank), 2, 1])
    y = product(
        p.reshape(patches, [groups, rows, depth]), p.reshape(weights, [groups, depth, columns]), target
    )
    y = p.transpose(p.reshape(y, [groups, batch, *space, columns]), [1, 0, 2 + rank, *range(2, 2 + rank)])
    return p.reshape(y, [batch, filters, *space])


def padded_channels_last(x: Value, pads: Sequence[tuple[dims.Dim, dims.Dim]]) -> Value:
    inner = p.moveaxis(x, 1, -1)
    padded = p.pad(inner, [*pads, (0, 0)])
    if padded is inner or not (padded.step and isinstance(padded.step.primitive, Assemble)):
        return padded
    return emit(Padding(padded.step.primitive.regions), padded.step.inputs, padded.dtype, padded.shape)


def _without_idle_taps(conv: Conv, x: Value, weights: Value, space: dims.Shape) -> tuple[Conv, Value]:
    """Drop the taps that only ever meet padding, as many do on a short input."""
    pads = list(conv.pads)
    for axis, (stride, dilation) in enumerate(zip(conv.strides, conv.dilations)):
        numbers = (*pads[axis], x.shape[2 + axis], weights.shape[2 + axis], space[axis])
        if dims.is_static(numbers):
            before, after, size, taps, count = map(dims.hint, numbers)
            first = max(0, -(((count - 1) * stride - before) // dilation))
            last = min(taps - 1, (before + size - 1) // dilation)
            if first <= last:
                weights = p.narrow(weights, 2 + axis, first, last - first + 1)
                pads[axis] = (before - first * dilation, after - (taps - 1 - last) * dilation)
    return replace(conv, pads=tuple(pads)), weights
