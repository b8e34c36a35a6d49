"""Graphs that NumPy nodes cut in segments."""

import inspect
import sys

import numpy as np
from onnx import helper

import argand
from tests.support import make_model


def test_a_graph_may_be_cut_more_often_than_python_can_recurse():
    ops = argand.Domain("com.acme", version=1)

    @ops.op
    def Next(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
        return x + 1

    cuts = 40
    nodes = [
        node
        for at in range(cuts)
        for node in (
            helper.make_node("Next", [f"x{at}"], [f"y{at}"], domain="com.acme"),
            helper.make_node("Abs", [f"y{at}"], [f"x{at + 1}"]),
        )
    ]
    feeds = {"x0": np.zeros(3, np.float32)}
    session = argand.InferenceSession(
        make_model(nodes, feeds, [f"x{cuts}"], domains={"com.acme": 1}), ops=[ops]
    )
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 2 * cuts)
    try:
        (y,), report = session.run(None, feeds), session.explain()
    finally:
        sys.setrecursionlimit(limit)
    assert y.tolist() == [cuts] * 3
    assert report.count("NumPy") == cuts
