"""Where an exporter's spelling has a clear meaning, the result is that meaning."""

import numpy as np
import pytest
import torch

from tests.numerics.support import every_way, noise, session_of

ATAN2 = """slope = Div (y, x)  a = Atan (slope)  up = Greater (y, bound)  b = Add (a, pi)  c = Sub (a, pi)
    turned = Where (up, b, c)  left = Less (x, bound)  angle = Where (left, turned, a)"""
PI = np.float32(np.pi)


def spelt_out(way, bound):
    y, x = (each.ravel() for each in np.meshgrid(*[np.float32([0, -0.0, 2, -1, 1e-30, np.nan])] * 2))
    session = session_of(f"g (float[n] y, float[n] x) => (angle) {{ {ATAN2} }}", way, bound=bound, pi=PI)
    return y, x, session(y, x)


@every_way
def test_atan2_on_the_axes(way):
    y, x, angle = spelt_out(way, np.float32(0))
    np.testing.assert_allclose(angle, np.where((x == 0) & (y == 0), 0, np.arctan2(y, x)), rtol=1e-6)


def test_a_like_formula_with_other_bounds_is_as_written():
    y, x, angle = spelt_out("compiled", np.float32(1))
    with np.errstate(all="ignore"):
        written = np.arctan(y / x) + np.where(x < 1, np.where(y > 1, PI, -PI), 0)
    np.testing.assert_allclose(angle[(x != 0) | (y != 0)], written[(x != 0) | (y != 0)], rtol=1e-6)


@every_way
@pytest.mark.parametrize("size", [20, 64, 400, 1024, 21])
@pytest.mark.parametrize("frames", [3, 70])
def test_phase_of_the_real_bins_is_pytorchs(size, frames, way):
    nodes = "s = STFT (signal, hop, window)  x = Gather <axis = 3> (s, re)  y = Gather <axis = 3> (s, im)"
    signal, window = noise(1, size + 5 * frames), np.hanning(size + 1)[:-1].astype(np.float32)
    constants = {"hop": 5, "window": window, "re": 0, "im": 1, "bound": np.float32(0), "pi": PI}
    angle = session_of(f"g (float[1, n] signal) => (angle) {{ {nodes}  {ATAN2} }}", way, **constants)(signal)
    spectrum = torch.stft(
        torch.tensor(signal), size, 5, window=torch.tensor(window), center=False, return_complex=True
    )
    real = [0] if size % 2 else [0, -1]
    np.testing.assert_allclose(angle[..., real], np.where(spectrum.real.mT[..., real] < 0, PI, 0), atol=1e-6)
