import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import argand
from argand import State, Tensor
from argand.session.streams import saved_state
from tests.session.models import SUM, X, opened, parsed
from tests.support import assert_close

FIXTURES = Path(__file__).parent / "fixtures"

CELL = """g (float[1,2] x, float[1,2] h) => (float[1,2] y, float[1,2] h_next)
    <float[2,2] w = {0.5, -1, 0.8, 0.3}> {
    mixed = MatMul(h, w) sum = Add(mixed, x) h_next = Tanh(sum) y = Mul(h_next, sum)
}"""

ops = argand.Domain("test")


@ops.op
def Tally(x: Tensor[np.float32], *, state: State) -> Tensor[np.float32]:
    state.setdefault("total", np.zeros_like(x))[...] += x
    state["calls"] = state.get("calls", 0) + 1
    return state["total"]


CHECKED = """g (float[2] x, int64 at, float[2] total) => (y, picked, float[2] next_total) {
    next_total = Add(x, total) tally = test.Tally(x) y = test.Tally(tally) picked = Gather(y, at)
}"""


def test_state_starts_at_zero_in_the_batch_size_that_is_fed():
    stream = opened(SUM).stream()
    assert stream.pairs == {"total": "next_total"}
    assert [each.name for each in (*stream.inputs, *stream.outputs)] == ["x", "y"]
    assert_close([stream(X), stream(x=X), *stream.run(None, {"x": X.tolist()})], [-X, -2 * X, -3 * X])
    stream.reset()
    assert_close(stream(X[:1]), -X[:1])


def test_state_is_read_and_set_by_copy():
    stream, given = opened(SUM).stream(), X.copy()
    stream.state = {"total": given}
    given += 100
    before = stream.state
    total, y = stream.run(["next_total", "y"], {"x": X})
    total += 100
    assert_close([y, before["total"], stream.state["total"]], [-2 * X, X, 2 * X])
    with pytest.raises(ValueError, match="read-only"):
        stream.state["total"][0] = 0
    with pytest.raises(TypeError, match=r"assign stream\.state ="):
        stream.state["total"] = X
    stream.state = before
    assert_close(stream(X), -2 * X)
    for twin in (copy.deepcopy(before), pickle.loads(pickle.dumps(before)), before.copy()):
        twin["total"] = twin["total"] * 2
        stream.state = twin
        assert_close(stream(X), -3 * X)


def test_a_step_can_show_inner_tensors():
    stream, alone = opened(CELL).stream(), opened(CELL).stream()
    for _ in range(3):
        inner, y = stream.run(["sum", "y"], {"x": X[:1]})
        assert_close([y, y], [alone(X[:1]), np.tanh(inner) * inner])


@pytest.mark.parametrize(
    "branch",
    [argand.Stream.fork, copy.copy, copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))],
)
def test_a_fork_goes_its_own_way(branch):
    stream, x = opened(CHECKED, [ops]).stream(), X[0]
    stream(x, 0)
    twin = branch(stream)
    assert_close([twin(-x, 0)[0], stream(x, 0)[0], twin(x, 0)[0]], [x, 3 * x, 2 * x])
    assert_close([twin.state["total"], stream.state["total"]], [x, 2 * x])


def stopped():
    options = argand.RunOptions()
    options.terminate = True
    return options


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda stream: stream(X[0], 9), "Gather"),
        (lambda stream: stream(X, 0), "rank should be 1"),
        (lambda stream: stream(X[0]), "'at' is missing"),
        (lambda stream: stream.run(None, {"x": X[0], "at": 0}, stopped()), "terminate"),
        (lambda stream: stream.run(None, {"x": X[0], "at": 0, "total": X[0]}), "'total' is state"),
        (lambda stream: setattr(stream, "state", {"total": X[0], "x": X[0]}), "no input 'x'"),
        (lambda stream: setattr(stream, "state", {"total": X}), "rank should be 1"),
        (lambda stream: stream.restore(stream.save()[:-1]), "damaged or cut short"),
        (lambda stream: stream.restore(b"PK"), "not the state of a stream"),
        (lambda stream: stream.restore(b"ARGSTATE\x02" + stream.save()[9:]), "format 2.*Upgrade"),
        (lambda stream: stream.restore("nothing.state"), "does not exist"),
        (
            lambda stream: stream.restore(opened(CELL).stream().save()),
            "is of 'h', and this stream's of 'total'",
        ),
        (lambda stream: stream.restore(opened(SUM).stream().save()), "another model"),
    ],
)
def test_what_fails_leaves_the_state_as_it_was(attempt, message):
    stream, x = opened(CHECKED, [ops]).stream(), X[0]
    stream(x, 0)
    before = stream.save()
    with pytest.raises(argand.ArgandError, match=message):
        attempt(stream)
    assert stream.save() == before
    assert_close(stream(x, 0)[0], 3 * x)


