"""The kernels of a Fourier transform on a CPU, and the tables that they work from.

A transform is decimated in frequency, in place, on whole vectors. The lanes of a vector hold either as many
transforms *abreast*, or the interleaved subsequences of one, which a last step combines: the four-step form.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from argand.schedule.ir import Axes, Buffer, Expr, Kernel, Store, extent_of
from argand.types import dims
from argand.types.dims import Dim, Symbol

RUN_TIME_RADICES = (8, 4, 2, 3, 5, 7)
"""What a length is divided by, in this order, when only the run knows it."""

ODD_PARTS = (1, 3, 5, 9, 15)
"""Bluestein's convolution has a power of two times one of these as its size."""

MOST_PASSES = 64


class Recipe(NamedTuple):
    """How transforms of one length are done. A table that the length has no use for is `None`.

    The *points* are the complex numbers that are transformed: half of `length`, for real numbers of even
    length. The *size* is that of the passes: the points, or more if they take Bluestein's convolution.
    Tables of complex numbers are in blocks of `width` real parts and then as many imaginary ones.
    """

    length: Dim
    lanes: int
    abreast: bool
    radices: tuple[int, ...]
    """Those of the passes, or for a length that is open, all that may occur."""
    room: Dim
    """At least the size."""
    factors: Buffer
    """The size, and then the radix of each pass."""
    order: Buffer
    """Where the passes leave each bin. Past the last bin, the place after all of them."""
    twiddles: Buffer
    """For each pass and each butterfly, the factors of all outputs but the first, with a width of 1."""
    crossing: Buffer | None
    """The factors that come before the subsequences are combined, by bin and lane."""
    halves: Buffer | None
    """The factors that part the spectra of the even and the odd samples of a real signal."""
    chirp: Buffer | None
    filter: Buffer | None
    """The spectrum of the chirp's conjugate, over the size."""

    @property
    def width(self) -> int:
        """How many neighbouring points a vector holds."""
        return 1 if self.abreast else self.lanes


def in_vectors(axis: Symbol, lanes: int) -> tuple[Symbol, Symbol] | None:
    """An axis of whole vectors as a vector and a lane, so that a division of it may spare the lane."""
    if not dims.same(extent_of(axis) % lanes, 0):
        return None
    return Symbol("vector", extent=extent_of(axis) // lanes), Symbol("lane", extent=lanes)


@dataclass(frozen=True, eq=False)
class Tabulation(Kernel):
    """Fills the tables of a length that only the run knows."""

    recipe: Recipe


@dataclass(frozen=True, eq=False)
class Transform(Kernel):
    """For every point of `axes`, the transform of `sources` along `sample` gives `results` along `bin`.

    Samples past the end of their axis are zero, and bins past the end of theirs are dropped. Transforms
    that go abreast are neighbours on the last of `axes`.
    """

    function: Literal["forward", "inverse", "real", "hermitian"]
    axes: Axes
    sample: Symbol
    bin: Symbol
    sources: tuple[Expr, ...]
    results: tuple[Expr, ...]
    stores: tuple[Store, ...]
    recipe: Recipe
    reads_across: bool
    """Whether vectors of the sources lie along the last of `axes`, rather than along `sample`."""
    writes_across: bool
    turned: tuple[Expr, ...]
    """The parts of sources that are read across which run along `sample` all the same."""
    prefetched: tuple[Buffer, ...]
    reads_directly: bool
    """Whether the first step reads the sources itself, rather than a copy of them in scratch memory."""
    writes_directly: bool
    unrolled: tuple[bool, bool]
    """Whether the squares of the sources, and those of the stores, are written out row by row."""
    divided: bool
    """Whether threads divide each step of the one transform, rather than take a transform each."""
