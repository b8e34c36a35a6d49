"""Each vector function against a wider one: within its bound everywhere, and right on the special values."""

import numpy as np
import pytest
from scipy import special

from argand.program.elementwise import apply
from tests.cpu.programs import native

COUNT = 200_003

# The most that each may be off by, in units in the last place of float32 and of float64.
BOUNDS = {
    **{"exp": (1.5, 1.5), "expm1": (2, 2), "log": (3, 3), "log1p": (4, 4), "sigmoid": (3, 3), "tanh": (3, 3)},
    **{"erf": (5, 4), "sin": (3, 2), "cos": (3, 2), "arctan2": (4, 2), "hypot": (2, 2), "power": (1, 2)},
    **dict.fromkeys(
        ["tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"], (4, 4)
    ),
    **{"sqrt": (0.501, 0.501), **dict.fromkeys(["floor", "ceil", "rint", "copysign", "fmod"], (0, 0))},
}
BINARY = {"arctan2", "hypot", "power", "copysign", "fmod"}
FLUSHING = {"sigmoid"}
"""These may give 0 in place of a subnormal."""

REFERENCES = {"erf": lambda x: special.erf(x.astype(np.float64)), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


def arguments(dtype, seed):
    """Every pair of special values, then numbers of every size, which are shuffled so that lanes differ."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    edges = np.array(
        [0, 0.5, 1, 2, 3, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal], dtype
    )
    pairs = np.meshgrid(*[np.concatenate([edges, -edges])] * 2)[seed].ravel()
    anything = np.frombuffer(rng.bytes(COUNT * dtype.itemsize), dtype)[: COUNT // 8]
    scales = np.exp(rng.uniform(-8, 7, COUNT - len(pairs) - len(anything)))
    ordinary = (rng.uniform(-1, 1, len(scales)) * scales).astype(dtype)
    ordinary[: COUNT // 4] = np.abs(ordinary[: COUNT // 4])  # One negative base sends its vector another way.
    return np.concatenate([pairs, np.where(np.isnan(anything), 1, anything), ordinary])


@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.parametrize(("dtype", "isa"), [("float32", "avx512"), ("float32", "avx2"), ("float64", None)])
def test_within_its_bound(name, dtype, isa):
    def compute(*xs):
        return native(lambda *x: [apply(name, *x)], [(COUNT,)] * len(xs), xs[0].dtype, isa).run(xs)[0]

    check_bound(name, dtype, compute)


def check_bound(name, dtype, compute):
    dtype, limits = np.dtype(dtype), np.finfo(dtype)
    xs = [arguments(dtype, seed) for seed in range(1 + (name in BINARY))]
    actual = compute(*xs)
    with np.errstate(all="ignore"):
        wider = np.float64 if dtype == np.float32 else np.longdouble
        true = (REFERENCES.get(name) or getattr(np, name))(*(x.astype(wider) for x in xs))
        rounded = true.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(actual[~finite], rounded[~finite])
        zero = true == 0
        np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(rounded[zero]))
        compared = finite & ~((np.abs(rounded) < limits.tiny) & (actual == 0) & (name in FLUSHING))
        ulps = (np.abs(actual - true) / np.spacing(np.minimum(np.abs(rounded), limits.max / 2)))[compared]
    worst = ulps.argmax()
    assert ulps[worst] <= BOUNDS[name][dtype == np.float64], [x[compared][worst] for x in xs]
