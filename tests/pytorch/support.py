"""Holding an exported file to what PyTorch gives."""

import torch

import argand
from benchmarks.eager import feeds_of, flat
from tests.support import assert_close, on_ort


def assert_agrees(path, module, *calls, tolerance=1e-4):
    """For each tuple of arguments: on ORT, and on Argand with nothing left to NumPy."""
    session = argand.InferenceSession(path)
    for args in calls:
        feeds = feeds_of(path, args)
        with torch.no_grad():
            expected = flat(module(*args))
        assert_close(on_ort(str(path), feeds), expected, tolerance)
        assert_close(session.run(None, feeds), expected, tolerance)
        assert "NumPy" not in session.explain(), session.explain()
