"""Each primitive on the device against NumPy, in every dtype and on the values where libraries differ."""

import itertools

import numpy as np
import pytest

from argand import program as p
from argand.gpu import TorchBackend
from argand.program import elementwise
from argand.program.backend import Fault
from argand.types import dtypes
from tests.gpu.support import DEVICE, program_of
from tests.support import assert_close

NATIVE = sorted(dtypes.NATIVE, key=str)
INTEGERS = list(filter(dtypes.is_integer, NATIVE))
NUMBERS = [dtype for dtype in NATIVE if dtype != dtypes.BOOL]
UNARY = {"negative", "absolute", "invert"} | (
    elementwise.FLOAT_FUNCTIONS - {"power", "arctan2", "copysign", "hypot"}
)
COMBINERS = {name: getattr(np, name) for name in ("add", "multiply", "minimum", "maximum")}
RTOL = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of NaN and overflow.


@pytest.fixture(params=["torch", pytest.param("generated", marks=pytest.mark.slow)])
def on_device(request):
    def run(function, *arrays):
        def listed(*values):
            results.append(function(*values))
            return results[0] if isinstance(results[0], tuple) else results

        results, backend = [], TorchBackend(DEVICE, generated=request.param == "generated")
        outputs = [y.to_host() for y in backend.compile(program_of(listed, arrays)).run(arrays)]
        return outputs if isinstance(results[0], tuple) else outputs[0]

    return run


def edges(dtype):
    if dtype == dtypes.BOOL:
        return np.array([False, True])
    if dtypes.is_float(dtype):
        return np.array([0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 7, np.inf, -np.inf, np.nan, -np.nan]).astype(
            dtype
        )
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    numbers = [0, 1, 2, 7, bits - 1, bits, high // 2, high // 2 + 1, high - 1, high]
    return np.array(numbers + [-1, -7, low + 1, low] * (low < 0), dtype)


def shuffled(dtype, *shape):
    return np.random.default_rng(0).choice(edges(dtype), shape)


def assert_same(actual, expected, signs=False, what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not dtypes.is_float(expected.dtype):
        np.testing.assert_array_equal(actual, expected, what)
        return
    rtol, actual, expected = RTOL[expected.dtype.name], actual.astype(float), expected.astype(float)
    np.testing.assert_allclose(actual, expected, rtol, err_msg=what)
    if signs:
        np.testing.assert_array_equal(
            np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]), what
        )


def functions_of(dtype):
    common = elementwise.COMPARISONS | {"minimum", "maximum"}
    if dtypes.is_float(dtype):
        return common | elementwise.NUMBER_FUNCTIONS | elementwise.FLOAT_FUNCTIONS
    numeric = elementwise.NUMBER_FUNCTIONS | elementwise.INTEGER_FUNCTIONS if dtype != dtypes.BOOL else set()
    return common | elementwise.BIT_FUNCTIONS | numeric


@pytest.mark.parametrize("dtype", NATIVE, ids=str)
def test_maps(dtype, on_device):
    def operands(name, x, divisors):
        divides_integers = dtypes.is_integer(dtype) and name in ("divide", "floor_divide", "mod", "fmod")
        return [x] if name in UNARY else [x[:, None], divisors if divides_integers else x]

    x, names = edges(dtype), sorted(functions_of(dtype))
    results = on_device(
        lambda *xs: tuple(p.apply(name, *operands(name, *xs)) for name in names), x, x[x != 0]
    )
    for name, actual in zip(names, results):
        wide = x.astype(dtypes.widened(dtype))
        expected = elementwise.numpy_function(name)(*operands(name, wide, wide[x != 0]))
        expected = expected if name in elementwise.COMPARISONS else expected.astype(dtype)
        assert_same(actual, expected, signs=name not in ("minimum", "maximum"), what=name)


@pytest.mark.parametrize("source", NATIVE, ids=str)
def test_casts(source, on_device):
    def safe(target):
        if dtypes.is_float(source) and dtypes.is_integer(target):
            return np.array([0, 0.9, 2.5, 127, 0.75 * min(np.iinfo(target).max, 60_000)]).astype(source)
        return edges(source)

    results = on_device(lambda *xs: tuple(map(p.cast, xs, NATIVE)), *map(safe, NATIVE))
    for actual, target in zip(results, NATIVE):
        assert_same(actual, safe(target).astype(target))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("name", ["divide", "floor_divide", "mod", "fmod"])
def test_dividing_an_integer_by_zero_is_a_fault(name, dtype, on_device):
    with pytest.raises(Fault):
        on_device(lambda x, y: p.apply(name, x, y), np.ones(2, dtype), np.arange(2, dtype=dtype))


def combinations():
    pairs = itertools.product(NATIVE, COMBINERS)
    return [(dtype, name) for dtype, name in pairs if dtype != dtypes.BOOL or name in ("minimum", "maximum")]


