"""What a draft shares, and what it names."""

import numpy as np
import pytest

from argand.model import Node
from argand.model.draft import Draft, distinctly_named


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        (lambda d, x: x * 2, lambda d, x: x * 2, True),
        (lambda d, x: x * 0.0, lambda d, x: x * -0.0, False),
        (lambda d, x: d.op("Softmax", x, axis=0), lambda d, x: d.op("Softmax", x, axis=1), False),
        (lambda d, x: d.op("RandomUniformLike", x), lambda d, x: d.op("RandomUniformLike", x), False),
        (lambda d, x: d.constant(np.arange(999)), lambda d, x: d.constant(np.arange(999)), True),
    ],
)
def test_only_equal_results_are_shared(first, second, shared):
    d = Draft()
    x = d.term(np.dtype(np.float32), "x")
    assert (first(d, x).name == second(d, x).name) == shared


@pytest.mark.parametrize("sharing", [False, True])
def test_a_subgraph_may_read_outer_results_and_keeps_its_own(sharing):
    d = Draft()
    x = d.term(np.dtype(np.float32), "x")
    outer = -x
    with d.nested(sharing):
        assert ((-x).name == outer.name) == sharing
        inner = abs(x)
    assert abs(x).name != inner.name


def test_new_names_avoid_all_others():
    d = Draft(["a", "a_1"])
    assert [d.fresh("a"), d.fresh("a_2"), d.fresh("b")] == ["a_2", "a_2_1", "b"]
    nodes = [Node("Neg", ("x",), ("y",), name=name) for name in ("n", "", "n", "n_1", "")]
    assert [node.name for node in distinctly_named(nodes)] == ["n", "", "n_2", "n_1", ""]
