"""Factorising the length of a Fourier transform, and making the tables of one that is fixed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from argand.codegen.factors import points_of, radices_of, roots
from argand.cpu.transforms import MOST_PASSES, ODD_PARTS, RUN_TIME_RADICES, Recipe
from argand.program.graph import Array
from argand.schedule.ir import Buffer
from argand.types import dtypes
from argand.types.dims import Dim
from argand.types.dtypes import DType


def size_of(points: int, width: int) -> int:
    """`points` if passes can transform that many, or else the size of the convolution that does."""
    if points % width == 0 and math.prod(radices_of(points // width)) == points // width:
        return points
    least = -(-(2 * points - 1) // width)
    return width * min(odd << ((least - 1) // odd).bit_length() for odd in ODD_PARTS)


def fixed_recipe(
    length: int, real: bool, dtype: DType, lanes: int, abreast: bool, is_cramped: bool
) -> Recipe:
    width, points = 1 if abreast else lanes, points_of(length, real)
    size = size_of(points, width)
    radices, count = radices_of(size // width, is_cramped), size // width

    def table(numbers: Array, width: int = width) -> Buffer:
        blocks = np.pad(numbers, (0, -len(numbers) % width + width)).reshape(-1, 1, width)
        return _constant(np.concatenate([blocks.real, blocks.imag], 1), dtype)

    order = np.arange(count).reshape(radices).T.ravel()
    spans = [math.prod(radices[place:]) for place in range(len(radices))]
    twiddles = [roots(np.outer(range(n // r), range(1, r)), n) for r, n in zip(radices[:-1], spans)]
    crossing = halves = chirp = spectrum = None
    if not abreast:
        crossing = table(roots(np.outer(np.arange(max(count, lanes)), range(lanes)), size))
    if points != length:
        halves = table(-1j * roots(np.arange(points // 2 + width), length))
    if size != points:
        wave = roots(np.arange(points) ** 2, 2 * points)
        wrapped = np.concatenate([wave, np.zeros(size - 2 * points + 1), wave[:0:-1]]).conj()
        chirp, spectrum = table(wave), table(np.fft.fft(wrapped) / size)
    return Recipe(
        *(length, lanes, abreast, tuple(radices), size),
        factors=_constant([size, *radices], dtypes.INT64),
        order=_constant(np.pad(order, (0, lanes + 1), constant_values=count), dtypes.INT64),
        twiddles=table(np.concatenate([[], *twiddles]), 1),
        crossing=crossing,
        halves=halves,
        chirp=chirp,
        filter=spectrum,
    )


def open_recipe(length: Dim, real: bool, dtype: DType, lanes: int, abreast: bool) -> Recipe:
    """One for any length, whose tables a `Tabulation` must fill."""
    room = 3 * length + 2 * lanes

    def table(count: Dim) -> Buffer:
        return Buffer(dtype, 2 * (count + max(lanes, 8)))

    count = room if abreast else room // lanes
    return Recipe(
        *(length, lanes, abreast, RUN_TIME_RADICES, room),
        factors=Buffer(dtypes.INT64, 1 + MOST_PASSES),
        order=Buffer(dtypes.INT64, count + lanes + 1),
        twiddles=table(count),
        crossing=None if abreast else table(room + lanes * lanes),
        halves=table(length // 4 + 1) if real else None,
        chirp=table(length),
        filter=table(room),
    )


def _constant(numbers: Any, dtype: DType) -> Buffer:
    contents = np.asarray(numbers, dtype).ravel()
    return Buffer(dtype, contents.size, contents)
