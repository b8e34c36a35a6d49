"""Real operators that PyTorch's translations lack, get wrong, or say in nodes that ORT has no kernel for.

Each is exported with an open length, and run at two.
"""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import argand
from tests.pytorch.support import assert_agrees
from tests.support import compiled, on_ort

pytestmark = pytest.mark.slow

ORDER = torch.tensor([3, 0, -1, 3], dtype=torch.int32)
PAIRS = torch.tensor([[0, 1, 1], [1, 1, 0]])
FILTERS = torch.randn(4, 2, 3, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def holed(x):
    """With NaNs, and with one row of nothing else."""
    return torch.where((x > 0.8) | (torch.arange(4)[:, None, None] == 2), math.nan, x)


def whole(x):
    return (2 * x).long()


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def attention(x):
    """The query of the least score sees nothing."""
    rows, scores = x.mT, x[0, 0, 0]
    seen = scores[:, None] > scores
    return [
        F.scaled_dot_product_attention(rows, rows, rows, seen),
        F.scaled_dot_product_attention(
            rows, rows[:, :2], rows[:, :2], seen.log(), scale=0.3, enable_gqa=True
        ),
    ]


def cross_entropies(x):
    classes, weight = whole(x[:, 0]).abs() % 4, torch.tensor([1, 2, 0.5, 3])
    return [
        F.cross_entropy(x, classes, weight, ignore_index=1, label_smoothing=0.3),
        F.cross_entropy(x, x.softmax(1), weight, label_smoothing=0.3),
        F.cross_entropy(x, classes, reduction="none"),
        F.cross_entropy(x[0, :, 0, 0], classes[0, 0, 0], reduction="sum"),
    ]


def sampled(x, grid, modes):
    return [
        F.grid_sample(x, grid, mode, padding, corners)
        for mode, padding, corners in zip(
            modes, ("zeros", "reflection", "border", "reflection"), (0, 0, 1, 1)
        )
        for corners in [bool(corners)]
    ]


# Each is a function of [2, 4, 5, length].
SINGLE = {
    "int32_indices": lambda x: [
        x[:, ORDER],
        x[:, ORDER, ORDER],
        x.index_put((ORDER.abs()[1:3],), x, accumulate=True),
    ],
    "take": lambda x: [
        x.take(PAIRS - 1),
        x.take(x.argmax()),
        torch.searchsorted(x[0, 0, 0].abs().cumsum(0), x.std()),
    ],
    "index_reduce": lambda x: [
        x.index_reduce(2, ORDER.abs(), x[:, :, 1:], how, include_self=kept)
        for how, kept in [("prod", True), ("amax", False), ("amin", True), ("mean", False), ("mean", True)]
    ],
    "scatter_by_reduce": lambda x: [
        x[0, 0].scatter(0, PAIRS, x[1, 1], reduce="add"),
        x[0, 0].scatter(1, PAIRS, 3.0, reduce="multiply"),
    ],
    "quantile": lambda x: [
        x.quantile(0.3),
        x.quantile(torch.tensor([0, 0.41, 1]), -1, keepdim=True),
        *(x.quantile(0.3, 2, interpolation=how) for how in ("lower", "higher", "nearest", "midpoint")),
    ],
    "order_with_nan": lambda x: [
        holed(x).quantile(0.3, -1),
        holed(x).nanquantile(torch.tensor([0.1, 0.7]), -1),
        holed(x).nanmedian(),
        holed(x).nanmedian(-1, keepdim=True)[0],
        x.nanmedian(2)[1],
    ],
    "mode": lambda x: [
        whole(x).gather(-1, whole(x).mode(keepdim=True)[1]),
        whole(x).float().mode(1, keepdim=True)[0],
    ],
    "unique": lambda x: [*whole(x).unique(return_inverse=True, return_counts=True), x.round().unique()],
    "unique_consecutive": lambda x: x.round().unique_consecutive(return_inverse=True, return_counts=True),
    "bincount": lambda x: [
        whole(x).abs().flatten().bincount(x.flatten()),
        whole(x[0, 0, 0]).abs().bincount(minlength=20),
    ],
    "larger_source": lambda x: [
        x[0, 0].scatter(1, PAIRS + torch.arange(3), x[1, 1]),
        x[0, 0].scatter_add(0, PAIRS, x[1, 1]),
    ],
    "assignment_by_mask": lambda x: [
        assigned(x, (..., x[0, 0, 0] > 0), 0),
        assigned(x, (slice(None), x[0, ..., 0] > 0), x[1, 1, 1]),
        assigned(x, x > 0, 2 * x[x > 0]),
        assigned(x, (slice(None), x[0, :, 0, 0] > -1, slice(None), [3]), 7),
        x.index_put((x[..., 0] > 0,), x[:1, 0, 0], accumulate=True),
    ],
    "size_as_operand": lambda x: [
        (9 * x).double() % (x.shape[-1] // 2),
        whole(x) & x.shape[-1],
        x.repeat_interleave(x.shape[-1] // 5, 1),
    ],
    "truths": lambda x: [
        (x > 1).max(-1)[0],
        (x > 1).masked_fill(x < 0, True),
        torch.where(x > 0, x > 1, x < -1),
    ],
    "narrow_integers": lambda x: [
        y
        for narrow in ((999 * x).short(), (40 * x).abs().byte())
        for y in (
            narrow.max(),
            narrow.argmin(1),
            narrow.clamp(3, 90),
            -narrow,
            narrow.triu(),
            narrow.sort()[0],
        )
    ],
    "small_and_large": lambda x: [
        (1e-6 * x).log1p(),
        (1e-6 * x).expm1(),
        F.logsigmoid(100 * x),
        F.logsigmoid(x + 20),
        torch.logaddexp(100 * x, x),
        torch.logaddexp2(x.relu().log(), 200 * x.flip(0).relu().log()),
    ],
    "masked_attention": attention,
    "cross_entropy": cross_entropies,
    "resizing_by_factors": lambda x: [
        F.interpolate(x[0, :, :, 2:], scale_factor=0.7, mode="linear"),
        F.interpolate(x[..., 2:], scale_factor=(1.3, 0.7)),
        F.interpolate(x, scale_factor=(1.7, 0.4), mode="bilinear", antialias=True),
        F.interpolate(x, scale_factor=(0.5, 0.7), mode="bicubic", antialias=True),
    ],
    "pools_of_open_size": lambda x: [
        F.avg_pool1d(x[0], x.shape[-1]),
        F.max_pool2d(x, kernel_size=x.shape[2:]),
        F.avg_pool2d(x, (2, x.shape[-1] // 4), padding=1, count_include_pad=False),
        F.max_pool1d(x[0], x.shape[-1] // 4, 2, dilation=2),
        F.adaptive_avg_pool1d(x[0], x.shape[-1] // 2),
    ],
    "pools_of_fixed_size": lambda x: [
        F.max_pool1d(x[0], 3, 2, 1),
        F.max_pool1d(x[0, 0], 2, ceil_mode=True),
        F.max_pool2d(x, 2, 3, 1, ceil_mode=True),
    ],
    "patches": lambda x: [
        F.unfold(x, (2, 3), (2, 1), (0, 2), (1, 2)),
        F.unfold(x[0], (1, x.shape[-1] // 3), dilation=(1, 2)),
        x.unfold(3, x.shape[-1] // 2, x.shape[-1] // 5),
    ],
    "affine_grid": lambda x: [
        F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=False),
        F.affine_grid(x[:1, 0, :3, :4], x[None].shape, align_corners=True),
    ],
    "composed": lambda x: [
        F.one_hot(x.argmax(-1), x.shape[-1]),
        x.take_along_dim(x[:1].argsort(), -1),
        *x.tensor_split(5, -1),
        x[0, 0].kron(x[1, 1, 1, :2]),
        torch.vander(x[0, 0, 0], 3),
        torch.linalg.multi_dot([x[0, 0], x[0, 1].T, x[0, 2]]),
        x[0, 0].clone().fill_diagonal_(3),
    ],
    "triangles": lambda x: [
        torch.triu_indices(x.shape[-1], 14, 2),
        torch.tril_indices(15, x.shape[-1], -1),
        torch.combinations(x[0, 0, 0]),
        torch.combinations(x[0, :, 0, 0], 3),
    ],
    "gradient": lambda x: [*torch.gradient(x[0, 0]), *torch.gradient(x, spacing=0.3, dim=3, edge_order=2)],
    "histogram": lambda x: [
        *x.histogram(7, range=(-1, 2), weight=x.abs(), density=True),
        *x.histogram(torch.tensor([-1, 0, 0.3, 9])),
        x.histc(5),
    ],
    "pdist": lambda x: F.pdist(x[0, 0].T),
    "det": lambda x: x[..., :5].det(),
    "rounded_integers": lambda x: [f(whole(x)) for f in (torch.ceil, torch.floor, torch.round, torch.trunc)],
    "average_by_divisor": lambda x: F.avg_pool2d(x, (3, 2), 2, 1, ceil_mode=True, divisor_override=5),
    "same_padding_of_open_filter": lambda x: F.conv2d(x, x[..., 2:], padding="same"),
    "sampled_volume": lambda x: sampled(
        x[None], x[None, ..., :3], ["bilinear", "bilinear", "nearest", "bilinear"]
    ),
}
DOUBLE = {
    "convolution": lambda x: [
        F.conv2d(x, FILTERS, FILTERS[:, 0, 0, 0], (2, 3), (1, 2), (1, 2), groups=2),
        F.conv1d(x[0, 0, :2], FILTERS[:, :, 0], padding="same"),
        F.conv2d(x * 1j, FILTERS * (1 + 2j), groups=2),
    ],
    "transposed_convolution": lambda x: [
        F.conv_transpose2d(
            x, FILTERS, FILTERS[:, 0, 0, 0], (2, 3), (3, 0), (1, 2), groups=2, dilation=(1, 2)
        ),
        F.conv_transpose1d(x[:, :, 0], FILTERS[..., 0], output_padding=2, dilation=3),
    ],
    "average": lambda x: [
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x, 2, 3, 1, ceil_mode=True),
        F.avg_pool1d(x[0], 4),
    ],
    "resizing": lambda x: [
        F.interpolate(x, (7, 20), mode="bilinear"),
        F.interpolate(x, scale_factor=2, mode="bicubic", align_corners=True),
        F.interpolate(x[0], scale_factor=3),
    ],
    "sampled_image": lambda x: sampled(x, x[..., :2], ["bicubic", "bicubic", "nearest", "bilinear"]),
    "layers": lambda x: [
        F.group_norm(x, 2),
        F.instance_norm(x),
        F.gelu(x),
        x.round().nonzero(),
        x[..., :5].det(),
    ],
    "fold": lambda x: F.fold(x[0, :, :4], (2, x.shape[-1] + 1), 2),
}


def check(function, dtype, tolerance, path):
    rng = torch.Generator().manual_seed(0)
    calls = [(torch.randn(2, 4, 5, length, dtype=dtype, generator=rng),) for length in (12, 17)]
    argand.export(function, calls[0], path, [{3: "length"}], check=False)
    assert_agrees(path, function, *calls, tolerance=tolerance)


@pytest.mark.filterwarnings("ignore:.*(beta|deprecated|even kernel)")
@pytest.mark.parametrize("name", SINGLE)
def test_operator(name, tmp_path):
    check(SINGLE[name], torch.float32, 1e-5, tmp_path / "case.onnx")


@pytest.mark.filterwarnings("ignore:.*even kernel")
@pytest.mark.parametrize("name", DOUBLE)
def test_operator_in_float64(name, tmp_path):
    check(DOUBLE[name], torch.float64, 1e-12, tmp_path / "case.onnx")


def test_functions_in_float64_keep_their_digits(tmp_path):
    names = ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc"]
    sizes = [
        0,
        1e-300,
        1e-9,
        0.1,
        0.499,
        0.501,
        1 - 1e-12,
        1,
        1 + 1e-12,
        2,
        5,
        20,
        710,
        1e10,
        1e300,
        math.inf,
    ]
    x = torch.tensor([*sizes, *(-size for size in sizes), math.nan], dtype=torch.float64)

    def functions(x):
        return [getattr(torch, name)(x.clamp(-20, 20) if name == "tan" else x) for name in names]

    path = str(argand.export(functions, x, tmp_path / "case.onnx", check=False))
    for run in (compiled, on_ort):
        for name, actual in zip(names, run(path, {"x": x.numpy()})):
            argument = x.clamp(-20, 20) if name == "tan" else x
            expected = np.array([getattr(torch, name)(each) for each in argument])
            np.testing.assert_allclose(actual, expected, rtol=2e-13, err_msg=f"{name} on {run.__name__}")
