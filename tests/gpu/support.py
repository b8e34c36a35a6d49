"""The device under test, and sessions on it."""

import os

import onnx.parser
import torch

import argand
from argand import program as p
from argand.gpu import TorchBackend
from argand.program.builder import Trace, building
from tests.support import assert_close, interpreted

DEVICE = os.environ.get("ARGAND_TEST_DEVICE", "cpu")
ON_CUDA = DEVICE.startswith("cuda")


def providers(**options):
    options = {"kernels": "torch", **options}
    if ON_CUDA:
        return [("CUDAExecutionProvider", {"device_id": torch.device(DEVICE).index or 0, **options})]
    return [("TorchExecutionProvider", {"device": DEVICE, **options})]


def program_of(function, arrays):
    with building(Trace()) as program:
        program.inputs = tuple(p.Value(array.dtype, array.shape) for array in arrays)
        program.outputs = tuple(function(*program.inputs))
    return program


def generated(function, *arrays, device=DEVICE):
    """The results of a function of values on generated kernels, and what each launch is."""
    executable = TorchBackend(device, generated=True).compile(program_of(function, arrays))
    results = [y.to_host() for y in executable.run(arrays)]
    return results, [work.what.partition(" on ")[0] for work in executable.work()]


def parsed(signature, body):
    opsets = '["": 23, "com.microsoft": 1, "com.acme": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {signature} {{ {body} }}")


def open_session(model, *options, kernels="torch", **keywords):
    """Never one that has fallen back on another provider."""
    chosen = providers(kernels=kernels)
    return argand.InferenceSession(model, *options, providers=chosen, enable_fallback=False, **keywords)


def check_against_numpy(model, *feeds, tolerance=1e-5, kernels="torch"):
    """Each feed gives the interpreter's results, with every node on the device. Gives the explanation."""
    session = open_session(model, kernels=kernels)
    for feed in feeds:
        assert_close(session.run(None, feed), interpreted(model, feed), tolerance)
        assert "NumPy" not in session.explain(), session.explain()
    return session.explain()
