"""Elementwise values that share a loop, and loops that transpose by squares."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from argand import program as p
from tests.cpu.programs import kinds_of_kernel, native, open_size
from tests.support import assert_close


def normal(count, *shape, dtype=np.float32):
    return list(np.random.default_rng(0).standard_normal((count, *shape)).astype(dtype))


def test_a_chain_of_complex_products_is_one_loop():
    def fourth_power(real, imag):
        for _ in range(2):
            real, imag = real * real - imag * imag, real * imag * 2
        return [real, imag]

    executable, parts = native(fourth_power, [(5, 37)] * 2), normal(2, 5, 37)
    assert kinds_of_kernel(executable) == ["loops"]
    assert_close(executable.run(parts), fourth_power(*parts))


def test_a_product_keeps_its_epilogue():
    (weights,), (x,) = normal(1, 32, 32), normal(1, 20, 32)

    def function(x):
        y = x @ p.constant(weights) + x
        return [y, x * 3]

    executable = native(function, [x.shape])
    assert sorted(kinds_of_kernel(executable)) == ["contraction", "loops"]
    assert_close(executable.run([x]), [x @ weights + x, x * 3])


@pytest.mark.parametrize("isa", ["avx512", "avx2", "sse4"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8])
def test_transposing_by_squares(dtype, isa):
    def function(x, y):
        return [p.transpose(x * x, [0, 2, 1]) + y]

    rows, columns = open_size("rows", 50), open_size("columns", 50)
    for planned, sizes in [((37, 20), [(37, 20)]), ((rows, columns), [(1, 1), (3, 40), (32, 16), (33, 7)])]:
        executable = native(function, [(2, *planned), (2, *planned[::-1])], dtype, isa)
        assert kinds_of_kernel(executable) == ["transpose"]
        for size in sizes:
            x = np.random.default_rng(0).integers(-9, 9, (2, *size)).astype(dtype)
            y = np.ascontiguousarray(x.mT[::-1])
            np.testing.assert_array_equal(executable.run([x, y])[0], (x * x).mT + y)


def _parts(z):
    return z.real, z.imag


PRIMITIVES = SimpleNamespace(
    tanh=p.tanh,
    turned=lambda x: p.transpose(x, [1, 0]),
    total=lambda x, axis: p.reduce("add", x, axis, keepdims=True),
    join=p.concatenate,
    stack=p.stack,
    fft=p.fft,
)
NUMPY = SimpleNamespace(
    tanh=np.tanh,
    turned=np.transpose,
    total=lambda x, axis: x.sum(axis, keepdims=True),
    join=np.concatenate,
    stack=np.stack,
    fft=lambda real, imag, axis: _parts(np.fft.fft(real + 1j * imag, axis=axis)),
)
SIDE = 32
STEPS = [
    *[lambda m, a, b, c, d: [a * c - b * d, a * d + b * c]] * 3,
    lambda m, a, b, c, d: [m.tanh(a + b), m.tanh(a - b)],
    lambda m, a, b, c, d: [m.turned(a), m.turned(b)],
    lambda m, a, b, c, d: [a[::-1] + c, b],
    lambda m, a, b, c, d: [a - m.total(a * b, 1) / SIDE, b * m.tanh(m.total(a, 0))],
    lambda m, a, b, c, d: [m.tanh(a @ c / SIDE + b), a * b],
    lambda m, a, b, c, d: [m.join([x[:, SIDE // 2 :], x[:, : SIDE // 2]], 1) for x in (a, b)],
    lambda m, a, b, c, d: [m.join([(a * b)[:5], (a + b)[5:]], 0), c],
    lambda m, a, b, c, d: [x / 6 for x in m.fft(a, b, 0)],
    lambda m, a, b, c, d: [x / 6 for x in m.fft(a, b, 1)],
]


def random_program(seed, language, real, imag):
    chance, pairs = random.Random(seed), [(real, imag)]
    for _ in range(7):
        pairs.append(chance.choice(STEPS)(language, *chance.choice(pairs[-2:]), *chance.choice(pairs)))
    return [language.stack(pairs[-1], -1), *chance.sample([part for pair in pairs for part in pair], 2)]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 60))]
)
def test_random_programs_of_complex_values(seed):
    parts = [part / 2 for part in normal(2, SIDE, SIDE)]
    executable = native(lambda *z: random_program(seed, PRIMITIVES, *z), [(SIDE, SIDE)] * 2)
    assert_close(executable.run(parts), random_program(seed, NUMPY, *parts), 1e-4)


@pytest.mark.parametrize("isa", ["avx512", "sse4"])
@pytest.mark.parametrize(("rows", "columns"), [(3, 3), (6, 8), (5, 2)])
def test_small_deep_products_are_sums_that_share_their_reads(rows, columns, isa):
    depth = open_size("depth", 100)
    shapes = [(7, rows, depth), (7, columns, depth)]
    executable = native(lambda a, b: [p.tanh(a @ p.transpose(b, [0, 2, 1]) / 20)], shapes, isa=isa)
    assert isa == "sse4" or kinds_of_kernel(executable) == ["reduction"]
    for count in (1, 16, 101):
        a, b = normal(1, 7, rows, count)[0], normal(1, 7, columns, count)[0]
        assert_close(executable.run([a, b]), [np.tanh(a @ b.mT / 20)])
