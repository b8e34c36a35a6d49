import numpy as np

from tests.support import assert_close, compiled, one_node


def test_a_model_runs():
    x = np.arange(3, dtype=np.float32)
    assert_close(compiled(*one_node("Add", [x, x])), [2 * x])
