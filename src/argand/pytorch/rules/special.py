"""Special functions, in ONNX's arithmetic.

Each is a closed form that has its singularities, times a smooth remainder. The remainder is a Chebyshev
series, fitted to PyTorch's own float64 function and cut to the precision of the dtype at hand.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import sympy
import torch
from numpy.polynomial import Polynomial, chebyshev
from torch import Tensor, special

from argand.pytorch.internals import pop_mode_temporarily, unset_fake_temporarily
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, prims, rule

Function: TypeAlias = Callable[[Tensor], Tensor]

_DEGREE = 63
_FAR = 8
"""From here on, an asymptotic form serves."""


def _bernoulli(count: int) -> list[float]:
    """B2, B4 and so on."""
    numbers = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        numbers.append(-sum(math.comb(n + 1, k) * numbers[k] for k in range(n)) / Fraction(n + 1))
    return [float(number) for number in numbers[2::2]]


_BERNOULLI = list(enumerate(_bernoulli(9), 1))


def _function(*operators: Any) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Make a function of floats a rule. Integers are promoted, and half precision is computed in float32."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def promoted(out: Tensor, *operands: Any) -> Tensor:
            return function(*(operand(x, torch.promote_types(out.dtype, torch.float32)) for x in operands))

        rule(*operators)(promoted)
        return function

    return register


def _series(function: Function, x: Tensor, low: float, high: float) -> Tensor:
    """A function that is smooth from `low` to `high`. Outside, it has its value at the nearer end."""
    middle, radius = (high + low) / 2, (high - low) / 2
    with pop_mode_temporarily(), unset_fake_temporarily():
        terms: Any = chebyshev.chebinterpolate(
            lambda t: function(torch.tensor(t * radius + middle)).numpy(), _DEGREE
        )
    # The fit's own rounding is some ten units of float64.
    terms = chebyshev.chebtrim(terms, max(torch.finfo(x.dtype).eps / 8, 2e-15) * np.abs(terms).max())
    twice = (x.clamp(low, high) - middle) * (2 / radius)
    total: Any = float(terms[-1])
    older: Any = 0.0
    for term in terms[-2:0:-1].tolist():  # Clenshaw's recurrence.
        total, older = twice * total - (older - term), total
    return twice * total * 0.5 - (older - float(terms[0]))


def _levelling(function: Function, x: Tensor, start: float = 0.0) -> Tensor:
    """A function that is smooth from `start` on, and has a limit."""
    return _series(lambda t: function(1 / t - 4), 1 / (x + 4), 0, 1 / (start + 4))


def polynomial(coefficients: Any, x: Tensor) -> Any:
    total = float(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + float(coefficient)  # type: ignore[assignment]
    return total


@_function(aten.special_i0e, prims.bessel_i0e)
def i0e(x: Tensor) -> Tensor:
    return _levelling(lambda a: special.i0e(a) * (a + 1).sqrt(), x.abs()) / (x.abs() + 1).sqrt()


@_function(aten.special_i1e, prims.bessel_i1e)
def i1e(x: Tensor) -> Tensor:
    size = x.abs().clamp(max=torch.finfo(x.dtype).max)
    level = _levelling(lambda a: special.i1e(a) * (a + 1) ** 1.5 / a, size)
    return level * (x.sign() * size / (size + 1)) / (x.abs() + 1).sqrt()


@_function(aten.i0, aten.special_i0, aten.special_modified_bessel_i0, prims.bessel_i0)
def i0(x: Tensor) -> Tensor:
    return i0e(x) * x.abs().exp()


@_function(aten.special_i1, aten.special_modified_bessel_i1, prims.bessel_i1)
def i1(x: Tensor) -> Tensor:
    return i1e(x) * x.abs().exp()


def _decaying(order: int, is_scaled: bool, x: Tensor) -> Tensor:
    """The modified Bessel function of the second kind."""
    exact = getattr(special, f"scaled_modified_bessel_k{order}")

    def singular(a: Tensor, growing: Function) -> Tensor:
        return a.log() * growing(a) + 1 / a if order else -a.log() * growing(a)

    regular = _series(
        lambda a: (exact(a) / a.exp() - singular(a, (special.i0, special.i1)[order])) * a**order, x, 0, 1
    )
    near = torch.where(x == 0, math.inf, singular(x, (i0, i1)[order]) + regular / x**order)
    far = _levelling(lambda a: exact(a) * a.sqrt(), x, 1) / x.sqrt()
    return (
        torch.where(x <= 1, near * x.exp(), far) if is_scaled else torch.where(x <= 1, near, far * (-x).exp())
    )


def _by_sympy(function: Any, order: int, x: Tensor) -> Tensor:
    """PyTorch's own J and Y are right to only seven digits."""
    return x.clone().apply_(partial(_exactly, function, order))


