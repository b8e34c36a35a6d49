"""Activation functions.

ONNX gives most of them a function body. These formulas load faster, keep NaN, and stay accurate in the tails.
"""

import math
from typing import Literal

from argand import native as xp
from argand.ops.annotations import Float, Inexact, Real, Tensor
from argand.ops.domains import standard
from argand.ops.standard.helpers import in_floats, scalar


@standard.formula(promoted={"min": "low", "max": "high"})
def Clip(x: Tensor[Real], low: Tensor[Real] | None = None, high: Tensor[Real] | None = None) -> Tensor[Real]:
    x = x if low is None else xp.maximum(x, scalar(low, "min"))
    return x if high is None else xp.minimum(x, scalar(high, "max"))


@standard.formula
def Relu(x: Tensor[Real]) -> Tensor[Real]:
    return xp.maximum(x, xp.constant(0, x.dtype))


@standard.formula
def PRelu(x: Tensor[Real], slope: Tensor[Real]) -> Tensor[Real]:
    return xp.where(x < 0, x * slope, x)


@standard.formula
@in_floats
def LeakyRelu(x: Tensor[Float], *, alpha: float = 0.01) -> Tensor[Float]:
    return xp.where(x < 0, x * alpha, x)


@standard.formula
@in_floats
def ThresholdedRelu(x: Tensor[Float], *, alpha: float = 1.0) -> Tensor[Float]:
    return xp.where(x > alpha, x, 0)


@standard.formula
@in_floats
def Shrink(x: Tensor[Real], *, bias: float = 0.0, lambd: float = 0.5) -> Tensor[Real]:
    return xp.where(x < -lambd, x + bias, xp.where(x > lambd, x - bias, 0))


@standard.formula
@in_floats
def Elu(x: Tensor[Float], *, alpha: float = 1.0) -> Tensor[Float]:
    return xp.where(x < 0, alpha * xp.expm1(x), x)


@standard.formula
@in_floats
def Selu(
    x: Tensor[Float], *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor[Float]:
    return gamma * xp.where(x < 0, alpha * xp.expm1(x), x)


@standard.formula
@in_floats
def Celu(x: Tensor[Float], *, alpha: float = 1.0) -> Tensor[Float]:
    return xp.where(x < 0, alpha * xp.expm1(x / alpha), x)


@standard.formula
def Sigmoid(x: Tensor[Inexact]) -> Tensor[Inexact]:
    return xp.sigmoid(x)


@standard.formula
@in_floats
def HardSigmoid(x: Tensor[Float], *, alpha: float = 0.2, beta: float = 0.5) -> Tensor[Float]:
    return xp.clip(x * alpha + beta, 0, 1)


@standard.formula
@in_floats
def Swish(x: Tensor[Float], *, alpha: float = 1.0) -> Tensor[Float]:
    return x * xp.sigmoid(x if alpha == 1 else x * alpha)


@standard.formula
@in_floats
def HardSwish(x: Tensor[Float]) -> Tensor[Float]:
    return x * xp.clip(x * (1 / 6) + 0.5, 0, 1)


@standard.formula
@in_floats
def Softsign(x: Tensor[Float]) -> Tensor[Float]:
    return x / (1 + abs(x))


@standard.formula
@in_floats
def Softplus(x: Tensor[Float]) -> Tensor[Float]:
    """`log(1 + exp(x))`, in a form that cannot overflow."""
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


@standard.formula
@in_floats
def Mish(x: Tensor[Float]) -> Tensor[Float]:
    return x * xp.tanh(Softplus(x))


@standard.formula
@in_floats
def Gelu(x: Tensor[Float], *, approximate: Literal["none", "tanh"] = "none") -> Tensor[Float]:
    if approximate == "tanh":
        return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + xp.erf(x * math.sqrt(0.5)))
