"""Cases of one node, each checked on both engines against ONNX Runtime."""

import numpy as np
import pytest

from tests.support import assert_close, compiled, interpreted, on_ort, one_node

_random = np.random.default_rng(0)

on_both_engines = pytest.mark.parametrize("engine", ["interpreted", "compiled"])


def floats(*shape, dtype=np.float32):
    return _random.standard_normal(shape).astype(dtype)


def scales(*shape):
    return np.asarray(_random.uniform(0.01, 0.05, shape), np.float32)


def integers(*shape, dtype=np.uint8, low=None, high=None):
    span = np.iinfo(dtype)
    low, high = span.min if low is None else low, span.max + 1 if high is None else high
    return np.asarray(_random.integers(low, high, shape), dtype)


def strings(*items):
    return np.array(items, object)


def case(op, *inputs, native=True, steps=0, tolerance=1e-5, **options):
    """`options` are `one_node`'s. Quantised results may be off by `steps`."""
    return pytest.param((op, inputs, options, native, steps, tolerance), id=op)


def run(engine, model, feeds, native=True):
    return interpreted(model, feeds) if engine == "interpreted" else compiled(model, feeds, native)


def check(engine, listed, **domain):
    op, inputs, options, native, steps, tolerance = listed
    model, feeds = one_node(op, inputs, **{**domain, **options})
    assert_same(run(engine, model, feeds, native), on_ort(model, feeds), tolerance, steps)


def assert_same(actual, expected, tolerance=1e-5, steps=0):
    """`assert_close`, for lists of dicts too."""
    if isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance, steps)
    elif isinstance(expected, dict):
        assert [(key, type(value)) for key, value in actual.items()] == [(key, float) for key in expected]
        assert actual == pytest.approx(expected, abs=tolerance, rel=tolerance)
    elif steps:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual.astype(int), expected.astype(int), rtol=0, atol=steps)
    else:
        assert_close(actual, expected, tolerance)
