"""Rarer float32 functions, said in those of `maths`. Most work in float64, where plain formulas will do."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from argand.llvm import maths
from argand.llvm.language import Var, Variable, fma, intrinsic, literal, select, when
from argand.types.dtypes import FLOAT32, FLOAT64

_TINY = 2.0**-14
"""Below this, an odd function that begins as `x` is `x` in float32."""


def _odd(function: Callable[[Var], Var], x: Var) -> Var:
    """Given what it is for a positive float64."""
    return select(abs(x) < _TINY, x, intrinsic("copysign", function(abs(x).to(FLOAT64)).to(FLOAT32), x))


def _hyperbolic(sign: int, x: Var) -> Var:
    rising = maths.exp(x)
    return (rising + sign / rising) * 0.5


def _area(sign: int, x: Var) -> Var:
    return maths.log(x + intrinsic("sqrt", x * x + sign))


def _arcsin_over_x(square: float) -> float:
    return math.asin(math.sqrt(square)) / math.sqrt(square)


def _least_angle(x: Var) -> tuple[Var, Var]:
    """Whether `|x|` is under a half. Then its arcsine, and otherwise half its arccosine."""
    is_small = abs(x) < 0.5
    square = select(is_small, x * x, fma(abs(x), -0.5, 0.5))
    sine = select(is_small, abs(x), intrinsic("sqrt", square))
    return is_small, sine * maths.approximate(square, _arcsin_over_x, 0, 0.25, 5)


def _arcsin(x: Var) -> Var:
    is_small, angle = _least_angle(x)
    return intrinsic("copysign", select(is_small, angle, fma(angle, -2, math.pi / 2)), x)


def _arccos(x: Var) -> Var:
    is_small, angle = _least_angle(x)
    angle = intrinsic("copysign", angle, x)
    return select(is_small, math.pi / 2 - angle, fma(angle, 2, select(x < 0, math.pi, literal(0, FLOAT32))))


@maths.float32_only("fmod")
def fmod(x: Var, y: Var) -> Var:
    """Exact, as long as the quotient has so few bits that its product with `y` fits in float64."""
    size, divisor = abs(x).to(FLOAT64), abs(y).to(FLOAT64)
    count = intrinsic("floor", size / divisor)
    result = Variable(intrinsic("copysign", (size - count * divisor).to(FLOAT32), x))
    with when((~((count < 2.0**24) & (divisor < math.inf))).any()):
        result.value = maths.from_library("fmod", x, y)
    return result.value


_FORMULAS: dict[str, Callable[[Var], Var]] = {
    "tan": lambda x: maths.sin(x) / maths.cos(x),
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": lambda x: maths.arctan2(x, literal(1, FLOAT32, x.lanes)),
    "sinh": partial(_odd, partial(_hyperbolic, -1)),
    "cosh": lambda x: _hyperbolic(1, x.to(FLOAT64)).to(FLOAT32),
    "arcsinh": partial(_odd, partial(_area, 1)),
    "arccosh": lambda x: select(x < 1, math.nan, _area(-1, x.to(FLOAT64)).to(FLOAT32)),
    "arctanh": partial(_odd, lambda x: maths.log((1 + x) / (1 - x)) * 0.5),
}
FUNCTIONS = {name: maths.float32_only(name.replace("arc", "a"))(each) for name, each in _FORMULAS.items()}
