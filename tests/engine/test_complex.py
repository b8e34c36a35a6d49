"""Complex inputs and outputs, which compiled code reads and writes as pairs of floats."""

import numpy as np
import pytest

import argand
from argand.engine import CpuBackend, Engine
from argand.rewrite import optimise
from tests.engine.models import parsed
from tests.fuzz.draft import bound
from tests.support import assert_close


def engine_of(model, identity=""):
    return Engine(optimise(bound(model)), CpuBackend(1), identity)


def noise(*shape, dtype=np.complex64):
    return (np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)


INPUTS = {
    "plain": noise(3, 5),
    "double": noise(3, 5, dtype=np.complex128),
    "scalar": np.asarray(noise()),
    "empty": noise(0, 5),
    "transposed": noise(5, 3).T,
    "strided": noise(6, 10)[::2, ::-2],
    "broadcast": np.broadcast_to(noise(5), (3, 5)),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_no_node_runs_on_numpy(kind):
    z = INPUTS[kind]
    body = "y = Mul (z, z)  size = Abs (z)  same = Identity (z)"
    engine = engine_of(parsed(f"g ({z.dtype}[] z) => (y, size, same) {{ {body} }}"))
    results = engine.run([z])
    assert_close(results, [np.asarray(z * z), np.asarray(abs(z)), z])
    assert [work for work in engine.work() if work.reason is not None] == []
    assert all(y.flags.c_contiguous and not np.shares_memory(y, z) for y in results)


def test_one_plan_serves_all_lengths_and_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    for compilations in (2, 0):
        engine = engine_of(parsed("g (complex64[n] z) => (y) { y = Exp (z) }"), "exp")
        for z in map(noise, range(2, 8)):
            assert_close(engine.run([z]), [np.exp(z)])
        assert engine.compilations == compilations


def test_only_a_custom_operator_runs_on_numpy():
    ops = argand.Domain("")

    @ops.op
    def Neg(z: argand.Tensor[np.complex64]) -> argand.Tensor[np.complex64]:
        return z.conj()

    Neg.lower(lambda z: pytest.fail("a native form was given a complex tensor"))
    model = parsed("g (complex64[n] z) => (y) { a = Mul (z, z)  b = Neg (a)  y = Add (b, z) }")
    session, z = argand.InferenceSession(model, ops=[ops]), noise(7)
    assert_close([session(z)], [(z * z).conj() + z])
    assert session.explain().count("NumPy") == 1
