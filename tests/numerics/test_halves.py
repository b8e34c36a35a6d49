"""16-bit floats stay wide between nodes, unless the model casts them."""

import ml_dtypes
import numpy as np
import pytest

from tests.numerics.support import every_way, noise, session_of

HALVES = pytest.mark.parametrize(
    ("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
)

LAYER_NORM = """m = ReduceMean (x, last)  c = Sub (x, m)  q = Pow (c, two)  t = Transpose (q)
    u = Transpose (t)  v = ReduceMean (u, last)  r = Sqrt (v)  y = Div (c, r)"""


@every_way
@pytest.mark.parametrize(
    "nodes",
    [
        LAYER_NORM,
        f"z = If (on) <then_branch = a () => (y) {{ {LAYER_NORM} }},"
        " else_branch = b () => (e) { e = Neg (x) }>",
    ],
    ids=["plain", "in a branch"],
)
def test_a_spelt_out_layer_norm_survives_an_outlier(nodes, way):
    x = noise(2, 768).astype(np.float16)
    x[0, 5] = 300
    text = f"g (float16[b, n] x) => ({'z' if 'If' in nodes else 'y'}) {{ {nodes} }}"
    y = session_of(text, way, last=[-1], two=np.float16(2), on=True)(x)
    wide = x.astype(np.float64)
    assert y.dtype == np.float16
    np.testing.assert_allclose(
        y, (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True), 1e-3, 1e-6
    )


@every_way
@HALVES
@pytest.mark.parametrize("constant", [False, True])
def test_only_a_cast_or_an_output_rounds(name, dtype, constant, way):
    nodes = """a = Add (x, big)  kept = Sub (a, big)
        c = CastLike (a, x)  lost = Sub (c, big)"""
    x, big = np.full(100, 0.25, dtype), np.full(100, 4096, dtype)
    text = f"g ({'' if constant else f'{name}[n] x'}) => (a, kept, lost) {{ {nodes} }}"
    session = session_of(text, way, big=big, **({"x": x} if constant else {}))
    results = session.run(None, {} if constant else {"x": x})
    assert [(y.dtype, float(y[0])) for y in results] == [(dtype, 4096), (dtype, 0.25), (dtype, 0)]
