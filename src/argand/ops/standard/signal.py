"""DFT and STFT. A complex number is a last axis of 2, and a real one a last axis of 1."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from argand import program as p
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.own import fourier
from argand.ops.own.framing import Frames
from argand.ops.standard.helpers import one_size
from argand.program import Value
from argand.types import dtypes
from argand.types.dims import Dim

Size: TypeAlias = Tensor[np.int32 | np.int64]

_ARRAYS = fourier.FFT, fourier.RealFFT, fourier.HermitianFFT
_VALUES = fourier.lower_fft, fourier.lower_real_fft, fourier.lower_hermitian_fft


def _components(x: Any) -> list[Any]:
    p.require(x.ndim >= 2, "the input needs an axis of samples, and a last axis of 1 or 2")
    if x.shape[-1] == 1:
        return [x[..., 0]]
    p.require(x.shape[-1] == 2, "the last axis must be 1 for real numbers or 2 for complex ones")
    return [x[..., 0], x[..., 1]]


def _transformed(
    transforms: Sequence[Any], x: Any, length: Any, axis: int, inverse: bool, onesided: bool
) -> Sequence[Any]:
    """The components of a DFT, for arrays or for values."""
    complex_fft, real_fft, hermitian_fft = transforms
    components = _components(x)
    axis = p.axis_of(axis, x.ndim)
    p.require(axis < x.ndim - 1, "the last axis holds real and imaginary parts, and cannot be transformed")
    if onesided and inverse:
        p.require(len(components) == 2, "a one-sided inverse takes complex bins: a last axis of 2")
        return [hermitian_fft(*components, length, axes=[axis], inverse=True)]
    if len(components) == 1:
        return real_fft(*components, length, axes=[axis], inverse=inverse, onesided=onesided)
    p.require(not onesided, "a one-sided transform takes a real signal: a last axis of 1")
    return complex_fft(*components, length, axes=[axis], inverse=inverse)


@standard.op(since=20)
def DFT(
    x: Tensor[Float],
    dft_length: Size | None = None,
    axis: Tensor[np.int64] | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor[Float]:
    return DFT_17(x, dft_length, axis=-2 if axis is None else axis.item(), inverse=inverse, onesided=onesided)


@DFT.lower
def _dft(x: Value, dft_length: Value | None, axis: Value | None, **attributes: bool) -> Value:
    (along,) = (-2,) if axis is None else p.integers(axis)
    return _dft_17(x, dft_length, axis=along, **attributes)


@standard.op(since=17)
def DFT_17(
    x: Tensor[Float],
    dft_length: Size | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor[Float]:
    return np.stack(_transformed(_ARRAYS, x, dft_length, axis, inverse, onesided), axis=-1)


@DFT_17.lower
def _dft_17(x: Value, dft_length: Value | None, *, axis: int, inverse: bool, onesided: bool) -> Value:
    return p.stack(_transformed(_VALUES, x, dft_length, axis, inverse, onesided), -1)


def _signals(signal: Any) -> list[Any]:
    """The components of an STFT's input. Real files leave off the last axis of a real signal."""
    p.require(signal.ndim in (2, 3), "the signal must be [batch, samples], or have a last axis of 1 or 2")
    return [signal] if signal.ndim == 2 else _components(signal)


def _frame_size(samples: Dim, window: Any, frame_length: Any) -> Any:
    length = None if frame_length is None else one_size(frame_length, "frame_length")
    if window is None:
        return samples if length is None else length
    p.require(window.ndim == 1, "the window must be a vector")
    if length is not None:
        p.require(window.shape[0] == length, "frame_length differs from the window's length")
    return window.shape[0]


def _spectra(transforms: Sequence[Any], frames: Sequence[Any], onesided: bool) -> Sequence[Any]:
    complex_fft, real_fft, _ = transforms
    if len(frames) == 1:
        return real_fft(*frames, axes=[-1], onesided=onesided)
    # ONNX leaves this case open, and `onesided` is the default. ORT keeps the first half.
    bins = frames[0].shape[-1] // 2 + 1 if onesided else None
    return [part[..., :bins] for part in complex_fft(*frames, axes=[-1])]


@standard.op(since=17)
def STFT(
    signal: Tensor[Float],
    frame_step: Size,
    window: Tensor[Float] | None = None,
    frame_length: Size | None = None,
    *,
    onesided: bool = True,
) -> Tensor[Float]:
    signals = _signals(signal.astype(dtypes.widened(signal.dtype), copy=False))
    size = _frame_size(signal.shape[1], window, frame_length)
    frames = [Frames(part, size=size, hop=int(one_size(frame_step, "frame_step"))) for part in signals]
    if window is not None:
        frames = [part * window.astype(part.dtype) for part in frames]
    return np.stack(_spectra(_ARRAYS, frames, onesided), axis=-1).astype(signal.dtype, copy=False)


@STFT.lower
def _stft(
    signal: Value, frame_step: Value, window: Value | None, frame_length: Value | None, *, onesided: bool
) -> Value:
    signals = _signals(p.widen(signal))
    size = _frame_size(signal.shape[1], window, frame_length)
    frames = [p.windows(part, [size], [one_size(frame_step, "frame_step")]) for part in signals]
    if window is not None:
        frames = [part * p.widen(window) for part in frames]
    return p.stack([p.cast(part, signal.dtype) for part in _spectra(_VALUES, frames, onesided)], -1)
