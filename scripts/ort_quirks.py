"""Small models, each of which shows one way in which a release of ONNX Runtime may go wrong."""

from dataclasses import dataclass

import numpy as np
import onnx

import argand


@dataclass(frozen=True)
class Probe:
    text: str
    shape: tuple[int, ...] = (2, 3)
    """Of the one input, `x`."""

    def model(self):
        header = '<ir_version: 8, opset_import: ["": 18, "local": 1]>'
        return onnx.parser.parse_model(f"{header}\n{self.text}")

    def feeds(self):
        return {"x": np.random.default_rng(0).standard_normal(self.shape, np.float32)}


_MAIN = "g (float[2, 3] x) => (float[2, 3] y)"
_LOCAL = '<domain: "local", opset_import: ["": 18]>'
_OVERLOAD = '<domain: "local", overload: "{}", opset_import: ["": 18]> F (a) => (b) {{ b = {}(a) }}'


def _of(shape, body, constants=""):
    """A graph of one input, `x`, and one output, `y`."""
    sizes = ", ".join(map(str, shape))
    return Probe(f"g (float[{sizes}] x) => (y) {constants and f'<{constants}>'} {{ {body} }}", shape)


PROBES = {
    "unread_function_input": Probe(
        f"{_MAIN} {{ z = Neg(x) y = local.F(x, z) }} {_LOCAL} F (a, unread) => (b) {{ b = Exp(a) }}"
    ),
    "returned_function_input": Probe(
        f"{_MAIN} {{ z, y = local.F(x) }} {_LOCAL} F (a) => (b, a) {{ b = Exp(a) }}"
    ),
    "unread_function_constant": Probe(
        f"{_MAIN} {{ y = local.F(x) }} {_LOCAL} "
        "F (a) => (b) { c = Constant<value = float {1}>() b = Exp(a) }"
    ),
    "function_constant_in_shape": Probe(
        f"g (float[2, 3] x) => (y) {{ y = local.F(x) }} {_LOCAL} "
        "F (a) => (b) { c = Constant<value = int64[1] {0}>() b = Unsqueeze(a, c) }"
    ),
    "function_attribute_default": Probe(
        f"{_MAIN} {{ y = local.F(x) }} {_LOCAL} "
        "F <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
    ),
    "function_overloads": Probe(
        f"{_MAIN} {{ z = local.F:one(x) y = local.F:two(z) }} "
        f"{_OVERLOAD.format('one', 'Exp')} {_OVERLOAD.format('two', 'Neg')}",
    ),
    "contradicted_shape": Probe("g (float[2, 3] x) => (y) <float[2, 5] z> { z = Exp(x) y = Shape(z) }"),
    "dft_odd_length": _of((2, 1000, 1), "y = DFT(x)"),
    "dft_onesided_inverse": _of((2, 9, 2), "y = DFT<inverse = 1, onesided = 1>(x)"),
    "stft_complex": _of((2, 64, 2), "y = STFT<onesided = 0>(x, hop, , n)", "int64 hop = {4}, int64 n = {16}"),
    "pad_negative_axes": _of(
        (2, 3), "y = Pad(x, pads, , axes)", "int64[2] pads = {1, 2}, int64[1] axes = {-1}"
    ),
    "pad_wrap": _of((2, 3), 'y = Pad<mode = "wrap">(x, pads)', "int64[4] pads = {0, 1, 0, 2}"),
    "resize_symmetric": _of(
        (1, 1, 3, 3),
        'y = Resize<mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric">(x, , scales)',
        "float[4] scales = {1, 1, 1.5, 1.5}",
    ),
    "softmax_float16": _of((2, 1), "h = Cast<to = 10>(x) s = Softmax(h) y = Cast<to = 1>(s)"),
    "normalisation_axes": _of((2, 3, 4, 5), "y = MeanVarianceNormalization<axes = [1]>(x)"),
    "batch_first": _of(
        (2, 3, 1), "y = RNN<hidden_size = 1, layout = 1>(x, w, w)", "float[1, 1, 1] w = {0.5}"
    ),
}


def outcome(ort, probe):
    """`refuses`, `fails` (when run), `wrong`, `imprecise`, or nothing if the release gets it right."""
    attempt = ort.attempt(probe.model(), probe.feeds())
    if attempt.stage:
        return "refuses" if ort.attempt(probe.model()).stage else "fails"
    options = argand.SessionOptions()
    options.graph_optimization_level = argand.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = argand.InferenceSession(probe.model(), options).run(None, probe.feeds())
    (actual,) = attempt.outputs
    error = np.abs(actual - expected).max() / np.abs(expected).max() if actual.shape == expected.shape else 1
    return "" if error < 1e-5 else "imprecise" if error < 1e-2 else "wrong"


def has_quadratic_dft(ort):
    """Whether a length that is no power of two takes over 50 times as long. With an FFT it is under 10."""
    probes = [_of((16, length, 1), "y = DFT(x)") for length in (1000, 1024)]
    odd, even = (min(ort.attempt(p.model(), p.feeds()).seconds for _ in range(3)) for p in probes)
    return odd > 50 * even


def quirks(ort):
    found = {name: outcome(ort, probe) for name, probe in PROBES.items()}
    found["dft_quadratic"] = "slow" if has_quadratic_dft(ort) else ""
    return {name: result for name, result in found.items() if result}
