"""The generated FFT, against NumPy's in float64."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand import program as p
from argand.engine import CpuBackend
from argand.program.builder import Trace, building, prune
from argand.program.graph import Value
from argand.types.dims import Symbol

KINDS = ("forward", "inverse", "real", "hermitian")
ISAS = ("avx512", "avx2", "sse4", "neon")
TOLERANCES = {np.float32: 3e-6, np.float64: 1e-14}
ALONE, ABREAST = 1, 35


def native(function, shapes, dtype=np.float32, isa=None, threads=1):
    """`function` of values with these shapes, compiled. A size that is a symbol is left open."""
    with building(Trace()) as program:
        program.inputs = tuple(Value(np.dtype(dtype), shape) for shape in shapes)
        program.outputs = tuple(function(*program.inputs))
    executable = CpuBackend(threads, isa).compile(prune(program))
    return lambda *arrays: executable.run(arrays)


def open_size(name, hint):
    return Symbol(name, hint, 1).dim


def in_primitives(kind, axis, real, imag):
    length = real.shape[axis]
    if kind == "real":
        return p.rfft(real, axis)
    if kind == "hermitian":
        return [p.irfft(*(p.narrow(part, axis, 0, length // 2 + 1) for part in (real, imag)), axis, length)]
    return p.fft(real, imag, axis, inverse=kind == "inverse")


def in_numpy(kind, axis, real, imag):
    z = real.astype(np.float64) + 1j * imag
    return {
        "forward": lambda: np.fft.fft(z, axis=axis),
        "inverse": lambda: np.fft.ifft(z, axis=axis, norm="forward"),
        "real": lambda: np.fft.rfft(z.real, axis=axis),
        "hermitian": lambda: np.fft.irfft(z, z.shape[axis], axis, norm="forward"),
    }[kind]()


@functools.cache
def all_kinds(shape, axis, dtype=np.float32, isa=None, threads=1):
    def function(real, imag):
        return [part for kind in KINDS for part in in_primitives(kind, axis, real, imag)]

    return native(function, [shape] * 2, dtype, isa, threads)


def check(run, shape, axis, dtype=np.float32):
    parts = np.random.default_rng(shape[axis]).standard_normal((2, *shape), dtype)
    outputs = iter(run(*parts))
    for kind in KINDS:
        expected = in_numpy(kind, axis, *parts)
        real, imag = next(outputs), 0 if kind == "hermitian" else next(outputs)
        assert real.shape == expected.shape
        assert np.abs(real + 1j * imag - expected).max() <= TOLERANCES[dtype] * np.abs(expected).max(), (
            kind,
            shape,
        )
        if kind == "real":
            ends = imag.take([0] if shape[axis] % 2 else [0, -1], axis)
            assert not ends.any() and not np.signbit(ends).any(), shape


@pytest.mark.parametrize("batch", [ALONE, ABREAST])
def test_one_kernel_serves_every_length(batch):
    run = all_kinds((batch, open_size("n", 300)), 1)
    for length in [*range(1, 513), 1000, 4096, 10_007]:
        check(run, (batch, length), 1)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1),
        (3, 2),
        (1, 7),
        (20, 6),
        (35, 19),
        (35, 58),
        (33, 400),
        (1, 48),
        (2, 1000),
        (3, 4096),
        (1, 10_007),
    ],
)
def test_fixed_lengths(shape):
    check(all_kinds(shape, 1), shape, 1)


@pytest.mark.slow
@pytest.mark.parametrize("length", [1 << 20, open_size("n", 1 << 20)], ids=str)
def test_a_million_points(length):
    check(all_kinds((1, length), 1), (1, 1 << 20), 1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((30, 37), 0), ((2, 15, 5, 3), 1), ((2, 3, 512, 2), 2), ((64,), 0)]
)
def test_any_axis(shape, axis):
    check(all_kinds(shape, axis), shape, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_open_batches(axis):
    run = all_kinds((open_size("rows", 40), open_size("columns", 40)), axis)
    for shape in [(1, 1), (1, 20), (5, 31), (16, 32), (17, 45), (70, 33)]:
        check(run, shape, axis)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("batch", [ALONE, ABREAST])
def test_every_vector_width(batch, isa, dtype):
    run = all_kinds((batch, open_size("n", 300)), 1, dtype, isa)
    for length in [*range(1, 70), 96, 127, 128, 210, 512, 1009, 2048]:
        check(run, (batch, length), 1, dtype)
    for length in (74, 352):
        check(all_kinds((batch, length), 1, dtype, isa), (batch, length), 1, dtype)


@pytest.mark.parametrize("shape", [(200, 120), (9, 8192)])
def test_threads(shape):
    check(all_kinds(shape, 1, threads=3), shape, 1)


@functools.cache
def round_trips():
    def function(real, imag):
        return *p.fft(*p.fft(real, imag, 1), 1, inverse=True), p.irfft(*p.rfft(real, 1), 1, real.shape[1])

    return native(function, [(open_size("batch", 32), open_size("n", 100))] * 2)


@settings(max_examples=60)
@given(st.integers(1, 40), st.integers(1, 3000), st.integers(-20, 20))
def test_round_trips(batch, length, exponent):
    real, imag = (
        np.random.default_rng(length).standard_normal((2, batch, length), np.float32) * 10.0**exponent
    )
    for actual, expected in zip(round_trips()(real, imag), (real, imag, real)):
        largest = max(np.abs(real).max(), np.abs(imag).max())
        np.testing.assert_allclose(actual / length, expected, rtol=0, atol=3e-6 * largest)


def test_a_transform_is_untouched_by_its_neighbours():
    real, imag = np.random.default_rng(0).standard_normal((2, 33, 400), np.float32)
    clean = all_kinds((33, 400), 1)(real, imag)
    real[4], real[5] = np.nan, 1e30
    for actual, expected in zip(all_kinds((33, 400), 1)(real, imag), clean):
        np.testing.assert_array_equal(np.delete(actual, [4, 5], 0), np.delete(expected, [4, 5], 0))