@pytest.mark.parametrize(("dtype", "name"), combinations(), ids=str)
def test_reduce_scan_and_scatter(dtype, name, on_device):
    x, wide, combine = shuffled(dtype, 2, 9, 2), dtypes.widened(dtype), COMBINERS[name]
    reduced, scanned = on_device(lambda x: (p.reduce(name, x, (0, 2)), p.scan(name, x, 1)), x)
    assert_same(reduced, combine.reduce(x.astype(wide), (0, 2), wide).astype(dtype))
    assert_same(scanned, combine.accumulate(x.astype(wide), 1, wide).astype(dtype))

    target, updates, index = x.ravel()[:4], x.ravel()[4:10], np.array([0, -1, 3, 1, 0, 0])
    expected = target.astype(wide)
    combine.at(expected, index, updates.astype(wide))
    actual = on_device(lambda x, i, u: p.scatter(x, [i], u, name), target, index, updates)
    assert_same(actual, expected.astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "identities"),
    [(np.float32, [0, 1, np.inf, -np.inf]), (np.int8, [0, 1, 127, -128]), (np.uint32, [0, 1, 2**32 - 1, 0])],
)
def test_reducing_nothing_gives_the_identity(dtype, identities, on_device):
    actual = on_device(lambda x: tuple(p.reduce(name, x, 1) for name in COMBINERS), np.empty((1, 0), dtype))
    assert [y.item() for y in actual] == identities


@pytest.mark.parametrize("dtype", NATIVE, ids=str)
def test_positions_of_extremes_and_of_the_sorted(dtype, on_device):
    x = shuffled(dtype, 40, 6)
    keys = x.astype(dtypes.widened(dtype))
    lowest, highest, rising, falling = on_device(
        lambda x: (
            *(p.argreduce(name, x, 1) for name in ("minimum", "maximum")),
            p.argsort(x, 0),
            p.argsort(x, 0, descending=True, count=30),
        ),
        x,
    )
    assert_same(lowest, keys.argmin(1))
    assert_same(highest, keys.argmax(1))
    assert_same(rising, keys.argsort(0, stable=True))
    assert_same(falling, (39 - keys[::-1].argsort(0, stable=True))[::-1][:30])


MOVES = {
    "reversed": lambda xp, x: x[::-1, 1:, ::-2],
    "empty": lambda xp, x: x[:, 3:1],
    "joined": lambda xp, x: xp.concatenate([x[:, ::-1], x[:, :1]], 1),
    "neighbours": lambda xp, x: xp.stack([x[..., 1], x[..., 2]], -1),
    "swapped neighbours": lambda xp, x: xp.stack([x[..., 2], x[..., 1]], -1),
    "padded": lambda xp, x: xp.pad(x, [(0, 0), (1, 2), (2, 0)]),
    "repeated": lambda xp, x: xp.reshape(xp.broadcast_to(x[:, :1], (3, 2, 5)), (6, 5)),
    "turned": lambda xp, x: xp.reshape(xp.transpose(x, (2, 0, 1)), (-1,)),
}


@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize("dtype", ["float32", "uint64", "bool", "bfloat16"])
def test_movement_of_arrays_in_any_layout(name, dtype, on_device):
    whole = shuffled(np.dtype(dtype), 3, 4, 10)
    whole.setflags(write=False)
    for x in whole[..., :5], whole[::-1, :, ::2], np.broadcast_to(whole[:1, :, 5:], (3, 4, 5)):
        actual = on_device(lambda x: MOVES[name](p, x), x)
        assert_same(actual, MOVES[name](np, x))
        assert actual.flags.c_contiguous and actual.flags.writeable and not np.shares_memory(actual, whole)


def test_gathers_that_mix_positions_and_indices(on_device):
    x, i = np.arange(60).reshape(3, 4, 5), np.array([[2, -1, 0], [-3, 1, 1]])
    rows, columns = np.arange(2)[:, None], np.arange(3)

    def gathers(x, i):
        rows, columns = (p.positions(i.shape, axis) for axis in (0, 1))
        return tuple(
            p.gather(x, each) for each in ([i, rows, columns], [columns, i, i], [columns, columns, rows])
        )

    assert_close(on_device(gathers, x, i), [x[i, rows, columns], x[columns, i, i], x[columns, columns, rows]])


def test_the_last_write_to_a_place_wins(on_device):
    index = np.random.default_rng(0).integers(-7, 7, 50_000)
    expected = np.full(9, -1)
    expected[index] = updates = np.arange(index.size)
    assert_same(on_device(lambda x, i, u: p.scatter(x, [i], u), np.full(9, -1), index, updates), expected)


