"""Small models that some release of ONNX Runtime refuses or gets wrong, and operators to go with them."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import onnx

import argand
from argand import Tensor, native

_NUMPY = {code: onnx.helper.tensor_dtype_to_np_dtype(code) for code in range(1, 17)}


def parse(text, opset=18, ir=8):
    imports = f'"": {opset}, "local": 1, "com.microsoft": 1, "com.acme": 1, "ai.argand": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]>\n{text}")


@dataclass(frozen=True)
class Case:
    text: str
    says: str = ""
    """Words of the cause that `check` gives for 1.14.1."""
    opset: int = 18
    ir: int = 8
    sizes: dict = field(default_factory=dict)

    @property
    def model(self):
        return parse(self.text, self.opset, self.ir)

    def feeds(self, **sizes):
        rng, sizes, feeds = np.random.default_rng(0), self.sizes | sizes, {}
        for value in self.model.graph.input:
            tensor = value.type.tensor_type
            shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
            dtype = _NUMPY[tensor.elem_type]
            noise = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
            whole = rng.integers(0, 2 if dtype.kind == "b" else 9, shape)
            feeds[value.name] = np.asarray({"c": noise, "f": noise.real}.get(dtype.kind, whole), dtype)
        return feeds


MAIN = "g (float[2, 3] x) => (float[2, 3] y)"
LOCAL = '<domain: "local", opset_import: ["": 18]>'
_BRANCH = "else_branch = e () => (float[2, 3] v) { v = Neg(x) }"


def _overload(name, op):
    return f'<domain: "local", overload: "{name}", opset_import: ["": 18]> F (a) => (b) {{ b = {op}(a) }}'


def of(inputs, body, says="", constants="", **settings):
    return Case(f"g ({inputs}) => (y) {constants and f'<{constants}>'} {{ {body} }}", says, **settings)


FAULTY = {
    "new IR": Case(f"{MAIN} {{ y = Exp(x) }}", "IR version is 10", ir=10),
    "new opset": Case(f"{MAIN} {{ y = Gelu(x) }}", "opset 20", opset=20),
    "future opset": of("float[2, 3] x", "y = Expm1(x)", "opset 29", opset=29),
    "unread input": Case(
        f"{MAIN} {{ y = local.F(x, x) }} {LOCAL} F (a, spare) => (b) {{ b = Exp(a) }}", "never reads 'spare'"
    ),
    "unread input of an unused function": Case(
        f"{MAIN} {{ y = Exp(x) }} {LOCAL} F (a, spare) => (b) {{ b = Exp(a) }}", "never reads 'spare'"
    ),
    "returned input": Case(
        f"{MAIN} {{ z, y = local.F(x) }} {LOCAL} F (a) => (b, a) {{ b = Exp(a) }}", "returns its input 'a'"
    ),
    "unread constant": Case(
        f"{MAIN} {{ y = local.F(x) }} {LOCAL} F (a) => (b) {{ c = Constant<value_int = 1>() b = Exp(a) }}",
        "nothing reads it",
    ),
    "constant axes in a function": Case(
        f"g (float[2, 3] x) => (y) {{ y = local.F(x) }} {LOCAL} "
        "F (a) => (b) { c = Constant<value = int64[1] {0}>() b = ReduceSum(a, c) }",
        "Constant of its function",
    ),
    "overloads": Case(
        f"{MAIN} {{ z = local.F:p(x) y = local.F:q(z) }} {_overload('p', 'Exp')} {_overload('q', 'Neg')}",
        "overloads",
    ),
    "attribute default": Case(
        f"{MAIN} {{ y = local.F(x) }} {LOCAL} "
        "F <s: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @s>(a) }",
        "default of its attribute 's'",
    ),
    "function of an older opset": Case(
        f'{MAIN} {{ y = local.F(x) }} <domain: "local", opset_import: ["": 13]> '
        "F (a) => (b) { m = ReduceMax<axes = [1]>(a) b = Sub(a, m) }",
        "axes",
    ),
    "function whose Softmax changes meaning": Case(
        'g (float[2, 3, 4] x) => (y) { y = local.F(x) } <domain: "local", opset_import: ["": 11]> '
        "F (a) => (b) { b = Softmax(a) }",
        "means something else",
    ),
    "twin names": Case(f"{MAIN} {{ [n] z = Exp(x) [n] y = Neg(z) }}", "several nodes"),
    "outer value returned": of(
        "float[2, 3] x, bool c",
        f"y = If(c) <then_branch = t () => (float[2, 3] x) {{}}, {_BRANCH}>",
        "around it",
    ),
    "shadowed name": of(
        "float[2, 3] x, bool c",
        f"u = Sin(x) w = If(c) <then_branch = t () => (float[2, 3] u) {{ u = Exp(x) }}, {_BRANCH}> "
        "y = Add(u, w)",
        "already has",
    ),
    "wrong dtype": Case(f"{MAIN} <double[2, 3] z> {{ z = Exp(x) y = Neg(z) }}", "declared as float64[2,3]"),
    "no float64 kernel": of("double[4] x", "y = Erf(x)", "no CPU kernel for (float64)"),
    "no int16 kernel": of("bool[4] c, int16[4] a, int16[4] b", "y = Where(c, a, b)", "(bool, int16, int16)"),
    "int32 indices": of(
        "float[4] x, float[2] u", "y = ScatterND(x, at, u)", "tensor(int32)", "int32[2, 1] at = {3, 0}"
    ),
    "int32 indices at opset 11": of(
        "float[1, 1, 2, 2] x, float[1, 1, 2, 2] u",
        "s = ScatterND(x, at, u) p = Pad(s, pads) q = Unsqueeze<axes = [0]>(p) a, b = Split<axis = 3>(q) "
        "m = Softmax<axis = 2>(a) y = ReduceMean<axes = [4]>(m)",
        "tensor(int32)",
        "int32[1, 1] at = {0}, int64[8] pads = {0, 1, 1, 0, 0, 0, 1, 2}",
        opset=11,
    ),
    "old operators at opset 10": Case(
        "g (float[1, 1, 4, 6] x) => (y) <float[4] s = {1, 1, 2.5, 0.6}> { r = Resize(x, s) "
        "c = Clip<min = -0.5, max = 0.7>(r) p = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 1], value = 2.0>(c) "
        "d = Cast<to = 11>(p) y = Erf(d) }",
        "no CPU kernel",
        opset=10,
    ),
    "float16 Softmax": of("float16[2, 3] x", "y = Softmax(x)", "float16"),
    "negative Pad axis": of(
        "float[2, 3] x", "y = Pad(x, p, , a)", "crashes", "int64[2] p = {1, 2}, int64[1] a = {-1}"
    ),
    "wrapping Pad": of(
        "float[2, 3] x", 'y = Pad<mode = "wrap">(x, p)', "'wrap'", "int64[4] p = {0, 1, 0, 2}", opset=19
    ),
    "batch first": of(
        "float[2, 5, 3] x, float[1, 12, 3] w, float[1, 12, 4] r, float[2, 1, 4] h",
        "all, last = GRU<hidden_size = 4, layout = 1>(x, w, r, , , h) a = ReduceSum(all, one) "
        "b = Unsqueeze(last, one) y = Add(a, b)",
        "layout=1",
        "int64[1] one = {1}",
    ),
    "complex": of("complex64[2, 3] a, complex64[3, 2] b", "m = MatMul(a, b) y = Exp(m)", "complex"),
    "Rfft": of("float[2, 6, 10] x", "y = com.microsoft.Rfft<signal_ndim = 2>(x)", "no CPU kernel"),
    "Irfft": of("float[4, 3, 2] x", "y = com.microsoft.Irfft<signal_ndim = 1>(x)", "2m-1"),
    "ComplexMulConj": of(
        "float[3, 2] a, float[1, 2] b", "y = com.microsoft.ComplexMulConj(a, b)", "no CPU kernel"
    ),
    "one-sided inverse": of(
        "float[1, 481, 2] x", "y = DFT<inverse = 1, onesided = 1>(x, n)", "one-sided", "int64 n = {960}"
    ),
    "DFT of opset 20": of("float[2, 3, 16, 2] x", "y = DFT(x, , a)", "opset 20", "int64 a = {2}", opset=20),
    "complex STFT": of(
        "float[2, 64, 2] x, float[16] w", "y = STFT(x, hop, w)", "complex signal", "int64 hop = {4}"
    ),
    "own operator": of("float[5] a, float[5] b", "y = ai.argand.Atan2(a, b)", "no such operator"),
    "contrib operator of a later release": of(
        "float[2, 3, 8] x, float[8] g",
        "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(x, x, g)",
        "ONNX Runtime 1.14.1 has no",
    ),
}

F = TypeVar("F", np.float32, np.float64)
G = TypeVar("G", np.float32, np.float64)
OPS = argand.Domain("com.acme", version=1)


@OPS.op
def Opaque(x: Tensor[np.float32]) -> Tensor[np.float32]:
    return np.sort(x)


@OPS.op
def TwoOpen(a: Tensor[F], b: Tensor[G]) -> Tensor[F]:
    return (a + b).astype(a.dtype)


@OPS.op
def OneOpen(a: Tensor[F], b: Tensor[np.float32]) -> Tensor[F]:
    return (a + b).astype(a.dtype)


@OPS.op
def Narrow(x: Tensor[np.float32], *, to: type[F]) -> Tensor[F]:
    return x.astype(to)


@OPS.op
def Envelope(x: Tensor[np.float32], gain: Tensor[np.float32], *, size: int) -> Tensor[np.float32]:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x * gain, [(0, 0), (2, 1)]), size, -1)[:, ::2]
    levels = np.abs(np.fft.rfft(frames)).max(-1)[:, ::-1]
    return np.cumsum(np.concatenate([np.where(levels > 2, levels, 0), x[:, :1]], 1), 1).astype(np.float32)


@Envelope.lower
def _envelope(x, gain, *, size):
    real, imag = native.rfft(native.windows(native.pad(x * gain, [(2, 1)]), [size], [2]), -1)
    levels = native.reduce("maximum", native.sqrt(real * real + imag * imag), -1)[:, ::-1]
    return native.scan("add", native.concatenate([native.where(levels > 2, levels, 0), x[:, :1]], 1), 1)