def test_an_output_that_outgrows_its_input_is_refused():
    stream = opened("g (float[n] x, float[2] h) => (h_next) { h_next = Identity(x) }").stream()
    assert stream(X[0]) is None
    with pytest.raises(argand.InvalidArgument, match="'h_next' cannot be the next state"):
        stream(X[:, 0])
    assert_close(stream.state["h"], X[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "g (float[b,t] x, float[b,s] past) => (y, float[b,u] present) "
            "{ present = Concat<axis=1>(past, x) y = Identity(present) }",
            np.hstack([X, X]),
        ),
        (
            "g (float[3,2] x, seq(float[3,2]) history) => (y, seq(float[3,2]) new_history) "
            "{ new_history = SequenceInsert(history, x) y = ConcatFromSequence<axis=0>(new_history) }",
            np.vstack([X, X]),
        ),
    ],
)
def test_state_that_grows_starts_empty(text, expected):
    first, second = opened(text).stream(), opened(text).stream()
    first(X)
    second.restore(first.save())
    assert_close(second(X), expected)


def test_state_of_unknown_shape_must_be_set():
    stream = opened("g (float x, float[?,?] h) => (y, h_next) { h_next = Add(h, x) y = Neg(h) }").stream()
    with pytest.raises(argand.InvalidArgument, match="Set it first"):
        stream(1)
    stream.state = {"h": X}
    assert_close([stream(1), stream(1)], [-X, -X - 1])


def test_a_thousand_interleaved_streams_each_equal_one_run_alone():
    session, steps = opened(CELL), 6
    inputs = np.random.default_rng(0).standard_normal((1000, steps, 1, 2), np.float32)
    streams = [session.stream() for _ in inputs]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = [list(pool.map(argand.Stream.__call__, streams, inputs[:, at])) for at in range(steps)]
    finally:
        sys.setswitchinterval(interval)
    alone = [list(map(session.stream(), each)) for each in inputs]
    np.testing.assert_array_equal(np.swapaxes(together, 0, 1), alone)


def test_threads_that_share_one_stream_lose_no_step():
    stream = opened(SUM).stream()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream, [X] * 500))
    assert_close(stream.state["total"], 500 * X, 0)


def test_a_saved_stream_continues_identically_in_another_process(tmp_path):
    onnx.save(parsed(CELL), tmp_path / "m.onnx")
    inputs = np.random.default_rng(0).standard_normal((20, 1, 2), np.float32)
    np.save(tmp_path / "x.npy", inputs[10:])
    stream = argand.InferenceSession(tmp_path / "m.onnx").stream()
    list(map(stream, inputs[:10]))
    stream.save(tmp_path / "half.state")
    script = """
import argand, numpy
stream = argand.InferenceSession("m.onnx").stream()
stream.restore("half.state")
numpy.save("y.npy", list(map(stream, numpy.load("x.npy"))))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), list(map(stream, inputs[10:])))


EVERY_KIND = saved_state.Saved(
    "digest",
    {"h": X.T, "narrow": X.astype(ml_dtypes.bfloat16), "words": np.array([["é"]], object), "not begun": None},
    {
        "0:test::Op": {
            "numbers": [True, 2**70, float("inf"), 1j, np.float16(3)],
            "table": {1: ("text", b"\xff")},
            "empty": np.zeros((0, 2), np.complex64),
        }
    },
)


@pytest.mark.parametrize("version", range(1, saved_state.FORMAT + 1))
def test_every_version_of_the_saved_format_is_read(version):
    loaded = saved_state.load((FIXTURES / f"version_{version}.state").read_bytes())
    assert repr(loaded) == repr(EVERY_KIND)


def test_the_format_changes_only_with_its_version():
    assert saved_state.dump(EVERY_KIND) == (FIXTURES / f"version_{saved_state.FORMAT}.state").read_bytes()


def test_state_that_is_not_plain_data_is_not_saved():
    with pytest.raises(argand.InvalidArgument, match="'0:Op' holds a set"):
        saved_state.dump(saved_state.Saved("", {}, {"0:Op": {"seen": set()}}))
