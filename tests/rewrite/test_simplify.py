"""A saved optimised model has the nodes that ORT's basic level leaves, and gives the same results."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import argand
from argand.model import read_model
from tests.ops.oracle import floats, integers
from tests.support import assert_close, on_ort

WEIGHTS = {
    "w": floats(4, 4, 3, 3) / 3,
    "halves": floats(4, 2, 3, 3) / 3,
    "line": floats(4, 4, 3),
    "m": floats(6, 6),
    **{name: floats(4) for name in ("bias", "scale", "shift", "mean")},
    **{name: floats(6) for name in ("row", "offset")},
    "variance": floats(4) ** 2 + 0.1,
    "positive": floats(6) ** 2 + 0.1,
    "channels": floats(4, 1, 1),
    "lines": floats(4, 1),
    "columns": floats(1, 1, 6),
    "steps": integers(6, 6, dtype=np.int8),
    "border": np.array([0, 0, 1, 0, 0, 0, 1, 2]),
    "last": np.array([-1]),
    "flat": np.array([-1, 6]),
    "square": np.array([12, 12]),
    **{
        name: np.float32(number)
        for name, number in {
            "zero": 0,
            "one": 1,
            "two": 2,
            "half": 0.5,
            "low": -1,
            "root": 2**0.5,
            "tiny": 1e-3,
        }.items()
    },
}
IMAGE, LINE, ROWS = "1,4,6,6", "1,4,6", "3,6"
NORMALIZED = "BatchNormalization <epsilon = 0.01> (c, scale, shift, mean, variance)"
LAYER_NORM = """u = ReduceMean(x, last)  d = Sub(x, u)  q = Pow(d, two)  v = ReduceMean(q, last)
    e = Add(v, tiny)  s = Sqrt(e)  n = Div(d, s)  g = Mul(n, row)  y = Add(g, offset)"""
GELU = "d = Div(x, root)  e = Erf(d)  a = Add(e, one)  p = Mul(x, a)  y = Mul(p, half)"
CASES = {
    "norm after Conv": (IMAGE, f"c = Conv(x, w)  y = {NORMALIZED}"),
    "norm after Conv with a bias": (LINE, f"c = Conv(x, line, bias)  y = {NORMALIZED}"),
    "norm after ConvTranspose": (IMAGE, f"c = ConvTranspose <group = 2> (x, halves, bias)  y = {NORMALIZED}"),
    "norm after a Conv that is read twice": (IMAGE, f"c = Conv(x, w)  n = {NORMALIZED}  y = Add(n, c)"),
    "norm after MatMul": (ROWS, "c = MatMul(x, m)  y = BatchNormalization(c, row, offset, row, positive)"),
    "Mul and Add after Conv": (
        IMAGE,
        "c = Conv(x, w)  s = Mul(c, channels)  a = Add(s, channels)  y = Mul(a, two)",
    ),
    "both after a Conv of one axis": (LINE, "c = Conv(x, line)  s = Mul(c, lines)  y = Add(s, lines)"),
    "Add of columns after Conv": (IMAGE, "c = Conv <pads = [1, 1, 1, 1]> (x, w)  y = Add(c, columns)"),
    "Pad before Conv": (IMAGE, "p = Pad(x, border)  y = Conv <pads = [1, 0, 0, 1]> (p, w)"),
    "Pad before AveragePool": (
        IMAGE,
        "p = Pad(x, border, zero)  y = AveragePool <kernel_shape = [3, 3]> (p)",
    ),
    "Pad before MaxPool": (IMAGE, "p = Pad(x, border)  y = MaxPool <kernel_shape = [3, 3]> (p)"),
    "Pad of ones": (IMAGE, "p = Pad(x, border, one)  y = Conv(p, w)"),
    "Pad by reflection": (IMAGE, 'p = Pad <mode = "reflect"> (x, border)  y = Conv(p, w)'),
    "bias after MatMul": ("n,6", "p = MatMul(x, m)  y = Add(row, p)"),
    "bias after a stack of MatMuls": (LINE, "p = MatMul(x, m)  y = Add(p, row)"),
    "bias after a stack of open size": ("n,4,6", "p = MatMul(x, m)  y = Add(p, row)"),
    "two nameless layers": (ROWS, "p = MatMul(x, m)  h = Add(p, row)  q = MatMul(h, m)  y = Add(q, offset)"),
    "scalar after MatMul": (ROWS, "p = MatMul(x, m)  y = Add(p, two)"),
    "Transpose before Gemm": ("6,3", "t = Transpose(x)  y = Gemm(t, m, row)"),
    "Relu before Clip": (ROWS, "r = Relu(x)  y = Clip(r, low, one)"),
    "Relu before a Clip with no floor": (ROWS, 'r = Relu(x)  y = Clip(r, "", one)'),
    "Not before Where": (ROWS, "p = Less(x, one)  n = Not(p)  y = Where(n, x, row)"),
    "idle nodes": (
        ROWS,
        "a = Identity(x)  b, mask = Dropout(a)  c = Cast <to = 1> (b)  f = Neg(c)  y = Identity(f)",
    ),
    "idle arithmetic": (ROWS, "a = Neg(x)  b = Mul(a, one)  c = Add(b, zero)  y = Exp(c)"),
    "Identity from input to output": (ROWS, "y = Identity(x)"),
    "Sub from zero": (ROWS, "s = Sub(zero, x)  y = Div(one, s)"),
    "Transposes that cancel": (
        LINE,
        "a = Transpose <perm = [1, 2, 0]> (x)  b = Transpose <perm = [2, 0, 1]> (a)  y = Neg(b)",
    ),
    "two Reshapes": (IMAGE, "a = Reshape(x, flat)  y = Reshape(a, square)"),
    "a fixed Shape": (ROWS, "s = Shape(x)  f = Expand(row, s)  y = Max(x, f)"),
    "repeated work": (ROWS, "a = Exp(x)  b = Exp(x)  c = Max(a, two)  d = Max(b, two)  y = Mul(c, d)"),
    "quantised weights": (ROWS, "d = DequantizeLinear(steps, tiny)  y = MatMul(x, d)"),
    "layer norm": (LINE, LAYER_NORM),
    "Gelu": (ROWS, GELU),
    "in a branch": (
        IMAGE,
        f"""t = ReduceSum <keepdims = 0> (x)  p = Less(t, zero)  y = If (p) <
        then_branch = a () => (float[1,4,4,4] n) {{ c = Conv(x, w)  n = {NORMALIZED} }},
        else_branch = b () => (float[1,4,4,4] r) {{ k = Conv(x, w)  i = Identity(k)  r = Relu(i) }}>""",
    ),
}


def model_of(shape, body, opset=20):
    model = parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g (float[{shape}] x) => (y) {{ {body} }}'
    )
    read = {name for node in read_model(model).graph.walk() for name in node.inputs}
    model.graph.initializer.extend(
        numpy_helper.from_array(WEIGHTS[name], name) for name in sorted(read & WEIGHTS.keys())
    )
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, {"x": floats(*map(int, shape.replace("n", "2").split(",")))}


def saved(runtime, model, path):
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    runtime.InferenceSession(model.SerializeToString(), options)
    return str(path)


def operators(path):
    return Counter(node.op_type for node in read_model(path).graph.walk())


@pytest.mark.parametrize("name", CASES)
def test_the_same_nodes_are_left_as_by_ort(name, tmp_path):
    model, feeds = model_of(*CASES[name])
    ours, theirs = (
        saved(runtime, model, tmp_path / f"{runtime.__name__}.onnx") for runtime in (argand, onnxruntime)
    )
    assert operators(ours) == operators(theirs)
    assert_close(on_ort(ours, feeds), on_ort(model, feeds))


@pytest.mark.parametrize(("version", "left"), [(3, {"Conv": 1}), (4, {"Conv": 1, "BatchNormalization": 1})])
def test_a_weight_that_may_be_fed_is_not_fused(version, left, tmp_path):
    model, _ = model_of(*CASES["norm after Conv"], opset=9)
    model.ir_version = version
    for weight in model.graph.initializer:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    assert operators(saved(argand, model, tmp_path / "saved.onnx")) == left


NETWORK = f"""p = Pad(x, border)  c = Conv(p, w)  n = {NORMALIZED}  r = Relu(n)  k = Clip(r, low, two)
    d = Conv <pads = [1, 1, 1, 1]> (k, w)  s = Mul(d, channels)  a = Add(s, channels)  i = Identity(a)
    j = Add(i, k)  o = Dropout(j)  f = Reshape(o, flat)  t = MatMul(f, m)  y = Add(t, row)"""
QUANTISE = """
import sys
import numpy as np
if sys.argv[1] == "argand":
    import argand
    argand.install()
from onnxruntime import quantization

class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(np.random.default_rng(0).standard_normal((8, 1, 4, 6, 6), np.float32))

    def get_next(self):
        return next(({"x": x} for x in self.samples), None)

quantization.quant_pre_process("float.onnx", "ready.onnx")
for form in quantization.QuantFormat:
    path = f"{sys.argv[1]} {form.name}.onnx"
    quantization.quantize_static("ready.onnx", path, Reader(), form, reduce_range=True)
"""


@pytest.mark.slow
def test_orts_quantiser_makes_the_same_model_on_argand(tmp_path):
    model, feeds = model_of(IMAGE, NETWORK)
    onnx.save(model, tmp_path / "float.onnx")
    for runtime in ("argand", "ort"):
        subprocess.run([sys.executable, "-c", QUANTISE, runtime], cwd=tmp_path, check=True)
    for form in ("QDQ", "QOperator"):
        ours, theirs = (str(Path(tmp_path, f"{runtime} {form}.onnx")) for runtime in ("argand", "ort"))
        assert operators(ours) == operators(theirs)
        assert_close(on_ort(ours, feeds), on_ort(theirs, feeds))
