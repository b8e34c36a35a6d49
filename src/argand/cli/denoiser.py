"""The demo's model and its signal: a tune with an echo in white noise, and a filter that removes both."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from argand.model import Graph, Model, Node, write_model
from argand.rewrite import standard_form
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import TensorSpec

RATE = 16_000
_FRAME, _HOP = 1024, 256
_ECHO_DELAY, _ECHO_GAIN = 24, 0.4
_SEMITONES = (0, 4, 7, 12, 11, 7, 9, 5, 4, 2, 7, 0)
_OPSETS = {"": 18, "ai.argand": 1}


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
    echo = 1 + _ECHO_GAIN * np.exp(-2j * np.pi * np.fft.rfftfreq(_FRAME) * _ECHO_DELAY)
    window = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
    graph = _Builder()
    op, own = graph.standard, graph.own

    padded = op("Pad", "noisy", np.array([0, _FRAME // 2] * 2))
    frames = op("Mul", own("Frames", padded, size=_FRAME, hop=_HOP), window)
    spectrum = own("Complex", *graph.node("ai.argand", "RealFFT", [frames], 2, axes=(-1,)))

    # Tones fill few bins, so the geometric mean of a frame's power follows the noise alone.
    size = op("Abs", spectrum)
    power = op("Add", op("Mul", size, size), np.float32(1e-12))
    noise = op("Exp", op("ReduceMean", op("Log", power), np.array([-1])))
    image = op("Unsqueeze", power, np.array([1]))
    steady = op("Squeeze", op("AveragePool", image, kernel_shape=(7, 1), pads=(3, 0, 3, 0)), np.array([1]))
    gain = op("Relu", op("Sub", np.float32(1), op("Div", op("Mul", noise, np.float32(5)), steady)))
    mask = op("Mul", own("Complex", gain), (1 / echo).astype(np.complex64))

    masked = op("Mul", spectrum, mask)
    cleaned = own("HermitianFFT", own("Real", masked), own("Imag", masked), axes=(-1,), inverse=1)
    audio = own("OverlapAdd", cleaned, window, op("Shape", "noisy", start=1), hop=_HOP, trim=_FRAME // 2)

    nodes = (*graph.nodes, Node("Identity", (audio,), ("denoised",), version=_OPSETS[""]))
    specs = dict.fromkeys(["noisy", "denoised"], TensorSpec(dtypes.FLOAT32, ("batch", "samples")))
    whole = Graph(("noisy",), ("denoised",), nodes, graph.constants, specs, "denoiser")
    return write_model(standard_form(Model(whole, _OPSETS, metadata={"sample_rate": str(RATE)})))


class _Builder:
    """Collects nodes. An input is the name of a value, or a NumPy constant."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}

    def standard(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.node("", op_type, inputs, 1, **attributes)[0]

    def own(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.node("ai.argand", op_type, inputs, 1, **attributes)[0]

    def node(self, domain: str, op_type: str, inputs: Any, count: int, **attributes: Any) -> tuple[str, ...]:
        outputs = tuple(f"{op_type.lower()}_{len(self.nodes)}_{at}" for at in range(count))
        names = tuple(each if isinstance(each, str) else self._constant(each) for each in inputs)
        self.nodes.append(Node(op_type, names, outputs, attributes, domain, _OPSETS[domain]))
        return outputs

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name
