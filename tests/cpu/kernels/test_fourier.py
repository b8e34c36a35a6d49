"""The generated FFT, against NumPy's in float64."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand import program as p
from argand.program.steering import Steering
from tests.cpu.programs import kinds_of_kernel, native, open_size
from tests.support import assert_close

KINDS = ("forward", "inverse", "real", "hermitian")
WIDTHS = [("avx512", np.float64), ("avx2", np.float32), ("sse4", np.float32), ("neon", np.float64)]
TOLERANCES = {np.float32: 3e-6, np.float64: 1e-14}
ALONE, ABREAST = 1, 35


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


def check(executable, shape, axis, dtype=np.float32):
    parts = np.random.default_rng(shape[axis]).standard_normal((2, *shape), dtype)
    outputs = iter(executable.run(parts))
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
    executable = all_kinds((batch, open_size("n", 300)), 1)
    for length in [*range(1, 513), 1000, 4096, 10_007]:
        check(executable, (batch, length), 1)


SHORT = [(1, 1), (3, 2), (1, 7), (21, 3), (20, 6), (35, 19), (35, 58), (1, 48)]


@pytest.mark.parametrize("shape", [*SHORT, (33, 400), (2, 1000), (3, 4096), (1, 10_007)], ids=str)
def test_fixed_lengths(shape):
    check(all_kinds(shape, 1), shape, 1)


@pytest.mark.slow
@pytest.mark.parametrize("length", [1 << 20, 140_001])
def test_a_long_transform_is_shared_among_threads(length):
    check(all_kinds((1, length), 1, threads=3), (1, length), 1)


@pytest.mark.slow
def test_a_plan_for_long_transforms_serves_short_ones():
    executable = all_kinds((1, open_size("n", 1 << 20)), 1, threads=3)
    for length in (1, 2, 15, 16, 32, 64, 100, 256, 20_000, 65_537, 1 << 20):
        check(executable, (1, length), 1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((30, 37), 0), ((2, 15, 5, 3), 1), ((2, 3, 512, 2), 2), ((64,), 0), ((16384, 5), 0)]
)
def test_any_axis(shape, axis):
    check(all_kinds(shape, axis), shape, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_open_batches(axis):
    executable = all_kinds((open_size("rows", 40), open_size("columns", 40)), axis)
    for shape in [(1, 1), (1, 20), (5, 31), (16, 32), (17, 45), (70, 33)]:
        check(executable, shape, axis)


@pytest.mark.slow
@pytest.mark.parametrize(("isa", "dtype"), WIDTHS)
@pytest.mark.parametrize("batch", [ALONE, ABREAST])
def test_every_vector_width(batch, isa, dtype):
    executable = all_kinds((batch, open_size("n", 300)), 1, dtype, isa)
    for length in [*range(1, 70), 96, 127, 128, 210, 512, 1009, 2048]:
        check(executable, (batch, length), 1, dtype)
    check(all_kinds((batch, 232), 1, dtype, isa), (batch, 232), 1, dtype)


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
    for actual, expected in zip(round_trips().run([real, imag]), (real, imag, real)):
        largest = max(np.abs(real).max(), np.abs(imag).max())
        np.testing.assert_allclose(actual / length, expected, rtol=0, atol=3e-6 * largest)


def test_a_transform_is_untouched_by_its_neighbours():
    real, imag = np.random.default_rng(0).standard_normal((2, 33, 400), np.float32)
    clean = all_kinds((33, 400), 1).run([real, imag])
    real[4], real[5] = np.nan, 1e30
    for actual, expected in zip(all_kinds((33, 400), 1).run([real, imag]), clean):
        np.testing.assert_array_equal(np.delete(actual, [4, 5], 0), np.delete(expected, [4, 5], 0))


@pytest.mark.parametrize("batch", [ALONE, ABREAST])
@pytest.mark.parametrize(
    ("given", "length"), [(37, 64), (64, 256), (10, 45), (open_size("n", 99), 200)], ids=str
)
def test_zero_padding_is_not_stored(given, length, batch):
    def function(real, imag):
        real, imag = (p.pad(part, [(0, length - given)]) for part in (real, imag))
        return *p.rfft(real, 1), *p.fft(real, imag, 1), p.irfft(real, imag, 1, 2 * length - 1)

    executable = native(function, [(batch, given)] * 2)
    assert kinds_of_kernel(executable) == ["transform"] * 3
    for count in [given] if isinstance(given, int) else [1, 2, 99, 200, 231]:
        real, imag = np.random.default_rng(0).standard_normal((2, batch, count), np.float32)
        z = (real + 1j * imag)[:, :length]
        half, whole = np.fft.rfft(z.real, length), np.fft.fft(z, length)
        signal = np.fft.irfft(z, 2 * length - 1, norm="forward")
        expected = [half.real, half.imag, whole.real, whole.imag, signal]
        assert_close(np.hstack(executable.run([real, imag])), np.hstack(expected))


def test_frames_window_and_power_are_one_kernel():
    window = np.hanning(100).astype(np.float32)

    def function(signal):
        real, imag = p.rfft(p.windows(signal, [100], [30]) * p.constant(window), -1)
        return [p.transpose(real * real + imag * imag, [0, 2, 1])]

    executable = native(function, [(2, open_size("n", 2000))])
    assert kinds_of_kernel(executable) == ["transform"]
    for samples in (100, 555, 2000):
        signal = np.random.default_rng(0).standard_normal((2, samples), np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(signal, 100, 1)[:, ::30]
        assert_close(executable.run([signal]), [np.abs(np.fft.rfft(frames * window)).mT ** 2])


@pytest.mark.parametrize(("shape", "is_copied"), [((32, 64), False), ((32, 256), False), ((6, 10), True)])
def test_a_centred_transform(shape, is_copied):
    def shifted(x):
        for axis, size in enumerate(shape):
            x = p.concatenate([p.narrow(x, axis, start, size // 2) for start in (size // 2, 0)], axis)
        return x

    def function(real, imag):
        return [part * 2 for part in map(shifted, p.fft(*p.fft(shifted(real), shifted(imag), 1), 0))]

    executable = native(function, [shape] * 2, isa="avx512")
    assert (kinds_of_kernel(executable) != ["transform", "transform", "loops"]) == is_copied
    real, imag = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    expected = 2 * np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(real + 1j * imag)))
    assert_close(executable.run([real, imag]), [expected.real, expected.imag])


@pytest.mark.parametrize("planned", [(37, 50), (open_size("rows", 40), open_size("n", 50))], ids=str)
def test_operands_that_lie_different_ways(planned):
    executable = native(lambda x, y: p.rfft(x * p.tanh(p.transpose(y, [1, 0])), 1), [planned, planned[::-1]])
    for shape in [(37, 50), (3, 9), (16, 32)][: 1 if isinstance(planned[0], int) else None]:
        x, y = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
        expected = np.fft.rfft(x * np.tanh(y))
        assert_close(executable.run([x, np.ascontiguousarray(y.T)]), [expected.real, expected.imag])


def test_a_fixed_length_too_long_for_constant_tables():
    with Steering({"fft_tables": False}):
        executable = all_kinds((2, 58), 1)
    assert "tabulation" in kinds_of_kernel(executable)
    check(executable, (2, 58), 1)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("rows", [ALONE, open_size("rows", 32)], ids=str)
def test_no_memory_is_touched_outside_the_buffers(rows, side, monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", side)
    executable = all_kinds.__wrapped__((rows, open_size("n", 100)), 1)
    for count, length in [(1, 1), (3, 2), (17, 15), (16, 32), (5, 33), (33, 202), (2, 256)]:
        check(executable, (count if rows is not ALONE else 1, length), 1)


@pytest.mark.parametrize(("isa", "directly"), [("avx512", True), ("avx2", True), ("avx512", False)])
@pytest.mark.parametrize(("shape", "axis"), [((3, 64), 1), ((2, 400), 1), ((2, 1024), 1), ((96, 19), 0)])
def test_the_outer_steps_may_do_the_loads_and_stores(shape, axis, isa, directly):
    with Steering({"fft_direct_read": directly, "fft_direct_write": directly}) as seen:
        executable = all_kinds.__wrapped__(shape, axis, isa=isa)
    assert any(each.name.startswith("fft_direct") for each in seen.decisions)
    check(executable, shape, axis)
