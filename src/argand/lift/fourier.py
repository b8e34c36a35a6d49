"""The Fourier operators, on ONNX's DFT. None needs to know its input's rank or sizes.

They use only the forward DFT, and never its `dft_length`, which misleads ORT's reuse of buffers. They
transform in double precision: in single, ORT is off by 1e-4 unless the length is a power of two. Given
the `points` along each axis, they are matrix products in single precision instead: see `lift.products`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from argand.lift import products
from argand.model.draft import Draft, Term
from argand.ops.own.fourier import Norm, is_scaled
from argand.ops.own.pair import Pair
from argand.types import dtypes


def _sizes(
    d: Draft, x: Term, lengths: Term | None, axes: Sequence[int], hermitian: bool = False
) -> list[Term]:
    sizes = [d.size(x, axis) for axis in axes]
    if hermitian:
        sizes[-1] = (sizes[-1] - 1) * 2
    if lengths is None:
        return sizes
    given = [d.op("Gather", lengths, [at]) for at in range(len(axes))]
    return [d.where(d.equal(length, -1), size, length) for size, length in zip(sizes, given)]


def fitted(d: Draft, x: Term, axis: int, size: Term) -> Term:
    """`x`, cut or padded with zeros to this size."""
    x = d.op("Slice", x, [0], size, [axis])
    return d.op("Pad", x, d.concatenate([[0], size - d.size(x, axis)], 0), None, d.from_front(x, [axis]))


def _prepared(
    d: Draft, z: Pair, axes: Sequence[int], sizes: Sequence[Term] | None, points: Sequence[int]
) -> Pair:
    for axis, size in zip(axes, sizes or ()):
        z = z.map(functools.partial(fitted, d, axis=axis, size=size))
    return z if points else z.map(lambda part: d.cast(part, dtypes.FLOAT64))


def _forward(d: Draft, z: Pair, axes: Sequence[int], points: Sequence[int], onesided: bool = False) -> Pair:
    """The unscaled transform, from the last of `axes` to the first. DFT wants a batch axis in front."""
    for turn, (axis, length) in enumerate(zip(axes[::-1], points[::-1])):
        z = products.transformed(d, z, axis, length, length // 2 + 1 if onesided and turn == 0 else length)
    if points or not axes:
        return z
    x = d.expand_dims(d.expand_dims(z.real, -1) if z.imag is None else d.interleave(z.real, z.imag), 0)
    for turn, axis in enumerate(reversed(axes)):
        x = d.op("DFT", x, axis=axis + 1 if axis >= 0 else axis - 1, onesided=int(onesided and turn == 0))
    return Pair(*d.deinterleave(d.squeeze(x, 0)))


def _finished(d: Draft, z: Pair, sizes: Sequence[Term], inverse: bool, norm: Norm, like: Term) -> list[Term]:
    if is_scaled(inverse, norm):
        count = d.cast(d.squeeze(functools.reduce(operator.mul, sizes), 0), z.real.dtype)
        divisor = d.op("Sqrt", count) if norm == "ortho" else count
        z = z.map(lambda part: part / divisor)
    return [d.cast(part, like.dtype) for part in z.parts]


def fft(
    d: Draft,
    real: Term,
    imag: Term,
    lengths: Term | None = None,
    *,
    axes: list[int],
    inverse: bool,
    norm: Norm,
    points: Sequence[int] = (),
) -> list[Term]:
    sizes = _sizes(d, real, lengths, axes)
    # Exchanging the parts, before and after, turns a forward transform into an inverse one.
    z = _prepared(
        d, Pair(imag, real) if inverse else Pair(real, imag), axes, sizes if lengths else None, points
    )
    z = _forward(d, z, axes, points)
    return _finished(d, Pair(z.imag, z.real) if inverse else z, sizes, inverse, norm, real)


def real_fft(
    d: Draft,
    x: Term,
    lengths: Term | None = None,
    *,
    axes: list[int],
    inverse: bool,
    norm: Norm,
    onesided: bool,
    points: Sequence[int] = (),
) -> list[Term]:
    sizes = _sizes(d, x, lengths, axes)
    z = _forward(d, _prepared(d, Pair(x), axes, sizes if lengths else None, points), axes, points, onesided)
    # A bin that is its own mirror image is real. Rounding noise there would move its angle by 2 pi.
    mirrored = (_is_own_mirror(d, z.real, axis, size) for axis, size in zip(axes, sizes))
    is_real = functools.reduce(operator.and_, mirrored)
    # ORT's Where would take longer than the products.
    z = Pair(z.real, z.imag - z.imag * d.cast(is_real, x.dtype) if points else d.where(is_real, 0, z.imag))
    return _finished(d, z.conj() if inverse else z, sizes, inverse, norm, x)


def _is_own_mirror(d: Draft, spectrum: Term, axis: int, length: Term) -> Term:
    bins = d.size(spectrum, axis)
    ones = d.full(d.shape(d.shape(spectrum)), 1, dtypes.INT64)
    position = d.op("Reshape", d.arange(bins), d.op("ScatterElements", ones, [axis], bins))
    return d.equal(position, 0) | d.equal(position * 2, length)


def hermitian_fft(
    d: Draft,
    real: Term,
    imag: Term,
    lengths: Term | None = None,
    *,
    axes: list[int],
    inverse: bool,
    norm: Norm,
    points: Sequence[int] = (),
) -> list[Term]:
    sizes = _sizes(d, real, lengths, axes, hermitian=True)
    bins = [*sizes[:-1], sizes[-1] / 2 + 1]
    # The result is real, so an inverse transform is the forward transform of the conjugate.
    z = _prepared(d, Pair(real, -imag if inverse else imag), axes, bins if lengths else None, points)
    half = _forward(d, z, axes[:-1], points[:-1])
    last = (sizes[-1] - 1) / 2
    mirror = half.map(lambda part: d.op("Slice", part, last, [0], axes[-1:], [-1])).conj()
    whole = Pair(*(d.concatenate(parts, axes[-1]) for parts in zip(half.parts, mirror.parts)))
    return _finished(d, Pair(_forward(d, whole, axes[-1:], points[-1:]).real), sizes, inverse, norm, real)


def frames(d: Draft, signal: Term, size: int, hop: int) -> list[Term]:
    """Gathered in the longest runs that frames share, since ORT takes as long for a sample as for a run."""
    run, batch = math.gcd(size, hop), d.op("Shape", signal, end=-1)

    def shaped(x: Term, *sizes: Term | list[int]) -> Term:
        return d.op("Reshape", x, d.concatenate([batch, *sizes], 0), allowzero=1)

    # A signal that is too short for one frame fails to take its shape.
    count = d.apply("Max", (d.size(signal, -1) - size) / hop + 1, 1)
    runs = (count - 1) * (hop // run) + size // run
    rows = shaped(d.op("Slice", signal, [0], runs * run, [-1]), runs, [run])
    places = d.expand_dims(d.arange(count) * (hop // run), -1) + d.op("Range", 0, size // run, 1)
    return [shaped(d.op("Gather", rows, places, axis=-2), count, [size])]
