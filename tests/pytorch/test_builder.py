"""The simplifications that are made as a node is added."""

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
