"""Winograd's 3x3 convolution, which needs as little as a quarter of the multiplications.

A tile of the input and each filter are polynomials, evaluated at a few points. Their products at each point
are one matrix product over the channels, and interpolation gives a tile of the result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from argand import program as p
from argand.program.builder import emit
from argand.program.graph import Array, Primitive, Value
from argand.program.products import Conv
from argand.program.schedule import Matrix
from argand.program.target import Target
from argand.types import dims, dtypes

_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
"""For each side of a tile of the result, the points beside infinity. These keep the rounding error low."""

_BAND_BYTES = 1 << 21
_BAND_TILES = 96
"""A band has at least this many tiles, to repay reading the weights again."""


@dataclass(frozen=True)
class Evaluate(Primitive):
    """Applies a square matrix along each of the first two axes."""

    matrix: Matrix


@dataclass(frozen=True)
class Interpolate(Primitive):
    """The same, from `[point, point, batch, tile, tile, channels]` to `[batch, height, width, channels]`."""

    matrix: Matrix


def best_side(conv: Conv, weights: Value, batch: dims.Dim, space: dims.Shape, target: Target) -> int | None:
    """The side of the tile that is quickest, or `None` if the direct form is."""
    plain = (conv.strides, conv.dilations, conv.groups) == ((1, 1), (1, 1), 1)
    if (
        not plain
        or weights.constant is None
        or weights.dtype != dtypes.FLOAT32
        or weights.shape[2:] != (3, 3)
    ):
        return None
    filters, channels = weights.constant.shape[:2]
    lanes = target.lanes(weights.dtype)

    def cycles(side: int | None) -> float:
        points = (side + 2) ** 2 if side else 9
        tiles = dims.hint(batch * dims.product(dims.ceil_divide(size, side or 1) for size in space))
        vectors = points * channels * -(-filters // lanes)
        # Weights stream from memory at about 6 bytes a cycle, and a transformed vector costs 12 cycles.
        transforms = 12 * tiles * points * (-(-channels // lanes) + -(-filters // lanes)) if side else 0
        return max(vectors * tiles / 2, vectors * target.vector_bytes / 6) + transforms

    return min((None, *_POINTS), key=cycles) if np.isfinite(weights.constant).all() else None


def convolve(
    padded: Callable[[dims.Shape], Value],
    weights: Array,
    side: int,
    space: dims.Shape,
    product: Callable[[Value, Value], Value],
) -> Value:
    """The result with channels last. `padded` gives a like input, with so much more padding at its ends."""
    for_input, for_filter, for_result = _matrices(side)
    (filters, channels), (height, width) = weights.shape[:2], space
    taps = weights.transpose(2, 3, 1, 0).reshape(9, -1)
    evaluated = (np.kron(for_filter, for_filter).astype(np.float32) @ taps).reshape(-1, channels, filters)

    def tiled(image: Value, height: dims.Dim) -> Value:
        tiles = p.windows(p.moveaxis(image, -1, 1), [side + 2] * 2, [side] * 2)
        tiles = p.transpose(tiles, [4, 5, 0, 2, 3, 1])
        values = emit(Evaluate(_plain(for_input)), [tiles], tiles.dtype, tiles.shape)
        stack = p.reshape(values, [len(evaluated), dims.product(tiles.shape[2:5]), channels])
        products = p.reshape(product(stack, p.constant(evaluated)), [*tiles.shape[:5], filters])
        shape = [image.shape[0], height, width, filters]
        return emit(Interpolate(_plain(for_result)), [products], tiles.dtype, shape)

    down, across = (dims.ceil_divide(size, side) for size in space)
    row_bytes = dims.hint(across) * len(evaluated) * (channels + filters) * weights.itemsize
    rows = max(_BAND_BYTES // row_bytes, -(-_BAND_TILES // dims.hint(across)))
    if dims.hint(down) <= 4 * rows:
        return tiled(padded((down * side - height, across * side - width)), height)

    # The transforms of a large image would not stay in cache, so it is taken in bands.
    band = side * min(range(rows, 2 * rows), key=lambda count: -dims.hint(down) % count)
    bands = dims.ceil_divide(height, band)
    image = padded((bands * band - height, across * side - width))

    def turn(index: dims.Dim) -> p.Turn:
        return p.Turn([], [tiled(p.narrow(image, 1, index * band, band + 2), band)])

    (stacked,) = p.loop(bands, [], turn)
    whole = p.reshape(p.moveaxis(stacked, 0, 1), [image.shape[0], bands * band, width, filters])
    return p.narrow(whole, 1, 0, height)


def _matrices(side: int) -> tuple[Array, Array, Array]:
    def powers(count: int) -> Array:
        return np.vstack([np.vander(_POINTS[side], count, increasing=True), np.eye(count)[-1]])

    for_input = np.linalg.inv(powers(side + 2)).T.round(12)
    leading = np.array([[row[row != 0][-1]] for row in for_input])  # Made 1, which saves a multiplication.
    return (for_input / leading).round(9), powers(3) * leading, powers(side).T


def _plain(matrix: Array) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))
