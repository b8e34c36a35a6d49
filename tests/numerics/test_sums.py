"""Long sums do not drift. Like terms are the hard case, since their roundings all go one way."""

import numpy as np
import pytest

from tests.numerics.support import every_way, session_of

MANY = 10_000_000
TERM = np.float32(0.1)

# For each: the nodes, the shape of `x`, and the result as a multiple of one term.
SUMS = {
    "all": ("y = ReduceSum (x)", (MANY,), MANY),
    "first axis": ("y = ReduceSum (x, first)", (MANY // 8, 8), MANY // 8),
    "few columns": ("y = ReduceSum (x, first)", (MANY // 2, 2), MANY // 2),
    "short rows": ("s = Slice (x, first, three, last)  y = ReduceSum (s)", (MANY // 4, 4), 3 * MANY // 4),
    "mean": ("y = ReduceMean (x, last)", (2, MANY // 2), 1),
    "squares": ("y = ReduceSumSquare (x)", (MANY,), MANY * float(TERM)),
    "global pool": ("y = GlobalAveragePool (x)", (1, 2, 2500, 2000), 1),
    "pool": ("y = AveragePool <kernel_shape = [1000, 1000]> (x)", (1, 2, 1000, 1001), 1),
    "pooled layer": ("c = Conv (x, w)  y = GlobalAveragePool (c)", (1, 1, 1000, 1000), 1),
    "covariance": ("t = Transpose (x)  y = MatMul (x, t)", (16, MANY // 16), MANY // 16 * float(TERM)),
    "gram": ('y = Einsum <equation = "ti,tj->ij"> (x, x)', (MANY // 16, 16), MANY // 16 * float(TERM)),
    "dot": ("y = MatMul (x, x)", (MANY,), MANY * float(TERM)),
    "layer": ("t = Transpose (x)  y = MatMul (x, t)", (32, 4000), 4000 * float(TERM)),
    "correlation": ("y = Conv (x, x)", (1, 1, MANY // 4), MANY // 4 * float(TERM)),
    "softmax": ("y = Softmax (x)", (1, MANY // 4), 4 / MANY / float(TERM)),
    "running": ("s = CumSum (x, zero)  y = Gather (s, last)", (MANY,), MANY),
    "running columns": ("s = CumSum (x, zero)  y = Gather (s, last)", (MANY // 8, 8), MANY // 8),
}
CONSTANTS = {"first": [0], "last": [-1], "three": [3], "zero": 0, "w": np.ones((16, 1, 1, 1), np.float32)}


def summed(name, way):
    nodes, shape, _ = SUMS[name]
    names = ", ".join(f"n{axis}" for axis in range(len(shape)))
    return session_of(f"g (float[{names}] x) => (y) {{ {nodes} }}", way, **CONSTANTS)


def check(session, name):
    _, shape, multiple = SUMS[name]
    np.testing.assert_allclose(session(np.full(shape, TERM)), multiple * float(TERM), rtol=1e-5)


@every_way
@pytest.mark.parametrize("name", SUMS)
def test_like_terms(name, way):
    check(summed(name, way), name)


@pytest.mark.parametrize("name", ["all", "first axis", "global pool", "covariance", "softmax"])
def test_a_plan_that_was_made_for_short_sums(name):
    session, shape = summed(name, "compiled"), SUMS[name][1]
    for length in (20, 21, 22):
        session(np.ones([length if size > 100 else size for size in shape], np.float32))
    check(session, name)


@every_way
@pytest.mark.parametrize(
    "node", ["LayerNormalization (x, one)", "InstanceNormalization (x, one, none)"], ids=["layer", "instance"]
)
def test_norms(node, way):
    x = np.resize(np.float32([0.1, 0.3]), (1, 1, MANY // 4))
    one, none = np.float32([1]), np.float32([0])
    y = session_of(f"g (float[1, 1, n] x) => (y) {{ y = {node} }}", way, one=one, none=none)(x)
    wide = x.astype(np.float64)
    np.testing.assert_allclose(y, (wide - wide.mean()) / np.sqrt(wide.var() + 1e-5), rtol=1e-5)
