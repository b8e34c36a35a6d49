"""A program as plain data: values, the steps that make them, and the blocks that hold the steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.dims import Dim, Shape
from argand.types.dtypes import DType


@dataclass(frozen=True)
class Primitive:
    """What a step does. Subclasses hold their parameters; the result's dtype and shape are the step's."""

    @property
    def label(self) -> str:
        """What patterns and printed programs call it."""
        return type(self).__name__

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        """The result for known inputs, or `None` to leave the step for run time."""
        return None

    def blocks(self) -> tuple[Block, ...]:
        return ()


@dataclass(frozen=True)
class Composite(Primitive):
    """A primitive that can be said in others. A back end may take it whole, or take those."""

    def decompose(self, *inputs: Any) -> Value | tuple[Value, ...]:
        raise NotImplementedError


class Value:
    """A tensor in a program. It has NumPy's operators and indexing, which add steps to the program."""

    __array_priority__ = 100

    def __init__(self, dtype: DType, shape: Shape, known: Array | None = None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.known = known
        """The contents, if planning knows them: an array of `dtype`, or of objects that are `Dim`s."""
        self.step: Step | None = None
        """What makes it. Inputs and known values have no step."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def constant(self) -> Array | None:
        """The contents, if they are the same in every run."""
        return self.known if self.known is not None and self.known.dtype != object else None

    def __repr__(self) -> str:
        return f"{dtypes.name(self.dtype)}[{', '.join(map(str, self.shape))}]"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value while a program is built; use where() or branch()")

    def __getitem__(self, key: Any) -> Value:
        from argand.program.movement import subscript

        return subscript(self, key)

    def __add__(self, other: Operand) -> Value:
        return _apply("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _apply("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return _apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return _apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _apply("divide", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return _apply("floor_divide", self, other)

    def __mod__(self, other: Operand) -> Value:
        return _apply("mod", self, other)

    def __pow__(self, exponent: Operand) -> Value:
        from argand.program.elementwise import power

        return power(self, exponent)

    def __neg__(self) -> Value:
        return _apply("negative", self)

    def __abs__(self) -> Value:
        return _apply("absolute", self)

    def __invert__(self) -> Value:
        return _apply("invert", self)

    def __and__(self, other: Operand) -> Value:
        return _apply("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Value:
        return _apply("bitwise_or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _apply("bitwise_xor", self, other)

    def __lt__(self, other: Operand) -> Value:
        return _apply("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return _apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _apply("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return _apply("less_equal", other, self)

    def __matmul__(self, other: Value) -> Value:
        from argand.program.products import matmul

        return matmul(self, other)


Operand: TypeAlias = Value | Dim | float | np.generic
"""A value, or a number, which takes the dtype of the values beside it."""


def _apply(function: str, *operands: Operand) -> Value:
    from argand.program.elementwise import apply

    return apply(function, *operands)


@dataclass(eq=False)
class Step:
    primitive: Primitive
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: str
    """The node that it came from, for people to read. It never reaches generated code."""

    def reads(self) -> tuple[Value, ...]:
        """The inputs, and all that the steps inside it read."""
        found = self.inputs
        for block in self.primitive.blocks():
            found += (*block.outputs, *(value for step in block.steps for value in step.reads()))
        return found


@dataclass(eq=False)
class Block:
    """Steps in order. They may read the values of the blocks around this one."""

    inputs: tuple[Value, ...] = ()
    steps: list[Step] = field(default_factory=list)
    outputs: tuple[Value, ...] = ()
    donated: dict[int, int] = field(default_factory=dict)
    """For some outputs of a program, the input whose memory each may take over, by their places."""

    def readers(self) -> Counter[Value]:
        """How often each value is read, as an input of a step or as an output."""
        return Counter([*self.outputs, *(value for step in self.steps for value in step.reads())])

    def holds(self, *kinds: type) -> bool:
        return any(isinstance(step.primitive, kinds) for step in self.walk())

    def walk(self) -> Iterator[Step]:
        """Every step, with those of the blocks inside."""
        for step in self.steps:
            yield step
            for block in step.primitive.blocks():
                yield from block.walk()


Program: TypeAlias = Block
"""An outermost block. Each dimension of its inputs is an integer or a lone symbol, which a run binds."""
