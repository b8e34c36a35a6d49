"""Large state is updated where it lies, and nothing that a caller can see tells of it."""

import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest

import argand
from argand.cpu.donation import DonatingExecutable
from argand.program.steering import Steering
from tests.carried import CASES, NOT_IN_PLACE, history, model, normal, on_ort
from tests.session.models import SUM, X, opened
from tests.support import assert_close

PAIRS = {"h": "h_next"}


def stream_of(case):
    return argand.InferenceSession(case[0]).stream(PAIRS)


@pytest.mark.parametrize("name", [*CASES, *NOT_IN_PLACE])
def test_steps_agree_with_ort_and_keep_what_they_gave(name, monkeypatch):
    case, given, runs, run = (CASES | NOT_IN_PLACE)[name], [], [], DonatingExecutable.run
    monkeypatch.setattr(DonatingExecutable, "run", lambda *call: runs.append(1) or run(*call))
    stream = stream_of(case)
    with Steering(verify=True):
        for feeds, y, state in on_ort(case, 50):
            given.append(([*stream.run(["y", "h_next"], feeds), stream.state["h"]], [y, state, state]))
    for ours, theirs in given:
        assert_close(ours, theirs)
        assert {type(x) for x in ours} == {np.ndarray}
    assert len(runs) >= 48 if name in CASES else not runs


ONE_ROW = model("""g (float[1, 512] x, int64[1, 1] at, float[4096, 512] h) => (y, h_next) {
    h_next = ScatterND(h, at, x)  y = GatherND(h_next, at)
}""")


@pytest.mark.parametrize(
    ("made", "data"),
    [(ONE_ROW, (normal(1, 512), np.array([[5]]))), (history((1, 32, 65536), 2)[0], (normal(1, 32, 480),))],
)
def test_a_step_makes_nothing_of_the_size_of_its_state(made, data):
    stream = argand.InferenceSession(made).stream(PAIRS)
    stream(*data)
    tracemalloc.start()
    try:
        for _ in range(400):
            stream(*data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["row", "rows added", "fixed row", "column"])
@pytest.mark.parametrize(
    "bad", [{"read": np.array([0, 500])}, {"at": np.array([[500]]), "read": np.array([-500, 0])}]
)
def test_an_index_that_fails_after_the_write_changes_nothing(name, bad):
    stream = stream_of(CASES[name])
    for feeds, y, _ in on_ort(CASES[name], 4):
        before = stream.save()
        with pytest.raises(argand.InvalidArgument, match="node that makes"):
            stream.run(None, feeds | bad)
        assert stream.save() == before
        assert_close(stream.run(None, feeds), [y])


@pytest.mark.parametrize("name", ["time last", "growing", "row", "rows added"])
def test_an_interruption_just_after_the_compiled_code_changes_nothing(name, monkeypatch):
    stream, run, pending = stream_of(CASES[name]), DonatingExecutable.run, []

    def interrupted(*call):
        results = run(*call)
        if pending:
            raise pending.pop()
        return results

    monkeypatch.setattr(DonatingExecutable, "run", interrupted)
    for step, (feeds, y, state) in enumerate(on_ort(CASES[name], 30)):
        if step > 2:
            pending.append(KeyboardInterrupt)
            with pytest.raises(KeyboardInterrupt):
                stream.run(None, CASES[name][1](step + 1))
        assert_close([*stream.run(None, feeds), stream.state["h"]], [y, state])


@pytest.mark.parametrize("name", ["time last", "row"])
def test_forks_copy_when_they_write(name):
    case = CASES[name]
    stream = stream_of(case)
    for step, (feeds, y, state) in enumerate(on_ort(case, 12)):
        before, stray = stream.state["h"], stream.fork()
        idle, restored = stray.fork(), stream_of(case)
        restored.restore(stream.save())
        stray.run(None, case[1](step + 1))
        assert_close([*stream.run(None, feeds), stream.state["h"], idle.state["h"]], [y, state, before])
        assert_close(restored.run(None, feeds), [y])


