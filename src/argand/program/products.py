"""Matrix products and convolutions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from argand.program.builder import Decline, emit, require
from argand.program.elementwise import cast
from argand.program.graph import Composite, Primitive, Value
from argand.program.movement import (
    Region,
    assemble,
    broadcast_shapes,
    broadcast_to,
    conform,
    flip,
    moveaxis,
    pad,
    reshape,
    squeeze,
    transpose,
    window_counts,
    windows,
)
from argand.types import dims, dtypes
from argand.types.dims import Dim

_MIXED = "the weights differ from the input in dtype"

_EXACT_DEPTH = (1 << 24) // (255 * 255)
"""A sum of this many 8-bit products is exact in float32."""


@dataclass(frozen=True)
class MatMul(Primitive):
    """`[*batch, m, k]` by `[*batch, k, n]`."""


@dataclass(frozen=True)
class IntegerMatMul(Composite):
    """`(a - a_zero) @ (b - b_zero)` in int32, for 8-bit inputs `a, b, a_zero, b_zero`.

    The shapes of `a` and `b` are as for `MatMul`. Each zero broadcasts against its matrix, and is the
    same all along `k`.
    """

    def decompose(self, a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
        return (cast(a, np.int32) - cast(a_zero, np.int32)) @ (cast(b, np.int32) - cast(b_zero, np.int32))


@dataclass(frozen=True)
class Conv(Primitive):
    """`[batch, channels, *space]` by `[filters, channels / groups, *taps]`, padded with zeros."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[Dim, Dim], ...]
    groups: int
    forgiving: bool = False
    """Whether a result may take rounding errors from inputs a little outside its window."""


