"""Chains of layers a band at a time, and siblings in one kernel, forced at small sizes under guard pages."""

from itertools import pairwise

import numpy as np
import pytest
from onnx import helper

import argand
from argand.program.steering import Steering
from tests.cpu.programs import both_widths
from tests.fuzz.choices import Chooser
from tests.fuzz.draft import F32
from tests.fuzz.random_graphs import compare
from tests.support import assert_close, compiled, interpreted, make_model


def signs(d, *shape, constant=False):
    return d.among([-1, 0, 1], list(shape), F32, constant)


def convolved(d, x, filters, taps, stride=1, group=1):
    weights = signs(d, filters, x.shape[1] // group, taps, taps, constant=True)
    return d.add("Relu", d.add("Conv", x, weights, pads=[taps // 2] * 4, strides=[stride] * 2, group=group))


def inverted_residual(d, batch, height):
    x = signs(d, batch, 5, height, 6)
    return d.add("Add", x, convolved(d, convolved(d, convolved(d, x, 18, 1), 18, 3, group=18), 5, 1))


def strided(d, batch, height):
    return convolved(d, convolved(d, signs(d, batch, 3, height, 7), 9, 3, stride=2), 4, 3)


def pooled(d, batch, height):
    x = convolved(d, signs(d, batch, 3, height, 7), 17, 3)
    return d.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def feed_forward(d, _, height):
    x = d.add("Relu", d.add("MatMul", signs(d, height, 7), signs(d, 7, 33, constant=True)))
    return d.add("MatMul", x, signs(d, 33, 20))


@both_widths
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(("batch", "height"), [(1, 13), (1, (9, 3, 22)), ((3, 2, 0), 8)])
@pytest.mark.parametrize("layers", [inverted_residual, strided, pooled, feed_forward])
def test_bands_give_what_the_whole_does(d, layers, batch, height, size, isa, threads, guard):
    assert not layers(d, batch, height).error
    chooser = Chooser(bands=True, band_size=size, open_sizes=True, threads="always")
    compare(d, isa, threads, guard, chooser)
    assert chooser.counts["band_size", str(size)]


def test_a_bad_index_in_another_threads_band_names_its_node():
    rng = np.random.default_rng(0)
    feeds = {"table": rng.standard_normal((5, 8), F32), "rows": np.arange(64) % 5}
    feeds |= {name: rng.standard_normal((8, 8), F32) for name in "ab"}
    nodes = [
        helper.make_node("MatMul", ["x", "a"], ["hidden"]),
        helper.make_node("Gather", ["table", "rows"], ["found"], name="lookup"),
        helper.make_node("Add", ["hidden", "found"], ["sum"]),
        helper.make_node("MatMul", ["sum", "b"], ["y"]),
    ]
    feeds["x"] = rng.standard_normal((64, 8), F32)
    session = argand.InferenceSession(
        make_model(nodes, feeds, ["y"]), argand.SessionOptions(intra_op_num_threads=2)
    )
    with Steering({"bands": True, "band_size": 2, "threads": "always"}) as seen:
        (y,) = session.run(None, feeds)
    assert ("band_size", 2) in [(each.name, each.taken) for each in seen.decisions]
    expected = (feeds["x"] @ feeds["a"] + feeds["table"][feeds["rows"]]) @ feeds["b"]
    np.testing.assert_allclose(y, expected, atol=1e-4)
    with pytest.raises(argand.InvalidArgument, match="lookup"):
        session.run(None, feeds | {"rows": np.arange(64) // 63 * 5})


def merged(d, isa, threads, guard):
    return compare(d, isa, threads, guard, Chooser(merge_siblings=True, product="tiles", open_sizes=True))


@both_widths
@pytest.mark.parametrize("axis", [0, 1])
def test_sums_of_one_operand_are_one_kernel(d, axis, isa, threads, guard):
    x, axes = signs(d, (19, 40, 2), 37), d.constant([axis])
    d.add("Sub", d.add("ReduceMax", x, axes), d.add("ReduceSum", d.add("Mul", x, x), axes))
    assert sum("reduction" in what for what in merged(d, isa, threads, guard)) == 1


@both_widths
@pytest.mark.parametrize("shared", ["weights", "input"])
def test_products_of_one_operand_are_one_kernel(d, shared, isa, threads, guard):
    x, weights = signs(d, 2, 21), signs(d, 21, 7, constant=True)
    other = (signs(d, 2, 21), weights) if shared == "weights" else (x, signs(d, 21, 7, constant=True))
    d.add("Sub", d.add("MatMul", x, weights), d.add("MatMul", *other))
    assert sum("contraction" in what for what in merged(d, isa, threads, guard)) == 1


def test_two_groups_of_siblings_that_need_each_other(d):
    x = signs(d, 8, 16)
    down, across = (d.add("ReduceMax", x, d.constant([axis])) for axis in (0, 1))
    d.add("ReduceSum", d.add("Sub", x, across), d.constant([0]))
    d.add("ReduceSum", d.add("Sub", x, down), d.constant([1]))
    compare(d, "avx2")


def test_a_long_run_of_elementwise_steps_ends_a_chain():
    names = [f"t{step}" for step in range(400)]
    nodes = [
        helper.make_node(("Add", "Mul")[n % 2], [x, "c"], [y]) for n, (x, y) in enumerate(pairwise(names))
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "a"], ["t0"]),
        *nodes,
        helper.make_node("MatMul", ["t399", "b"], ["y"]),
    ]
    rng = np.random.default_rng(0)
    feeds, weights = (
        {"x": rng.random((8192, 8), F32)},
        {"a": rng.random((8, 128), F32), "b": rng.random((128, 8), F32)},
    )
    model = make_model(nodes, feeds, ["y"], {**weights, "c": np.array(0.99, F32)})
    assert_close(compiled(model, feeds), interpreted(model, feeds))
