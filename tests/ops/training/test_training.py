"""Gradients and optimisers, against PyTorch."""

import numpy as np
import pytest
import torch
from onnx import parser

from tests.ops.oracle import floats, on_both_engines, run
from tests.support import assert_close, interpreted, one_node

DOMAIN = "ai.onnx.preview.training"
LAYER = f"""<ir_version: 8, opset_import: ["": 18, "{DOMAIN}": 1]>
g (float[2, 3, 4] x, float[4, 5] w, float[5] b) => (float[4, 5] dw, float[5] db) <float one = {{1.0}}> {{
    p = MatMul (x, w)  q = Sub (p, b)  r = Tanh (q)  s = Sigmoid (p)  t = Div (r, s)  u = Relu (t)
    e = Exp (b)  f = Add (e, one)  l = Log (f)  m = Sqrt (l)  n = Neg (m)  v = Mul (u, n)  y = Flatten (v)
    dw, db = {DOMAIN}.Gradient <xs = ["w", "b"], zs = ["x"], y = "y"> (w, b, x) }}"""


@on_both_engines
def test_gradient(engine):
    feeds = {"x": floats(2, 3, 4), "w": floats(4, 5), "b": floats(5)}
    x, w, b = (torch.tensor(array, requires_grad=True) for array in feeds.values())
    y = ((x @ w - b).tanh() / (x @ w).sigmoid()).relu() * -(b.exp() + 1).log().sqrt()
    expected = [gradient.numpy() for gradient in torch.autograd.grad(y.sum(), [w, b])]
    assert_close(run(engine, parser.parse_model(LAYER), feeds, native=False), expected, 1e-4)


def test_gradient_names_what_it_cannot_differentiate():
    with pytest.raises(NotImplementedError, match=r"cannot differentiate .*\(Erf\)"):
        interpreted(parser.parse_model(LAYER.replace("Tanh", "Erf")), {})


@on_both_engines
@pytest.mark.parametrize(
    ("op", "step", "states", "attributes", "optimiser", "options"),
    [
        ("Adagrad", 0, 1, {"epsilon": 1e-10}, "Adagrad", {}),
        ("Adam", 1, 2, {"epsilon": 0.0}, "Adam", {"eps": 0}),
        (
            "Momentum",
            0,
            1,
            {"alpha": 0.9, "beta": 0.5, "mode": "nesterov"},
            "SGD",
            {"momentum": 0.9, "nesterov": True},
        ),
    ],
)
def test_first_step(engine, op, step, states, attributes, optimiser, options):
    x, gradient = floats(2, 6)
    inputs = [np.float32(0.1), np.int64(step), x, gradient, *[np.zeros_like(x)] * states]
    model, feeds = one_node(op, inputs, 1 + states, domain=DOMAIN, norm_coefficient=0.25, **attributes)
    weights = torch.tensor(x, requires_grad=True)
    weights.grad = torch.tensor(gradient)
    getattr(torch.optim, optimiser)([weights], lr=0.1, weight_decay=0.25, **options).step()
    assert_close(run(engine, model, feeds)[0], weights.detach().numpy())
