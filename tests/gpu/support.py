"""The device under test, and sessions on it."""

import os

import onnx.parser
import torch

import argand
from tests.support import assert_close, interpreted

DEVICE = os.environ.get("ARGAND_TEST_DEVICE", "cpu")
ON_CUDA = DEVICE.startswith("cuda")


def providers(**options):
    if ON_CUDA:
        return [("CUDAExecutionProvider", {"device_id": torch.device(DEVICE).index or 0, **options})]
    return [("TorchExecutionProvider", {"device": DEVICE, **options})]


def parsed(signature, body):
    opsets = '["": 23, "com.microsoft": 1, "com.acme": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {signature} {{ {body} }}")


def open_session(model, *options, **keywords):
    """Never one that has fallen back on another provider."""
    return argand.InferenceSession(model, *options, providers=providers(), enable_fallback=False, **keywords)


def check_against_numpy(model, *feeds, tolerance=1e-5):
    """Each feed gives the interpreter's results, with every node on the device. Gives the explanation."""
    session = open_session(model)
    for feed in feeds:
        assert_close(session.run(None, feed), interpreted(model, feed), tolerance)
        assert "NumPy" not in session.explain(), session.explain()
    return session.explain()
