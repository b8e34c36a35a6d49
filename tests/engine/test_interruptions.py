"""A caller's time limit passes through untouched, and no fall to NumPy by accident is silent."""

import signal

import numpy as np
import pytest

import argand
from argand import Tensor
from argand.engine import CompilerWarning
from argand.ops.standard.activations import Relu
from tests.engine.models import layers, parsed, rows, session_of, through_layers


class Deadline(Exception):
    pass


@pytest.fixture(params=[Deadline, ValueError, OSError, TimeoutError])
def expire(request):
    """A function that, wherever it is called, has a signal handler raise `expire.error`."""

    def handler(*_):
        raise expire.error

    def expire(*_, **__):
        signal.raise_signal(signal.SIGUSR1)

    expire.error = request.param("time is up")
    before = signal.signal(signal.SIGUSR1, handler)
    yield expire
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize(
    "place",
    [
        "argand.program.builder.Builder.recall",
        "argand.llvm.jit.parsed",
        "pathlib.Path.read_bytes",
        "os.replace",
    ],
)
def test_during_compilation(expire, place, monkeypatch, tmp_path):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    session = session_of(layers())
    with monkeypatch.context() as patch, pytest.raises(type(expire.error)) as raised:
        patch.setattr(place, expire)
        session(rows(3))
    assert raised.value is expire.error
    np.testing.assert_array_equal(session(rows(3)), through_layers(rows(3)))
    assert "NumPy" not in session.explain()


@pytest.mark.parametrize("operand", ["x", "w"], ids=["running", "folding"])
def test_inside_a_numpy_kernel(expire, operand, monkeypatch):
    monkeypatch.setattr("numpy.unique", expire)
    model = parsed(f"g (float[3, 64] x) => (y) {{ y = Unique ({operand}) }}", w=rows(2))
    with pytest.raises(type(expire.error)) as raised:
        session_of(model)(rows(3))
    assert raised.value is expire.error


def test_inside_a_users_native_form(expire):
    ops = argand.Domain("")

    @ops.op
    def Relu(x: Tensor[np.float32]) -> Tensor[np.float32]:
        return x

    Relu.lower(expire)
    with pytest.raises(type(expire.error)):
        argand.InferenceSession(layers(), ops=[ops])(rows(3))


def test_a_lowering_that_wrongly_blames_its_node_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Relu, "lowering", lambda x: [][0])
    with pytest.warns(CompilerWarning, match=r"\(Relu\) could not be compiled"):
        np.testing.assert_array_equal(session_of(layers())(rows(3)), through_layers(rows(3)))


@pytest.mark.parametrize(("start", "end"), [(1, -1), (-900, -1)])
def test_slices_of_slices_keep_short_formulas(start, end):
    """If a size doubled in length at each node, this would not end."""
    nodes = " ".join(f"v{n + 1} = Slice (v{n}, start, end)" for n in range(40))
    ends = {"start": np.int64([start]), "end": np.int64([end])}
    session = session_of(parsed(f"g (float[n] v0) => (v40) {{ {nodes} }}", **ends))
    for length in (1000, 1001, 1002, 500, 30):
        expected = x = np.arange(length, dtype=np.float32)
        for _ in range(40):
            expected = expected[start:end]
        np.testing.assert_array_equal(session(x), expected)
