"""The rule by which each operator is split, kind by kind."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.ops.own.pair import Pair
from argand.rewrite.complex import functions, products
from argand.rewrite.complex.site import NoRule, Operand, SplitSite, Zeros, dense
from argand.rewrite.movers import MOVERS
from argand.types import dtypes

Rule: TypeAlias = Callable[[SplitSite], Operand | Sequence[Operand]]


def part_dtype(dtype: dtypes.DType) -> dtypes.DType:
    return np.finfo(dtype).dtype


def constant_parts(d: Draft, array: Any) -> Pair:
    """A constant's parts. Only an imaginary part of +0 is dropped, for its sign chooses a side of a cut."""
    has_imag = array.imag.any() or np.signbit(array.imag).any()
    has_real = array.real.any() or not has_imag
    return Pair(d.constant(array.real) if has_real else None, d.constant(array.imag) if has_imag else None)


def _linear(*positions: int) -> Rule:
    """For an operator that moves or adds up its data, which are these inputs or else all of them."""

    def rule(site: SplitSite) -> list[Pair]:
        attributes = site.node.attributes
        fills = attributes.get("value") or attributes.get("extrapolation_value")
        if fills or attributes.get("reduction", "none") not in ("none", "add"):
            raise NoRule
        places = [at for at in positions or range(len(site.inputs)) if site.operand(at)]
        data = site.pairs(*places)
        dtype, filled = data[0].parts[0].dtype, [dense(z) for z in data]

        def outputs(part: str) -> Sequence[Term | None]:
            if not any(getattr(z, part) for z in data):
                return [None] * len(site.node.outputs)
            return site.repeat({at: getattr(z, part) for at, z in zip(places, filled)}, dtype)

        return list(map(Pair, outputs("real"), outputs("imag")))

    return rule


def _function(function: Callable[..., Pair | Term]) -> Rule:
    return lambda site: function(site.draft, *site.pairs())


def _broadcast(z: Pair, other: Pair) -> Pair:
    """`z`, with the shape that it would have if it were added to each part that `other` lacks."""
    like = other.parts[0]
    if like.constant is not None and like.constant.ndim == 0:
        return z
    spread = z.map(lambda part: like.draft.op("Expand", part, like.draft.shape(like)))
    return Pair(z.real if other.real else spread.real, z.imag if other.imag else spread.imag)


def _added(site: SplitSite, a: Pair, b: Pair, combine: Callable[[Pair, Pair], Pair] = operator.add) -> Pair:
    return combine(a, b) if site.alike else combine(_broadcast(a, b), _broadcast(b, a))


def _sum(site: SplitSite) -> Pair:
    return functools.reduce(functools.partial(_added, site), site.pairs())


def _difference(site: SplitSite) -> Pair:
    a, b = site.pairs()
    return _added(site, a, b, operator.sub)


def _mean(site: SplitSite) -> Pair:
    return _sum(site).map(lambda part: part / len(site.inputs))


def _power(site: SplitSite) -> Pair:
    (base,), exponent = site.pairs(0), site.operand(1)
    exponent = exponent if isinstance(exponent, Pair) else Pair(exponent)
    if exponent.parts[0].dtype is None:
        raise NoRule
    return functions.power(site.draft, base, exponent.map(lambda x: site.draft.cast(x, base.parts[0].dtype)))


def _multiplying(adding: str) -> Rule:
    """For ReduceProd and CumProd: magnitudes multiply, and angles add."""

    def rule(site: SplitSite) -> Pair:
        d, (z,) = site.draft, site.pairs(0)
        dtype = z.parts[0].dtype
        if z.imag is None:
            return Pair(site.repeat({0: z.real}, dtype)[0])
        (radius,) = site.repeat({0: functions.magnitude(d, z)}, dtype)
        attributes, axes = dict(site.node.attributes), site.operand(1)
        if listed := attributes.pop("axes", None):
            axes = list(listed)
        phase = d.op(adding, functions.angle(d, z), *([axes] if axes else []), **attributes)
        return functions.polar(d, radius, phase)

    return rule


def _converted(d: Draft, x: Any, dtype: dtypes.DType | None) -> Pair | Term:
    z = x if isinstance(x, Pair) else Pair(x)
    if dtype is None or z.parts[0].dtype is None or dtypes.STRING in (dtype, z.parts[0].dtype):
        raise NoRule
    if dtypes.is_complex(dtype):
        return z.map(lambda part: d.cast(part, part_dtype(dtype)))
    if dtype == dtypes.BOOL:
        return functools.reduce(operator.or_, (d.cast(part, dtype) for part in z.parts))
    return d.cast(dense(z).real, dtype)


