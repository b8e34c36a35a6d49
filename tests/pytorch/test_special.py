"""Special functions against SciPy, and the edges of their domains against PyTorch."""

import numpy as np
import pytest
import scipy.special
import torch

import argand
from tests.support import compiled, on_ort

pytestmark = pytest.mark.slow

POSITIVE = np.concatenate([np.geomspace(1e-6, 80, 300), np.linspace(0.01, 12, 300)])
BOTH = np.concatenate([-POSITIVE, POSITIVE])
SHARES = np.concatenate([np.geomspace(1e-30, 0.5, 300), 1 - np.geomspace(1e-7, 0.5, 300)])
EDGES = [0.0, 1, 2, -1, -3, np.inf, np.nan]

# By PyTorch's name: SciPy's function, where it is tried, and 1 if it has zeros that make errors absolute.
FUNCTIONS = {
    "i0": (scipy.special.i0, BOTH, 0),
    "i0e": (scipy.special.i0e, BOTH * 100, 0),
    "i1": (scipy.special.i1, BOTH, 0),
    "i1e": (scipy.special.i1e, BOTH * 100, 0),
    "modified_bessel_k0": (scipy.special.k0, POSITIVE, 0),
    "scaled_modified_bessel_k1": (scipy.special.k1e, POSITIVE, 0),
    "bessel_j0": (scipy.special.j0, BOTH, 1),
    "bessel_j1": (scipy.special.j1, BOTH, 1),
    "bessel_y0": (scipy.special.y0, POSITIVE, 1),
    "bessel_y1": (scipy.special.y1, POSITIVE, 1),
    "spherical_bessel_j0": (lambda x: np.sin(x) / x, BOTH, 1),
    "erfc": (scipy.special.erfc, BOTH / 20, 0),
    "erfcx": (scipy.special.erfcx, np.concatenate([POSITIVE * 100, POSITIVE / -40]), 0),
    "erfinv": (scipy.special.erfinv, np.concatenate([SHARES, -SHARES]), 0),
    "ndtri": (scipy.special.ndtri, SHARES, 0),
    "log_ndtr": (scipy.special.log_ndtr, BOTH, 1),
    "gammaln": (scipy.special.gammaln, np.concatenate([POSITIVE * 1e4, POSITIVE, -POSITIVE[300:-1]]), 1),
    "digamma": (scipy.special.digamma, np.concatenate([POSITIVE, -POSITIVE[300:-1]]), 1),
    "polygamma1": (lambda x: scipy.special.polygamma(1, x), np.concatenate([POSITIVE, -POSITIVE[300:-1]]), 0),
    "polygamma3": (lambda x: scipy.special.polygamma(3, x), POSITIVE, 0),
    "zeta": (lambda x: scipy.special.zeta(x + 1, 0.5), POSITIVE[300:] + 0.5, 0),
}
OF_TWO = {
    "polygamma1": lambda x: torch.polygamma(1, x),
    "polygamma3": lambda x: torch.polygamma(3, x),
    "zeta": lambda x: torch.special.zeta(x.clamp(max=20) + 1, 0.5),
}
IN_FLOAT64 = ["i1e", "modified_bessel_k0", "bessel_y0", "erfinv", "gammaln", "digamma"]
"""One of each form."""


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [*((name, np.float32, 3e-6) for name in FUNCTIONS), *((name, np.float64, 1e-13) for name in IN_FLOAT64)],
)
def test_a_special_function(name, dtype, tolerance, tmp_path):
    exact, points, floor = FUNCTIONS[name]
    function = OF_TWO.get(name) or getattr(torch.special, name)
    x = np.concatenate([EDGES, points]).astype(dtype)
    path = argand.export(lambda x: function(x), torch.from_numpy(x), tmp_path / "m.onnx", check=False)
    edges, expected = (
        function(torch.tensor(EDGES).double()).numpy(),
        exact(x[len(EDGES) :].astype(np.float64)),
    )
    edges[edges > 1e30] = np.inf  # PyTorch's trigamma misses its poles by a rounding.
    if name == "polygamma3":  # It falls as 2 / x**3, where PyTorch multiplies zero by infinity.
        edges[EDGES.index(np.inf)] = 0
    for run in (compiled, on_ort):
        (y,) = run(str(path), {"x": x})
        np.testing.assert_allclose(y[len(EDGES) :], expected, rtol=tolerance, atol=tolerance * floor)
        np.testing.assert_allclose(y[: len(EDGES)], edges, rtol=3e-6)
