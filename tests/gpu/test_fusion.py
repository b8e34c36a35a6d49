"""Chains and layers that PyTorch does in one call: they are found, and give what their steps would."""

import numpy as np
import pytest
from torch.nn import functional

from tests.gpu.support import check_against_numpy, parsed
from tests.support import one_node

ROOT_TWO = "root = Constant <value_float = 1.4142135> ()  one = Constant <value_float = 1.0> ()"
HALF = "half = Constant <value_float = 0.5> ()"
GATE = f"{ROOT_TWO} s = Div(a, root)  e = Erf(s)  gate = Add(e, one)"
MEAN_SQUARE = "s = Mul(a, a)  last = Constant <value_ints = [-1]> ()  m = ReduceMean(s, last)"
SCORES = "k = Transpose <perm = [0, 1, 3, 2]> (b)  s = MatMul(a, k)"


@pytest.mark.parametrize(
    ("body", "fused", "unfused"),
    [
        ("y = Gelu(a)", "gelu", "erf"),
        ("d = Cast <to = 11> (a)  y = Gelu(d)", "gelu", "erf"),
        (f"{GATE} {HALF} m = Mul(a, gate)  y = Mul(m, half)", "gelu", "erf"),
        (f"{GATE} {HALF} m = Mul(half, gate)  g = Mul(a, m)  y = Add(g, b)", "gelu", "erf"),
        (f"{GATE} {HALF} m = Mul(b, gate)  y = Mul(m, half)", "erf", "gelu"),
        (f"{GATE} m = Mul(a, gate)  y = Mul(m, root)", "erf", "gelu"),
        ("s = Sigmoid(a)  y = Mul(s, a)", "silu", "sigmoid"),
        ("s = Sigmoid(a)  y = Mul(s, b)", "sigmoid", "silu"),
        ("m = Mul(a, b)  y = Sub(c, m)", "multiply-add", "subtract"),
        ("m = Mul(a, b)  y = Sub(m, c)", "subtract", "multiply-add"),
        ("m = Mul(a, b)  n = Add(m, c)  y = Div(n, m)", "add", "multiply-add"),
        ("m = MatMul(a, w)  y = Add(row, m)", "linear", "MatMul"),
        ("m = MatMul(a, w)  y = Add(m, b)", "linear", "MatMul"),
        (f"{SCORES} {HALF} t = Mul(s, half)  p = Softmax(t)  y = MatMul(p, c)", "attention", "Softmax"),
        (f"{SCORES} p = Softmax <axis = 2> (s)  y = MatMul(p, c)", "Softmax", "attention"),
        (f"{MEAN_SQUARE} {HALF} v = Add(m, half)  r = Sqrt(v)  y = Div(a, r)", "Normalize", "sqrt"),
        ("y = Attention <is_causal = 1> (a, b, c)", "attention", "Softmax"),
    ],
)
def test_chain(body, fused, unfused):
    shapes = {"a": (2, 3, 5, 4), "b": (2, 3, 5, 4), "c": (2, 3, 5, 4), "w": (4, 4), "row": (4,)}
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    model = parsed(f"({inputs}) => (y)", body)
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    kernels = [line.split()[0] for line in check_against_numpy(model, feeds).splitlines()]
    assert fused in kernels and unfused not in kernels, kernels


@pytest.mark.parametrize("first", [0, 1, 4])
@pytest.mark.parametrize("width", [12, 13])
def test_attention_is_given_rows_that_start_on_16_bytes(first, width, monkeypatch):
    def attend(*operands, usual=functional.scaled_dot_product_attention, **options):
        rows.extend(row for x in operands if x is not None for row in x[0, 0])
        return usual(*operands, **options)

    rows = []
    monkeypatch.setattr(functional, "scaled_dot_product_attention", attend)
    cuts = "  ".join(
        f"{name} = Constant <value_ints = [{n}]> ()" for name, n in zip("set", (first, first + 8, 3))
    )
    body = f"{cuts}  a = Slice(x, s, e, t)  y = Attention(a, a, a, a)"
    x = np.random.default_rng(0).standard_normal((1, 2, 8, width), np.float32)
    check_against_numpy(parsed(f"(float{list(x.shape)} x) => (y)", body), {"x": x})
    assert len(rows) >= 24 and all(row.data_ptr() % 16 == 0 and row.stride() == (1,) for row in rows)


@pytest.mark.parametrize(
    ("op", "attributes", "constant", "whole"),
    [
        ("LSTM", {}, (1, 2, 3), 1),
        ("LSTM", {"direction": "bidirectional"}, (1, 2, 3), 2),
        ("LSTM", {}, (1, 3), 0),
        ("LSTM", {"clip": 0.5}, (1, 2, 3), 0),
        ("GRU", {"linear_before_reset": 1, "direction": "reverse"}, (1, 2, 3), 1),
        ("GRU", {"linear_before_reset": 1}, (1, 2), 1),
        ("GRU", {}, (1, 2, 3), 0),
    ],
)
def test_recurrent_layer(op, attributes, constant, whole):
    random = np.random.default_rng(0)
    ways, width = 1 + (attributes.get("direction") == "bidirectional"), (4 if op == "LSTM" else 3) * 5
    shapes = [(6, 2, 3), (ways, width, 3), (ways, width, 5), (ways, 2 * width), (ways, 2, 5)]
    x, w, r, bias, h = (random.standard_normal(shape, np.float32) for shape in shapes)
    inputs = [x, w, r, bias if constant != (1, 2) else None, None, h]
    model, feeds = one_node(op, inputs, 2, constant=constant, dynamic=True, hidden_size=5, **attributes)
    others = [{**feeds, "x0": x[:steps]} for steps in (5, 0, 1, 4, 3)]
    assert check_against_numpy(model, feeds, *others).count("RecurrentLayer") == whole
