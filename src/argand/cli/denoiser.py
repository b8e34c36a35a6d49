"""The demo's model and its signal: a tune with an echo in white noise, and a filter that removes both."""

from __future__ import annotations

from functools import partial

import numpy as np
import onnx

from argand.lift import standard_form
from argand.model import Model, write_model
from argand.model.draft import OPSETS, Draft
from argand.ops.domains import own
from argand.types.arrays import Array
from argand.types.dtypes import FLOAT32

RATE = 16_000
_FRAME, _HOP = 1024, 256
_ECHO_DELAY, _ECHO_GAIN = 24, 0.4
_SEMITONES = (0, 4, 7, 12, 11, 7, 9, 5, 4, 2, 7, 0)
_SHAPE = ("batch", "samples")


def tune() -> Array:
    """Plucked notes of half a second each."""
    time = np.arange(RATE // 2) / RATE
    envelope = np.minimum(time / 0.02, 1) * np.exp(-5 * time)
    pitches = 262 * 2 ** (np.array(_SEMITONES)[:, None] / 12)
    notes = sum(np.sin(2 * np.pi * harmonic * pitches * time) / harmonic**1.5 for harmonic in range(1, 6))
    return (0.25 * envelope * notes).reshape(-1).astype(np.float32)


def spoilt(clean: Array) -> Array:
    echo = _ECHO_GAIN * np.pad(clean, (_ECHO_DELAY, 0))[: len(clean)]
    noise = 0.8 * clean.std() * np.random.default_rng(0).standard_normal(len(clean))
    return (clean + echo + noise).astype(np.float32)


def denoiser() -> onnx.ModelProto:
    """STFT, a complex mask, inverse STFT: from `noisy` to `denoised`, both [batch, samples].

    The mask is a Wiener gain, estimated from the input, over the echo's known frequency response. That
    makes it complex: it mends each bin's phase as well as its size.
    """
    d = Draft()
    echo = 1 + _ECHO_GAIN * np.exp(-2j * np.pi * np.fft.rfftfreq(_FRAME) * _ECHO_DELAY)
    window, noisy = d.constant(np.hanning(_FRAME + 1)[:-1], FLOAT32), d.term(FLOAT32, "noisy", _SHAPE)
    own_op = partial(d.op, dtype=FLOAT32, domain=own.name)

    frames = own_op("Frames", d.op("Pad", noisy, [0, _FRAME // 2] * 2), size=_FRAME, hop=_HOP) * window
    real, imag = d.ops("RealFFT", [frames], [FLOAT32] * 2, own.name, axes=(-1,))
    spectrum = own_op("Complex", real, imag, dtype=np.complex64)

    # Tones fill few bins, so the geometric mean of a frame's power follows the noise alone.
    size = d.op("Abs", spectrum, dtype=FLOAT32)
    power = size * size + 1e-12
    noise = d.op("Exp", d.op("ReduceMean", d.op("Log", power), [-1]))
    steady = d.op("AveragePool", d.expand_dims(power, 1), kernel_shape=(7, 1), pads=(3, 0, 3, 0))
    gain = d.op("Relu", 1 - noise * 5 / d.squeeze(steady, 1))
    masked = spectrum * (own_op("Complex", gain, dtype=np.complex64) * (1 / echo))

    cleaned = own_op("HermitianFFT", own_op("Real", masked), own_op("Imag", masked), axes=(-1,), inverse=1)
    audio = own_op("OverlapAdd", cleaned, window, d.size(noisy, 1), hop=_HOP, trim=_FRAME // 2)
    d.add("Identity", [audio], [d.term(FLOAT32, "denoised", _SHAPE)])

    graph = d.scope.graph(["noisy"], ["denoised"], "denoiser")
    return write_model(standard_form(Model(graph, OPSETS, metadata={"sample_rate": str(RATE)})))
