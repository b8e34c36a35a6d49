"""Fake quantisation, in PyTorch's arithmetic. QuantizeLinear divides, and rounds some ties otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from argand.pytorch import places
from argand.types.errors import Unsupported


def per_channel(
    input: Tensor, scale: Any, zero_point: Any, axis: int | None, quant_min: int, quant_max: int
) -> Tensor:
    is_whole = not (isinstance(zero_point, Tensor) and zero_point.is_floating_point())
    shape = [] if axis is None else [-1, *[1] * (input.ndim - axis % input.ndim - 1)]
    step, zero = (torch.as_tensor(number).float().reshape(shape) for number in (scale, zero_point))
    steps = input.to(torch.promote_types(input.dtype, torch.float32)) * step.reciprocal()
    levels = steps.round() + zero if is_whole else (steps + zero).round()
    return ((levels.clamp(quant_min, quant_max) - zero) * step).to(input.dtype)


def per_tensor(input: Tensor, scale: Any, zero_point: Any, quant_min: int, quant_max: int) -> Tensor:
    return per_channel(input, scale, zero_point, None, quant_min, quant_max)


def learnt_per_channel(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int | None, low: int, high: int, *_: Any
) -> Tensor:
    return per_channel(x, scale, zero.round().clamp(low, high).int(), axis, low, high)


def learnt_per_tensor(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, *_: Any) -> Tensor:
    return learnt_per_channel(x, scale, zero, None, low, high)


def observed(x: Tensor, observes: Tensor, quantises: Tensor, *rest: Any) -> Tensor:
    """The fused observer and quantiser of quantisation-aware training."""
    _, _, scale, zero, _, low, high, axis, *flags = rest
    if observes:
        raise Unsupported(
            f"a quantiser's observer is on, so each call would change its scale."
            f"{places.quoted(places.current())}\n"
            "Turn it off with module.apply(torch.ao.quantization.disable_observer)"
        )
    if not quantises:
        return x.clone()
    return per_channel(x, scale, zero, axis if flags and flags[0] else None, low, high)


STAND_INS: dict[Any, Callable[..., Tensor]] = {
    torch.fake_quantize_per_tensor_affine: per_tensor,
    torch.fake_quantize_per_channel_affine: per_channel,
    torch._fake_quantize_learnable_per_tensor_affine: learnt_per_tensor,
    torch._fake_quantize_learnable_per_channel_affine: learnt_per_channel,
    torch.fused_moving_avg_obs_fake_quant: observed,
}
"""PyTorch cannot capture these."""
