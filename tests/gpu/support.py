"""The device under test, and what makes PyTorch's CPU as strict as a card."""

import os
from contextlib import nullcontext

import onnx.parser
import torch
from torch.utils._python_dispatch import TorchDispatchMode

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


class _CudaRules(TorchDispatchMode):
    """Fails on what the CPU allows or merely refuses, and CUDA lacks or stops the whole process for."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if name in ("mm", "bmm", "addmm", "mv", "dot", "convolution") and not args[0].is_floating_point():
            raise SystemError(f"CUDA has no {name} of {args[0].dtype}")
        if name in ("gather", "scatter", "scatter_reduce", "scatter_reduce_") and not args[0].is_meta:
            source, axis, index = args[:3]
            if ((index < 0) | (index >= source.shape[axis])).any():
                raise SystemError(f"{name} would stop on a device-side assertion")
        return function(*args, **(kwargs or {}))


def as_strict_as_cuda():
    return nullcontext() if ON_CUDA else _CudaRules()
