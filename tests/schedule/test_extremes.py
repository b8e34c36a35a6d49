"""Graphs that are valid, but unlike any that the random ones are."""

import numpy as np
import pytest
from onnx.helper import make_node

from tests.support import assert_close, compiled, interpreted, make_model


def chain(steps, x, constants=None):
    """Each step is an operator, its other inputs, and its attributes. `None` is the value before."""
    nodes = [
        make_node(op, [f"x{at}", *(name or f"x{at}" for name in others)], [f"x{at + 1}"], **attributes)
        for at, (op, others, attributes) in enumerate(steps)
    ]
    return make_model(nodes, {"x0": x}, [f"x{len(steps)}"], constants), {"x0": x}


def agree(model, feeds):
    assert_close(compiled(model, feeds), interpreted(model, feeds), 0)


@pytest.mark.parametrize("last", ["Mod", "Max", "Min"])
def test_positions_wrap_as_other_integers_do(last):
    steps = [("Range", [], {}), ("Mul", ["big"], {}), ("Mul", ["big"], {}), (last, ["seven"], {})]
    model, feeds = chain(steps, np.array(100), {"big": 3**25, "seven": 7, "zero": 0, "one": 1})
    model.graph.node[0].input[:] = ["zero", "x0", "one"]
    agree(model, feeds)


@pytest.mark.parametrize("rounds", [12, 60])
def test_a_long_chain_of_views(rounds):
    shuffle = [
        ("Reshape", ["wide"], {}),
        ("Transpose", [], {}),
        ("Reshape", ["tall"], {}),
        ("Transpose", [], {}),
    ]
    agree(*chain(shuffle * rounds, np.arange(210, dtype=np.float32), {"wide": [6, 35], "tall": [21, 10]}))


def test_a_long_chain_of_elementwise_work_that_is_all_shared():
    agree(*chain([("Max", [None], {}), ("Neg", [], {})] * 600, np.arange(5, dtype=np.float32)))


def test_a_long_chain_of_views_with_work_between_them():
    shuffle = [("Reshape", ["wide"], {}), ("Transpose", [], {}), ("Neg", [], {}), ("Reshape", ["tall"], {})]
    steps = [*shuffle, ("Transpose", [], {})] * 3
    constants = {"wide": [6, 35], "tall": [21, 10], "axis": 0}
    agree(*chain([*steps, ("CumSum", ["axis"], {}), *steps] * 2, np.arange(210, dtype=np.float32), constants))
