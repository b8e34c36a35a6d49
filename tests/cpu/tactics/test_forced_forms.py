"""Options that matter only at sizes which random graphs seldom have, forced and under guard pages."""

import numpy as np
import onnxruntime
import pytest

from argand.program.steering import Steering, spelt
from tests.fuzz.choices import Chooser
from tests.fuzz.draft import F32
from tests.fuzz.random_graphs import compare
from tests.support import assert_close, compiled, one_node


@pytest.fixture(params=[("avx512", 1, "end"), ("avx2", 2, "start")], ids=["avx512", "avx2"])
def agrees(request):
    def check(d, **options):
        chooser = Chooser(open_sizes=True, threads="always", **options)
        compare(d, *request.param, chooser)
        assert all(chooser.counts[name, spelt(option)] for name, option in options.items())

    return check


def fed(d, *shape):
    return d.operand(list(shape), F32, constant=False)


@pytest.mark.parametrize("length", [197, 256, (300, 3, 65)])
@pytest.mark.parametrize("op", ["Tanh", "Softmax", "LogSoftmax"])
def test_vectors_abreast(d, agrees, op, length):
    d.add(op, fed(d, 5, length), rounds=8)
    agrees(d, abreast=4)


@pytest.mark.parametrize("rows", [7, (10, 1, 3)])
@pytest.mark.parametrize("op", ["Softmax", "LayerNormalization"])
def test_the_last_group_of_rows_is_short(d, agrees, op, rows):
    d.add(op, fed(d, rows, 49), *[d.operand([49], F32)] * (op != "Softmax"), rounds=8)
    agrees(d, rows_together=3)


def test_a_ragged_product_stores_its_whole_panels_directly(d, agrees):
    d.add("Relu", d.add("MatMul", fed(d, (20, 3, 49), 32), d.operand([32, 149], F32)))
    agrees(d, product_direct_store=True)


def test_a_crosswise_left_side_is_copied_and_its_parts_are_added_in_turn(d, agrees):
    d.add("Gemm", fed(d, 70, (20, 3, 49)), d.operand([70, 40], F32), transA=1)
    agrees(d, copy_left=True, depth_parts=2)


def test_a_few_queries_meet_a_corpus(d, agrees):
    d.add("Gemm", fed(d, 5, 64), fed(d, (200, 3, 99), 64), transB=1)
    agrees(d, swap_operands=True)


def test_squares_as_wide_as_a_line(d):
    d.add("Transpose", fed(d, (37, 5, 16), 50))
    chooser = Chooser(open_sizes=True, line_squares=True)
    compare(d, "avx2", chooser=chooser)
    assert chooser.counts["line_squares", "yes"]


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_an_image_is_sampled_from_a_copy_with_channels_last(mode):
    rng = np.random.default_rng(0)
    x, grid = rng.standard_normal((2, 19, 9, 11), F32), rng.uniform(-1.2, 1.2, (2, 17, 18, 2)).astype(F32)
    model, feeds = one_node("GridSample", [x, grid], mode=mode)
    with Steering(chooser := Chooser(), verify=True):
        actual = compiled(model, feeds)
    assert chooser.counts["gather_rows", "yes"]
    assert_close(actual, onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("op", "weights"), [("Conv", [38, 1, 3, 2]), ("ConvTranspose", [19, 1, 4, 4])])
def test_a_depthwise_layer_with_several_filters_for_each_channel(d, agrees, op, weights, channels_first):
    d.add(op, fed(d, 2, 19, (9, 3, 12), 7), d.operand(weights, F32), group=19, strides=[2, 2], pads=[1] * 4)
    agrees(d, depthwise=True, channels_first=channels_first)
