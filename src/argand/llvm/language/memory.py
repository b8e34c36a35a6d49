"""Pointers, and calls to other functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from argand.llvm.language.values import Number, Var, alike, literal, select, suffix_of, type_of
from argand.llvm.language.writer import writer
from argand.types.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT64, DType, widened

BYTE = np.dtype(np.uint8)
_IN_MEMORY: dict[DType, DType] = {BOOL: BYTE, BFLOAT16: np.dtype(np.uint16)}


@dataclass(frozen=True)
class PointerTo:
    """The type of a pointer parameter. An exclusive one reaches memory that no other parameter does."""

    dtype: DType = BYTE
    exclusive: bool = False


class Pointer:
    """The address of elements of one dtype. float16 and bfloat16 are float32 once loaded."""

    def __init__(self, text: str, dtype: DType = BYTE) -> None:
        self.text, self.dtype = text, dtype
        self._stored = _IN_MEMORY.get(dtype, dtype)

    def __str__(self) -> str:
        return f"ptr {self.text}"

    def to(self, like: Any) -> Pointer:
        return Pointer(self.text, np.dtype(like))

    def __add__(self, offset: Var | int) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        address = writer().pure(f"getelementptr {type_of(self._stored)}, {self}, {literal(offset)}")
        return Pointer(address, self.dtype)

    def __getitem__(self, offset: Var | int) -> Var:
        return (self + offset).load()

    def __setitem__(self, offset: Var | int, value: Number) -> None:
        (self + offset).store(value)

    def zeros(self, lanes: int) -> Var:
        """A vector of the type that loads give."""
        return literal(0, widened(self.dtype), lanes)

    def load(self, lanes: int = 1, mask: Var | None = None) -> Var:
        """Neighbouring elements. A lane that is masked off reads nothing, and is zero."""
        if mask is not None:
            return self._masked_read("load", "ptr", self.text, mask)
        text = writer().get(f"load {type_of(self._stored, lanes)}, {self}, align {self.dtype.itemsize}")
        return from_storage(Var(text, self._stored, lanes), self.dtype)

    def store(self, value: Number, mask: Var | None = None) -> None:
        stored = to_storage(literal(value, widened(self.dtype)), self.dtype)
        if mask is None:
            writer().do(f"store {stored}, {self}, align {self.dtype.itemsize}")
        else:
            self._masked_write("store", "ptr", self.text, stored, mask)

    def gather(self, offsets: Var, mask: Var | None = None) -> Var:
        mask = literal(True, BOOL, offsets.lanes) if mask is None else mask
        return self._masked_read("gather", *self._addresses(offsets), mask)

    def scatter(self, offsets: Var, value: Var, mask: Var | None = None) -> None:
        mask = literal(True, BOOL, offsets.lanes) if mask is None else mask
        self._masked_write("scatter", *self._addresses(offsets), to_storage(value, self.dtype), mask)

    def _addresses(self, offsets: Var) -> tuple[str, str]:
        return f"<{offsets.lanes} x ptr>", writer().pure(
            f"getelementptr {type_of(self._stored)}, {self}, {offsets}"
        )

    def _masked_name(self, kind: str, pointers: str, lanes: int) -> str:
        addresses = "p0" if pointers == "ptr" else f"v{lanes}p0"
        return f"llvm.masked.{kind}.{suffix_of(self._stored, lanes)}.{addresses}"

    def _masked_read(self, kind: str, pointers: str, address: str, mask: Var) -> Var:
        name, zeros = self._masked_name(kind, pointers, mask.lanes), literal(0, self._stored, mask.lanes)
        writer().declare(name, zeros.type, [pointers, mask.type, zeros.type])
        operands = f"{pointers} align {self.dtype.itemsize} {address}, {mask}, {zeros}"
        text = writer().get(f"call {zeros.type} @{name}({operands})")
        return from_storage(Var(text, self._stored, mask.lanes), self.dtype)

    def _masked_write(self, kind: str, pointers: str, address: str, stored: Var, mask: Var) -> None:
        name = self._masked_name(kind, pointers, mask.lanes)
        writer().declare(name, "void", [stored.type, pointers, mask.type])
        writer().do(f"call void @{name}({stored}, {pointers} align {self.dtype.itemsize} {address}, {mask})")

    def load_pointer(self, like: Any = BYTE) -> Pointer:
        """The address that is stored here."""
        return Pointer(writer().get(f"load ptr, {self}, align 8"), np.dtype(like))

    def prefetch(self, level: Literal[1, 2] = 1) -> None:
        """Ask for this line in the first or the second cache. Any address will do."""
        writer().declare("llvm.prefetch.p0", "void", ["ptr", "i32", "i32", "i32"])
        writer().do(f"call void @llvm.prefetch.p0({self}, i32 0, i32 {4 - level}, i32 1)")

    @property
    def address(self) -> Var:
        return Var(writer().pure(f"ptrtoint {self} to i64"), INT64)

    @staticmethod
    def at(address: Var | int, like: Any = BYTE) -> Pointer:
        return Pointer(writer().pure(f"inttoptr {literal(address)} to ptr"), np.dtype(like))

    def load_atomically(self) -> Var:
        return Var(writer().get(f"load atomic {type_of(self.dtype)}, {self} {self._ordering}"), self.dtype)

    def store_atomically(self, value: Number) -> None:
        writer().do(f"store atomic {literal(value, self.dtype)}, {self} {self._ordering}")

    def add_atomically(self, value: Number) -> Var:
        """Add, and give the old value."""
        text = writer().get(f"atomicrmw add {self}, {literal(value, self.dtype)} {self._ordering}")
        return Var(text, self.dtype)

    def combine_atomically(self, operation: str, value: Var) -> None:
        """One of LLVM's `atomicrmw` operations, in no order with accesses to other places."""
        writer().get(f"atomicrmw {operation} {self}, {value} monotonic, align {self.dtype.itemsize}")

    def swap_if(self, expected: Number, new: Number) -> Var:
        """Atomically store `new` if `expected` is there, and say whether it was."""
        old, replacement = alike(literal(expected, self.dtype), new)
        pair = writer().get(f"cmpxchg {self}, {old}, {replacement} seq_cst {self._ordering}")
        return Var(writer().get(f"extractvalue {{{old.type}, i1}} {pair}, 1"), BOOL)

    @property
    def _ordering(self) -> str:
        return f"seq_cst, align {self.dtype.itemsize}"


