"""A Python loop over time is one Loop, or one Filter, that serves every length."""

import pytest
import torch

import argand
from argand.model import read_model
from tests.pytorch.loops.cases import FILTERS, LOOPS
from tests.pytorch.support import assert_agrees

pytestmark = pytest.mark.slow


def operators(path):
    return [node.op_type.partition("_")[0] for node in read_model(path).graph.walk()]


def signal(batch, length):
    return (torch.randn(batch, length, 3, generator=torch.Generator().manual_seed(length)),)


@pytest.mark.parametrize("name", LOOPS | FILTERS)
def test_a_loop_serves_every_length(name, tmp_path):
    function = (LOOPS | FILTERS)[name]
    path = argand.export(function, signal(2, 16), tmp_path / "m.onnx", [{0: "batch", 1: "time"}], check=False)
    assert {"Loop", "Filter"} & set(operators(path)) == {"Loop" if name in LOOPS else "Filter"}
    assert_agrees(path, function, signal(4, 3), signal(1, 71))


@pytest.mark.parametrize(
    "name", ["state_space_scan", "layers_within_a_turn", "comprehension", "one_pole_by_samples"]
)
def test_a_long_loop_of_a_fixed_length_is_rolled(name, tmp_path):
    function = (LOOPS | FILTERS)[name]
    path = argand.export(function, signal(2, 500), tmp_path / "m.onnx")
    assert len(operators(path)) < 50
    assert_agrees(path, function, signal(2, 500))
