"""Saying a program in the primitives that the CPU has kernels for.

A convolution is a matrix product whose left side is a view of sliding windows, with channels innermost.
Where a product would leave most lanes of a vector empty, it is a multiplication and a sum instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from argand import program as p
from argand.cpu.machine import Machine
from argand.cpu.tactics import winograd
from argand.cpu.tactics.filters import can_filter
from argand.cpu.tactics.integers import integer_operands, integer_product, suits_lanes
from argand.cpu.tactics.narrow import can_decode, for_the_kernel
from argand.program.builder import compact, emit
from argand.program.detection import Suppress
from argand.program.elementwise import Map
from argand.program.few_bits import NarrowMatMul
from argand.program.filters import Cascade
from argand.program.graph import Operand, Program, Step, Value
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble, Broadcast, Region, Transpose
from argand.program.products import Conv, IntegerConv, IntegerMatMul, MatMul
from argand.program.rebuild import rebuild
from argand.program.steering import pays, prefer
from argand.types import dims, dtypes
from argand.types.dtypes import DType

_CONVERSIONS = 3
"""A cast, a zero point and a scale."""

_MOST_PARTS = 16
"""Of a product's depth. Each is a kernel, and is added to the others in the result's dtype."""


@dataclass(frozen=True)
class Padding(Assemble):
    """An assembly of parts that do not overlap. It is laid out in C order, whatever the order of theirs."""

    def is_alone(self, place: int) -> bool:
        return True


def stored(x: Value) -> Value:
    """`x`, in memory of its own and in C order."""
    return emit(Padding((Region((0,) * x.ndim, (1,) * x.ndim, x.shape),)), [x], x.dtype, x.shape)


def expand_products(program: Program, machine: Machine) -> Program:
    return rebuild(program, partial(_rule, machine=machine))


def row_axes(primitive: Softmax | Normalize) -> tuple[int, ...]:
    return (primitive.axis,) if isinstance(primitive, Softmax) else primitive.axes


def has_kernel(step: Step, machine: Machine) -> bool:
    if isinstance(step.primitive, IntegerMatMul):
        return machine.narrowest_product < 4 and pays("narrow_product")
    if isinstance(step.primitive, IntegerConv):
        return suits_lanes(step.primitive, step.inputs, machine) and pays("narrow_product")
    if isinstance(step.primitive, NarrowMatMul):
        return can_decode(step) and pays("narrow_weights")
    if isinstance(step.primitive, Suppress):
        return pays("suppression_kernel")
    if isinstance(step.primitive, Cascade):
        return can_filter(step) and pays("filter_kernel")
    if not isinstance(step.primitive, Softmax | Normalize):
        return False
    x, axes = step.inputs[0], row_axes(step.primitive)
    length = dims.hint(dims.product(x.shape[axis] for axis in axes))
    trailing = bool(axes) and all(
        axis in axes or dims.same(x.shape[axis], 1) for axis in range(axes[0], x.ndim)
    )
    suits = machine.lanes(x.dtype) <= length <= machine.longest_row
    return trailing and pays("row_kernel", suits or not dims.is_static(x.shape[axes[0] :]))


def _rule(step: Step, inputs: Sequence[Value], machine: Machine) -> Value | None:
    if isinstance(step.primitive, NarrowMatMul):
        return for_the_kernel(step.primitive, inputs, step.outputs[0].shape, machine)
    if not isinstance(step.primitive, Conv | MatMul | IntegerConv | IntegerMatMul):
        return None
    result = step.outputs[0]
    if any(dims.same(value.size, 0) for value in (*inputs, result)):
        return p.full(result.shape, 0, result.dtype)
    if isinstance(step.primitive, IntegerMatMul):
        a, b, a_zero, b_zero = inputs
        narrow = partial(product, machine=machine)
        return integer_product(a, _unrepeated(b), a_zero, b_zero, machine, narrow)
    if isinstance(step.primitive, IntegerConv):
        x, weights, fill, bias = integer_operands(inputs, machine)
        sums = _convolution(step.primitive.conv, x, weights, result.shape[2:], machine, fill)
        return sums + p.reshape(bias, [-1, *[1] * (x.ndim - 2)])
    left, right = (p.cast(x, _sums_of(x.dtype)) for x in inputs)
    if _suits_bfloat16(step, left, right, machine):
        right = right if isinstance(step.primitive, Conv) else _unrepeated(right)
        left, right = (p.cast(x, dtypes.BFLOAT16) for x in (left, right))
    if isinstance(step.primitive, Conv):
        return p.cast(_convolution(step.primitive, left, right, result.shape[2:], machine), result.dtype)
    return p.cast(product(left, right, machine), result.dtype)


def _suits_bfloat16(step: Step, left: Value, right: Value, machine: Machine) -> bool:
    """Whether a product may round its operands, has whole pairs of them, and is large enough to gain."""
    if not machine.multiplies_bfloat16 or left.dtype != dtypes.FLOAT32:
        return False
    if isinstance(conv := step.primitive, Conv):
        columns, depth = right.shape[0] // conv.groups, right.shape[1]
        if winograd.best_form(conv, right, left.shape[0], step.outputs[0].shape[2:], machine):
            return False
    else:
        depth, columns = right.shape[-2:]
    return dims.same(depth % 2, 0) and min(dims.hint(depth), dims.hint(columns)) >= machine.lanes(left.dtype)


def _unrepeated(x: Value) -> Value:
    """A stack of matrices, less the repeats that broadcasting made of it."""
    if x.constant is not None:
        return x[tuple(slice(size) for size in compact(x.constant).shape[:-2])]
    if x.step and isinstance(x.step.primitive, Broadcast):
        inner = x.step.inputs[0]
        return p.broadcast_to(inner, (*inner.shape[:-2], *x.shape[-2:]))
    return x


def product(a: Value, b: Value, machine: Machine) -> Value:
    """`a @ b`, for a `b` that broadcasts to `a`'s stack, in the form that suits the sizes."""
    dtype = _sums_of(a.dtype)
    lanes, (*batch, rows, depth), columns = machine.lanes(dtype), a.shape, b.shape[-1]
    shape = [*batch, rows, columns]
    weights, b = _unrepeated(b), p.broadcast_to(b, (*batch, *b.shape[-2:]))
    weights_on_left = weights.constant is None and _unrepeated(a).constant is not None
    is_swapped = weights_on_left or (not batch and _is_long_and_crosswise(weights, rows, machine))
    if is_swapped and a.dtype == dtype and pays("swap_operands", dims.hint(rows) >= lanes):
        # Only the right side is packed, and a constant is packed once.
        return p.moveaxis(product(p.moveaxis(b, -1, -2), p.moveaxis(a, -1, -2), machine), -1, -2)
    if batch and dims.same(dims.product(weights.shape[:-2]), 1) and pays("flatten_batch"):
        flat = p.reshape(a, [dims.product(batch) * rows, depth])
        return p.reshape(product(flat, p.reshape(weights, b.shape[-2:]), machine), shape)
    narrow = isinstance(columns, int) and columns * 4 <= lanes
    # Packing the right side of a small, deep product would cost more than the product.
    few = dims.is_static((rows, columns)) and max(rows, columns) < lanes and dims.hint(depth) >= 4 * lanes
    few |= isinstance(rows, int) and rows <= 4 and dims.hint(depth) >= 2 * lanes and _lies_by_columns(weights)
    thin = narrow or dims.same(depth, 1) or (weights.constant is None and (few or dims.same(rows, 1)))
    if prefer("product", ("sum", "tiles"), "sum" if thin else "tiles") == "sum":
        a, weights = p.cast(a, dtype), p.cast(p.moveaxis(weights, -1, -2), dtype)
        return p.reduce("add", a[..., None, :] * weights[..., None, :, :], -1)
    if (part := _depth_of_a_part(a, weights, machine)) and a.dtype == dtype:
        runs = [(start, min(part, dims.hint(depth) - start)) for start in range(0, dims.hint(depth), part)]
        parts = (emit(MatMul(), [p.narrow(a, -1, *run), p.narrow(b, -2, *run)], dtype, shape) for run in runs)
        return reduce(lambda total, each: stored(total) + each, parts)
    return emit(MatMul(), [a, b], dtype, shape)


