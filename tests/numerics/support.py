"""Every way in which a session can run a model, since each promise of the page on numerics holds for all."""

import numpy as np
import onnx
import pytest

import argand

_WAYS = {
    "compiled": {},
    "numpy": {"graph_optimization_level": argand.GraphOptimizationLevel.ORT_DISABLE_ALL},
    "torch": {},
    "generated": {},
}

every_way = pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.slow] * (way == "generated")) for way in _WAYS]
)


def session_of(text, way="compiled", options=None, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), k) for k, x in weights.items())
    providers = [("TorchExecutionProvider", {"kernels": way})] if way in ("torch", "generated") else None
    return argand.InferenceSession(model, argand.SessionOptions(**_WAYS[way], **options or {}), providers)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
