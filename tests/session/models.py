"""Small models for the tests of the API, in ONNX's text form."""

import numpy as np
import onnx.parser

import argand
from tests.support import ort_session

ADD = "g (float[n,2] x, float[2] w, int64 k) => (float[n,2] y, int64 z) <float[2] w = {1, 2}> "
ADD += "{ inner = Add(x, w) y = Neg(inner) z = Identity(k) }"
X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
FEEDS = {"x": X, "k": np.array(7)}

SUM = "g (float[n,2] x, float[n,2] total) => (float[n,2] y, float[n,2] next_total) "
SUM += "{ next_total = Add(x, total) y = Neg(next_total) }"


def parsed(text, ir=10, **metadata):
    header = f'<ir_version: {ir}, opset_import: ["": 21, "ai.onnx.ml": 3, "test": 1]>'
    model = onnx.parser.parse_model(header + text)
    onnx.helper.set_model_props(model, metadata)
    return model


def opened(text, ops=(), **options):
    return argand.InferenceSession(parsed(text), argand.SessionOptions(**options), ops=ops)


def on_ort(model):
    return ort_session(parsed(model) if isinstance(model, str) else model)
