"""Running a long filter by FFT, in a form that never hears a sample later than its window's last.

The newest taps stay a direct sum. The older ones are cut in pieces of one block, so a block of results needs
only samples that its first result has heard already. This is Gardner's convolution without delay.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from argand import program as p
from argand.program.graph import Array, Program, Step, Value
from argand.program.passes.convolutions import looks_learnt
from argand.program.products import Conv
from argand.program.rebuild import rebuild
from argand.program.steering import pays, working_on
from argand.types import dims, dtypes

_FEWEST_TAPS = 16
_WORTHWHILE_TAPS = 256
_PIECES = 8


def transform_long_filters(program: Program) -> Program:
    found = {step: taps for step in program.walk() if (taps := _audible_taps(step))}

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if not isinstance(conv := step.primitive, Conv) or not (taps := found.get(step)):
            return None
        weights, count = p.contents(inputs[1])[:, 0, taps.start : taps.stop], step.outputs[0].shape[2]
        x = p.narrow(p.pad(inputs[0], conv.pads), 2, taps.start, count + len(taps) - 1)
        y = _by_blocks(x, weights)
        shape = (x.shape[0], conv.groups, len(weights) // conv.groups, count)
        y = p.where(_is_silent(x, len(taps))[:, :, None], 0, p.reshape(y, shape))
        return p.reshape(y, step.outputs[0].shape)

    return rebuild(program, rule) if found else program


def _audible_taps(step: Step) -> range | None:
    """For a filter that is worth transforming, its taps from the first to the last that is not zero."""
    match step.primitive, step.inputs[-1].constant if step.inputs else None:
        case Conv((1,), (1,)), np.ndarray(shape=(_, 1, _), dtype=dtypes.FLOAT32) as weights if weights.any():
            first, last = np.flatnonzero(weights.any((0, 1)))[[0, -1]].tolist()
            taps, count = range(first, last + 1), dims.hint(step.outputs[0].shape[2])
            working_on(step.origin)
            suits = len(taps) >= _FEWEST_TAPS and looks_learnt(weights[..., first : last + 1])
            if suits and pays("long_filter", _WORTHWHILE_TAPS <= len(taps) <= count):
                return taps
    return None


def _is_silent(x: Value, taps: int) -> Value:
    """For each window, whether it holds only zeros. An older block would leave its rounding errors there."""
    sounds = p.scan("add", p.pad(p.cast(~p.equal(x, 0), np.int32), [(1, 0)]), 2)
    count = x.shape[2] - taps + 1
    return p.equal(p.narrow(sounds, 2, taps, count), p.narrow(sounds, 2, 0, count))


def _by_blocks(x: Value, weights: Array) -> Value:
    """`[batch, channels, time]` through `[filters, taps]`, with no padding."""
    (batch, channels, length), (filters, taps) = x.shape, weights.shape
    block = 1 << ((taps // _PIECES).bit_length() - 1)  # The largest power of 2 that gives so many pieces.
    count, groups = length - taps + 1, dims.hint(channels)
    recent, newest = p.narrow(x, 2, taps - block, count + block - 1), weights[:, -block:]
    if block >= _WORTHWHILE_TAPS:
        head = _by_blocks(recent, newest)
    else:
        head = p.conv(recent, p.constant(newest[:, None]), [1], [1], [(0, 0)], groups)

    pieces, blocks, lead = (taps - 1) // block, dims.ceil_divide(count, block), -taps % block
    # `lead` zeros make the oldest piece whole. A convolution here correlates, hence the conjugate.
    cut = np.pad(weights[:, :-block], [(0, 0), (lead, 0)]).reshape(groups, -1, 1, pieces, block)
    responses = np.fft.rfft(cut.astype(np.float64), 2 * block).conj() / (2 * block)
    c, d = (p.constant(part, x.dtype) for part in (responses.real, responses.imag))
    older = p.narrow(p.pad(x, [(lead, 0)]), 2, 0, (blocks + pieces) * block)
    # [batch, channels, 1, blocks, pieces, bins]: for each block, the frames that its pieces meet.
    a, b = (
        p.moveaxis(p.windows(p.moveaxis(part, 2, 3), [pieces], [1]), 2, 4)[:, :, None]
        for part in p.rfft(p.windows(older, [2 * block], [block]), 3)
    )
    # (a + ib)(c + id), summed over the pieces.
    spectra = p.reduce("add", a * c - b * d, 4), p.reduce("add", a * d + b * c, 4)
    tail = p.reshape(p.irfft(*spectra, 4, 2 * block)[..., :block], [batch, filters, blocks * block])
    return head + p.narrow(tail, 2, 0, count)
