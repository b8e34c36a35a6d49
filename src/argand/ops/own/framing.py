"""Cutting a signal into frames and putting it together again: an STFT and its inverse, less the FFT."""

from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Inexact, T, Tensor
from argand.ops.domains import own
from argand.ops.standard.helpers import one_size
from argand.program.builder import is_streamed
from argand.program.framing import overlapped
from argand.types import dims, dtypes
from argand.types.dims import Dim


@own.op
def Frames(signal: Tensor[T], *, size: int, hop: int) -> Tensor[T]:
    xp.require(min(size, hop) >= 1, f"the frame length, {size}, and the step, {hop}, must be positive")
    xp.require(signal.ndim >= 1 and signal.shape[-1] >= size, f"the signal is shorter than a frame of {size}")
    return np.lib.stride_tricks.sliding_window_view(signal, size, axis=-1)[..., ::hop, :]


@Frames.lower
def _frames(signal: Value, *, size: int, hop: int) -> Value:
    return xp.windows(signal, [size], [hop])


def _samples(frames: Any, window: Any, length: Any, hop: int, trim: int) -> tuple[Any, Any]:
    """How many samples the frames span, and how many are wanted. The operands are arrays or values."""
    xp.require(
        frames.ndim >= 2 and window.ndim == 1, "frames must be [..., count, size] and the window [size]"
    )
    xp.require(frames.shape[-1] == window.shape[0], "the window and the frames differ in length")
    xp.require(frames.shape[-2] >= 1, "there must be at least one frame")
    xp.require(hop >= 1 and trim >= 0, "hop must be positive, and trim not negative")
    xp.require(hop <= window.shape[0], "the hop is longer than the window, which would leave gaps")
    span = frames.shape[-1] + hop * (frames.shape[-2] - 1)
    wanted = span - 2 * trim if length is None else one_size(length, "length")
    xp.require(trim <= span, "more samples are trimmed than the frames hold")
    xp.require(wanted >= 0, "the signal's length would be negative")
    return span, wanted


@own.op
def OverlapAdd(
    frames: Tensor[Inexact],
    window: Tensor[np.floating],
    length: Tensor[np.int64] | None = None,
    *,
    hop: int,
    trim: int = 0,
) -> Tensor[Inexact]:
    span, wanted = _samples(frames, window, length, hop, trim)
    window = window.astype(dtypes.widened(window.dtype))
    signal = np.zeros((*frames.shape[:-2], max(span, trim + wanted)), dtypes.widened(frames.dtype))
    envelope = np.zeros(span, window.dtype)
    for index in range(frames.shape[-2]):
        place = slice(index * hop, index * hop + window.size)
        signal[..., place] += frames[..., index, :] * window
        envelope[place] += window**2
    signal[..., :span] /= envelope
    return signal[..., trim : trim + wanted].astype(frames.dtype, copy=False)


@OverlapAdd.lower
def _overlap_add(frames: Value, window: Value, length: Value | None, *, hop: int, trim: int) -> Value:
    span, wanted = _samples(frames, window, length, hop, trim)
    wide = xp.widen(frames)
    window = xp.cast(window, wide.dtype)
    blocks = overlapped(wide * window, hop) / _envelope(window, frames.shape[-2], hop)
    signal = xp.reshape(blocks, [*blocks.shape[:-2], blocks.shape[-2] * hop])
    kept = xp.narrow(signal, -1, trim, dims.minimum(wanted, span - trim))
    signal = xp.pad(kept, [(0, wanted - kept.shape[-1])])
    return xp.cast(signal, frames.dtype)


def _envelope(window: Value, count: Dim, hop: int) -> Value:
    """The overlapped squares of `count` windows. Away from the ends, every block is the same."""
    if is_streamed():
        return overlapped(xp.broadcast_to(window * window, [count, window.shape[0]]), hop)
    depth = dims.ceil_divide(window.shape[0], hop)
    few = dims.minimum(count, depth)
    ends = overlapped(xp.broadcast_to(window * window, [few, window.shape[0]]), hop)
    blocks = xp.arange(count + depth - 1)
    rows = xp.maximum(xp.minimum(blocks, depth - 1), blocks - (count - few))
    # The clip changes nothing. It shows a GPU that no row is out of range, which spares the host a wait.
    return xp.take(ends, xp.clip(rows, 0, ends.shape[0] - 1), 0)