def test_what_a_caller_gives_is_never_written():
    made, data = CASES["row"]
    session, given = argand.InferenceSession(made), normal(128, 64)
    kept, stream = given.copy(), session.stream(PAIRS)
    stream.state = {"h": given}
    stream.run(None, data(0))
    session.run(None, data(1) | {"h": given})
    assert_close(given, kept, 0)


def test_a_step_that_shows_inner_tensors_takes_the_state_from_its_ring():
    stream = stream_of(CASES["time last"])
    for step, (feeds, y, _) in enumerate(on_ort(CASES["time last"], 6)):
        assert_close(stream.run(["y", "delayed"] if step % 2 else ["y"], feeds)[0], y)


def test_a_stream_recovers_from_nan_and_keeps_the_rest():
    stream = opened(SUM).stream()
    assert not stream.recover()
    stream(X)
    assert not stream.recover()
    stream(np.array([[np.nan, 0], [0, -np.inf], [0, 0]], np.float32))
    twin = stream.fork()
    assert stream.recover()
    assert_close(stream(0 * X), -X * np.array([[0, 1], [1, 0], [1, 1]], np.float32))
    assert np.isnan(twin.state["total"][0, 0])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_session_flushes_denormals_only_if_asked(threads):
    made = model("g (float[n] x, float gain) => (y) { y = Mul(x, gain) }")
    feeds = {"x": np.full(1 << 21, 1e-40, np.float32), "gain": np.array(1e10, np.float32)}
    sessions = {}
    for setting in "10":
        options = argand.SessionOptions(intra_op_num_threads=threads)
        options.add_session_config_entry("session.set_denormal_as_zero", setting)
        sessions[setting] = argand.InferenceSession(made, options)
    for _ in range(4):  # They share their workers.
        assert not sessions["1"].run(None, feeds)[0].any()
        assert feeds["x"][0] * feeds["gain"] > 0, "the caller's own flags have changed"
        assert sessions["0"].run(None, feeds)[0].all()


@pytest.mark.parametrize("starts", [[0], [7, 0]])
def test_attention_appends_to_its_cache_where_it_lies(starts, monkeypatch):
    batch, runs, run = len(starts), [], DonatingExecutable.run
    monkeypatch.setattr(DonatingExecutable, "run", lambda *call: runs.append(1) or run(*call))
    cache = f"float[{batch}, 2, 256, 16]"
    made = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[{batch}, 1, 64] q, float[{batch}, 1, 32] k, float[{batch}, 1, 32] v, {cache} ks, {cache} vs,
           int32[{batch}] last, int32 total) => (float[{batch}, 1, 64] y, {cache} ks_next, {cache} vs_next) {{
            y, ks_next, vs_next = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
                (q, k, v, ks, vs, last, total)
        }}""").SerializeToString()
    stream = argand.InferenceSession(made).stream({"ks": "ks_next", "vs": "vs_next"})
    oracle, rng = onnxruntime.InferenceSession(made), np.random.default_rng(0)
    is_used = np.arange(256)[:, None] < np.reshape(starts, (-1, 1, 1, 1))
    state = {name: is_used * rng.standard_normal((batch, 2, 256, 16), np.float32) for name in ("ks", "vs")}
    stream.state = {
        name: np.where(is_used, x, np.nan) for name, x in state.items()
    }  # As `np.empty` may give.
    for step in range(6):
        feeds = {x: rng.standard_normal((batch, 1, n), np.float32) for x, n in zip("qkv", (64, 32, 32))}
        feeds |= {"last": np.int32(starts) + step, "total": np.array(max(starts) + step + 1, np.int32)}
        y, state["ks"], state["vs"] = oracle.run(None, feeds | state)
        assert_close(stream.run(None, feeds), [y])
    assert_close([np.nan_to_num(stream.state[name]) for name in state], [*state.values()])
    assert len(runs) >= 5
