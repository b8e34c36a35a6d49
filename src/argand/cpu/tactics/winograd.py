"""Winograd's convolution, which needs from a half to a quarter of the multiplications.

A tile of the input and each filter are polynomials, evaluated at a few points. Their products at each point
are one matrix product over the channels, and interpolation gives a tile of the result. A long filter is cut
in pieces as long as a tile, which then meet neighbouring tiles. A dilation's phases are tiled apart.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from argand import program as p
from argand.cpu.ir import Matrix
from argand.cpu.machine import Machine
from argand.program.builder import emit
from argand.program.graph import Array, Primitive, Value
from argand.program.products import Conv
from argand.program.steering import choose, prefer
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape

_POINTS = {
    4: (0, 1, -1),
    5: (0, 0.625, -1, 1.75),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0, 0.375, -0.75, 1, -1.375, 2.375),
}
"""By their number, which counts infinity too. A search for the least rounding error found these."""

_MOST_POINTS = {1: 7, 2: 6}
"""By rank. With more, the error would pass a few millionths of the largest value."""

_LEAST_TAPS = {1: 7, 2: 3}
"""By rank. Short 1-D filters lie early in speech models, whose later layers magnify any error."""


@dataclass(frozen=True)
class Evaluate(Primitive):
    """Applies a square matrix along each of the first `rank` axes."""

    matrix: Matrix
    rank: int


@dataclass(frozen=True)
class Interpolate(Primitive):
    """The same, from `[*points, batch, *(tile, phase), channels]` to `[batch, *space, channels]`."""

    matrix: Matrix


class _Form:
    """A convolution by tiles of the result that have this side."""

    def __init__(self, side: int, weights: Array, dilations: Sequence[int]) -> None:
        self.side, self.weights, self.dilations, self.rank = side, weights, dilations, len(dilations)
        self.filters, self.channels, *_, self.taps = weights.shape
        self.piece = self.taps if side + self.taps - 1 <= _MOST_POINTS[self.rank] else side
        self.pieces, self.points = -(-self.taps // self.piece), side + self.piece - 1

    def counts(self, space: Shape) -> list[Dim]:
        """The number of tiles along each axis, for one phase."""
        return [dims.ceil_divide(size, self.side * gap) for size, gap in zip(space, self.dilations)]

    def reach(self, counts: Sequence[Dim]) -> list[Dim]:
        """The lengths of input that so many tiles read."""
        return [
            (n * self.side + self.pieces * self.piece - 1) * gap for n, gap in zip(counts, self.dilations)
        ]

    @functools.cached_property
    def matrices(self) -> tuple[Matrix, Array, Matrix]:
        """For the input, the filter and the result."""

        def powers(count: int) -> Array:
            return np.vstack([np.vander(_POINTS[self.points], count, increasing=True), np.eye(count)[-1]])

        for_input = np.linalg.inv(powers(self.points)).T.round(12)
        leading = np.array([[row[row != 0][-1]] for row in for_input])  # Made 1, to save a multiplication.
        return (
            _plain((for_input / leading).round(9)),
            powers(self.piece) * leading,
            _plain(powers(self.side).T),
        )

    def evaluated_filters(self) -> Array:
        """`[points, pieces * channels, filters]`."""
        rank, room = self.rank, self.pieces * self.piece - self.taps
        padded = np.pad(self.weights, [(0, 0)] * 2 + [(0, room)] * rank)
        cut = padded.reshape(self.filters, self.channels, *(self.pieces, self.piece) * rank)
        cut = cut.transpose(*range(3, cut.ndim, 2), *range(2, cut.ndim, 2), 1, 0).reshape(
            self.piece**rank, -1
        )
        matrix = functools.reduce(np.kron, [self.matrices[1]] * rank).astype(np.float32)
        return (matrix @ cut).reshape(len(matrix), -1, self.filters)

    def apply(self, image: Value, space: Shape, product: Callable[[Value, Value], Value]) -> Value:
        """The result for an image, with channels last, that has the lengths which its tiles reach."""
        rank, (batch, *lengths, channels) = self.rank, image.shape
        phased = [size for length, gap in zip(lengths, self.dilations) for size in (length // gap, gap)]
        tiles = _windows(p.reshape(image, [batch, *phased, channels]), rank, self.points, self.side)
        tiles = p.transpose(tiles, [*range(-rank, 0), *range(tiles.ndim - rank)])
        values = emit(Evaluate(self.matrices[0], rank), [tiles], tiles.dtype, tiles.shape)

        neighbours = _windows(values, rank, self.pieces, 1)
        neighbours = p.moveaxis(neighbours, -1 - rank, -1)
        places = neighbours.shape[rank : -1 - rank]
        stack = p.reshape(neighbours, [self.points**rank, dims.product(places), self.pieces**rank * channels])
        products = product(stack, p.constant(self.evaluated_filters()))
        products = p.reshape(products, [*[self.points] * rank, *places, self.filters])
        return emit(Interpolate(self.matrices[2]), [products], image.dtype, [batch, *space, self.filters])


def _plain(matrix: Array) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def _windows(x: Value, rank: int, size: int, stride: int) -> Value:
    """From `[..., *(length, phase), channels]` to `[..., *(position, phase), channels, *window]`."""
    sliding = list(range(x.ndim - 1 - 2 * rank, x.ndim - 1, 2))
    order = [axis for axis in range(x.ndim) if axis not in sliding] + sliding
    windows = p.windows(p.transpose(x, order), [size] * rank, [stride] * rank)
    return p.transpose(windows, [*map(order.index, range(x.ndim)), *range(x.ndim, windows.ndim)])


def best_side(conv: Conv, weights: Value, batch: Dim, space: Shape, machine: Machine) -> int:
    """The side of the tile that is quickest, or 0 if the direct form is."""
    array, rank, lanes = weights.constant, len(space), machine.lanes(weights.dtype)
    if not conv.forgiving or array is None or array.dtype != dtypes.FLOAT32 or rank not in _MOST_POINTS:
        return 0
    (filters, channels, *taps), plain = array.shape, set(conv.strides) == {1} and conv.groups == 1
    if not plain or len(set(taps)) > 1 or taps[0] < _LEAST_TAPS[rank]:
        return 0
    inputs, outputs = -(-channels // lanes), -(-filters // lanes)

    def multiplying(rows: Dim, terms: int) -> float:
        """Each vector of weights is multiplied with every row, but no sooner than it comes from memory."""
        each = max(dims.hint(rows) / machine.issue, machine.vector_bytes / machine.streamed_bytes)
        return terms * channels * outputs * each

    def cycles(side: int) -> float:
        if not side:
            return multiplying(batch * dims.product(space), taps[0] ** rank)
        form = forms[side]
        tiles = batch * dims.product([*form.counts(space), *conv.dilations])
        transforms = machine.winograd_point * dims.hint(tiles) * form.points**rank * (inputs + outputs)
        products = multiplying(tiles, (form.points * form.pieces) ** rank)
        return products + transforms if channels >= machine.winograd_channels else math.inf

    forms = {side: _Form(side, array, conv.dilations) for side in (2, 3, 4)}
    sides = [side for side, form in forms.items() if 4 <= form.points <= _MOST_POINTS[rank]]
    return choose("winograd", [0, *sides], cycles)


def convolve(
    padded: Callable[[Sequence[Dim]], Value],
    conv: Conv,
    weights: Array,
    side: int,
    space: Shape,
    product: Callable[[Value, Value], Value],
    machine: Machine,
) -> Value:
    """The result with channels last. `padded` gives a like input, padded at its ends to the given lengths."""
    form = _Form(side, weights, conv.dilations)
    down, *across = form.counts(space)
    row = dims.hint(dims.product([*across, *conv.dilations]))
    row_bytes = row * form.points**form.rank * (form.channels + form.filters) * weights.itemsize
    least = max(machine.band_bytes // max(row_bytes, 1), -(-machine.band_tiles // max(row, 1)))
    even = min(range(least, 2 * least), key=lambda count: -down % count) if isinstance(down, int) else least
    # The transforms of a large input would not stay in cache, so it is taken in bands of so many tiles.
    rows = prefer("winograd_band", (0, 1, 2), even if dims.hint(down) > 4 * least else 0)
    if not rows:
        return form.apply(padded(form.reach([down, *across])), space, product)
    bands, height = dims.ceil_divide(down, rows), rows * side * conv.dilations[0]
    image = padded(form.reach([bands * rows, *across]))

    def turn(index: Dim) -> p.Turn:
        band = p.narrow(image, 1, index * height, form.reach([rows])[0])
        return p.Turn([], [form.apply(band, (height, *space[1:]), product)])

    (stacked,) = p.loop(bands, [], turn)
    whole = p.reshape(p.moveaxis(stacked, 0, 1), [image.shape[0], bands * height, *stacked.shape[3:]])
    return p.narrow(whole, 1, 0, space[0])
