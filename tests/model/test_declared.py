"""A result that contradicts its declared shape is given, with one warning that names its node."""

import warnings

import numpy as np
import pytest
from onnx import parser

import argand

BODIES = {
    "native": "[culprit] y = Concat <axis = 0> (x, x)",
    "NumPy": "c = Concat <axis = 0> (x, x)  [culprit] y = Unique(c)",
    "after a cut": "u = Unique(x)  [culprit] y = Concat <axis = 0> (u, u)",
}


def heard(declared, body, level, lengths):
    text = f'<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[{declared}] y) {{ {body} }}'
    options = argand.SessionOptions(graph_optimization_level=argand.GraphOptimizationLevel[level])
    session = argand.InferenceSession(parser.parse_model(text), options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for length in lengths:
            session.run(None, {"x": np.arange(length, dtype=np.float32)})
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
@pytest.mark.parametrize("declared", ["7", "m,1"])
@pytest.mark.parametrize("body", BODIES)
def test_a_contradiction_is_named_once(body, declared, level):
    for _ in ("compiled", "from the disk cache"):
        (message,) = heard(declared, BODIES[body], level, [2, 2, 3])
        assert f"is declared float32[{declared}], but node 'culprit'" in message


def test_a_shape_that_holds_is_not_mentioned_until_it_fails():
    assert not heard("m", BODIES["native"], "ORT_ENABLE_ALL", [2, 3])
    assert not heard("4", BODIES["native"], "ORT_ENABLE_ALL", [2, 2])
    assert "the shape [6]" in heard("4", BODIES["native"], "ORT_ENABLE_ALL", [2, 3])[0]
