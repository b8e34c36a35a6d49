"""Recognising composites that a model spells out. On primitives, one pattern serves every opset's spelling.

GELU and its kind need no pattern: elementwise work fuses as it is written.
"""

from __future__ import annotations

from argand.program.graph import Program, Step, Value
from argand.program.layers import normalize
from argand.program.patterns import Number, Op, Pattern, Var, refuse_unless, rewrite, rule
from argand.program.reductions import Reduce
from argand.types import dims, dtypes


def recognise(program: Program) -> Program:
    return rewrite(program, _normalization) if program.holds(Reduce) else program


def _mean(x: Pattern, total: str) -> Pattern:
    return Op("Reduce", x, name=total) / Number("count")


_X, _Y = Var("x"), Var("y")
_CENTERED = Var("x", _Y - _mean(_Y, "total")) | _X
_RMS = Op("sqrt", _mean(_X * _X, "squares") + Number("epsilon"))


@rule(_CENTERED / _RMS, _CENTERED * (Number(1) / _RMS))
def _normalization(
    x: Value, squares: Step, count: float, epsilon: float, y: Value | None = None, total: Step | None = None
) -> Value:
    """`x / sqrt(mean(x * x) + epsilon)`, where `x` may be `y - mean(y)`."""
    assert isinstance(squares.primitive, Reduce)
    axes = squares.primitive.axes
    refuse_unless(dtypes.is_float(x.dtype), "it is not of floats")
    refuse_unless(squares.primitive.function == "add", "the squares are not summed")
    terms = dims.product(x.shape[axis] for axis in axes)
    refuse_unless(isinstance(terms, int) and terms == count, "the sum is not divided by the number of terms")
    if y is None or total is None:
        return normalize(x, axes, epsilon, centered=False)
    alike = total.primitive == squares.primitive and dims.same_shape(y.shape, x.shape)
    refuse_unless(alike, "the means differ")
    return normalize(y, axes, epsilon)
