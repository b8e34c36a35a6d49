"""Exporting a function or a module, and holding its file to what PyTorch gives."""

import torch

from benchmarks.eager import feeds_of, flat
from tests.support import assert_close, compiled, on_ort


def assert_agrees(path, module, args, tolerance=1e-4):
    """On Argand, with nothing left to NumPy, and on ORT."""
    feeds = feeds_of(path, args)
    with torch.no_grad():
        expected = flat(module(*args))
    assert_close(compiled(str(path), feeds), expected, tolerance)
    assert_close(on_ort(str(path), feeds), expected, tolerance)
