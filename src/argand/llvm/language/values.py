"""Numbers and vectors of them, with Python's operators."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias, Union

import numpy as np

from argand.llvm.language.writer import writer
from argand.types import dtypes
from argand.types.dtypes import BOOL, INT32, INT64, DType

Number: TypeAlias = Union["Var", int, float]


@functools.cache
def type_of(dtype: DType, lanes: int = 1) -> str:
    if lanes > 1:
        return f"<{lanes} x {type_of(dtype)}>"
    if dtype.kind == "f":
        return {2: "half", 4: "float", 8: "double"}[dtype.itemsize]
    if dtype.name == "bfloat16":
        return "bfloat"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def suffix_of(dtype: DType, lanes: int) -> str:
    """How an intrinsic's name spells a type."""
    element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_of(dtype)
    return f"v{lanes}{element}" if lanes > 1 else element


class Var:
    """A number in a register, or a vector of `lanes` of them. A number beside a vector is repeated.

    Integers wrap. `//` and `%` truncate, as in C, and their divisor must not be zero.
    """

    __slots__ = ("dtype", "lanes", "text")
    __array_priority__ = 100

    def __init__(self, text: str, dtype: DType, lanes: int = 1) -> None:
        self.text, self.dtype, self.lanes = text, dtype, lanes

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a Var has no value while its function is written; use when() or select()")

    def _made(self, instruction: str, dtype: DType | None = None, lanes: int | None = None) -> Var:
        return Var(writer().pure(instruction), self.dtype if dtype is None else dtype, lanes or self.lanes)

    def __add__(self, other: Number) -> Var:
        return self if _is(other, 0, self) else _binary("fadd contract", "add", "add", self, other)

    def __mul__(self, other: Number) -> Var:
        return self if _is(other, 1, self) else _binary("fmul contract", "mul", "mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Number) -> Var:
        return _binary("fsub contract", "sub", "sub", self, other)

    def __rsub__(self, other: Number) -> Var:
        return _binary("fsub contract", "sub", "sub", other, self)

    def __truediv__(self, other: Number) -> Var:
        return _binary("fdiv", "", "", self, other)

    def __rtruediv__(self, other: Number) -> Var:
        return _binary("fdiv", "", "", other, self)

    def __floordiv__(self, other: Number) -> Var:
        return _binary("", "sdiv", "udiv", self, other)

    def __mod__(self, other: Number) -> Var:
        return _binary("", "srem", "urem", self, other)

    def __and__(self, other: Number) -> Var:
        return _binary("", "and", "and", self, other)

    def __or__(self, other: Number) -> Var:
        return _binary("", "or", "or", self, other)

    def __xor__(self, other: Number) -> Var:
        return _binary("", "xor", "xor", self, other)

    def __lshift__(self, other: Number) -> Var:
        return _binary("", "shl", "shl", self, other)

    def __rshift__(self, other: Number) -> Var:
        return _binary("", "ashr", "lshr", self, other)

    def __neg__(self) -> Var:
        return self._made(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Var:
        return self ^ -1

    def __abs__(self) -> Var:
        return intrinsic("fabs", self) if self.dtype.kind == "f" else select(self < 0, -self, self)

    def __lt__(self, other: Number) -> Var:
        return _binary("fcmp olt", "icmp slt", "icmp ult", self, other, BOOL)

    def __le__(self, other: Number) -> Var:
        return _binary("fcmp ole", "icmp sle", "icmp ule", self, other, BOOL)

    def __gt__(self, other: Number) -> Var:
        return _binary("fcmp ogt", "icmp sgt", "icmp ugt", self, other, BOOL)

    def __ge__(self, other: Number) -> Var:
        return _binary("fcmp oge", "icmp sge", "icmp uge", self, other, BOOL)

    def equals(self, other: Number) -> Var:
        return _binary("fcmp oeq", "icmp eq", "icmp eq", self, other, BOOL)

    def differs(self, other: Number) -> Var:
        return _binary("fcmp une", "icmp ne", "icmp ne", self, other, BOOL)

    def is_nan(self) -> Var:
        return self.differs(self)

    def to(self, like: Any) -> Var:
        """Converted to another dtype, as C converts. A float out of an integer's range gives any value."""
        dtype, own = np.dtype(like), self.dtype
        if dtype == own:
            return self
        if dtype == BOOL:
            return self.differs(0)
        if own.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
            return self.to(INT32).to(dtype)
        if own.kind == "f" and dtype.kind == "u":
            # Out of range, x86's unsigned conversions give one thing for a vector and another for a number.
            high = (self - 2.0**63).to(INT64) ^ -(2**63)
            return select(self >= 2.0**63, high, self.to(INT64)).to(dtype)
        if own.kind == "f":
            resize = "fpext" if dtype.itemsize > own.itemsize else "fptrunc"
            how = "fptosi" if dtype.kind == "i" else resize
        elif dtype.kind == "f":
            how = "sitofp" if own.kind == "i" else "uitofp"
        elif own == BOOL or dtype.itemsize > own.itemsize:
            how = "sext" if own.kind == "i" else "zext"
        else:
            how = "trunc" if dtype.itemsize < own.itemsize else "bitcast"
        result = self._made(f"{how} {self} to {type_of(dtype, self.lanes)}", dtype)
        return result.frozen() if how == "fptosi" else result

    def frozen(self) -> Var:
        """The same value, of which LLVM may assume nothing."""
        return self._made(f"freeze {self}")

    def bits(self, like: Any) -> Var:
        """The same bits, read as another dtype."""
        dtype = np.dtype(like)
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        if (target := type_of(dtype, lanes)) == self.type:
            return Var(self.text, dtype, lanes)
        return self._made(f"bitcast {self} to {target}", dtype, lanes)

    def repeated(self, lanes: int) -> Var:
        """A vector of `lanes` copies of this number. A vector of that many stays as it is."""
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, f"{self.lanes} lanes meet {lanes}"
        vector = type_of(self.dtype, lanes)
        if not self.text.startswith("%"):
            return Var(f"splat ({self})", self.dtype, lanes)
        first = self._made(f"insertelement {vector} poison, {self}, i32 0", lanes=lanes)
        return first._made(f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, number: int) -> Var:
        return self if self.lanes == 1 else self._made(f"extractelement {self}, i32 {number}", lanes=1)

    def any(self) -> Var:
        """Whether any lane of a bool vector is true."""
        if self.lanes == 1:
            return self
        return self._made(f"icmp ne {self._packed}, 0", lanes=1)

    def as_bits(self) -> Var:
        """The lanes of a bool vector as the low bits of an int64."""
        return self._made(f"zext {self._packed} to i64", INT64, 1)

    @property
    def _packed(self) -> str:
        return f"i{self.lanes} " + writer().pure(f"bitcast {self} to i{self.lanes}")


def _is(other: Number, number: int, beside: Var) -> bool:
    return isinstance(other, int) and other == number and beside.dtype.kind != "f"


def _spell(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return f"0x{struct.pack('>d', float(dtype.type(number))).hex()}"
    return str(bool(number)).lower() if dtype == BOOL else str(int(number))


def literal(number: Number | Sequence[float], like: Any = INT64, lanes: int = 1) -> Var:
    """A Python number as a `Var`, or a sequence of them as a vector. A `Var` stays as it is."""
    dtype = np.dtype(like)
    if isinstance(number, Var):
        return number.repeated(max(lanes, number.lanes))
    if not isinstance(number, Sequence):
        return Var(_spell(number, dtype), dtype).repeated(lanes)
    if len(number) == 1:
        return literal(number[0], dtype)
    items = ", ".join(f"{type_of(dtype)} {_spell(item, dtype)}" for item in number)
    return Var(f"<{items}>", dtype, len(number))


def lane_numbers(lanes: int) -> Var:
    return literal(range(lanes))


def alike(*numbers: Number, lanes: int = 1) -> list[Var]:
    """The numbers with one dtype and one count of lanes. Python's alone are int64."""
    given = [number for number in numbers if isinstance(number, Var)]
    dtype = given[0].dtype if given else INT64
    assert all(var.dtype == dtype for var in given), f"dtypes differ: {[str(var) for var in given]}"
    lanes = max([lanes, *(var.lanes for var in given)])
    return [literal(number, dtype, lanes) for number in numbers]


def _binary(
    floats: str, signed: str, unsigned: str, a: Number, b: Number, result: DType | None = None
) -> Var:
    left, right = alike(a, b)
    instruction = {"f": floats, "i": signed}.get(left.dtype.kind, unsigned)
    assert instruction, f"{floats or signed} does not apply to {dtypes.name(left.dtype)}"
    return left._made(f"{instruction} {left}, {right.text}", result)


def select(condition: Var, chosen: Number, other: Number) -> Var:
    left, right = alike(chosen, other, lanes=condition.lanes)
    return left._made(f"select {condition}, {left}, {right}")


def minimum(a: Number, b: Number) -> Var:
    """The smaller. If either is NaN, `a`."""
    left, right = alike(a, b)
    return select(right < left, right, left)


def maximum(a: Number, b: Number) -> Var:
    """The larger. If either is NaN, `a`."""
    left, right = alike(a, b)
    return select(left < right, right, left)


def intrinsic(name: str, *numbers: Number) -> Var:
    """One of LLVM's elementwise functions, such as `sqrt`, whose operands and result share a type."""
    operands = alike(*numbers)
    first = operands[0]
    full_name = f"llvm.{name}.{suffix_of(first.dtype, first.lanes)}"
    writer().declare(full_name, first.type, [first.type] * len(operands))
    return first._made(f"call {first.type} @{full_name}({', '.join(map(str, operands))})")


def fma(a: Number, b: Number, c: Number) -> Var:
    """`a * b + c`, in one instruction where the CPU has it."""
    left, right, addend = alike(a, b, c)
    return intrinsic("fmuladd", left, right, addend) if left.dtype.kind == "f" else left * right + addend


def shuffle(a: Var, b: Var, order: Sequence[int]) -> Var:
    """The lanes of `a` followed by `b` that `order` lists."""
    if a.lanes == 1:
        return join([(a, b)[number] for number in order])
    if len(order) == 1:
        return (a, b)[order[0] // a.lanes].lane(order[0] % a.lanes)
    return a._made(f"shufflevector {a}, {b}, {literal(order, INT32)}", lanes=len(order))


def join(numbers: Sequence[Var]) -> Var:
    """A vector of these numbers."""
    if len(numbers) == 1:
        return numbers[0]
    vector = Var("poison", numbers[0].dtype, len(numbers))
    for place, number in enumerate(numbers):
        vector = vector._made(f"insertelement {vector}, {number}, i32 {place}")
    return vector
