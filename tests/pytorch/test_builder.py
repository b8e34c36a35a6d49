"""The simplifications that are made as a node is added."""

import numpy as np
import pytest

from argand.model import Node
from argand.pytorch.builder import Builder
from argand.types import dtypes
from argand.types.dtypes import FLOAT32, FLOAT64
from argand.types.specs import TensorSpec


@pytest.mark.parametrize(
    ("source", "target", "dropped"),
    [(FLOAT64, FLOAT64, True), (FLOAT32, FLOAT64, False), (None, FLOAT64, False), (None, FLOAT32, False)],
)
def test_a_cast_is_dropped_only_if_it_is_known_to_change_nothing(source, target, dropped):
    builder = Builder(["x"])
    builder.specs["x"] = TensorSpec(source)
    cast = Node("Cast", ("x",), (), {"to": dtypes.to_onnx(target)}, version=18)
    assert (builder.add(cast, [TensorSpec(target)]) == ("x",)) == dropped


def test_a_node_that_undoes_the_one_before_it_is_dropped():
    builder, spec = Builder(["a", "b"]), TensorSpec(np.dtype(np.float32), (2, 3))
    builder.specs.update(a=spec, b=spec)

    def add(op_type, inputs, shape, dtype=np.float32, domain="", **attributes):
        node = Node(op_type, inputs, (), attributes, domain)
        return builder.add(node, [TensorSpec(np.dtype(dtype), shape)])[0]

    turned = add("Transpose", ("a",), (3, 2), perm=(1, 0))
    assert add("Transpose", (turned,), (2, 3), perm=(1, 0)) == "a"
    joined = add("Complex", ("a", "b"), (2, 3), np.complex64, "ai.argand")
    assert [add(part, (joined,), (2, 3), domain="ai.argand") for part in ("Real", "Imag")] == ["a", "b"]
    flat = add("Reshape", (add("Unsqueeze", ("a", "b"), (1, 2, 3)), "b"), (6,))
    assert add("Reshape", (flat, "b"), (2, 3)) == "a"
