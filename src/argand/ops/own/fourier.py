"""Fourier transforms over any axes. Every other Fourier operator is said in terms of these three."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import own
from argand.ops.own.complex import join, parts
from argand.types import dims
from argand.types.dims import Dim

Norm: TypeAlias = Literal["backward", "ortho", "forward"]

_REVERSED: dict[str, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _extent(
    x: Any, axes: Sequence[int], lengths: Sequence[Dim] | None, hermitian: bool = False
) -> tuple[list[Any], list[int]]:
    """The transform's lengths, and its axes counted from the front. `x` is an array or a value."""
    places = [xp.axis_of(axis, x.ndim) for axis in axes]
    xp.require(len(set(places)) == len(places) > 0, f"axes {list(axes)} must be distinct, and at least one")
    sizes = [x.shape[axis] for axis in places]
    if hermitian:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if lengths is not None:
        xp.require(len(lengths) == len(axes), f"there are {len(lengths)} lengths for {len(axes)} axes")
        sizes = [size if length == -1 else length for size, length in zip(sizes, lengths)]
    for size in sizes:
        xp.require(size >= 1, f"a Fourier transform needs at least one point, and its length is {size}")
    return sizes, places


def _by_scipy(name: str, x: Tensor, lengths: Tensor | None, axes: Sequence[int], norm: Norm) -> Tensor:
    import scipy.fft

    listed = None if lengths is None else lengths.ravel().tolist()
    return getattr(scipy.fft, name)(x, *_extent(x, axes, listed, name in ("irfftn", "hfftn")), norm)


@own.op
def FFT(
    real: Tensor[Float],
    imag: Tensor[Float],
    lengths: Tensor[np.int64] | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
) -> tuple[Tensor[Float], Tensor[Float]]:
    name = "ifftn" if inverse else "fftn"
    return parts(_by_scipy(name, join(real, imag), lengths, axes, norm), real.dtype)


@own.op
def RealFFT(
    x: Tensor[Float],
    lengths: Tensor[np.int64] | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
    onesided: bool = True,
) -> tuple[Tensor[Float], Tensor[Float]]:
    name = "rfftn" if onesided else "fftn"
    spectrum = _by_scipy(name, join(x), lengths, axes, _REVERSED[norm] if inverse else norm)
    return parts(spectrum.conj() if inverse else spectrum, x.dtype)


@own.op
def HermitianFFT(
    real: Tensor[Float],
    imag: Tensor[Float],
    lengths: Tensor[np.int64] | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
) -> Tensor[Float]:
    name = "irfftn" if inverse else "hfftn"
    return _by_scipy(name, join(real, imag), lengths, axes, norm).astype(real.dtype, copy=False)


@FFT.lower
def _fft(
    real: Value,
    imag: Value,
    lengths: Value | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
) -> list[Value]:
    sizes, axes = _extent(real, axes, _listed(lengths, axes))
    spectrum = _along([xp.widen(real), xp.widen(imag)], axes, sizes, inverse)
    return [xp.cast(_scaled(part, sizes, inverse, norm), real.dtype) for part in spectrum]


@RealFFT.lower
def _real_fft(
    x: Value,
    lengths: Value | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
    onesided: bool = True,
) -> list[Value]:
    sizes, axes = _extent(x, axes, _listed(lengths, axes))
    real, imag = xp.rfft(_fitted(xp.widen(x), axes[-1], sizes[-1]), axes[-1])
    if not onesided:
        count = (sizes[-1] - 1) // 2
        real = xp.concatenate([real, xp.flip(xp.narrow(real, axes[-1], 1, count), axes[-1])], axes[-1])
        imag = xp.concatenate([imag, -xp.flip(xp.narrow(imag, axes[-1], 1, count), axes[-1])], axes[-1])
    real, imag = _along([real, imag], axes[:-1], sizes[:-1], inverse=False)
    spectrum = real, -imag if inverse else imag
    return [xp.cast(_scaled(part, sizes, inverse, norm), x.dtype) for part in spectrum]


@HermitianFFT.lower
def _hermitian_fft(
    real: Value,
    imag: Value,
    lengths: Value | None = None,
    *,
    axes: list[int],
    inverse: bool = False,
    norm: Norm = "backward",
) -> Value:
    sizes, axes = _extent(real, axes, _listed(lengths, axes), hermitian=True)
    half = [
        _fitted(xp.widen(part), axes[-1], sizes[-1] // 2 + 1) for part in (real, imag if inverse else -imag)
    ]
    half_real, half_imag = _along(half, axes[:-1], sizes[:-1], inverse=True)
    signal = xp.irfft(half_real, half_imag, axes[-1], sizes[-1])
    return xp.cast(_scaled(signal, sizes, inverse, norm), real.dtype)


def _listed(lengths: Value | None, axes: Sequence[int]) -> Sequence[Dim] | None:
    return None if lengths is None else xp.sizes(xp.reshape(lengths, [len(axes)]))


def _along(z: Sequence[Value], axes: Sequence[int], sizes: Sequence[Dim], inverse: bool) -> Sequence[Value]:
    """Unscaled complex transforms. An axis is padded only when its turn comes, so zeros cost nothing."""
    for axis, size in reversed(list(zip(axes, sizes))):
        z = xp.fft(_fitted(z[0], axis, size), _fitted(z[1], axis, size), axis, inverse)
    return z


def _fitted(x: Value, axis: int, size: Dim) -> Value:
    """`x`, cut or padded with zeros to this size."""
    return xp.pad(x, [(0, size - x.shape[axis]), *[(0, 0)] * (x.ndim - axis - 1)])


def is_scaled(inverse: bool, norm: Norm) -> bool:
    """Whether a transform divides by its number of points, or for `ortho` by the root of that."""
    return norm != ("forward" if inverse else "backward")


def _scaled(x: Value, sizes: Sequence[Dim], inverse: bool, norm: Norm) -> Value:
    if not is_scaled(inverse, norm):
        return x
    points = xp.constant(dims.product(sizes), x.dtype)
    return x * (1 / (xp.sqrt(points) if norm == "ortho" else points))