def from_storage(stored: Var, dtype: DType) -> Var:
    """The value that the bits of a `dtype` in memory stand for."""
    if dtype == BFLOAT16:
        return (stored.to(np.uint32) << 16).bits(FLOAT32)
    return stored.to(widened(dtype))


def to_storage(value: Var, dtype: DType) -> Var:
    assert value.dtype == widened(dtype), f"{value} is stored as {dtype}"
    if dtype == BFLOAT16:
        bits = value.bits(np.uint32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return select(value.is_nan(), 0x7FC0, nearest_even).to(np.uint16)
    return value.to(FLOAT16 if dtype == FLOAT16 else _IN_MEMORY.get(dtype, dtype))


def local_array(like: Any, count: int) -> Pointer:
    """Uninitialised elements on the stack, aligned for any vector."""
    dtype = np.dtype(like)
    return Pointer(writer().allocate(f"[{count * dtype.itemsize} x i8]", 64), dtype)


def call(function: str | Pointer, *arguments: Number | Pointer, returns: Any = None, lanes: int = 1) -> Any:
    """Call a function by its name or its address. It returns nothing, a dtype, or a `PointerTo` one."""
    operands = [str(item if isinstance(item, Pointer) else literal(item)) for item in arguments]
    pointer = isinstance(returns, PointerTo)
    result = "void" if returns is None else "ptr" if pointer else type_of(np.dtype(returns), lanes)
    if isinstance(function, str):
        types = ["ptr" if isinstance(item, Pointer) else literal(item).type for item in arguments]
        writer().declare(function, result, types)
    callee = f"@{function}" if isinstance(function, str) else function.text
    instruction = f"call {result} {callee}({', '.join(operands)})"
    if returns is None:
        return writer().do(instruction)
    text = writer().get(instruction)
    return Pointer(text, returns.dtype) if pointer else Var(text, np.dtype(returns), lanes)
