"""Operators that ORT has in single precision only, said for float64 in those that it does have."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.decompose import decomposition
from argand.pytorch.rules.special import polynomial
from argand.pytorch.rules.table import aten, overloads, prims, rule


def _if_real_double(function: Callable[..., Any], out: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(x, Tensor) or x.dtype != torch.float64:
        return NotImplemented
    return function(x, *args, **kwargs)


def _cosh(x: Tensor) -> Tensor:
    """By halves, since exp overflows a little before cosh does."""
    half = (x.abs() / 2).exp()
    return half / 2 * half + 0.5 / half / half


def _asinh(x: Tensor) -> Tensor:
    size = x.abs()
    near = torch.log1p(size + size * size / (1 + (1 + size * size).sqrt()))
    return x.sign() * torch.where(size > 1e9, size.log() + math.log(2), near)


def _acosh(x: Tensor) -> Tensor:
    return torch.where(x > 1e9, x.log() + math.log(2), torch.log1p(x - 1 + (x - 1).sqrt() * (x + 1).sqrt()))


def _cosine(sine: Tensor) -> Tensor:
    return ((1 - sine) * (1 + sine)).sqrt()


def _erf(x: Tensor) -> Tensor:
    """Near 0, where 1 - erfc would cancel, by Taylor's series."""
    taylor = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(12)]
    return torch.where(x.abs() < 0.5, x * polynomial(taylor, x * x), 1 - x.erfc())


_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "tan": lambda x: x.sin() / x.cos(),
    "asin": lambda x: torch.atan2(x, _cosine(x)),
    "acos": lambda x: torch.atan2(_cosine(x), x),
    "atan": lambda x: torch.atan2(x, x.new_ones(())),
    "sinh": lambda x: x.tanh() * _cosh(x),
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: x.sign() * torch.log1p(2 * x.abs() / (1 - x.abs())) / 2,
    "erf": _erf,
}
for _name, _formula in _FORMULAS.items():
    rule(getattr(aten, _name), getattr(prims, _name))(partial(_if_real_double, _formula))
rule(aten.special_erf)(partial(_if_real_double, _erf))
rule(aten.nonzero)(partial(_if_real_double, lambda x: (x != 0).nonzero()))

_DECOMPOSED = """
    gelu group_norm native_group_norm instance_norm col2im
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d
    upsample_trilinear3d upsample_bicubic2d
"""


for _operator in overloads(_DECOMPOSED):
    if _parts := decomposition(_operator):
        rule(_operator)(partial(_if_real_double, _parts))