@pytest.mark.parametrize("bad", [3, -4, 2**40, -(2**63), 2**63 - 1])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: p.take(x, i, 0),
        lambda x, i: p.scatter(x, [i], x[:2]),
        lambda x, i: p.scatter(x, [i], x[:2], "add"),
        lambda x, i: p.arange(p.sizes(p.take(p.cast(x, np.int64), i, 0))[0]),
    ],
    ids=["gather", "scatter", "scatter-add", "before a size is read"],
)
def test_an_index_out_of_range_is_a_fault_that_never_reaches_a_kernel(function, bad, on_device):
    with pytest.raises(Fault):
        on_device(function, np.ones(3, np.float32), np.array([0, bad]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: p.gather(x, [p.arange(4)]),
        lambda x: p.gather(x, [p.constant([0, 3, 1])]),
        lambda x: p.gather(x[:2], [p.argsort(x, 0)]),
        lambda x: p.gather(x[:0], [p.cast(x, np.int64)]),
    ],
    ids=["positions", "constant", "sorted", "nothing to take"],
)
def test_an_index_with_known_bounds_is_still_held_to_its_axis(function, on_device):
    with pytest.raises(Fault):
        on_device(function, np.zeros(3, np.float32))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_products_are_exact_and_wrap(dtype, on_device):
    a, b = shuffled(dtype, 2, 3, 50), shuffled(dtype, 50, 4)
    assert_same(on_device(p.matmul, a, b), a @ b)
    actual = on_device(lambda x, w: p.conv(x, w, [1], [1], [(0, 0)]), a, a[:, :, :48])
    windows = np.lib.stride_tricks.sliding_window_view(a, 48, -1)
    assert_same(actual, np.einsum("bcpt,fct->bfp", windows, a[:, :, :48]))


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_convolutions_of_any_rank_with_uneven_and_negative_padding(rank, on_device):
    random = np.random.default_rng(rank)
    x, w = random.normal(size=(2, 4, *[5] * rank)), random.normal(size=(6, 2, *[2] * rank))
    strides, dilations = [2, 1, 1, 2, 1][:rank], [2, 1, 2, 1, 1][:rank]
    pads = [(1, 2), (-1, 1), (0, 0), (1, 1), (0, -2)][:rank]
    padded = np.pad(x, [(0, 0), (0, 0), *((max(a, 0), max(b, 0)) for a, b in pads)])
    padded = padded[(..., *(slice(max(-a, 0), min(b, 0) or None) for a, b in pads))]
    windows = np.lib.stride_tricks.sliding_window_view(padded, [d + 1 for d in dilations], range(2, 2 + rank))
    windows = windows[(..., *(slice(None, None, step) for step in strides + dilations))]
    taps = range(2 + rank, 2 + 2 * rank)
    groups = [
        np.tensordot(windows[:, 2 * g : 2 * g + 2], w[3 * g : 3 * g + 3], ([1, *taps], range(1, 2 + rank)))
        for g in range(2)
    ]
    expected = np.moveaxis(np.concatenate(groups, -1), -1, 1)
    assert_close(on_device(lambda x, w: p.conv(x, w, strides, dilations, pads, 2), x, w), expected, 1e-12)


@pytest.mark.parametrize("length", [1, 2, 7, 12])
@pytest.mark.parametrize("batch", [0, 3])
def test_fourier_transforms(length, batch, on_device):
    real, imag = np.random.default_rng(0).normal(size=(2, length, batch))
    z, bins = real + 1j * imag, length // 2 + 1

    def transforms(real, imag):
        there_and_back = p.fft(*p.fft(real, imag, 0), 0, inverse=True)
        return (
            *p.fft(real, imag, 0),
            *there_and_back,
            *p.rfft(real, 0),
            p.irfft(real[:bins], imag[:bins], 0, length),
        )

    spectra = np.fft.fft(z, axis=0), z * length, np.fft.rfft(real, axis=0)
    expected = [part for each in spectra for part in (each.real, each.imag)]
    assert_close(
        on_device(transforms, real, imag), [*expected, np.fft.irfft(z[:bins], length, 0) * length], 1e-12
    )


def test_each_random_draw_is_new(on_device):
    first, second = on_device(lambda: (p.uniform([1000]), p.uniform([1000])))
    assert 0 <= first.min() < 0.05 < 0.95 < first.max() < 1
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(("low", "high"), [(0, 4), (-5, 3), (0, -5)])
def test_a_clip_excuses_an_index_only_if_it_keeps_it_in_range(low, high, on_device):
    x, index = np.float32([1, 2, 3, 4]), np.array([-9, 2, 9])
    assert_close(on_device(lambda x, i: p.take(x, p.clip(i, 0, 3), 0), x, index), x[[0, 2, 3]])
    with pytest.raises(Fault):
        on_device(lambda x, i: p.take(x, p.clip(i, low, high), 0), x, index)
