import numpy as np
import pytest
from onnx import helper

import argand.backend
from tests.session.models import ADD, FEEDS, X, on_ort, parsed
from tests.support import assert_close


@pytest.mark.parametrize("inputs", [FEEDS, list(FEEDS.values())])
def test_a_model(inputs):
    prepared = argand.backend.prepare(parsed(ADD), intra_op_num_threads=1, rtol=0)
    assert prepared.session.get_session_options().intra_op_num_threads == 1
    for outputs in (prepared.run(inputs), argand.backend.run_model(parsed(ADD), inputs)):
        assert_close(outputs, on_ort(ADD).run(None, FEEDS))


def test_a_node_at_any_version():
    clip = helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert_close(argand.backend.run_node(clip, [X, np.float32(3)]), [np.minimum(X, 3)])
    clip = helper.make_node("Clip", ["x"], ["y"], max=3.0)
    assert_close(argand.backend.run_node(clip, [X], opset_version=9), [np.minimum(X, 3)])


def test_what_is_supported():
    assert argand.backend.supports_device("CPU") and not argand.backend.supports_device("TPU")
    assert argand.backend.is_compatible(parsed(ADD))
    assert not argand.backend.is_compatible(parsed("g (float x) => (y) { y = Unheard(x) }"))
