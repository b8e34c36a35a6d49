"""A fast algorithm is used only where the model cannot tell. Each layer here is large enough for one."""

import numpy as np
import pytest
import torch

from tests.numerics.support import every_way, noise, session_of

IMAGE, SOUND = (1, 32, 64, 64), (1, 64, 2000)
LEARNT, BIAS, LONG = noise(32, 32, 3, 3) / 17, noise(32), noise(64, 64, 7) / 21
SAME = "Conv <pads = [1, 1, 1, 1]>"


def patch_of(x):
    """Silence around a patch of `x`."""
    masked = np.zeros_like(x)
    masked[..., 10:30, 13:31] = x[..., 10:30, 13:31]
    return masked


def run(nodes, x, way="compiled", options=None, **weights):
    session = session_of(f"g (float{list(x.shape)} x) => (y) {{ {nodes} }}", way, options, **weights)
    return session(x), session.explain()


def direct(x, w, b=None):
    x, w, b = (None if a is None else torch.from_numpy(a).double() for a in (x, w, b))
    return torch.conv2d(x, w, b, padding=1).numpy()


@pytest.mark.parametrize(
    "nodes",
    [
        f"y = {SAME} (x, w, b)",
        f"c = {SAME} (x, w)  y = BatchNormalization (c, b, b, b, ones)",
        f"c = {SAME} (x, w)  y = InstanceNormalization (c, b, b)",
    ],
)
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_learnt_layer_is_fast_unless_the_user_declines(nodes, deterministic):
    options, ones = {"use_deterministic_compute": deterministic}, np.ones(32, np.float32)
    _, kernels = run(nodes, noise(*IMAGE), options=options, w=LEARNT, b=BIAS, ones=ones)
    assert ("winograd" in kernels) != deterministic


@every_way
def test_silence_stays_zero(way):
    x = patch_of(noise(*IMAGE))
    y, _ = run(f"y = {SAME} (x, w)", x, way, w=LEARNT)
    np.testing.assert_array_equal(y == 0, direct(x, LEARNT) == 0)


@every_way
@pytest.mark.parametrize("w", [np.full_like(LEARNT, 1 / 288), abs(LEARNT)], ids=["box", "blur"])
def test_a_filter_of_one_sign_keeps_it(w, way):
    x, floor = patch_of(abs(noise(*IMAGE))), np.full(32, 1e-12, np.float32)
    y, _ = run(f"y = {SAME} (x, w, b)", x, way, w=w, b=floor)
    np.testing.assert_allclose(y, direct(x, w, floor), rtol=1e-5)


@every_way
@pytest.mark.parametrize("scale", [2, 2000], ids=["few values", "many"])
def test_whole_numbers_stay_whole(scale, way):
    x, w, b = np.rint(noise(*IMAGE) * 9), np.rint(LEARNT * 17 * scale), np.ones(32, np.float32)
    np.testing.assert_array_equal(run(f"y = {SAME} (x, w, b)", x, way, w=w, b=b)[0], direct(x, w, b))


@every_way
@pytest.mark.parametrize("zero", [0, 128])
def test_integer_convolution_is_exact(zero, way):
    random = np.random.default_rng(0)
    x, w = (random.integers(0, 256, shape, np.uint8) for shape in [(1, 16, 56, 56), (64, 16, 3, 3)])
    text = "g (uint8[1, 16, 56, 56] x) => (y) { y = ConvInteger <pads = [1, 1, 1, 1]> (x, w, z, z) }"
    y = session_of(text, way, w=w, z=np.uint8(zero))(x)
    np.testing.assert_array_equal(y, direct(x - float(zero), w - float(zero)))


CAUSAL = {
    "own padding": "y = Conv <pads = [6, 0]> (x, w, b)",
    "padded before": "p = Pad (x, six)  y = Conv (p, w, b)",
    "cut after": "c = Conv <pads = [6, 6]> (x, w, b)  y = Slice (c, start, end, time)",
    "delayed before": "p = Pad (x, three)  r = Tanh (p)  y = Conv <pads = [3, 3]> (r, w, b)",
    "shifted": "c = Conv <pads = [3, 3]> (x, w, b)  p = Pad (c, three)  y = Slice (p, start, end, time)",
    "masked taps": "y = Conv <pads = [3, 3]> (x, masked, b)",
}


@pytest.mark.parametrize("nodes", CAUSAL.values(), ids=CAUSAL)
def test_a_causal_filter_never_hears_later_samples(nodes):
    constants = {
        "six": [0, 0, 6, 0, 0, 0],
        "three": [0, 0, 3, 0, 0, 0],
        "start": [0],
        "end": [2000],
        "time": [2],
    }
    weights = {"w": LONG, "masked": LONG * (np.arange(7) < 4), "b": noise(64)}
    quiet = noise(*SOUND) / 1000
    loud = np.where(np.arange(2000) > 1000, quiet * 1e7, quiet)
    before, after = (run(nodes, x, **constants, **weights)[0][..., :1001] for x in (quiet, loud))
    np.testing.assert_array_equal(before, after)
