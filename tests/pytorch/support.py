"""Holding an exported file to what PyTorch gives."""

import torch

import argand
from benchmarks.eager import feeds_of, flat
from tests.support import assert_close, on_numpy, ort_session


def assert_agrees(path, module, *calls, tolerance=1e-4):
    """For each tuple of arguments: on ORT, and on Argand with nothing left to NumPy."""
    session, theirs = argand.InferenceSession(path), ort_session(str(path))
    for args in calls:
        feeds = feeds_of(path, args)
        with torch.no_grad():
            expected = flat(module(*args))
        assert_close(theirs.run(None, feeds), expected, tolerance)
        assert_close(session.run(None, feeds), expected, tolerance)
        assert not on_numpy(session), session.explain()
