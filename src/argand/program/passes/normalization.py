"""Recognising composites that a model spells out. On primitives, one pattern serves every opset's spelling.

GELU and its kind need no pattern: elementwise work fuses as it is written.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import normalize
from argand.program.movement import Broadcast, filling
from argand.program.rebuild import rebuild
from argand.program.reductions import Reduce
from argand.types import dims, dtypes


def recognise(program: Program) -> Program:
    reduces = any(isinstance(step.primitive, Reduce) for step in program.walk())
    return rebuild(program, _normalization) if reduces else program


def _formula(value: Value) -> tuple[Any, ...]:
    """How a value is made, whatever broadcasts it: a function and its operands, or a number alone."""
    while value.step and isinstance(value.step.primitive, Broadcast):
        value = value.step.inputs[0]
    if isinstance(number := filling(value), int | float):
        return (float(number),)
    match value.step:
        case Step(primitive=Map(function), inputs=inputs):
            return (function, *inputs)
        case Step(primitive=Reduce("add", axes), inputs=(x,)):
            return ("sum", x, axes)
    return ()


def _mean(value: Value) -> tuple[Value, tuple[int, ...]] | None:
    """What `value` is the mean of, and over which axes."""
    match _formula(value):
        case ("divide", total, count):
            match _formula(total), _formula(count):
                case ("sum", x, axes), (size,) if dims.same(
                    dims.product(x.shape[axis] for axis in axes), size
                ):
                    return x, axes
    return None


def _root_mean_square(value: Value) -> tuple[Value, tuple[int, ...], float] | None:
    """`(x, axes, epsilon)`, if `value` is `sqrt(mean(x * x, axes) + epsilon)`."""
    match _formula(value):
        case ("sqrt", inner) if _formula(inner)[:1] == ("add",):
            terms = _formula(inner)[1:]
            for mean, epsilon in (terms, terms[::-1]):
                match _mean(mean), _formula(epsilon):
                    case (square, axes), (float(number),):
                        match _formula(square):
                            case ("multiply", x, again) if x is again:
                                return x, axes, number
    return None


def _normalization(step: Step, inputs: Sequence[Value]) -> Value | None:
    """`x / rms(x)` or `x * (1 / rms(x))`, where `x` may be `y - mean(y)`."""
    if not isinstance(step.primitive, Map) or not dtypes.is_float(step.outputs[0].dtype):
        return None
    quotients = [inputs] if step.primitive.function == "divide" else []
    if step.primitive.function == "multiply":
        for x, factor in (inputs, inputs[::-1]):
            match _formula(factor):
                case ("divide", one, divisor) if _formula(one) == (1.0,):
                    quotients.append([x, divisor])
    for x, divisor in quotients:
        if (found := _root_mean_square(divisor)) and found[0] is x:
            _, axes, epsilon = found
            match _formula(x):
                case ("subtract", y, mean) if _mean(mean) == (y, axes) and dims.same_shape(y.shape, x.shape):
                    return normalize(y, axes, epsilon)
            return normalize(x, axes, epsilon, centered=False)
    return None
