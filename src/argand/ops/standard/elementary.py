"""Elementary functions of one tensor."""

from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Inexact, Integer, Number, Real, Tensor
from argand.ops.domains import standard
from argand.ops.framework.operator import Operator
from argand.ops.standard.helpers import in_floats, magnitude


def _unary(name: str, function: str, element: Any = Inexact) -> Operator:
    @standard.formula(name=name)
    def unary(x: Tensor[element]) -> Tensor[element]:
        return xp.apply(function, x)

    return unary


Neg = _unary("Neg", "negative", Number)
Not = _unary("Not", "invert", np.bool_)
BitwiseNot = _unary("BitwiseNot", "invert", Integer)

Ceil = _unary("Ceil", "ceil", Float)
Floor = _unary("Floor", "floor", Float)
Round = _unary("Round", "rint", Float)

Sqrt = _unary("Sqrt", "sqrt")
Exp = _unary("Exp", "exp")
Expm1 = _unary("Expm1", "expm1")
Log = _unary("Log", "log")
Log1p = _unary("Log1p", "log1p")

Sin = _unary("Sin", "sin")
Cos = _unary("Cos", "cos")
Tan = _unary("Tan", "tan")
Asin = _unary("Asin", "arcsin")
Acos = _unary("Acos", "arccos")
Atan = _unary("Atan", "arctan")

Sinh = _unary("Sinh", "sinh")
Cosh = _unary("Cosh", "cosh")
Tanh = _unary("Tanh", "tanh")
Asinh = _unary("Asinh", "arcsinh")
Acosh = _unary("Acosh", "arccosh")
Atanh = _unary("Atanh", "arctanh")


@magnitude
@standard.formula
def Abs(x: Tensor[Real]) -> Tensor[Real]:
    return abs(x)


@standard.formula
@in_floats
def Reciprocal(x: Tensor[Inexact]) -> Tensor[Inexact]:
    return 1 / x


@standard.formula
@in_floats
def Erf(x: Tensor[Real]) -> Tensor[Real]:
    return xp.erf(x)


@standard.op
def Sign(x: Tensor[Number]) -> Tensor[Number]:
    return np.sign(x)


@Sign.lower
def _sign(x: Value) -> Value:
    return xp.where(xp.isnan(x), x, xp.cast(x > 0, x.dtype) - xp.cast(x < 0, x.dtype))


@standard.formula
def IsNaN(x: Tensor[Inexact]) -> Tensor[np.bool_]:
    return xp.isnan(x)


@standard.formula
def IsInf(
    x: Tensor[Float], *, detect_negative: bool = True, detect_positive: bool = True
) -> Tensor[np.bool_]:
    x = xp.widen(x)
    if detect_negative and detect_positive:
        return xp.equal(abs(x), np.inf)
    if detect_negative or detect_positive:
        return xp.equal(x, np.inf if detect_positive else -np.inf)
    return xp.full(x.shape, False, np.bool_)


@IsInf.overload
def _is_infinite_complex(
    x: Tensor[np.complexfloating], *, detect_negative: bool = True, detect_positive: bool = True
) -> Tensor[np.bool_]:
    signs = {"detect_negative": detect_negative, "detect_positive": detect_positive}
    return IsInf(x.real, **signs) | IsInf(x.imag, **signs)