def _cast(site: SplitSite) -> Pair | Term:
    return _converted(site.draft, site.inputs[0], site.dtypes[0])


def _equal(d: Draft, a: Pair, b: Pair) -> Term:
    both = (a.real, b.real), (a.imag, b.imag)
    tests = (d.equal(left or 0, right or 0) for left, right in both if left or right)
    return functools.reduce(operator.and_, tests)


def _either_part(site: SplitSite) -> Term:
    (z,) = site.pairs()
    return functools.reduce(operator.or_, (site.repeat({0: part}, dtypes.BOOL)[0] for part in z.parts))


def _measure(site: SplitSite) -> Term:
    return site.repeat({0: site.pairs()[0].parts[0]}, dtypes.INT64)[0]


def _constant_of_shape(site: SplitSite) -> Pair:
    fill = constant_parts(site.draft, site.node.attributes["value"])
    return fill.map(lambda part: site.repeat({}, part.dtype, value=part.constant)[0])


def _eye_like(site: SplitSite) -> Pair | Term:
    like, dtype = site.operand(0), site.dtypes[0]
    changes = {0: like.parts[0]} if isinstance(like, Pair) else {}
    return _converted(site.draft, site.repeat(changes, dtypes.FLOAT32, dtype=1)[0], dtype)


def _is_zero_beside(part: Any, other: Any) -> bool:
    return isinstance(part, Zeros) and part.like is other


def _complex(site: SplitSite) -> Pair:
    real, imag = site.operand(0), site.operand(1)
    if real.dtype is None or (imag and imag.dtype is None):
        raise NoRule
    if imag is None or _is_zero_beside(imag, real):
        return Pair(real)
    return Pair(None, imag) if _is_zero_beside(real, imag) else _added(site, Pair(real), Pair(None, imag))


def real_transform(site: SplitSite) -> Sequence[Term]:
    """The transform of a signal whose imaginary part is known to be zero takes half the work."""
    real, imag, *lengths = map(site.operand, range(len(site.inputs)))
    if not _is_zero_beside(imag, real):
        raise NoRule
    attributes = {**site.node.attributes, "onesided": 0}
    return site.draft.ops("RealFFT", [real, *lengths], [real.dtype] * 2, own.name, **attributes)


_FIRST_IS_DATA = (
    *MOVERS,
    *("Compress", "Trilu", "ReverseSequence", "CenterCropPad"),
    *("DepthToSpace", "SpaceToDepth", "Col2Im", "Resize"),
    *("Neg", "ReduceSum", "ReduceMean", "CumSum"),
)
_ELEMENTARY = (
    *("Reciprocal", "Sign", "Exp", "Log", "Sqrt", "Sigmoid", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"),
    *("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
)

_STANDARD: dict[str, Rule] = {
    **dict.fromkeys(_FIRST_IS_DATA, _linear(0)),
    **dict.fromkeys(("Pad", "Scatter", "ScatterElements", "ScatterND"), _linear(0, 2)),
    **{name: _function(getattr(functions, name.lower())) for name in _ELEMENTARY},
    "Concat": _linear(),
    "Where": _linear(1, 2),
    "Add": _sum,
    "Sum": _sum,
    "Mean": _mean,
    "Sub": _difference,
    "Mul": _function(lambda d, a, b: a * b),
    "Div": _function(functions.divide),
    "Pow": _power,
    "Abs": _function(functions.magnitude),
    "MatMul": products.product,
    "Einsum": products.product,
    "Gemm": products.affine,
    "Conv": products.convolution,
    "ConvTranspose": products.convolution,
    "ReduceProd": _multiplying("ReduceSum"),
    "CumProd": _multiplying("CumSum"),
    "Cast": _cast,
    "CastLike": _cast,
    "Equal": _function(_equal),
    "IsNaN": _either_part,
    "IsInf": _either_part,
    "Shape": _measure,
    "Size": _measure,
    "ConstantOfShape": _constant_of_shape,
    "EyeLike": _eye_like,
}
_OWN: dict[str, Rule] = {
    "Complex": _complex,
    "Real": lambda site: dense(*site.pairs()).real,
    "Imag": lambda site: dense(*site.pairs()).imag,
    "FFT": real_transform,
    "Frames": _linear(0),
    "OverlapAdd": _linear(0),
}
RULES: dict[str, dict[str, Rule]] = {"": _STANDARD, own.name: _OWN}
"""By domain, then by operator."""
