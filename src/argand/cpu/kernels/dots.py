"""The step of a product: in each lane, a multiply-add of one number or several narrow ones."""

from __future__ import annotations

from argand.llvm.language import Var, call, fma, literal
from argand.program.target import Target
from argand.types import dtypes
from argand.types.dtypes import FLOAT32, INT32

_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_BYTE_PAIRS = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}


def multiply_add(target: Target, group: int, left: Var, right: Var, total: Var) -> Var:
    """Each lane of `left` and `right` holds `group` numbers. Bytes are the target's `left_byte`, and int8."""
    lanes = total.lanes
    if group == 1:
        return fma(left, right, total)
    if total.dtype == FLOAT32:
        name, halves = f"llvm.x86.avx512bf16.dpbf16ps.{32 * lanes}", dtypes.BFLOAT16
        return call(name, total, left.bits(halves), right.bits(halves), returns=FLOAT32, lanes=lanes)
    if group == 2:
        name = "llvm.wasm.dot" if target.has("simd128") else f"llvm.x86.{_PAIRS[lanes]}"
        return total + call(name, left.bits("i2"), right.bits("i2"), returns=INT32, lanes=lanes)
    left, right = left.bits(target.left_byte), right.bits("i1")
    if target.narrowest_product > 1:
        # This saturates at 16 bits, which planning has shown that no pair reaches.
        pairs = call(f"llvm.x86.{_BYTE_PAIRS[lanes]}", left, right, returns="i2", lanes=2 * lanes)
        return multiply_add(target, 2, pairs, literal(1, "i2", pairs.lanes), total)
    on_arm = f"llvm.aarch64.neon.sdot.v{lanes}i32.v{4 * lanes}i8"
    name = on_arm if target.has("dotprod") else f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
    return call(name, total, left, right, returns=INT32, lanes=lanes)
