"""Derivatives that a module takes as it runs: forces from an energy, and the adjoint of a linear map."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import grad, jacrev, jvp, vjp, vmap

import argand
from benchmarks.published.catalogue import Joined
from tests.pytorch.further_ops import r
from tests.pytorch.support import assert_agrees

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def force():
    energy = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 1), nn.Tanh())
    return Joined(grad(lambda x: energy(x[1:] - x[:-1]).mean()), energy)


def adjoint():
    grid = r(1, 5, 4, 2)

    def project(x):
        return F.grid_sample(x[None, None], grid, align_corners=True).sum(2)

    def there_and_back(x):
        y, back = vjp(project, x)
        return y, *back(y.sin())

    return there_and_back


def slope():
    return lambda x: jvp(lambda x: (x * x).sin().sum(0), (x,), (x.flip(0),))


def deblurring():
    taps = r(3, 1, 3)

    def blur(x):
        coarse = F.conv1d(x.T, taps, stride=2, padding=1, groups=3)
        return F.conv_transpose1d(coarse, taps, stride=3, padding=1, output_padding=2, dilation=2)

    return grad(lambda x: blur(x).square().sum())


@pytest.mark.parametrize("build", [force, adjoint, slope, deblurring])
def test_a_derivative_is_exported_for_any_length(build, tmp_path):
    module = build()
    assert_agrees(argand.export(module, r(12, 3), tmp_path / "m.onnx", [{0: "n"}]), module, (r(21, 3),))


def mapped(x):
    return vmap(grad(torch.sin))(x)


def jacobian(x):
    return jacrev(torch.sin)(x)


def through_a_stand_in(x):
    return grad(lambda x: torch.stft(x, 4, window=x[:4], return_complex=True).abs().sum())(x)


def by_autograd(x):
    return torch.enable_grad(lambda x: torch.autograd.grad(x.tanh().sum(), x))(x.detach().requires_grad_())


@pytest.mark.parametrize("function", [mapped, jacobian, through_a_stand_in, by_autograd])
def test_another_derivative_is_refused_with_its_line(function, tmp_path):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(argand.Unsupported, match=rf"takes a derivative.*\n.*test_derivatives.py:{line}"):
        argand.export(function, r(8), tmp_path / "m.onnx")
