"""The arithmetic of fast convolutions: evaluating polynomials at a few points, and interpolating again."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from argand.cpu.ir import Mixing
from argand.program.graph import Array

_REAL_POINTS = {
    4: (0, 1, -1),
    5: (0, 0.625, -1, 1.75),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0, 0.375, -0.75, 1, -1.375, 2.375),
}
"""By their number, which counts infinity too. A search for the least rounding error found these."""


class Scheme(NamedTuple):
    """`side` results of a filter of `taps`, from `points` inputs.

    Real points take a multiplication each, but the more there are, the more they round. Points on the unit
    circle round no more than an FFT does, and take three multiplications for each conjugate pair.
    """

    side: int
    taps: int
    on_circle: bool

    @property
    def points(self) -> int:
        return self.side + self.taps - 1

    @property
    def products(self) -> int:
        return self.points + self.on_circle * (self.points - 4) // 2


class Transforms(NamedTuple):
    inputs: Mixing
    filters: Array
    results: Mixing


@functools.cache
def transforms_of(scheme: Scheme) -> Transforms:
    """A product's results are the coefficients of an interpolation. Transposed, that is a convolution."""
    count, pairs = scheme.points, scheme.products - scheme.points
    above = np.exp(2j * np.pi * np.arange(1, pairs + 1) / (count - 2))
    places = [0, 1, -1, *above, *above.conj()] if scheme.on_circle else _REAL_POINTS[count]
    reals = count - 2 * pairs

    def powers(size: int) -> Array:
        """A row for infinity, and then for each of the places."""
        return np.vstack([np.eye(size)[-1], np.vander(places, size, increasing=True)])

    for_input = np.linalg.inv(powers(count)).T.round(12)
    # Each row's last factor is made 1, to save a multiplication. Those of a pair share the circle's own.
    scales = np.array(
        [[row[row != 0][-1].real if n < reals else 1 / (count - 2)] for n, row in enumerate(for_input)]
    )
    for_input, for_filter, for_result = (
        x[: reals + pairs] for x in (for_input / scales, powers(scheme.taps) * scales, powers(scheme.side))
    )

    def apart(x: Array) -> Array:
        return np.vstack([x.real, x[reals:].imag])

    def gauss(*rows: tuple[int, int]) -> Array:
        """For each pair, these three mixtures of its real and imaginary part."""
        matrix = np.zeros((scheme.products, count))
        matrix[:reals, :reals], matrix[reals:, reals:] = np.eye(reals), np.kron(rows, np.eye(pairs))
        return matrix

    # (a + ib)(c + id) is a(c + d) - (a + b)d + i(a(c + d) + (b - a)c), and its conjugate doubles that.
    for_filter[reals:] *= 2
    return Transforms(
        _mixing(apart(for_input), gauss((1, 1), (0, 1), (1, 0))),
        gauss((1, 0), (1, 1), (-1, 1)) @ apart(for_filter),
        _mixing(gauss((1, 1), (-1, 0), (0, 1)).T, apart(for_result.conj()).T),
    )


def _mixing(*matrices: Array) -> Mixing:
    """The matrices in turn. Sums and differences that several rows need are made once, as in an FFT."""
    given = matrices[0].shape[1]
    sums: list[dict[int, float]] = []
    names = list(range(given))
    for matrix in matrices:
        rows = [{name: x for name, x in zip(names, row) if x} for row in matrix.round(9).tolist()]
        while common := _commonest(rows):
            first, second, sign = common
            sums.append({first: 1, second: sign})
            for row in rows:
                if first in row and row.get(second) == sign * row[first]:
                    row[given + len(sums) - 1] = row.pop(first)
                    del row[second]
        names = list(range(given + len(sums), given + len(sums) + len(rows)))
        sums += rows
    return Mixing(given, tuple(tuple(row.items()) for row in sums), len(names))


def _commonest(rows: list[dict[int, float]]) -> tuple[int, int, float] | None:
    """Two terms that have factors of one size in the most rows, if in more than one, and their sign."""
    pairs = (pair for row in rows for pair in itertools.combinations(row.items(), 2))
    counts = Counter((a, b, y / x) for (a, x), (b, y) in pairs if abs(x) == abs(y))
    return next((common for common, count in counts.most_common(1) if count > 1), None)
