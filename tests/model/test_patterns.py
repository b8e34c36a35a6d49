"""The pattern language on ONNX's nodes."""

from dataclasses import replace

import numpy as np
import pytest

from argand.model import Graph, Node
from argand.model.patterns import Nodes
from argand.program.patterns import Constant, Op, Var, rule
from argand.program.steering import Steering


@rule(Op("Mul", Op("Conv", Var("x"), Constant("weights"), ..., name="conv"), 2, name="node"), exclusive=True)
def doubled(x, weights, conv, node):
    return [replace(conv, outputs=node.outputs, name=f"{x} by {weights.tolist()}")]


def nodes(conv=("x", "w"), mul=("c", "two"), domain=""):
    return [
        Node("Constant", (), ("two",), {"value": np.array(2.0)}),
        Node("Conv", conv, ("c",), domain=domain),
        Node("Mul", mul, ("y",), name="unchanged"),
    ]


CAPTURING = Node("If", ("x",), ("z",), {"then_branch": Graph((), ("c",), ())})


@pytest.mark.parametrize(
    ("listed", "outputs", "outcome"),
    [
        (nodes(), "y", "x by [3]"),
        (nodes(conv=("x", "w", "bias"), mul=("two", "c")), "y", "x by [3]"),
        (nodes(mul=("c", "w")), "y", "it needs the constant 2"),
        (nodes(conv=("x", "x")), "y", "weights is not constant"),
        (nodes(conv=("x",)), "y", "unchanged"),
        (nodes(domain="com.acme"), "y", "unchanged"),
        (nodes(), "yc", "the result of Conv is needed elsewhere"),
        ([CAPTURING, *nodes()], "y", "the result of Conv is needed elsewhere"),
    ],
)
def test_a_rule_applies_or_says_why_not(listed, outputs, outcome):
    with Steering() as seen:
        *_, last = Nodes(listed, {"w": np.array([3])}, outputs).rewritten(doubled)
    assert (seen.refusals[0].reason if seen.refusals else last.name) == outcome
