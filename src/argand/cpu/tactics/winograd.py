"""Winograd's convolution, which needs from a half to a quarter of the multiplications.

A tile of the input and each filter are polynomials, evaluated at a few points. Their products at each point
are one matrix product over the channels, and interpolation gives a tile of the result. A long filter is cut
in pieces as long as a tile, which then meet neighbouring tiles. A dilation's phases are tiled apart.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from argand import program as p
from argand.cpu.ir import Mixing
from argand.cpu.machine import Machine
from argand.cpu.tactics.polynomials import Scheme, transforms_of
from argand.program.builder import emit
from argand.program.graph import Array, Primitive, Value
from argand.program.products import Conv
from argand.program.steering import choose
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape

_MOST_POINTS = {1: 7, 2: 6}
"""Real ones, by rank. With more, the error would pass a few millionths of the largest value."""

_LEAST_TAPS = {1: 7, 2: 3}
"""For real points. Short 1-D filters lie early in speech models, whose later layers magnify any error."""

_ON_CIRCLE = (6, 8, 10, 14, 18, 26)
"""The numbers of points on the circle, with 0 and infinity, whose transforms take few sums. 1-D only."""

_LONGEST_SIDE = 16


@dataclass(frozen=True)
class Evaluate(Primitive):
    """Applies a matrix along each of the first `rank` axes."""

    mixing: Mixing
    rank: int


@dataclass(frozen=True)
class Interpolate(Primitive):
    """The same, from `[*points, batch, *(tile, phase), channels]` to `[batch, *space, channels]`."""

    mixing: Mixing


class Form:
    """A convolution by the tiles of a scheme. A filter that has more taps is cut in pieces."""

    def __init__(self, scheme: Scheme, weights: Array, dilations: Sequence[int]) -> None:
        self.scheme, self.weights, self.dilations, self.rank = scheme, weights, dilations, len(dilations)
        self.filters, self.channels, *_, self.taps = weights.shape
        self.side, self.piece, self.pieces = scheme.side, scheme.taps, -(-self.taps // scheme.taps)

    def counts(self, space: Shape) -> list[Dim]:
        """The number of tiles along each axis, for one phase."""
        return [dims.ceil_divide(size, self.side * gap) for size, gap in zip(space, self.dilations)]

    def reach(self, counts: Sequence[Dim]) -> list[Dim]:
        """The lengths of input that so many tiles read."""
        return [
            (n * self.side + self.pieces * self.piece - 1) * gap for n, gap in zip(counts, self.dilations)
        ]

    def evaluated_filters(self) -> Array:
        """`[products, pieces * channels, filters]`."""
        rank, room = self.rank, self.pieces * self.piece - self.taps
        padded = np.pad(self.weights, [(0, 0)] * 2 + [(0, room)] * rank)
        cut = padded.reshape(self.filters, self.channels, *(self.pieces, self.piece) * rank)
        cut = cut.transpose(*range(3, cut.ndim, 2), *range(2, cut.ndim, 2), 1, 0).reshape(
            self.piece**rank, -1
        )
        matrix = functools.reduce(np.kron, [transforms_of(self.scheme).filters] * rank).astype(np.float32)
        return (matrix @ cut).reshape(len(matrix), -1, self.filters)

    def apply(self, image: Value, space: Shape, product: Callable[[Value, Value], Value]) -> Value:
        """The result for an image, with channels last, that has the lengths which its tiles reach."""
        rank, (batch, *lengths, channels) = self.rank, image.shape
        transforms, products = transforms_of(self.scheme), [self.scheme.products] * rank
        phased = [size for length, gap in zip(lengths, self.dilations) for size in (length // gap, gap)]
        tiles = _windows(p.reshape(image, [batch, *phased, channels]), rank, self.scheme.points, self.side)
        tiles = p.transpose(tiles, [*range(-rank, 0), *range(tiles.ndim - rank)])
        values = emit(
            Evaluate(transforms.inputs, rank), [tiles], tiles.dtype, [*products, *tiles.shape[rank:]]
        )

        neighbours = _windows(values, rank, self.pieces, 1)
        neighbours = p.moveaxis(neighbours, -1 - rank, -1)
        places = neighbours.shape[rank : -1 - rank]
        stack = p.reshape(
            neighbours, [math.prod(products), dims.product(places), self.pieces**rank * channels]
        )
        sums = p.reshape(
            product(stack, p.constant(self.evaluated_filters())), [*products, *places, self.filters]
        )
        return emit(Interpolate(transforms.results), [sums], image.dtype, [batch, *space, self.filters])


def _windows(x: Value, rank: int, size: int, stride: int) -> Value:
    """From `[..., *(length, phase), channels]` to `[..., *(position, phase), channels, *window]`."""
    sliding = list(range(x.ndim - 1 - 2 * rank, x.ndim - 1, 2))
    order = [axis for axis in range(x.ndim) if axis not in sliding] + sliding
    windows = p.windows(p.transpose(x, order), [size] * rank, [stride] * rank)
    return p.transpose(windows, [*map(order.index, range(x.ndim)), *range(x.ndim, windows.ndim)])


def best_form(conv: Conv, weights: Value, batch: Dim, space: Shape, machine: Machine) -> Form | None:
    """The one that is quickest, unless the direct sum is."""
    array, rank, lanes = weights.constant, len(space), machine.lanes(weights.dtype)
    if not conv.forgiving or array is None or array.dtype != dtypes.FLOAT32 or rank not in _MOST_POINTS:
        return None
    (filters, channels, *taps), plain = array.shape, set(conv.strides) == {1} and conv.groups == 1
    if not plain or len(set(taps)) > 1:
        return None
    inputs, outputs = -(-channels // lanes), -(-filters // lanes)

    def multiplying(rows: Dim, terms: int) -> float:
        """Each vector of weights is multiplied with every row, but no sooner than it comes from memory."""
        each = max(dims.hint(rows) / machine.issue, machine.vector_bytes / machine.streamed_bytes)
        return terms * channels * outputs * (each + machine.vector_bytes * machine.weight_byte * (rank == 1))

    def cycles(name: str) -> float:
        if not (form := forms[name]):
            return multiplying(batch * dims.product(space), taps[0] ** rank)
        tiles, count = batch * dims.product([*form.counts(space), *conv.dilations]), form.scheme.products
        transforms = machine.winograd_point * dims.hint(tiles) * count**rank * (inputs + outputs)
        products = multiplying(tiles, (count * form.pieces) ** rank)
        return products + transforms if channels >= machine.winograd_channels else math.inf

    forms: dict[str, Form | None] = {"0": None}
    for scheme in _schemes(taps[0], rank):
        forms[f"{'circle' * scheme.on_circle}{scheme.side}"] = Form(scheme, array, conv.dilations)
    return forms[choose("winograd", list(forms), cycles)]


def _schemes(taps: int, rank: int) -> Iterator[Scheme]:
    most = _MOST_POINTS[rank]
    for side in (2, 3, 4) if taps >= _LEAST_TAPS[rank] else ():
        if 4 <= (scheme := Scheme(side, taps if side + taps - 1 <= most else side, False)).points <= most:
            yield scheme
    for points in _ON_CIRCLE if rank == 1 and taps > 2 else ():
        if 2 < (side := points - taps + 1) <= _LONGEST_SIDE:
            yield Scheme(side, taps, True)
