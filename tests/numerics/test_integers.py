"""Integers wrap alike in every plan, also where planning holds them as sizes or positions."""

import numpy as np
import onnx
import pytest

from tests.numerics.support import every_way, session_of

BIG = np.int64(6364136223846793005)
CONSTANTS = {"big": BIG, "medium": 2**50, "mod": 1000, "zero": 0, "one": 1, "k32": np.int32(40_000_000)}
LENGTHS = [2, 3, 4, 20, 60, 9000, 1, 0, 100_000, 5]

# Nodes that follow `n = Size (x)` and `i = Range (zero, n, one)`, and the same in NumPy.
CASES = {
    "hash of a size": ("a = Mul (n, big)  y = Mod (a, mod)", lambda n, i: n * BIG % 1000),
    "at large sizes": ("a = Mul (n, medium)  y = Mod (a, mod)", lambda n, i: n * 2**50 % 1000),
    "a power": ("a = Mul (n, n)  b = Mul (a, a)  y = Div (b, n)", lambda n, i: np.trunc(n**4 / n)),
    "its sign": ("a = Mul (n, medium)  y = Less (a, zero)", lambda n, i: n * 2**50 < 0),
    "int32": (
        "m = Cast <to = 6> (n)  a = Mul (m, k32)  y = Cast <to = 7> (a)",
        lambda n, i: n.astype(np.int32) * np.int32(40_000_000),
    ),
    "a narrowing cast": (
        "a = Mul (n, medium)  b = Add (a, n)  c = Cast <to = 6> (b)  y = Cast <to = 7> (c)",
        lambda n, i: n,
    ),
    "hash of positions": ("a = Mul (i, big)  y = Mod (a, mod)", lambda n, i: i * BIG % 1000),
    "late positions": ("a = Mul (i, medium)  y = Max (a, zero)", lambda n, i: np.maximum(i * 2**50, 0)),
}


@every_way
@pytest.mark.parametrize("name", CASES)
def test_wrapping(name, way):
    nodes, formula = CASES[name]
    text = f"g (float[N] x) => (y) {{ n = Size (x)  i = Range (zero, n, one)  {nodes} }}"
    session = session_of(text, way, **CONSTANTS)
    for n in filter(lambda n: n or "Div" not in nodes, LENGTHS):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(
                session(np.zeros(n, np.float32)), formula(np.int64(n), np.arange(n))
            )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int32, np.uint64, np.int64])
def test_a_cast_gives_the_same_at_any_length(dtype):
    """Even out of range, where ONNX allows any value."""
    x = np.float32([1.5, 100, -1.5, 300, 3e9, -3e9, 1e19, 1e30, np.nan, -np.inf])
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    session = session_of(f"g (float[n] x) => (y) {{ y = Cast <to = {to}> (x) }}")
    alone = np.concatenate([session(each[None]) for each in x])
    fits = (x >= np.iinfo(dtype).min) & (x < np.iinfo(dtype).max)
    np.testing.assert_array_equal(alone[fits], x[fits].astype(dtype))
    for copies in (4, 5, 7):
        np.testing.assert_array_equal(session(np.tile(x, copies)), np.tile(alone, copies))
