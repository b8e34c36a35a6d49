"""Generated kernels against NumPy: what each stage computes, and which stages share a launch."""

import numpy as np
import pytest
import scipy.special

from argand import program as p
from argand.gpu import TorchBackend
from argand.program.framing import overlapped
from argand.program.steering import Steering
from argand.types.dims import Symbol
from tests.gpu.support import DEVICE, generated
from tests.llvm.test_maths import BOUNDS, check_bound
from tests.program.support import built
from tests.support import assert_close

window_view = np.lib.stride_tricks.sliding_window_view


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def power(real, imag):
    return real * real + imag * imag


def overlapped_by_numpy(frames, hop):
    count, size = frames.shape[-2:]
    signal = np.zeros((*frames.shape[:-2], (count - 1 + -(-size // hop)) * hop))
    for at in range(count):
        signal[..., at * hop : at * hop + size] += frames[..., at, :]
    return signal


def smoothed(x):
    def turn(time, state):
        state = p.reduce("add", state, -1, keepdims=True) * 0.1 + state * 0.5 + x[time]
        return p.Turn([state], [state])

    return p.loop(x.shape[0], [x[0]], turn)[1]


def smoothed_by_numpy(x):
    states = [x[0]]
    for row in x:
        states.append(states[-1].sum(-1, keepdims=True) * 0.1 + states[-1] * 0.5 + row)
    return np.stack(states[1:])


def reflected(x, width):
    return p.concatenate([p.flip(x[1 : width + 1], 0), x, p.flip(x[-width - 1 : -1], 0)], 0)


WINDOW, FILTERS = np.hanning(40).astype(np.float32), abs(noise(21, 6))

# The shapes, the function, NumPy's, and the most launches.
CASES = {
    "views and maps": (
        [(3, 5, 7), (7, 5)],
        lambda x, y: p.tanh(x[::-1, :, 1:] * p.transpose(y, [1, 0])[:, 1:]),
        lambda x, y: np.tanh(x[::-1, :, 1:] * y.T[:, 1:]),
        1,
    ),
    "transpose": ([(2, 45, 70)], lambda x: p.moveaxis(x, 1, 2) + 1, lambda x: x.swapaxes(1, 2) + 1, 1),
    "padding": (
        [(5, 6)],
        lambda x: p.pad(-x, [(1, 2), (3, 0)], 7),
        lambda x: np.pad(-x, [(1, 2), (3, 0)], constant_values=7),
        1,
    ),
    "softmax": ([(70, 130)], lambda x: p.softmax(x, 1), lambda x: scipy.special.softmax(x, 1), 1),
    "softmax down columns": (
        [(130, 70)],
        lambda x: p.softmax(x, 0),
        lambda x: scipy.special.softmax(x, 0),
        1,
    ),
    "norm": (
        [(9, 300)],
        lambda x: p.normalize(x, 1, 0.5),
        lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5),
        1,
    ),
    "long sum": ([(40_001,)], lambda x: p.reduce("add", abs(x)), lambda x: abs(x).sum(), 2),
    "long running sum": ([(20_001,)], lambda x: p.scan("add", x, 0), np.cumsum, 4),
    "running maximum": (
        [(3, 700)],
        lambda x: p.scan("maximum", x, 1),
        lambda x: np.maximum.accumulate(x, 1),
        1,
    ),
    "thin products": (
        [(2, 9, 130), (130, 3)],
        lambda x, w: p.tanh(x @ w) @ w[:3],
        lambda x, w: np.tanh(x @ w) @ w[:3],
        1,
    ),
    "depthwise convolution": (
        [(2, 3, 50), (3, 1, 5)],
        lambda x, w: p.maximum(p.conv(x, w, [1], [1], [(4, 0)], 3), 0),
        lambda x, w: np.maximum((window_view(np.pad(x, [(0, 0), (0, 0), (4, 0)]), 5, -1) * w).sum(-1), 0),
        1,
    ),
    "spectrogram": (
        [(500,)],
        lambda x: p.log(
            power(*p.rfft(p.windows(reflected(x, 20), [40], [16]) * p.constant(WINDOW), 1))
            @ p.constant(FILTERS)
        ),
        lambda x: np.log(
            abs(np.fft.rfft(window_view(np.pad(x, 20, "reflect"), 40)[::16] * WINDOW)) ** 2 @ FILTERS
        ),
        1,
    ),
    "filter by transforms": (
        [(5, 60), (61,)],
        lambda x, gain: p.irfft(*(part * gain for part in p.rfft(p.pad(x, [(0, 60)]), 1)), 1, 120)[:, :60],
        lambda x, gain: np.fft.irfft(np.fft.rfft(x, 120) * gain, norm="forward")[:, :60],
        1,
    ),
    "two axes": (
        [(3, 12, 20)],
        lambda x: power(*p.fft(*p.rfft(x, 2), 1)),
        lambda x: abs(np.fft.rfft2(x)) ** 2,
        1,
    ),
    "overlap-add": (
        [(2, 300, 21), (2, 300, 21)],
        lambda a, b: p.reshape(overlapped(p.irfft(a, b, 2, 40) * p.constant(WINDOW), 16), [2, -1])[:, 20:-30],
        lambda a, b: overlapped_by_numpy(np.fft.irfft(a + 1j * b, norm="forward") * WINDOW, 16)[:, 20:-30],
        1,
    ),
    "loop": ([(20, 7, 4)], smoothed, smoothed_by_numpy, 1),
}


def check(name, **steering):
    shapes, function, oracle, _ = CASES[name]
    arrays = [noise(*shape) for shape in shapes]
    with Steering(steering, verify=True):
        (actual,), launches = generated(lambda *x: [function(*x)], *arrays)
    assert_close(actual, np.asarray(oracle(*(x.astype(float) for x in arrays)), np.float32))
    return launches


@pytest.mark.parametrize("name", CASES)
def test_fused_work(name):
    launches = check(name)
    assert len(launches) <= CASES[name][-1] and all(x.startswith("generated") for x in launches), launches


@pytest.mark.slow
@pytest.mark.parametrize(
    "steering",
    [
        {"join_team": False, "loop_in_kernel": False, "inline_assembly": False, "overlap_add": False},
        {"join_team": True, "items_per_block": 4, "lanes": 4, "across": True, "block_threads": 32},
        {"generated_product": False, "generated_fft": False, "two_levels": True},
    ],
    ids=["apart", "together", "library"],
)
@pytest.mark.parametrize("name", CASES)
def test_other_decisions_give_the_same(name, steering):
    check(name, **steering)


@pytest.mark.parametrize(
    ("length", "dtype", "is_generated"),
    [
        (30, np.float32, True),
        (77, np.float64, True),
        (17, np.float32, False),
        *(
            pytest.param(n, np.float32, True, marks=pytest.mark.slow)
            for n in (1, 2, 3, 8, 26, 400, 960, 4096, 8192)
        ),
        pytest.param(8192, np.float64, False, marks=pytest.mark.slow),
    ],
)
def test_transforms_of_each_kind(length, dtype, is_generated):
    real, imag = noise(2, 3, length, dtype=dtype)
    z, bins = real + 1j * imag.astype(float), length // 2 + 1

    def transforms(a, b):
        return (
            *p.fft(a, b, 1),
            *p.fft(a, b, 1, True),
            *p.rfft(a, 1),
            p.irfft(a[:, :bins], b[:, :bins], 1, length),
        )

    actual, launches = generated(transforms, real, imag)
    spectra = np.fft.fft(z), np.fft.ifft(z, norm="forward"), np.fft.rfft(z.real)
    expected = [
        *(part for each in spectra for part in (each.real, each.imag)),
        np.fft.irfft(z[:, :bins], length, norm="forward"),
    ]
    assert_close(actual, [x.astype(dtype) for x in expected], 8 * np.finfo(dtype).eps)
    assert DEVICE != "cpu" or ("FFT" not in launches) == is_generated  # A card may have more shared memory.


def test_one_plan_serves_every_size():
    rows, length = Symbol("rows", 3, 0).dim, Symbol("length", 50, 8).dim

    def function(x):
        return [p.softmax(power(*p.rfft(p.windows(p.pad(x, [(2, 2)]), [12], [5]), 2)), 1)]

    executable = TorchBackend(DEVICE, generated=True).compile(built(function, (rows, length)))
    for x in noise(3, 50), noise(1, 8), noise(5, 700):
        frames = window_view(np.pad(x.astype(float), [(0, 0), (2, 2)]), 12, -1)[:, ::5]
        expected = scipy.special.softmax(abs(np.fft.rfft(frames)) ** 2, 1)
        assert_close(executable.run([x])[0].to_host(), expected.astype(np.float32), 3e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", BOUNDS)
def test_float32_functions_are_within_their_bounds(name):
    check_bound(name, np.float32, lambda *xs: generated(lambda *x: [p.apply(name, *x)], *xs)[0][0])


def test_sines_of_huge_angles_are_of_the_exact_angle():
    x = np.float32(
        [1e6 + 1, -3e7, 2.0**40, 5e20, -7e30, 3e38, 16367173 * 2.0**72]
    )  # The last is nearest to a zero.
    actual, _ = generated(lambda x: [p.sin(x), p.cos(x)], x)
    np.testing.assert_allclose(actual, [np.sin(x.astype(float)), np.cos(x.astype(float))], 4e-7)
