"""Random nodes of every layer: the kernel against ORT, and the lowering against the kernel."""

import inspect

import pytest

from tests.ops.layers import recipes
from tests.ops.layers.cases import agrees_with_ort, lowers_faithfully, takes_every_float
from tests.support import compiled

RECIPES = {name: recipe for name, recipe in inspect.getmembers(recipes, inspect.isfunction) if name[0] != "_"}
NUMPY_ONLY = {"max_roi_pool", "non_max_suppression"}
LOWERED = sorted(RECIPES.keys() - NUMPY_ONLY)


@pytest.mark.parametrize("name", RECIPES)
def test_kernel_agrees_with_ort(name):
    agrees_with_ort(RECIPES[name])


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"non_max_suppression"}))
def test_kernel_takes_every_float(name):
    takes_every_float(RECIPES[name])


@pytest.mark.parametrize("name", LOWERED)
def test_lowering_agrees_with_kernel(name):
    lowers_faithfully(RECIPES[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", LOWERED)
def test_lowering_agrees_with_kernel_on_more_nodes_and_dtypes(name):
    lowers_faithfully(RECIPES[name], range(2, 10))
    takes_every_float(RECIPES[name], compiled)
