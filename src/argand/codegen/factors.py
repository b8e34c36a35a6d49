"""The arithmetic behind the passes of a Fourier transform."""

from __future__ import annotations

import numpy as np

from argand.types.arrays import Array

_ODD_RADICES = (3, 5, 7, 11, 13, 17, 19, 23)
"""A butterfly's code grows with the square of a prime radix, so larger ones are left to other methods."""


def points_of(length: int, real: bool) -> int:
    """A real signal of even length is transformed as half as many complex points."""
    return length // 2 if real and length % 2 == 0 else length


def radices_of(count: int, is_cramped: bool = False) -> list[int]:
    """Small factors of `count`. The last pass has no twiddles, so the largest goes there.

    Where registers are `cramped`, a radix of 8 with its twiddles would spill.
    """
    twos = (count & -count).bit_length() - 1
    fours = max(twos // 2 - twos % 2, 0) if is_cramped else -twos % 3
    found = [2] if twos == 1 else [4] * fours + [8] * ((twos - 2 * fours) // 3)
    for prime in _ODD_RADICES:
        while count % prime == 0:
            found.append(prime)
            count //= prime
    return sorted(found)


def roots(numerators: Array, denominator: int) -> Array:
    """`exp(-2 pi i numerator / denominator)`, exact at each quarter turn."""
    quarters, rest = np.divmod(4 * (numerators.ravel() % denominator) + denominator // 2, denominator)
    angles = (rest - denominator // 2) * (-np.pi / 2 / denominator)
    return np.exp(1j * angles) * np.array([1, -1j, -1, 1j, 1])[quarters]
