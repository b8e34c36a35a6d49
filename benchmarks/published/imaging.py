"""Imaging: vision, tomography and magnetic resonance."""

import torch
from torch import Tensor, nn

from benchmarks.published.catalogue import Input, Joined, Open, complex_normal, published, uniform
from benchmarks.published.packages import skip_init

_HEIGHT, _WIDTH = Open("height", 32, 45), Open("width", 32, 38)


@published("`Tomography`", uniform(Open("batch", 2, 3), 1, 32, 32))
def deepinv_tomography() -> nn.Module:
    from deepinv.physics import Tomography

    scanner = Tomography(angles=20, img_width=32, normalize=False)
    return Joined(lambda image: scanner.fbp(scanner.A(image)), scanner)


def _sampled_lines(*_: object) -> Tensor:
    """Every third line of k-space, and all of its centre."""
    line = torch.arange(32).reshape(1, 1, 1, 32, 1)
    return (line % 3 == 0) | ((line - 16).abs() < 4)


@published(
    "`VarNet`",
    Input((1, 3, Open("height", 32, 48), 32, 2), lambda sizes: torch.randn(sizes) * _sampled_lines()),
    Input((), _sampled_lines),
)
def fastmri_varnet() -> nn.Module:
    from fastmri.models import VarNet

    return VarNet(num_cascades=1, sens_chans=4, sens_pools=2, chans=4, pools=2)


@published("`Canny`", uniform(1, 3, _HEIGHT, _WIDTH))
def kornia_canny() -> nn.Module:
    from kornia.filters import Canny

    return Canny()


@published("`SwinIR`", uniform(1, 3, _HEIGHT, _WIDTH))
def spandrel_swinir() -> nn.Module:
    skip_init("spandrel")
    from spandrel.architectures.SwinIR import SwinIR

    layers = {"embed_dim": 16, "depths": [2], "num_heads": [2], "window_size": 8, "mlp_ratio": 2}
    return SwinIR(img_size=48, upscale=2, upsampler="pixelshuffledirect", **layers)


_POINTS = Open("points", 500, 777)


@published("`KbNufftAdjoint`", complex_normal(1, 2, _POINTS), uniform(2, _POINTS, low=-3, high=3))
def torchkbnufft_adjoint() -> nn.Module:
    from torchkbnufft import KbNufftAdjoint

    return KbNufftAdjoint(im_size=(32, 32), numpoints=3)