def _sums_of(dtype: DType) -> DType:
    return dtypes.INT32 if dtype.kind in "iu" and dtype.itemsize < 4 else dtypes.widened(dtype)


def _lies_by_columns(x: Value) -> bool:
    view = x.step and x.step.primitive
    return isinstance(view, Transpose) and view.order[-1] == x.ndim - 2


def _is_long_and_crosswise(b: Value, rows: dims.Dim, machine: Machine) -> bool:
    """Whether packing it would cost about as much as the product, as where a few queries meet a corpus."""
    depth, columns = map(dims.hint, b.shape[-2:])
    is_few = 0 < dims.hint(rows) <= min(2 * depth, columns) // machine.corpus_rows
    return b.constant is None and _lies_by_columns(b) and is_few


def _depth_of_a_part(a: Value, b: Value, machine: Machine) -> int:
    """The depth that is taken at once, if a panel of all of it would leave the cache between tiles."""
    rows, depth = a.shape[-2:]
    if not isinstance(depth, int) or depth < 2:
        return 0
    panel_bytes = depth * min(dims.hint(b.shape[-1]) * b.dtype.itemsize, 4 * machine.vector_bytes)
    needed = min(2 * panel_bytes // machine.cache_bytes + 1, _MOST_PARTS) if dims.hint(rows) >= 32 else 1
    even = next((count for count in range(needed, 2 * needed) if depth % (16 * count) == 0), needed)
    count = prefer("depth_parts", (1, 2), even)
    return -(-depth // count) if count > 1 else 0


def _convolution(
    conv: Conv, x: Value, weights: Value, space: dims.Shape, machine: Machine, fill: Value | None = None
) -> Value:
    """Narrow integers have a `fill` for their padding."""
    conv, weights = _without_idle_taps(conv, x, weights, space) if fill is None else (conv, weights)
    batch, (filters, width, *taps) = x.shape[0], weights.shape
    rank, groups = len(taps), conv.groups
    if form := winograd.best_form(conv, weights, batch, space, machine):
        ends = zip(conv.pads, x.shape[2:], form.reach(form.counts(space)))
        image = padded_channels_last(x, [(low, length - size - low) for (low, _), size, length in ends])
        return p.moveaxis(form.apply(image, space, partial(product, machine=machine)), -1, 1)
    lanes = machine.lanes(x.dtype)
    if dims.same(width, 1) and groups > 1 and pays("depthwise", dims.hint(filters) < groups * lanes):
        return _depthwise(conv, x, weights, space, lanes)
    padded = p.moveaxis(padded_channels_last(x, conv.pads, 0 if fill is None else fill), -1, 1)
    patches = p.moveaxis(_patches(conv, padded, taps, space), 1, -1)
    rows, depth, columns = batch * dims.product(space), width * dims.product(taps), filters // groups
    patches = p.moveaxis(p.reshape(patches, [*patches.shape[:-1], groups, width]), -2, 0)
    weights = p.reshape(weights, [groups, columns, width, *taps])
    weights = p.transpose(weights, [0, *range(3, 3 + rank), 2, 1])
    matrices = p.reshape(patches, [groups, rows, depth]), p.reshape(weights, [groups, depth, columns])
    y = product(*matrices, machine)
    y = p.transpose(p.reshape(y, [groups, batch, *space, columns]), [1, 0, 2 + rank, *range(2, 2 + rank)])
    return p.reshape(y, [batch, filters, *space])


def _patches(conv: Conv, padded: Value, taps: Sequence[dims.Dim], space: dims.Shape) -> Value:
    patches = p.windows(padded, taps, conv.strides, conv.dilations)
    return p.conform(patches, [*padded.shape[:2], *space, *taps], "the windows do not fit")


def _depthwise(conv: Conv, x: Value, weights: Value, space: dims.Shape, lanes: int) -> Value:
    """One sum over the taps. A channel may have a few filters, as the phases of an upsampling are."""
    (filters, _, *taps), rank, groups = weights.shape, len(space), conv.groups
    weights = p.reshape(weights, [groups, filters // groups, *[1] * rank, *taps])
    if pays("channels_first", _lies_as_given(x) or groups < lanes // 2):
        terms = p.expand_dims(_patches(conv, p.pad(x, conv.pads), taps, space), 2) * weights
        y = p.reduce("add", terms, range(-rank, 0))
    else:
        patches = _patches(conv, p.moveaxis(padded_channels_last(x, conv.pads), -1, 1), taps, space)
        terms = p.moveaxis(p.expand_dims(patches, 2), 1, -1) * p.moveaxis(weights, 0, -1)
        y = p.moveaxis(p.reduce("add", terms, range(-1 - rank, -1)), -1, 1)
    return p.reshape(y, [x.shape[0], filters, *space])


def _lies_as_given(x: Value) -> bool:
    """Whether it is an input, or one that has been converted, and so has its channels first."""
    for _ in range(_CONVERSIONS):
        if x.step and isinstance(x.step.primitive, Map):
            x = x.step.inputs[0]
    return x.step is None and x.constant is None


def padded_channels_last(x: Value, pads: Sequence[tuple[dims.Dim, dims.Dim]], fill: Operand = 0) -> Value:
    inner = p.moveaxis(x, 1, -1)
    padded = p.pad(inner, [*pads, (0, 0)], fill)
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
