"""The forms that planning chooses only for layers larger than the random graphs have, under guard pages."""

import numpy as np
import pytest
from onnx import helper

import argand
from argand.program.steering import Steering
from tests.cpu.programs import both_widths
from tests.fuzz import draft
from tests.fuzz.choices import Chooser, learnt_convolution
from tests.fuzz.draft import F32
from tests.fuzz.random_graphs import compare
from tests.support import assert_close, compiled, interpreted, make_model, one_node


def kinds(work):
    return {what.split()[0] for what in work}


@both_widths
@pytest.mark.parametrize(
    ("side", "band", "shape", "taps", "dilations"),
    [
        (2, 0, [2, 17, 7, 9], [3, 3], [1, 1]),
        (4, 0, [1, 16, (5, 18, 8), (13, 4, 7)], [3, 3], [1, 1]),
        (4, 0, [(2, 3, 0), 3, 2, 2], [3, 3], [1, 1]),
        (4, 2, [2, 8, 43, 6], [3, 3], [1, 1]),
        (2, 2, [1, 5, (23, 3, 40), (5, 9, 2)], [3, 3], [1, 1]),
        (4, 0, [2, 17, (37, 30, 90)], [7], [3]),
        (4, 1, [1, 16, (150, 11, 97)], [11], [1]),
        (3, 1, [2, 5, 200], [8], [4]),
        (2, 0, [1, 9, (11, 9, 14), 10], [5, 5], [1, 2]),
        (3, 0, [1, 4, 15, 9], [7, 7], [2, 1]),
        (3, 1, [1, 6, 80, 7], [3, 3], [2, 2]),
        ("circle4", 0, [2, 17, (37, 2, 90)], [3], [1]),
        ("circle6", 2, [1, 16, (150, 11, 97)], [5], [2]),
        ("circle12", 1, [2, 5, 200], [7], [3]),
        ("circle16", 0, [1, 33, (70, 1, 49)], [11], [1]),
    ],
)
def test_winograd(d, side, band, shape, taps, dilations, isa, threads, guard):
    y = learnt_convolution(d, shape, 19, taps, dilations)
    d.add("Relu", d.add("Add", y, d.operand(y.shape, F32)))
    chooser = Chooser(winograd=str(side), bands=True, band_size=band, open_sizes=True, threads="always")
    compare(d, isa, threads, guard, chooser)
    assert chooser.counts["winograd", str(side)] and chooser.counts["band_size", str(band)]


def test_winograd_spreads_a_nan_no_further_than_its_tiles():
    x, weights = (
        np.ones((1, 64, 32, 32), F32),
        np.random.default_rng(0).normal(1, 1, (64, 64, 3, 3)).astype(F32),
    )
    x[0, 3, 13, 18] = np.nan
    model, feeds = one_node("Conv", [x, weights, np.ones(64, F32)], constant=[1, 2], pads=[1] * 4)
    (actual,), (expected,) = compiled(model, feeds), interpreted(model, feeds)
    assert np.isnan(actual[np.isnan(expected)]).all()
    actual[..., 12:16, 16:20] = expected[..., 12:16, 16:20]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@both_widths
@pytest.mark.parametrize(
    ("left", "right", "constant"),
    [
        ([37, 701], [701, 531], True),
        ([1, 1030], [1030, 517], True),
        ([(70, 3, 129), 300], [300, 1000], True),
        ([2, 3, (65, 9, 130), (40, 257, 3)], [2, 1, (40, 257, 3), (200, 17, 64)], False),
        ([33, 128], [128, 64], False),
        ([3, 5000], [5000, 5], False),
    ],
)
def test_products_in_blocks(d, left, right, constant, isa, threads, guard, monkeypatch):
    monkeypatch.setitem(draft._EXACT_BELOW, F32, 10_000)
    y = d.add("MatMul", d.operand(left, F32, constant=False), d.among([-1, 0, 1], right, F32, constant))
    assert not d.add("Add", y, d.operand(y.shape[-1:], F32)).error
    compare(d, isa, threads, guard)


@pytest.mark.parametrize("isa", ["avx512", "avx2", "sse4"])
@pytest.mark.parametrize(("left", "right"), [("u1", "i1"), ("i1", "u1")])
def test_8_bit_products_do_not_saturate(d, left, right, isa):
    a, b = (
        d.among([np.iinfo(dtype).min, np.iinfo(dtype).max], shape, np.dtype(dtype), constant)
        for dtype, shape, constant in [(left, [(9, 2, 20), 515], False), (right, [515, 70], True)]
    )
    d.add("MatMulInteger", a, b, d.operand([], a.dtype), d.operand([70], b.dtype))
    assert "contraction" in kinds(compare(d, isa))


@both_widths
@pytest.mark.parametrize("length", [16_384, (20_001, 5, 70_000)])
@pytest.mark.parametrize("op", ["Softmax", "LayerNormalization", "TopK"])
def test_rows_too_long_for_the_stack(d, op, length, isa, threads, guard):
    x = d.operand([3, length], F32, constant=False)
    if op == "TopK":
        d.add(op, x, d.add("Shape", x, start=1), outputs=2)
    else:
        d.add(
            op, x, *[d.operand([length], F32)] * (op != "Softmax"), rounds=100
        )  # Each lane sums thousands of terms.
    assert kinds(compare(d, isa, threads, guard)) & {"rows", "sort"}


@both_widths
@pytest.mark.parametrize(("groups", "space"), [(24, [9, 11]), (4, [(6, 13, 2), 7])])
def test_norms_between_convolutions_go_by_channel(d, groups, space, isa, threads, guard):
    x = d.add("Conv", d.operand([2, 5, *space], F32, constant=False), d.operand([24, 5, 1, 1], F32))
    d.add("GroupNormalization", x, d.operand([24], F32), d.operand([24], F32), num_groups=groups, rounds=8)
    assert "rows" not in kinds(compare(d, isa, threads, guard))


@pytest.mark.parametrize(("isa", "threads"), [("avx512", 1), ("avx2", 2)])
@pytest.mark.parametrize("scores_are_wanted", [False, True])
def test_large_attention_goes_a_head_at_a_time(scores_are_wanted, isa, threads, monkeypatch):
    monkeypatch.setenv("ARGAND_ISA", isa)
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 3, 19, 8), "k": (2, 1, 8, 37), "v": (3, 37, 21), "mask": (2, 1, 1, 37)}
    feeds = {name: rng.standard_normal(shape, F32) for name, shape in shapes.items()}
    nodes = [
        helper.make_node("MatMul", ["q", "k"], ["scores"]),
        helper.make_node("Add", ["scores", "mask"], ["masked"]),
        helper.make_node("Softmax", ["masked"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    model = make_model(nodes, feeds, ["y", "weights"][: 1 + scores_are_wanted])
    session = argand.InferenceSession(model, argand.SessionOptions(intra_op_num_threads=threads))
    with Steering({"large_attention": True, "attention_by_parts": True}):
        assert_close(session.run(None, feeds), interpreted(model, feeds))
    assert ("softmax [19] x [37]" in session.explain()) != scores_are_wanted
