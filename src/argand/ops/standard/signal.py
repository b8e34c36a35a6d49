"""DFT and STFT. A complex number is a last axis of 2, and a real one a last axis of 1."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.own.fourier import FFT, HermitianFFT, RealFFT
from argand.ops.own.framing import Frames
from argand.ops.standard.helpers import one_size
from argand.types.dims import Dim

Size: TypeAlias = Tensor[np.int32 | np.int64]


def _components(x: Any) -> list[Any]:
    xp.require(x.ndim >= 2, "the input needs an axis of samples, and a last axis of 1 or 2")
    if x.shape[-1] == 1:
        return [x[..., 0]]
    xp.require(x.shape[-1] == 2, "the last axis must be 1 for real numbers or 2 for complex ones")
    return [x[..., 0], x[..., 1]]


def _transformed(x: Any, length: Any, axis: int, inverse: bool, onesided: bool) -> Sequence[Any]:
    """The components of a DFT."""
    components = _components(x)
    axis = xp.axis_of(axis, x.ndim)
    xp.require(axis < x.ndim - 1, "the last axis holds real and imaginary parts, and cannot be transformed")
    if onesided and inverse:
        xp.require(len(components) == 2, "a one-sided inverse takes complex bins: a last axis of 2")
        return [HermitianFFT(*components, length, axes=[axis], inverse=True)]
    if len(components) == 1:
        return RealFFT(*components, length, axes=[axis], inverse=inverse, onesided=onesided)
    xp.require(not onesided, "a one-sided transform takes a real signal: a last axis of 1")
    return FFT(*components, length, axes=[axis], inverse=inverse)


@standard.formula(since=20)
def DFT(
    x: Tensor[Float],
    dft_length: Size | None = None,
    axis: Tensor[np.int64] | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor[Float]:
    (along,) = (-2,) if axis is None else xp.integers(axis)
    return DFT_17(x, dft_length, axis=along, inverse=inverse, onesided=onesided)


@standard.formula(since=17)
def DFT_17(
    x: Tensor[Float],
    dft_length: Size | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor[Float]:
    return xp.stack(_transformed(x, dft_length, axis, inverse, onesided), -1)


def _signals(signal: Any) -> list[Any]:
    """The components of an STFT's input. Real files leave off the last axis of a real signal."""
    xp.require(signal.ndim in (2, 3), "the signal must be [batch, samples], or have a last axis of 1 or 2")
    return [signal] if signal.ndim == 2 else _components(signal)


def _frame_size(samples: Dim, window: Any, frame_length: Any) -> Any:
    length = None if frame_length is None else one_size(frame_length, "frame_length")
    if window is None:
        return samples if length is None else length
    xp.require(window.ndim == 1, "the window must be a vector")
    if length is not None:
        xp.require(window.shape[0] == length, "frame_length differs from the window's length")
    return window.shape[0]


def _spectra(frames: Sequence[Any], onesided: bool) -> Sequence[Any]:
    if len(frames) == 1:
        return RealFFT(*frames, axes=[-1], onesided=onesided)
    # ONNX leaves this case open, and `onesided` is the default. ORT keeps the first half.
    bins = frames[0].shape[-1] // 2 + 1 if onesided else None
    return [part[..., :bins] for part in FFT(*frames, axes=[-1])]


@standard.formula(since=17)
def STFT(
    signal: Tensor[Float],
    frame_step: Size,
    window: Tensor[Float] | None = None,
    frame_length: Size | None = None,
    *,
    onesided: bool = True,
) -> Tensor[Float]:
    signals = _signals(xp.widen(signal))
    size = _frame_size(signal.shape[1], window, frame_length)
    frames = [Frames(part, size=size, hop=one_size(frame_step, "frame_step")) for part in signals]
    if window is not None:
        frames = [part * xp.widen(window) for part in frames]
    return xp.stack([xp.cast(part, signal.dtype) for part in _spectra(frames, onesided)], -1)
