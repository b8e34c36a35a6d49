"""Pad, in all its modes, and CenterCropPad."""

from typing import Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import axis_of, require
from argand.ops.annotations import T, Tensor
from argand.ops.domains import standard
from argand.ops.standard.helpers import scalar, zero_like
from argand.program.builder import is_streamed
from argand.types import dims
from argand.types.dims import Dim

Mode: TypeAlias = Literal["constant", "reflect", "edge", "wrap"]


@standard.formula(promoted={"pads": "pads", "value": "value"})
def Pad(
    x: Tensor[T],
    pads: Tensor[np.integer],
    value: Tensor[T] | None = None,
    axes: Tensor[np.integer] | None = None,
    *,
    mode: Mode = "constant",
) -> Tensor[T]:
    places = range(x.ndim) if axes is None else [axis_of(axis, x.ndim) for axis in xp.integers(axes)]
    amounts = xp.sizes(pads)
    require(len(amounts) == 2 * len(places), f"'pads' needs {2 * len(places)} numbers, two for each axis")
    widths = dict(zip(places, zip(amounts, amounts[len(places) :])))
    if mode == "constant":
        given = value is not None and bool(value.size != 0)
        fill = scalar(value, "constant_value") if given else zero_like(x)
        return xp.pad(
            x, [_within(size, *widths.get(axis, (0, 0))) for axis, size in enumerate(x.shape)], fill
        )
    padded = [(axis, *ends) for axis, ends in widths.items() if not dims.same_shape(ends, (0, 0))]
    together = 1 if is_streamed() else 2
    for first in range(0, len(padded), together):
        x = _extended(x, padded[first : first + together], mode)
    return x


@standard.formula(since=18)
def CenterCropPad(x: Tensor[T], shape: Tensor[np.integer], *, axes: list[int] | None = None) -> Tensor[T]:
    """ONNX's function body takes no int32 shape, though its schema does."""
    places = range(x.ndim) if axes is None else [axis_of(axis, x.ndim) for axis in axes]
    sizes = xp.sizes(shape)
    require(len(sizes) == len(places), f"'shape' needs {len(places)} numbers, one for each axis")
    widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
    for axis, size in zip(places, sizes):
        require(size >= 0, "a size in 'shape' is negative")
        excess = size - x.shape[axis]
        before = dims.maximum(excess, 0) // 2 - dims.maximum(-excess, 0) // 2
        widths[axis] = before, excess - before
    return xp.pad(x, widths, zero_like(x))


def _within(size: Dim, before: Dim, after: Dim) -> tuple[Dim, Dim]:
    """The same widths, but a crop that runs past the axis is taken off the padding at its other end."""
    if dims.nonnegative(-before) and dims.nonnegative(-after):
        return before, after
    shift = dims.maximum(-before - size, 0) - dims.maximum(-after - size, 0)
    return before + shift, after - shift


def _extended(x: Tensor, widths: list[tuple[int, Dim, Dim]], mode: Mode) -> Tensor:
    """`x` cropped where a width is negative, and then continued where one is positive.

    Each part along the first axis is extended along the others, so that every element is copied once.
    """
    if not widths:
        return x
    (axis, before, after), *others = widths
    length = x.shape[axis] + dims.minimum(before, 0) + dims.minimum(after, 0)
    x = xp.narrow(x, axis, dims.maximum(-before, 0), length)
    before, after = dims.maximum(before, 0), dims.maximum(after, 0)
    if dims.same(before + after, 0):
        return _extended(x, others, mode)
    require(length >= dims.minimum(before + after, 1), f"an empty axis cannot be padded in mode '{mode}'")
    if is_streamed():
        return _border(x, axis, -before, before + length + after, mode)
    borders = [_border(x, axis, first, count, mode) for first, count in ((-before, before), (length, after))]
    return xp.concatenate([_extended(part, others, mode) for part in (borders[0], x, borders[1])], axis)


def _border(x: Tensor, axis: int, first: Dim, count: Dim, mode: Mode) -> Tensor:
    """`count` positions from `first` on: the whole padded axis, or some that lie on one side of it."""
    length = x.shape[axis]
    if dims.same(count, 0):
        return xp.narrow(x, axis, 0, 0)
    if mode != "edge" and dims.nonnegative(length - count - 1):
        # A border that is known to be shorter than the axis is a plain slice of it.
        trailing = dims.same(first, length)
        if mode == "wrap":
            return xp.narrow(x, axis, 0 if trailing else length - count, count)
        return xp.narrow(x, axis, length - 2 if trailing else count, count, -1)
    places = xp.arange(count) + first
    if mode == "edge":
        return xp.take(x, xp.clip(places, 0, length - 1), axis)
    period = dims.maximum(length if mode == "wrap" else 2 * length - 2, 1)
    places = places % period
    return xp.take(x, places if mode == "wrap" else xp.minimum(places, period - places), axis)