@cache
def _exactly(function: Any, order: int, number: float) -> float:
    return float(function(order, sympy.Float(number, 20)))


def _waving(order: int, kind: str, x: Tensor) -> Tensor:
    """Bessel's J or Y. Far from zero, they are a sine and a cosine with amplitudes that change slowly."""
    exact_j, exact_y = (partial(_by_sympy, function, order) for function in (sympy.besselj, sympy.bessely))
    size = x.abs() if kind == "j" else x

    def amplitude(is_sine: bool, a: Tensor) -> Tensor:
        j, y = exact_j(a) * a.sqrt(), exact_y(a) * a.sqrt()
        return j * a.sin() - y * a.cos() if is_sine else j * a.cos() + y * a.sin()

    def singular(a: Tensor, j: Tensor) -> Tensor:
        return (a.log() * j - 1 / a if order else a.log() * j) * (2 / math.pi)

    of_cosine, of_sine = (_levelling(partial(amplitude, is_sine), size, _FAR) for is_sine in (False, True))
    of_cosine, of_sine = (of_cosine, of_sine) if kind == "j" else (-of_sine, of_cosine)
    far = (of_cosine * size.cos() + of_sine * size.sin()) / size.sqrt()
    near = _series(lambda a: exact_j(a) / a**order, size, 0, _FAR) * size**order
    if kind == "j":
        return torch.where(size <= _FAR, near, far) * (x.sign() if order else 1)
    regular = _series(lambda a: exact_y(a) - singular(a, exact_j(a)), x, 0, _FAR)
    return torch.where(x <= _FAR, torch.where(x == 0, -math.inf, singular(x, near) + regular), far)


for _order in (0, 1):
    _function(getattr(aten, f"special_modified_bessel_k{_order}"))(partial(_decaying, _order, False))
    _function(getattr(aten, f"special_scaled_modified_bessel_k{_order}"))(partial(_decaying, _order, True))
    for _kind in "jy":
        _function(getattr(aten, f"special_bessel_{_kind}{_order}"))(partial(_waving, _order, _kind))


@_function(aten.special_spherical_bessel_j0, prims.spherical_bessel_j0)
def spherical_j0(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, torch.where(x.abs() == math.inf, 0, x.sin() / x))


def _tail(size: Tensor) -> Tensor:
    return _levelling(lambda a: special.erfcx(a) * (a + 1), size) / (size + 1)


@_function(aten.special_erfcx, prims.erfcx)
def erfcx(x: Tensor) -> Tensor:
    return torch.where(x < 0, 2 * (x * x).exp() - (tail := _tail(x.abs())), tail)


