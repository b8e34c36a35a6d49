"""Our own loader links what LLVM's does."""

import ctypes
import math

import pytest

from argand.llvm import jit, loader

TEXT = """
@count = internal global i64 0
@start = global i64 40
@table = internal constant [2 x ptr] [ptr @cos, ptr @given]
declare double @cos(double)
declare double @sin(double)
declare double @given(double)

define double @argand_mixed(double %x, i64 %which) {
    %place = getelementptr [2 x ptr], ptr @table, i64 0, i64 %which
    %function = load ptr, ptr %place
    %a = call double %function(double %x)
    %b = call double @sin(double %a)
    %c = fadd double %b, 0.25
    ret double %c
}
define i64 @argand_next() {
    %old = atomicrmw add ptr @count, i64 1 seq_cst
    %start = load i64, ptr @start
    %sum = add i64 %old, %start
    ret i64 %sum
}
define ptr @argand_sine() { ret ptr @sin }
"""
UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)


@pytest.mark.parametrize("load", [loader.load, jit.load])
def test_calls_constants_tables_and_variables(load):
    doubled = UNARY(lambda x: 2 * x)
    library = load(jit.compile_object(TEXT), {"given": ctypes.cast(doubled, ctypes.c_void_p).value})
    mixed = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int64)(
        library.address("argand_mixed")
    )
    assert [mixed(0.5, 0), mixed(0.5, 1)] == [math.sin(math.cos(0.5)) + 0.25, math.sin(1) + 0.25]
    following = ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("argand_next"))
    assert [following(), following()] == [40, 41]
    assert UNARY(ctypes.CFUNCTYPE(ctypes.c_void_p)(library.address("argand_sine"))())(1) == math.sin(1)


def test_a_missing_function_is_named():
    with pytest.raises((AttributeError, RuntimeError), match="given"):
        loader.load(jit.compile_object(TEXT)).address("argand_mixed")