@dataclass(frozen=True)
class IntegerConv(Composite):
    """`conv` of `x - x_zero` and `weights - zeros` in int32, for 8-bit inputs `x, weights, x_zero, zeros`.

    `x_zero` is one number, and `zeros` has one for each filter.
    """

    conv: Conv

    def decompose(self, x: Value, weights: Value, x_zero: Value, zeros: Value) -> Value:
        """A float convolution where that is exact, and otherwise an integer product for each group."""
        strides, dilations = self.conv.strides, self.conv.dilations
        pads, groups = self.conv.pads, self.conv.groups
        (filters, channels, *taps), depth = weights.shape, dims.product(weights.shape[1:])
        if dims.nonnegative(_EXACT_DEPTH - depth):
            zeros = reshape(zeros, [filters, *[1] * (x.ndim - 1)])
            x, weights = (
                cast(a, np.float32) - cast(b, np.float32) for a, b in ((x, x_zero), (weights, zeros))
            )
            return cast(conv(x, weights, strides, dilations, pads, groups), np.int32)
        patches = windows(pad(x, pads, x_zero), taps, strides, dilations)
        batch, space = x.shape[0], patches.shape[2 : x.ndim]
        patches = moveaxis(reshape(patches, [batch, groups, channels, *space, *taps]), 2, -1)
        rows = reshape(patches, [batch, groups, dims.product(space), depth])
        matrices = moveaxis(reshape(moveaxis(weights, 1, -1), [groups, filters // groups, depth]), 1, 2)
        y = integer_matmul(rows, matrices, x_zero, reshape(zeros, [groups, 1, filters // groups]))
        return reshape(moveaxis(y, 2, 3), [batch, filters, *space])


@dataclass(frozen=True)
class ConvTranspose(Composite):
    """`[batch, channels, *space]` by `[channels, filters / groups, *taps]`, plus a bias for each filter.

    `crops` are cut from each end of the full result; a negative one adds positions with the bias alone.
    """

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    crops: tuple[tuple[Dim, Dim], ...]
    groups: int

    def decompose(self, x: Value, weights: Value, bias: Value) -> Value:
        """Convolutions with one filter for each phase of the stride, whose results interleave."""
        rank, (channels, filters) = x.ndim - 2, weights.shape[:2]
        axes = []
        for axis, (stride, dilation, crop) in enumerate(zip(self.strides, self.dilations, self.crops), 2):
            if stride > 1:
                weights, dilation = _dilate(weights, axis, dilation), 1
            axes.append(_Phases(x.shape[axis], weights.shape[axis], stride, dilation, *crop))
        weights = pad(weights, [(0, axis.taps * axis.stride - axis.size) for axis in axes])
        split = [size for axis in axes for size in (axis.taps, axis.stride)]
        # [groups, channels, filters, *(tap, phase)], with channels and filters counted within a group.
        weights = reshape(weights, [self.groups, channels // self.groups, filters, *split])
        tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
        # [groups, *phases, filters, channels, *taps]: each phase of a filter is an ordinary filter, reversed.
        weights = transpose(functools.reduce(flip, tap_axes, weights), [0, *phase_axes, 2, 1, *tap_axes])
        bias = reshape(bias, [self.groups, *[1] * rank, filters])
        interleaved = [0, 1, 2 + rank, *(at for axis in range(rank) for at in (3 + rank + axis, 2 + axis))]

        parts = []
        for kinds in itertools.product(*(axis.kinds() for axis in axes)):
            phases, skipped = zip(*kinds)
            own = weights[:, *phases, :, :, *(slice(count, None) for count in skipped)]
            layout = own.shape[: rank + 2]
            pads = [(axis.pads[0] - count, axis.pads[1]) for axis, count in zip(axes, skipped)]
            # [groups * phases * filters, channels, *taps], and so y is [batch, those filters, *space].
            own = reshape(own, [dims.product(layout), *own.shape[rank + 2 :]])
            y = conv(x, own, [1] * rank, [axis.dilation for axis in axes], pads, self.groups)
            y = y + reshape(broadcast_to(bias, layout), [-1, *[1] * rank])
            # From [batch, groups, *phases, filters, *space] to [batch, groups, filters, *(place, phase)].
            y = transpose(reshape(y, [y.shape[0], *layout, *y.shape[2:]]), interleaved)
            starts = (0, 0, 0, *(at for phase in phases for at in (0, phase.start)))
            parts.append((Region(starts, (1,) * y.ndim, y.shape), y))
        space = list(zip(y.shape[3::2], self.strides))
        y = assemble([*y.shape[:3], *itertools.chain(*space)], parts)
        # [batch, groups * filters, *(place * stride + phase)], which is then cropped.
        y = reshape(y, [y.shape[0], self.groups * filters, *map(dims.product, space)])
        return pad(y, [(-axis.start, axis.start + axis.length - n) for axis, n in zip(axes, y.shape[2:])])


class _Phases:
    """One axis of a transposed convolution, as a convolution of `taps` for each phase of the stride."""

    def __init__(self, inputs: Dim, size: Dim, stride: int, dilation: int, before: Dim, after: Dim) -> None:
        self.size, self.stride, self.dilation = size, stride, dilation
        self.taps = dims.ceil_divide(size, stride)
        self.length = stride * (inputs - 1) + dilation * (size - 1) + 1 - before - after
        first, last = before // stride, (before + self.length - 1) // stride
        self.pads = dilation * (self.taps - 1) - first, last + 1 - inputs
        self.start = before - first * stride

    def kinds(self) -> list[tuple[slice, int]]:
        """Runs of phases, each with how many taps it lacks where the stride does not divide the kernel."""
        if isinstance(self.size, int) and self.size > self.stride and (full := self.size % self.stride):
            return [(slice(0, full), 0), (slice(full, self.stride), 1)]
        return [(slice(0, self.stride), 0)]


def _dilate(x: Value, axis: int, dilation: int) -> Value:
    """Put `dilation - 1` zeros between neighbours."""
    if dilation == 1:
        return x
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    rest = [(0, 0)] * len(after)
    spaced = pad(reshape(x, [*before, size, 1, *after]), [(0, dilation - 1), *rest])
    return pad(reshape(spaced, [*before, size * dilation, *after]), [(0, 1 - dilation), *rest])


def matmul(a: Value, b: Value) -> Value:
    """`np.matmul`."""
    require(a.dtype == b.dtype, "the operands differ in dtype")
    if a.dtype == dtypes.BOOL:
        raise Decline("booleans have no product")
    return _product(MatMul(), a, b, [], a.dtype)


def integer_matmul(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
    """See `IntegerMatMul`."""
    return _product(IntegerMatMul(), a, b, [a_zero, b_zero], dtypes.INT32)


def _product(primitive: Primitive, a: Value, b: Value, extras: list[Value], dtype: dtypes.DType) -> Value:
    require(a.ndim >= 1 and b.ndim >= 1, "a matrix product takes no scalars")
    vectors = [-2] * (a.ndim == 1) + [-1] * (b.ndim == 1)
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    message = f"{a} and {b} do not multiply"
    depth = b.shape[-2] if isinstance(b.shape[-2], int) else a.shape[-1]
    a, b = (
        conform(a, (*a.shape[:-1], depth), message),
        conform(b, (*b.shape[:-2], depth, b.shape[-1]), message),
    )
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = broadcast_to(a, batch + a.shape[-2:]), broadcast_to(b, batch + b.shape[-2:])
    return squeeze(emit(primitive, [a, b, *extras], dtype, (*batch, a.shape[-2], b.shape[-1])), vectors)


def conv(
    x: Value,
    weights: Value,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[tuple[Dim, Dim]],
    groups: int = 1,
) -> Value:
    """See `Conv`."""
    require(x.dtype == weights.dtype, _MIXED)
    primitive = Conv(tuple(strides), tuple(dilations), tuple(pads), groups)
    x, shape = _convolved(primitive, x, weights)
    return emit(primitive, [x, weights], x.dtype, shape)


def integer_conv(conv: Conv, x: Value, weights: Value, x_zero: Value, zeros: Value) -> Value:
    """See `IntegerConv`."""
    x, shape = _convolved(conv, x, weights)
    return emit(IntegerConv(conv), [x, weights, x_zero, zeros], dtypes.INT32, shape)


def _convolved(conv: Conv, x: Value, weights: Value) -> tuple[Value, dims.Shape]:
    """The input, with its channels spelt as the weights spell them, and the shape of the result."""
    _check_operands(x, weights, conv.groups, len(conv.pads))
    require(weights.shape[0] % conv.groups == 0, "the filters do not divide into the groups")
    shape = (x.shape[0], weights.shape[1] * conv.groups, *x.shape[2:])
    x = conform(x, shape, f"{x} does not suit weights {weights}")
    lengths = [size + before + after for size, (before, after) in zip(x.shape[2:], conv.pads)]
    space = window_counts(lengths, weights.shape[2:], conv.strides, conv.dilations)
    return x, (x.shape[0], weights.shape[0], *space)


def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value,
    strides: Sequence[int],
    dilations: Sequence[int],
    crops: Sequence[tuple[Dim, Dim]],
    groups: int = 1,
) -> Value:
    """See `ConvTranspose`."""
    _check_operands(x, weights, groups, len(crops))
    require(x.dtype == weights.dtype, _MIXED)
    require(len(strides) == len(dilations) == len(crops), "the window's ranks disagree")
    require(min([*strides, *dilations]) >= 1, "strides and dilations must be positive")
    require(weights.shape[0] % groups == 0, "the channels do not divide into the groups")
    x = conform(x, (x.shape[0], weights.shape[0], *x.shape[2:]), f"{x} does not suit weights {weights}")
    filters = weights.shape[1] * groups
    bias = conform(bias, [filters], "the bias needs one element for each filter")
    space = [
        stride * (size - 1) + dilation * (taps - 1) + 1 - before - after
        for size, taps, stride, dilation, (before, after) in zip(
            x.shape[2:], weights.shape[2:], strides, dilations, crops
        )
    ]
    for size in (*space, *x.shape[2:], *weights.shape[2:]):
        require(size >= 1, "a transposed convolution takes and gives no empty axis")
    primitive = ConvTranspose(tuple(strides), tuple(dilations), tuple(crops), groups)
    return emit(primitive, [x, weights, bias], x.dtype, (x.shape[0], filters, *space))


def _check_operands(x: Value, weights: Value, groups: int, rank: int) -> None:
    require(x.ndim == weights.ndim == rank + 2 >= 3, f"{x} does not suit weights {weights}")
    require(groups >= 1, "there must be at least one group")
