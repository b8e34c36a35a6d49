"""What ORT's optimiser leaves in a diffusion model. ORT itself runs these only on a GPU."""

from typing import Literal

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.standard.activations import Gelu, Swish
from argand.ops.standard.convolution import Conv
from argand.ops.standard.normalization import GroupNormalization
from argand.ops.standard.products import broadcast_onto
from argand.ops.standard.window import AutoPad, Ints


@microsoft.formula
def BiasAdd(x: Tensor[Float], bias: Tensor[Float], skip: Tensor[Float]) -> Tensor[Float]:
    return xp.cast(xp.widen(x) + xp.widen(bias) + xp.widen(skip), x.dtype)


@microsoft.formula
def BiasSplitGelu(x: Tensor[Float], bias: Tensor[Float]) -> Tensor[Float]:
    xp.require(x.ndim >= 1 and x.shape[-1] % 2 == 0, "the last axis must have an even size")
    total, half = xp.widen(x) + xp.widen(bias), x.shape[-1] // 2
    return xp.cast(xp.narrow(total, -1, 0, half) * Gelu(xp.narrow(total, -1, half, half)), x.dtype)


@microsoft.formula
def GroupNorm(
    x: Tensor[Float],
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: bool,
    groups: int,
    channels_last: bool = True,
    epsilon: float = 1e-5,
) -> Tensor[Float]:
    channels = -1 if channels_last else 1
    y = GroupNormalization(
        xp.moveaxis(xp.widen(x), channels, 1), gamma, beta, num_groups=groups, epsilon=epsilon
    )
    return xp.cast(xp.moveaxis(Swish(y) if activation else y, 1, channels), x.dtype)


@microsoft.formula
def SkipGroupNorm(
    x: Tensor[Float],
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor[Float],
    bias: Tensor[Float] | None = None,
    *,
    activation: bool,
    groups: int,
    channels_last: Literal[1] = 1,
    epsilon: float = 1e-5,
) -> tuple[Tensor[Float], Tensor[Float]]:
    total = xp.widen(x) + broadcast_onto(
        xp.widen(skip[:, None, None] if skip.ndim == 2 else skip), x.shape, "skip"
    )
    total = total if bias is None else total + xp.widen(bias)
    y = GroupNorm(total, gamma, beta, activation=activation, groups=groups, epsilon=epsilon)
    return xp.cast(y, x.dtype), xp.cast(total, x.dtype)


@microsoft.formula
def NhwcConv(
    x: Tensor[Float],
    w: Tensor[Float],
    bias: Tensor[Float] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    """The weights have their channels last too."""
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    x, w = xp.moveaxis(x, -1, 1), xp.moveaxis(w, -1, 1)
    return xp.moveaxis(Conv(x, w, bias, group=group, kernel_shape=kernel_shape, **geometry), 1, -1)
