"""Loops whose carried values change in size, against ORT."""

import numpy as np
import onnx
import pytest

import argand
from argand.program.steering import Steering
from tests.numerics.support import noise
from tests.support import assert_close, on_numpy, on_ort

BODIES = {
    "appends": "last = Slice (a, minus, far)  new = Tanh (last)  "
    "c = Concat <axis = 0> (a, new)  d = Identity (b)",
    "shrinks": "c = Slice (a, one, far)  d = ReduceSum (a, zero)",
    "swaps and doubles": "c = Concat <axis = 0> (b, b)  d = Neg (a)",
    "by data": "top = ReduceMax <keepdims = 0> (a, one)  s = Sin (top)  k = Less (s, half)  "
    "kept = Compress <axis = 0> (a, k)  c = Concat <axis = 0> (kept, b)  d = Cos (b)",
}


@pytest.mark.parametrize(
    "providers", [None, [("TorchExecutionProvider", {"device": "cpu"})]], ids=["cpu", "torch"]
)
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_they_are_native(body, providers, monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", "end")
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        g (int64 turns, float[?, 5] x, float[1, 5] y) => (float[?, 5] u, float[?, 5] v)
        <int64[1] minus = {{-1}}, int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] far = {{9999}},
         float half = {{0.5}}, bool yes = {{1}}> {{
            u, v = Loop (turns, yes, x, y) <body = turn (int64 i, bool go, float[?, 5] a, float[?, 5] b)
                => (bool on, float[?, 5] c, float[?, 5] d) {{ {body}  on = Identity (go) }}>
        }}""")
    session = argand.InferenceSession(model, providers=providers)
    for turns, rows in [(6, 3), (0, 2), (1, 1), (9, 40)]:
        feeds = {"turns": np.array(turns), "x": noise(rows, 5), "y": noise(1, 5)}
        with Steering(verify=True):
            assert_close(session.run(None, feeds), on_ort(model, feeds))
        assert not on_numpy(session), session.explain()
