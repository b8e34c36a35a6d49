"""Sizes stay symbolic through the code that people write, so one file serves every length."""

import math
from math import log2

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import argand
from tests.pytorch.further_ops import r
from tests.pytorch.support import assert_agrees

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def n(x):
    return x.shape[0]


def padded_to_a_multiple(x):
    if n(x) % 4:
        x = F.pad(x, (0, 4 - x.shape[0] % 4))
    return x.view(-1, 4)


def cropped_or_padded(x):
    wanted = 20
    if n(x) > wanted:  # noqa: SIM108
        x = x[:wanted]
    else:
        x = F.pad(x, (0, wanted - len(x)), value=1.0)
    return x


def padded_and_cut_back(x):
    extra, x = 0, x[None]
    if x.shape[1] % 3 != 0:
        extra = 3 - x.size(-1) % 3
        x = F.pad(x, (0, extra), "replicate")
    return x.view(-1, 3).cumsum(1).flatten()[: x.shape[1] - extra]


def matched_to_a_skip(x):
    coarse, widths = x[: n(x) // 2].repeat_interleave(2)[None], [0, 0]
    if coarse.shape[-1] != n(x):
        widths[1] = 1
    if torch.tensor(widths).sum() != 0:
        coarse = F.pad(coarse, widths, "reflect")
    return coarse + x


def returns_early(x):
    if n(x) <= 20:
        return x.cos()
    return torch.fft.rfft(x).abs()


def three_ways(x):
    if n(x) % 3 == 0:
        return x + 1
    return x * 2 if n(x) % 3 == 1 else -x


def counted_by_an_expression(x):
    extra = 0 if not n(x) % 5 else 5 - x.shape[-1] % 5
    return F.pad(x, (extra, 0)).view(5, -1)


def padded_if_either_needs_it(x):
    x = x[:, None] * x[2:]
    bottom, right = -n(x) % 4, -x.shape[1] % 4
    if bottom > 0 or right > 0:
        x = F.pad(x, (0, right, 0, bottom), value=1.0)
    return x.view(n(x) // 4, 4, -1, 4).sum((1, 3))


def to_whole_windows(x):
    bottom, right = (4 - x.shape[1] % 4) % 4, (4 - x.shape[2] % 4) % 4
    if bottom or right:
        return F.pad(x, (0, right, 0, bottom), "reflect")
    return x


def windows_counted_in_floats(x):
    image = to_whole_windows(x[None, :, None] * F.pad(x, (0, 8)))
    windows, (_, height, width) = image.view(-1, 16).cumsum(1), image.shape
    return windows.view(int(n(windows) / (height * width / 4 / 4)), height, -1)


MERGED = [padded_to_a_multiple, cropped_or_padded, padded_and_cut_back, matched_to_a_skip]
MERGED += [counted_by_an_expression, padded_if_either_needs_it, windows_counted_in_floats]

KINDS = {
    "tensor": lambda x: x * torch.tensor([[n(x), 2], [1.5, n(x) / 3]]).sum(),
    "as_tensor": lambda x: x[: torch.ceil(torch.as_tensor(2 * n(x) / 3)).long()],
    "new_tensor": lambda x: x / x.new_tensor(n(x)) + x.new_tensor([n(x)]).log(),
    "tensor_of_a_shape": lambda x: x[: torch.tensor(x.shape)[0] // 2],
    "legacy_constructors": lambda x: x * torch.LongTensor([n(x)]) + torch.Tensor([n(x), 1]).mean(),
    "int_and_round": lambda x: F.pad(x, (0, int(round(n(x) / 0.8)) - n(x)))[int(n(x) * 0.1) :],  # noqa: RUF046
    "float_and_len": lambda x: x / float(len(x)) + isinstance(len(x), int),
    "ceil_and_floor": lambda x: x[math.floor(n(x) / 4) : math.ceil(n(x) / 2)],
    "sqrt_and_powers": lambda x: (
        x / math.sqrt(n(x)) + n(x) ** -0.5 + math.exp(-n(x) / 10) + math.pow(n(x), 1.5)
    ),
    "logarithms": lambda x: x * log2(n(x)) + math.log(n(x)) + int(math.log10(n(x))),
    "next_power_of_two": lambda x: F.pad(x, (0, 2 ** math.ceil(math.log2(n(x))) - n(x))),
    "bit_length": lambda x: F.pad(x, (0, (1 << (n(x) - 1).bit_length()) - n(x))),
    "bit_masks": lambda x: F.pad(x, (n(x) & 3, ((n(x) - 1) | 7) + 1 - (n(x) & ~1))),
    "numpy": lambda x: x[: int(np.ceil(n(x) / 3))] / np.sqrt(np.prod(x.shape)),
    "complex_and_a_size": lambda x: torch.fft.fft(x) / n(x) + (x * 1j).mean(0) * n(x) ** 0.5,
    "range_of_floats": lambda x: x + torch.arange(0.0, n(x)),
    "orthonormal_transform_in_place": lambda x: torch.fft.ifftn(x.clone().mul_(2)[None], norm="ortho"),
    "divmod": lambda x: x[: sum(divmod(n(x), 3))],
    "linspace": lambda x: x * torch.linspace(-1, 1, n(x)) + torch.linspace(0, n(x), 5).sum(),
    "logspace": lambda x: x * torch.logspace(0, 2, n(x), base=3),
    "hann": lambda x: x * torch.hann_window(n(x)) + torch.hann_window(n(x), periodic=False),
    "hamming": lambda x: x * torch.hamming_window(n(x)) + torch.hamming_window(n(x), False, 0.6, 0.4),
    "blackman_and_bartlett": lambda x: x * torch.blackman_window(n(x)) + torch.bartlett_window(n(x)),
    "kaiser": lambda x: x * torch.kaiser_window(n(x), True, 5.0),
    "signal_windows": lambda x: x * torch.signal.windows.gaussian(n(x), std=3.0),
    "a_slice_that_may_be_cut_short": lambda x: x[:20] / n(x[:20]) + n(x[-12:]),
    "a_width_of_either_sign": lambda x: F.pad(x, (0, 20 - n(x))),
    "nearest": lambda x: F.interpolate(x[None, None], size=64),
    "nearest_to_a_dynamic_size": lambda x: F.interpolate(x[None, None, :6], size=n(x), mode="nearest-exact"),
    "conditional_expression": lambda x: x * 2 if n(x) > 20 else x,
    "returns_early": returns_early,
    "three_ways": three_ways,
}


@pytest.mark.parametrize("name", KINDS)
def test_a_length_stays_free(name, tmp_path):
    path = argand.export(KINDS[name], r(16), tmp_path / "model.onnx", [{0: "n"}])
    assert_agrees(path, KINDS[name], *((r(length),) for length in (9, 26, 100)))


@pytest.mark.parametrize("function", MERGED)
def test_a_branch_that_only_pads_or_crops_needs_no_variant(function, tmp_path):
    path = argand.export(function, r(17), tmp_path / "model.onnx", [{0: "n"}])
    assert "If" not in {node.op_type for node in onnx.load(path).graph.node}
    assert_agrees(path, function, *((r(length),) for length in (9, 20, 100)))


def test_code_without_source_is_redirected_and_put_back(tmp_path):
    function = eval("lambda x: x[: int(x.shape[0] / 2)]")
    code = function.__code__
    assert_agrees(argand.export(function, r(16), tmp_path / "model.onnx", [{0: "n"}]), function, (r(9),))
    assert function.__code__ is code


def test_a_size_of_one_takes_its_own_branch(tmp_path):
    def module(x):
        return x if x.shape[0] == 1 else x - x.mean(0)

    for example in (r(1, 3), r(2, 3)):
        path = argand.export(module, example, tmp_path / "model.onnx", [{0: "batch"}])
        assert_agrees(path, module, (r(1, 3),), (r(5, 3),))