@_function(aten.erfc, aten.special_erfc, prims.erfc)
def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)` would lose the whole tail."""
    tail = _tail(x.abs()) * (-x * x).exp()
    return torch.where(x < 0, 2 - tail, tail)


def _inverse_erf(x: Tensor, gap: Tensor) -> Tensor:
    """`gap` is `1 - x * x`, which the caller knows more exactly than that."""

    def remainder(place: Tensor) -> Tensor:
        depth = place.exp() - 4
        y = (-(-depth).expm1()).sqrt()
        inverse = torch.where(
            y < 0.5, y.erfinv(), -special.ndtri((-depth).exp() / (2 + 2 * y)) / math.sqrt(2)
        )
        return inverse / y / (depth + 4).sqrt()

    depth, deepest = -gap.log(), -math.log(torch.finfo(x.dtype).tiny)
    return _series(remainder, (depth + 4).log(), math.log(4), math.log(deepest)) * (depth + 4).sqrt() * x


@_function(aten.erfinv, aten.special_erfinv, prims.erf_inv)
def erfinv(x: Tensor) -> Tensor:
    return _inverse_erf(x, (1 - x) * (1 + x))


@_function(aten.special_ndtri, prims.ndtri)
def ndtri(p: Tensor) -> Tensor:
    return _inverse_erf(2 * p - 1, 4 * p * (1 - p)) * math.sqrt(2)


@_function(aten.lgamma, aten.special_gammaln, prims.lgamma)
def lgamma(x: Tensor) -> Tensor:
    size = x.abs()
    is_small = size < 1  # Then it is worked out from its value at `size + 1`.
    z = torch.where(is_small, size + 1, size)
    smooth = _series(lambda a: a.lgamma() / ((a - 1) * (a - 2)), z, 1, _FAR)
    near = (size - 1) * torch.where(is_small, size, size - 2) * smooth - torch.where(is_small, size.log(), 0)
    stirling = polynomial([number / (2 * k * (2 * k - 1)) for k, number in _BERNOULLI], 1 / (z * z)) / z
    far = (z - 0.5) * (z.log() - 1) + (stirling + (math.log(2 * math.pi) - 1) / 2)
    value = torch.where(z <= _FAR, near, far)
    reflected = math.log(math.pi) - _angle(x).sin().abs().log() - size.log() - value
    return torch.where((x < 0) & (size < math.inf), reflected, value)


def _angle(x: Tensor) -> Tensor:
    """`x` times pi, less whole half turns. Near an integer that keeps every digit."""
    return (x - x.round()) * math.pi


@_function(aten.special_zeta, prims.zeta)
def zeta(s: Any, q: Tensor) -> Tensor:
    """Hurwitz's, by its first terms and the Euler-Maclaurin formula for the rest."""
    z = q + _FAR
    factor, rest = s / (2 * z), 0.5
    for k, number in _BERNOULLI:
        rest = rest + factor * number
        factor = factor * ((s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2))) / (z * z)
    total = sum(((q + k) ** -s for k in reversed(range(_FAR))), rest * z**-s + z ** (1 - s) / (s - 1))
    return torch.where(s < 1, math.nan, total) if isinstance(s, Tensor) else total


def _polygamma(order: int, x: Tensor) -> Tensor:
    z = torch.where(x < 0, 1 - x, x)
    if order:
        value = zeta(order + 1.0, z) * float((-1) ** (order + 1) * math.factorial(order))
    else:
        far = z + _FAR
        series = polynomial([0, *(number / (2 * k) for k, number in _BERNOULLI)], 1 / (far * far))
        value = far.log() - sum((1 / (z + k) for k in reversed(range(_FAR))), 0.5 / far + series)
    derivative = Polynomial([0, math.pi])  # Those of pi * cot(pi * x) are polynomials in the cotangent.
    for _ in range(order):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    angle = _angle(x)
    reflected = value * (-1) ** order - polynomial(derivative.coef, angle.cos() / angle.sin())
    return torch.where(x < 0, reflected if order else torch.where(angle == 0, math.nan, reflected), value)


_function(aten.digamma, aten.special_digamma, aten.special_psi, prims.digamma)(partial(_polygamma, 0))


@rule(aten.polygamma, aten.special_polygamma)
def polygamma(out: Tensor, order: int, x: Tensor) -> Tensor:
    return _polygamma(order, x.to(torch.promote_types(out.dtype, torch.float32)))
