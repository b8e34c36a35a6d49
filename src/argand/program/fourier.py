"""The Fourier primitive. Complex values are two real tensors, so back ends need no complex type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from argand.program.builder import Decline, emit_many, require
from argand.program.graph import Primitive, Value
from argand.program.movement import axis_of, conform
from argand.types import dtypes
from argand.types.dims import Dim


@dataclass(frozen=True)
class FFT(Primitive):
    """An unscaled transform of `length` points along `axis`, in float32 or float64.

    - `forward` and `inverse` take and give real and imaginary parts of that length.
    - `real` is forward: it takes one tensor and gives the parts of the first `length // 2 + 1` bins.
    - `hermitian` is its inverse. It ignores the imaginary parts that symmetry makes zero.
    """

    kind: Literal["forward", "inverse", "real", "hermitian"]
    axis: int
    length: Dim


def fft(real: Value, imag: Value, axis: int, inverse: bool = False) -> tuple[Value, ...]:
    """The real and imaginary parts of the unscaled transform."""
    length = real.shape[axis_of(axis, real.ndim)]
    return _transform("inverse" if inverse else "forward", [real, imag], axis, length, [length] * 2)


def rfft(x: Value, axis: int) -> tuple[Value, ...]:
    """The real and imaginary parts of the first half of a real signal's transform."""
    length = x.shape[axis_of(axis, x.ndim)]
    return _transform("real", [x], axis, length, [length // 2 + 1] * 2)


def irfft(real: Value, imag: Value, axis: int, length: Dim) -> Value:
    """The real signal of this length, unscaled, from exactly `length // 2 + 1` bins."""
    require(real.shape[axis_of(axis, real.ndim)] == length // 2 + 1, "the bins do not suit the length")
    return _transform("hermitian", [real, imag], axis, length, [length])[0]


def _transform(
    kind: Literal["forward", "inverse", "real", "hermitian"],
    parts: list[Value],
    axis: int,
    length: Dim,
    sizes: list[Dim],
) -> tuple[Value, ...]:
    first = parts[0]
    if first.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64) or parts[-1].dtype != first.dtype:
        raise Decline("a Fourier transform takes float32 or float64")
    require(length >= 1, "a Fourier transform needs at least one point")
    axis = axis_of(axis, first.ndim)
    parts = [conform(part, first.shape, "the real and imaginary parts differ in shape") for part in parts]
    results = [(first.dtype, (*first.shape[:axis], size, *first.shape[axis + 1 :])) for size in sizes]
    return emit_many(FFT(kind, axis, length), parts, results)
