"""Each case's NumPy kernel against ORT, and its lowering against that kernel."""

import numpy as np
import pytest
from onnx import helper

import argand
from argand.types.errors import InvalidArgument
from tests.ops.standard.tensor_cases import cases
from tests.support import compiled, interpreted, make_model, on_ort

BY_LENGTH = {length: cases(length) for length in (5, 19, 1, 0)}

each_case = pytest.mark.parametrize("at", range(len(BY_LENGTH[5])), ids=list(map(str, BY_LENGTH[5])))


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        tolerance = 2e-3 if theirs.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10)


@each_case
def test_the_kernel_agrees_with_ort(at):
    model, feeds = BY_LENGTH[5][at].build()
    assert_same(interpreted(model, feeds), on_ort(model, feeds))


@each_case
def test_the_lowering_of_fixed_shapes(at):
    model, feeds = BY_LENGTH[19][at].build()
    assert_same(compiled(model, feeds), interpreted(model, feeds))


@pytest.mark.slow
@each_case
def test_one_session_serves_every_length(at):
    model, _ = BY_LENGTH[5][at].build(dynamic=True)
    session = argand.InferenceSession(model)
    for length, listed in BY_LENGTH.items():
        _, feeds = listed[at].build()
        try:
            expected = interpreted(model, feeds)
        except InvalidArgument:
            assert length == 0
            with pytest.raises(InvalidArgument):
                session.run(None, feeds)
        else:
            assert_same(session.run(None, feeds), expected)
        if length == 5:
            assert "NumPy" not in session.explain()


def test_top_values_whose_indices_nothing_reads():
    feeds = {"x": np.random.default_rng(0).random((3, 4, 5), np.float32)}
    model = make_model([helper.make_node("TopK", ["x", "k"], ["y", "unread"])], feeds, ["y"], {"k": [2]})
    assert_same(compiled(model, feeds), on_ort(model, feeds))
