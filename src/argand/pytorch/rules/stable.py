"""Real functions whose translations in PyTorch overflow, or lose the digits of a small argument."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from argand.pytorch.rules.table import aten, prims, rule


@rule(aten.log1p, prims.log1p)
def log1p(out: Tensor, x: Tensor) -> Tensor:
    """The quotient undoes the rounding of 1 + x."""
    x = x.to(out.dtype)
    whole = 1 + x
    return torch.where((whole == 1) | (x == math.inf), x, whole.log() * (x / (whole - 1)))


@rule(aten.expm1, prims.expm1)
def expm1(out: Tensor, x: Tensor) -> Tensor:
    x = x.to(out.dtype)
    return (x / 2).tanh() * (x.exp() + 1)


@rule(aten.log_sigmoid)
def log_sigmoid(out: Tensor, x: Tensor) -> Tensor:
    return -F.softplus(-x)


@rule(aten.logaddexp)
def log_add_exp(out: Tensor, a: Any, b: Any) -> Tensor:
    if out.is_complex():
        return NotImplemented
    return torch.maximum(a, b) + torch.where(a == b, math.log(2), F.softplus(-(a - b).abs()))


@rule(aten.logaddexp2)
def log2_add_exp2(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)
