"""The operators that ORT runs only on a GPU give what PyTorch gives for the layers that they replace."""

import pytest
import torch
from torch.nn import functional

from tests.ops.oracle import assert_same, floats, on_both_engines, run
from tests.support import one_node

IMAGE = floats(2, 4, 5, 6)


def channels_last(layer, x, *others, **options):
    return layer(x.movedim(-1, 1), *others, **options).movedim(1, -1)


def split_gelu(x, bias):
    left, right = (x + bias).chunk(2, -1)
    return [left * functional.gelu(right)]


def skip_group_norm(x, gamma, beta, skip, bias):
    total = x + skip[:, None, None] + bias
    return [functional.silu(channels_last(functional.group_norm, total, 3, gamma, beta)), total]


CASES = [
    ("BiasAdd", [IMAGE[0], floats(6), IMAGE[1]], {}, lambda x, bias, skip: [x + bias + skip]),
    ("BiasSplitGelu", [IMAGE[0], floats(6)], {}, split_gelu),
    (
        "GemmFastGelu",
        [IMAGE[0], floats(6, 3), floats(3)],
        {},
        lambda x, w, bias: [functional.gelu(x @ w + bias, approximate="tanh")],
    ),
    (
        "GroupNorm",
        [IMAGE, *floats(2, 6)],
        {"groups": 2, "activation": 0},
        lambda x, *affine: [channels_last(functional.group_norm, x, 2, *affine)],
    ),
    (
        "GroupNorm",
        [IMAGE, *floats(2, 4)],
        {"groups": 2, "activation": 1, "channels_last": 0, "epsilon": 0.1},
        lambda x, *affine: [functional.silu(functional.group_norm(x, 2, *affine, 0.1))],
    ),
    (
        "SkipGroupNorm",
        [IMAGE, *floats(2, 6), floats(2, 6), floats(6)],
        {"groups": 3, "activation": 1},
        skip_group_norm,
    ),
    (
        "NhwcConv",
        [IMAGE, floats(4, 3, 2, 3), floats(4)],
        {"group": 2, "pads": [1] * 4},
        lambda x, w, bias: [channels_last(functional.conv2d, x, w.movedim(-1, 1), bias, padding=1, groups=2)],
    ),
]


@on_both_engines
@pytest.mark.parametrize(("op", "inputs", "attributes", "layer"), CASES, ids=[op for op, *_ in CASES])
def test_agrees_with_pytorch(engine, op, inputs, attributes, layer):
    expected = [y.numpy() for y in layer(*map(torch.from_numpy, inputs))]
    model, feeds = one_node(op, inputs, len(expected), domain="com.microsoft", **attributes)
    assert_same(run(engine, model, feeds), expected)
