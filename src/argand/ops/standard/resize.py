"""Resizing, one axis after another.

To blend, coordinates are worked out in float32, as ORT's are, or in the data's dtype if that is wider.
To choose an element, where the least error would break a tie the wrong way, they are exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import Value, require
from argand.ops.annotations import Float, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard import interpolation
from argand.ops.standard.helpers import require_all
from argand.ops.standard.interpolation import Tap, as_index, clamped, zeroed
from argand.ops.standard.window import Ints
from argand.program.builder import is_streamed
from argand.types import dims, dtypes
from argand.types.dims import Dim

Transformation: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy: TypeAlias = Literal["stretch", "not_larger", "not_smaller"]
Fraction: TypeAlias = tuple[Data, Data]
"""A numerator and a denominator."""

_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_EXACT_DENOMINATOR = 64
"""A scale that is a whole number of these parts multiplies any likely length exactly in float32."""
_FAR_IN_A_STREAM = 1 << 22
"""Here float32 is about to lose the halves of a position. A stream goes on, with exact coordinates."""
_LARGEST_DENOMINATOR = 1024
"""Of the fractions that a float is taken to stand for. Up to here, float32 tells any two below 8 apart."""


@dataclass(frozen=True)
class _Axis:
    """What happens to one axis. `scale` is a scalar, or `None` for `resized / length`."""

    number: int
    length: Dim
    resized: Dim
    scale: Data = None
    crop: Sequence[Data] = ()
    fraction: Fraction | None = None
    """`scale` as a ratio of sizes, if it was worked out as one."""

    @property
    def is_table(self) -> bool:
        """Where nothing varies between runs, the coordinates and weights are worked out once, as arrays."""
        varies = any(isinstance(part, Value) for part in (self.scale, *self.crop))
        return not varies and dims.is_static((self.length, self.resized))

    def tensor(self, data: Data) -> Data:
        return np.asarray(data) if self.is_table else _lifted(data)

    def arange(self, count: Dim) -> Data:
        return np.arange(int(count)) if self.is_table else xp.arange(count)

    def factor(self) -> int | None:
        """The whole number of times that the axis grows, if it is known to."""
        factor = dims.floor_divide(self.resized, self.length)
        if not isinstance(factor, int) or factor < 1 or not dims.same(self.resized, self.length * factor):
            return None
        exact = self.scale is None or (not isinstance(self.scale, Value) and self.scale == factor)
        return factor if exact and not self.crop else None

    def real(self, number: Data, dtype: dtypes.DType) -> Data:
        """A size or a scalar, as a float."""
        return xp.cast(self.tensor(number), dtype)

    def ratio(self, dtype: dtypes.DType) -> Data:
        if self.scale is None:
            return self.real(self.resized, dtype) / self.real(self.length, dtype)
        return self.real(self.scale, dtype)

    def coordinates(self, transformation: Transformation, dtype: dtypes.DType) -> Data:
        """Where each element of the result lies in the input."""
        edges = [(self.real(edge, dtype), 1) for edge in self.crop]
        rounded = self._coordinates(transformation, (self.ratio(dtype), 1), edges)
        if self.is_table or not is_streamed():
            return rounded
        exact = self.exact_coordinates(transformation)
        is_early = xp.maximum(exact, xp.cast(self.arange(self.resized), exact.dtype)) < _FAR_IN_A_STREAM
        return xp.where(is_early, xp.cast(rounded, exact.dtype), exact)

    def exact_coordinates(self, transformation: Transformation) -> Data:
        """The same, where a whole number or a half comes out as just that."""
        length = self.real(self.length, dtypes.FLOAT64)
        if self.scale is None or self.fraction:
            up, down = (self.real(part, dtypes.FLOAT64) for part in self.fraction or (self.resized, length))
        elif is_streamed() and not isinstance(self.scale, Value):  # A stream does not know its length.
            up, down = map(self.tensor, _fraction(np.asarray(self.scale), np.ones(())))
        else:
            up, down = _fraction(self.tensor(self.scale), length)
        edges = [_fraction(self.tensor(edge), length - 1) for edge in self.crop]
        return self._coordinates(transformation, (up, down), edges)

    def _coordinates(self, transformation: Transformation, scale: Fraction, crop: Sequence[Fraction]) -> Data:
        """Each formula divides once, and adds only halves afterwards, so whole operands keep a tie exact."""
        up, down = scale
        length, resized = self.real(self.length, up.dtype), self.real(self.resized, up.dtype)
        at, gaps = xp.cast(self.arange(self.resized), up.dtype), xp.maximum(resized - 1, 1)
        centred = (at + 0.5) * down / up - 0.5
        match transformation:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return (at + 0.5 - resized / 2) * down / up + (length - 1) / 2
            case "pytorch_half_pixel":
                return xp.where(resized > 1, centred, 0)
            case "tf_half_pixel_for_nn":
                return (at + 0.5) * down / up
            case "align_corners":
                return at * (length - 1) / gaps
            case "asymmetric":
                return at * down / up
        (start, start_parts), (end, end_parts) = crop
        at = xp.where(resized > 1, at, 0.5)
        mixed = start * end_parts * (gaps - at) + end * start_parts * at
        return mixed * (length - 1) / (gaps * start_parts * end_parts)

    def along(self, table: Data, x: Data) -> Data:
        """A table whose first axis is this one, ready to broadcast against `x`."""
        return xp.reshape(_lifted(table), [*table.shape, *[1] * (x.ndim - self.number - 1)])

    def read(self, x: Data, places: Data) -> Data:
        return xp.take(x, _lifted(places), self.number)

    def weighed(self, x: Data, places: Data, weights: Data) -> Data:
        return self.read(x, places) * self.along(xp.cast(weights, interpolation.weight_dtype(x.dtype)), x)


def _fraction(number: Data, likely: Data) -> Fraction:
    """What a float stands for, in float64: the simplest fraction that rounds to it, such as 3/5 for 0.6.

    Failing that it is a fraction of `likely` parts, or else itself.
    """
    number = xp.widen(number)
    wide, small = xp.cast(number, dtypes.FLOAT64), np.arange(1.0, _LARGEST_DENOMINATOR + 1)
    small = _lifted(small) if isinstance(number, Value) else small
    parts = xp.concatenate([small, xp.reshape(xp.maximum(likely, 1), [1])], 0)
    fits = xp.equal(xp.cast(xp.rint(wide * parts) / parts, number.dtype), number)
    fewest = xp.reduce("minimum", xp.where(fits, parts, np.inf))
    denominator = xp.where(fewest < np.inf, fewest, 1)
    return xp.where(fewest < np.inf, xp.rint(wide * denominator), wide), denominator


def _lifted(data: Data) -> Data:
    return data if isinstance(data, Value) else xp.constant(data)


def _settled(data: Data) -> Data:
    """The array of a constant value, and anything else as it is."""
    return data.constant if isinstance(data, Value) and data.constant is not None else data


def _nearest(x: Data, axis: _Axis, transformation: Transformation, rounding: Rounding | None) -> Data:
    """With no `rounding`, as before opset 11: down when growing, and up when shrinking."""
    centred = transformation in _CENTRED and rounding in ("round_prefer_floor", "round_prefer_ceil")
    repeats = centred or (transformation == "asymmetric" and rounding in ("floor", None))
    if repeats and (factor := axis.factor()):
        before, after = x.shape[: axis.number], x.shape[axis.number + 1 :]
        copies = xp.broadcast_to(xp.expand_dims(x, axis.number + 1), [*before, axis.length, factor, *after])
        return xp.reshape(copies, [*before, axis.resized, *after])
    at = axis.exact_coordinates(transformation)
    if rounding is None:
        whole = xp.where(axis.ratio(dtypes.FLOAT32) < 1, xp.ceil(at), xp.floor(at))
    elif rounding in ("floor", "round_prefer_ceil"):
        whole = xp.floor(at if rounding == "floor" else at + 0.5)
    else:
        whole = xp.ceil(at if rounding == "ceil" else at - 0.5)
    return axis.read(x, xp.clip(as_index(whole), 0, axis.length - 1))


def _blended(x: Data, axis: _Axis, at: Data, a: float | None, exclude_outside: bool) -> Data:
    """Linear interpolation at the coordinates `at`, or cubic with the coefficient `a`."""
    taps = interpolation.linear_taps(at) if a is None else interpolation.cubic_taps(at, a)
    taps = [(zeroed if exclude_outside and a is not None else clamped)(tap, axis.length) for tap in taps]
    if exclude_outside and a is not None:
        total = sum(tap.weight for tap in taps)
        taps = [Tap(place, weight / total) for place, weight in taps]
    first, *rest = (axis.weighed(x, place, weight) for place, weight in taps)
    return sum(rest, first)


def _filtered(x: Data, axis: _Axis, at: Data, a: float | None, exclude_outside: bool) -> Data:
    """As `_blended`, with the kernel stretched as far as the axis shrinks, against aliasing."""
    # Rounding adds at most a half to the new length, which bounds the stretch.
    stretch = dims.ceil_divide(2 * axis.length, dims.maximum(2 * axis.resized - 1, 1))
    reach = (1 if a is None else 2) * stretch
    steps = axis.arange(2 * reach) + (1 - reach)
    below = xp.floor(at)[:, None]
    distance = (xp.cast(steps, at.dtype) - (at[:, None] - below)) * xp.minimum(axis.ratio(at.dtype), 1)
    weight = interpolation.triangle(distance) if a is None else interpolation.cubic(distance, a)
    place, weight = (zeroed if exclude_outside else clamped)(
        Tap(as_index(below) + steps, weight), axis.length
    )
    weight = weight / xp.reduce("add", weight, 1, keepdims=True)
    return xp.reduce("add", axis.weighed(x, place, weight), axis.number + 1)


def _by_scales(x: Data, numbers: Sequence[int], scales: Data) -> list[_Axis]:
    scales = _settled(xp.conform(scales, [len(numbers)], "'scales' needs one element for each axis"))
    axes = []
    require_all((scales > 0) & (scales < np.inf), "each scale must be positive and finite")
    for at, number in enumerate(numbers):
        length, scale = x.shape[number], scales[at]
        if not isinstance(scale, Value) and (parts := float(scale) * _EXACT_DENOMINATOR).is_integer():
            resized = length * int(parts) // _EXACT_DENOMINATOR
        else:
            axis = _Axis(number, length, length, scale)
            resized = _size(xp.floor(axis.real(length, dtypes.FLOAT32) * axis.ratio(dtypes.FLOAT32)))
        axes.append(_Axis(number, length, resized, scale))
    return axes


def _by_sizes(x: Data, numbers: Sequence[int], sizes: Data, policy: Policy) -> list[_Axis]:
    wanted = xp.sizes(xp.conform(sizes, [len(numbers)], "'sizes' needs one element for each axis"))
    axes = [_Axis(number, x.shape[number], size) for number, size in zip(numbers, wanted)]
    for axis in axes:
        require(axis.resized >= 0, "a size is negative")
    if policy == "stretch":
        return axes
    tensor = np.asarray if all(axis.is_table for axis in axes) else xp.constant
    (up, down), *others = (
        [xp.cast(tensor(size), dtypes.FLOAT64) for size in (axis.resized, axis.length)] for axis in axes
    )
    for resized, length in others:
        better = resized * down < up * length if policy == "not_larger" else resized * down > up * length
        up, down = xp.where(better, resized, up), xp.where(better, length, down)
    scale = xp.cast(up / down, dtypes.FLOAT32)
    return [
        replace(axis, resized=_size(xp.floor(scale * axis.length + 0.5)), scale=scale, fraction=(up, down))
        for axis in axes
    ]


def _size(whole: Data) -> Dim:
    return xp.sizes(as_index(whole))[0]


def _changes(axis: _Axis, rank: int) -> bool:
    # A batch or a channel axis whose size comes as data keeps it in practice, which is worth a guard.
    if axis.number < min(2, rank - 1) and axis.scale is None and not axis.crop:
        return bool(axis.resized != axis.length)
    return axis.factor() != 1


def _resize(
    x: Data,
    axes: Sequence[_Axis],
    mode: str,
    transformation: Transformation,
    rounding: Rounding | None,
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
) -> Data:
    axes = [axis for axis in axes if _changes(axis, x.ndim)]
    for axis in axes:
        require(axis.length >= dims.minimum(axis.resized, 1), "an empty axis cannot grow")
    if mode == "nearest" or not axes:
        return reduce(lambda y, axis: _nearest(y, axis, transformation, rounding), reversed(axes), x)
    y = xp.cast(x, interpolation.blending_dtype(x.dtype))
    # The last axis goes first, since its reads are scattered, and growing makes later passes larger.
    for axis in reversed(axes):
        at = axis.coordinates(transformation, interpolation.weight_dtype(x.dtype))
        a = cubic_coeff_a if mode == "cubic" else None
        y = (_filtered if antialias else _blended)(y, axis, at, a, exclude_outside)
    return interpolation.restored(y, x.dtype, rounded=antialias)


@standard.formula(since=11)
def Resize(
    x: Tensor[T],
    roi: Tensor[Float] | None = None,
    scales: Tensor[np.float32] | None = None,
    sizes: Tensor[np.int64] | None = None,
    *,
    antialias: bool = False,
    axes: Ints = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor[T]:
    transformation = coordinate_transformation_mode
    numbers = [xp.axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    require(len(set(numbers)) == len(numbers), f"the axes {axes} repeat")
    scales, sizes = (None if given is None or given.size == 0 else given for given in (scales, sizes))
    require((scales is None) != (sizes is None), "give either 'scales' or 'sizes', and leave the other empty")
    plan = (
        _by_scales(x, numbers, scales)
        if sizes is None
        else _by_sizes(x, numbers, sizes, keep_aspect_ratio_policy)
    )
    if transformation == "tf_crop_and_resize":
        if roi is None:
            raise ValueError("tf_crop_and_resize needs 'roi'")
        edges = _settled(xp.conform(roi, [2 * len(plan)], "'roi' needs a start and an end for each axis"))
        plan = [replace(axis, crop=(edges[at], edges[len(plan) + at])) for at, axis in enumerate(plan)]
    y = _resize(x, plan, mode, transformation, nearest_mode, antialias, cubic_coeff_a, exclude_outside)
    for axis in plan if transformation == "tf_crop_and_resize" else ():
        at = axis.exact_coordinates(transformation)
        inside = axis.along((at >= 0) & (at <= axis.real(axis.length - 1, at.dtype)), y)
        y = xp.where(inside, y, xp.constant(np.asarray(extrapolation_value).astype(y.dtype)))
    return y


@standard.formula(since=7, promoted={"scales": "scales"})
def Upsample(
    x: Tensor[T], scales: Tensor[np.float32], *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Tensor[T]:
    return _resize(x, _by_scales(x, range(x.ndim), scales), mode, "asymmetric", None)


standard.formula(name="Resize", since=10)(Upsample.definitions[0])
