"""Complex arithmetic and elementary functions, and the way between real and complex tensors."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Form, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.parts import own, part_of
from argand.pytorch.rules.table import aten, complex_rule, prims, rule

# ONNX's operators, which Argand lets take complex tensors. PyTorch names most of them in lower case.
_DIRECT = """
    Neg Mul Reciprocal Pow Exp Log Sqrt Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh Acosh Atanh
"""


def direct(op_type: str, out: Form | Tensor, *operands: Any) -> Tensor:
    return emit(op_type, *(operand(value, out.dtype) for value in operands), like=out)


for _op_type in _DIRECT.split():
    complex_rule(getattr(aten, _op_type.lower()), getattr(prims, _op_type.lower()))(partial(direct, _op_type))
complex_rule(aten.div.Tensor, aten.div.Scalar, prims.div)(partial(direct, "Div"))
complex_rule(aten.sigmoid)(partial(direct, "Sigmoid"))
complex_rule(aten.sgn)(partial(direct, "Sign"))
rule(aten._neg_view)(partial(direct, "Neg"))


def _scaled_sum(op_type: str, out: Tensor, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return direct(op_type, out, a, b if alpha == 1 else operand(b, out.dtype) * alpha)


complex_rule(aten.add, prims.add)(partial(_scaled_sum, "Add"))
complex_rule(aten.sub, prims.sub)(partial(_scaled_sum, "Sub"))


@complex_rule(aten.abs, prims.abs)
def magnitude(out: Tensor, z: Tensor) -> Tensor:
    return emit("Abs", z, like=out)


@rule(aten.angle)
def angle(out: Tensor, z: Tensor) -> Tensor:
    if z.is_complex():
        return torch.atan2(z.imag, z.real)
    x = z.to(out.dtype)
    return torch.where(x.isnan(), x, (x < 0).to(out.dtype) * math.pi)


def _real_pair(op_type: str, out: Tensor, a: Any, b: Any) -> Tensor:
    return own(op_type, operand(a, out.dtype), operand(b, out.dtype), like=out)


rule(aten.atan2, prims.atan2)(partial(_real_pair, "Atan2"))
rule(aten.hypot, prims.hypot)(partial(_real_pair, "Hypot"))


@rule(aten.complex)
def join(out: Tensor, real: Tensor, imag: Tensor) -> Tensor:
    return own("Complex", real, imag, like=out)


@rule(aten.polar)
def polar(out: Tensor, radius: Tensor, phase: Tensor) -> Tensor:
    return torch.complex(radius * phase.cos(), radius * phase.sin())


@rule(aten.real, prims.real)
def real_part(out: Tensor, z: Tensor) -> Tensor:
    return own("Real", z, like=out) if z.is_complex() else z


@rule(aten.imag, prims.imag)
def imaginary_part(out: Tensor, z: Tensor) -> Tensor:
    return own("Imag", z, like=out)


@rule(aten.conj, aten._conj, aten.conj_physical, aten._conj_physical, prims.conj, prims.conj_physical)
def conjugate(out: Tensor, z: Tensor) -> Tensor:
    return torch.complex(z.real, -z.imag) if z.is_complex() else z


@rule(aten.view_as_real, aten.view_as_real_copy)
def view_as_real(out: Tensor, z: Tensor) -> Tensor:
    return torch.stack([z.real, z.imag], dim=-1)


@rule(aten.view_as_complex, aten.view_as_complex_copy)
def view_as_complex(out: Tensor, pairs: Tensor) -> Tensor:
    return torch.complex(pairs.select(-1, 0), pairs.select(-1, 1))


@complex_rule(aten.eq, prims.eq)
def equal(out: Tensor, a: Any, b: Any) -> Tensor:
    dtype = torch.result_type(a, b)
    return emit("Equal", operand(a, dtype), operand(b, dtype), like=out)


@complex_rule(aten.ne, prims.ne)
def unequal(out: Tensor, a: Any, b: Any) -> Tensor:
    return ~equal(out, a, b)


@complex_rule(aten.log1p, prims.log1p)
def log1p(out: Tensor, z: Tensor) -> Tensor:
    return torch.log(1 + z)


@complex_rule(aten.expm1, prims.expm1)
def expm1(out: Tensor, z: Tensor) -> Tensor:
    return 2 * torch.exp(z / 2) * torch.sinh(z / 2)


complex_rule(aten.log2, prims.log2)(lambda out, z: z.log() / math.log(2))
complex_rule(aten.log10, prims.log10)(lambda out, z: z.log() / math.log(10))
complex_rule(aten.exp2, prims.exp2)(lambda out, z: (z * math.log(2)).exp())
complex_rule(aten.rsqrt, prims.rsqrt)(lambda out, z: z.sqrt().reciprocal())
complex_rule(aten.isnan)(lambda out, z: z.real.isnan() | z.imag.isnan())
complex_rule(aten.isinf)(lambda out, z: z.real.isinf() | z.imag.isinf())
complex_rule(aten.isfinite, prims.isfinite)(lambda out, z: z.real.isfinite() & z.imag.isfinite())


@complex_rule(aten.lerp)
def lerp(out: Tensor, start: Tensor, end: Tensor, weight: Any) -> Tensor:
    return start + weight * (end - start)


@complex_rule(aten.nan_to_num)
def nan_to_num(out: Tensor, z: Tensor, *replacements: Any) -> Tensor:
    return torch.complex(z.real.nan_to_num(*replacements), z.imag.nan_to_num(*replacements))


@complex_rule(aten.randn, aten.randn_like)
def normal_noise(out: Tensor, *_: Any, **__: Any) -> Tensor:
    dtype, shape = part_of(out)
    return torch.complex(torch.randn(shape, dtype=dtype), torch.randn(shape, dtype=dtype)) * math.sqrt(0.5)


@complex_rule(aten.rand, aten.rand_like)
def uniform_noise(out: Tensor, *_: Any, **__: Any) -> Tensor:
    dtype, shape = part_of(out)
    return torch.complex(torch.rand(shape, dtype=dtype), torch.rand(shape, dtype=dtype))


@rule(aten.clamp.default)
def clamp(out: Tensor, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    """PyTorch's translation rounds the bounds to float32."""
    if out.dtype != torch.float64:
        return NotImplemented
    return aten.clamp.Tensor(
        x, *(None if bound is None else operand(bound, out.dtype) for bound in (low, high))
    )
