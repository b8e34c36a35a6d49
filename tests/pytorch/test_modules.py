"""Whole modules beyond the workloads, exported with dynamic shapes and run at two sizes."""

import pytest
import torch

import argand
from tests.pytorch.modules import MODULES
from tests.pytorch.support import assert_agrees

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def larger(example, axes):
    shape = list(example.shape)
    for axis in axes:
        shape[axis] += 2 if axis == 0 else 5
    generator = torch.Generator().manual_seed(sum(shape))
    return example.flatten()[torch.randint(example.numel(), shape, generator=generator)]


@pytest.mark.parametrize("name", MODULES)
def test_module(name, tmp_path):
    module, args, shapes = MODULES[name]
    path = argand.export(module, args, tmp_path / "module.onnx", shapes)
    assert_agrees(path, module, args, tuple(map(larger, args, shapes)), tolerance=3e-4)
