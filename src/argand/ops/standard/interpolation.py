"""Reading a tensor between its elements: the weights that resizing and sampling share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from argand import native as xp
from argand.ops.formula import Data
from argand.types import dtypes
from argand.types.dims import Dim

_FAR = 2.0**40
"""Outside any tensor, and well within int64."""


class Tap(NamedTuple):
    """For each point along one axis, an element that it reads and the weight of that element."""

    place: Data
    weight: Data


def triangle(distance: Data) -> Data:
    return xp.maximum(1 - abs(distance), 0)


def cubic(distance: Data, a: float = -0.75) -> Data:
    """Keys' cubic convolution kernel."""
    d = abs(distance)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return xp.where(d <= 1, near, xp.where(d >= 2, 0, far))


def as_index(whole: Data) -> Data:
    """Whole floats as int64, with infinities and NaN far outside any axis."""
    return xp.cast(xp.where(whole > -_FAR, xp.minimum(whole, _FAR), -_FAR), np.int64)


def linear_taps(coordinate: Data) -> list[Tap]:
    below = xp.floor(coordinate)
    fraction, place = coordinate - below, as_index(below)
    return [Tap(place, 1 - fraction), Tap(place + 1, fraction)]


def cubic_taps(coordinate: Data, a: float = -0.75) -> list[Tap]:
    below = xp.floor(coordinate)
    return [Tap(as_index(below) + step, cubic(coordinate - below - step, a)) for step in range(-1, 3)]


def clamped(tap: Tap, length: Dim) -> Tap:
    """Outside the axis, read its nearer end."""
    return Tap(xp.clip(tap.place, 0, length - 1), tap.weight)


def zeroed(tap: Tap, length: Dim) -> Tap:
    """Outside the axis, read with no weight."""
    inside = (tap.place >= 0) & (tap.place < length)
    return clamped(Tap(tap.place, xp.where(inside, tap.weight, 0)), length)


def corners(x: Data, leading: Sequence[Data], axes: Sequence[Sequence[Tap]]) -> Iterator[Data]:
    """The weighted terms of an interpolation: `x[*leading, ...]` at each choice of one tap from every axis.

    A term of no weight is zero, whatever lies there.
    """
    for first, *rest in itertools.product(*axes):
        weight = first.weight
        for tap in rest:
            weight = weight * tap.weight
        values = xp.gather(x, [*leading, *(tap.place for tap in (first, *rest))])
        yield xp.where(xp.equal(weight, 0), 0, xp.cast(values, blending_dtype(x.dtype)) * weight)


def blending_dtype(dtype: dtypes.DType) -> dtypes.DType:
    """The dtype in which elements of `dtype` are mixed."""
    if dtype == dtypes.STRING:
        raise ValueError("strings cannot be interpolated; use mode 'nearest'")
    if dtypes.is_float(dtype) or dtypes.is_complex(dtype):
        return dtypes.widened(dtype)
    return dtypes.FLOAT32 if dtype.itemsize <= 2 else dtypes.FLOAT64


def weight_dtype(dtype: dtypes.DType) -> dtypes.DType:
    """The real dtype of the weights with which elements of `dtype` are mixed."""
    return np.finfo(blending_dtype(dtype)).dtype


def restored(y: Data, dtype: dtypes.DType, rounded: bool = False) -> Data:
    """A mix of elements, back in their dtype. Integers saturate, and are truncated unless `rounded`."""
    if dtype.kind in "iu":
        # A mix of equal integers may fall a rounding error short of them, and must not lose a whole one.
        nearest = xp.rint(y)
        y = (
            nearest
            if rounded
            else xp.where(abs(y - nearest) <= abs(y) * (4 * np.finfo(y.dtype).eps), nearest, y)
        )
        highest = np.iinfo(dtype).max
        y = xp.clip(y, float(np.iinfo(dtype).min), float(highest - (highest >> 53)))
    return xp.cast(y, dtype)
