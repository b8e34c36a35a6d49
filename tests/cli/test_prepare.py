import stat

import numpy as np
import pytest

import argand

MODEL = "g (float[n, 2] x) => (y) { y = Neg(x) }"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


@pytest.mark.parametrize("flags", [[], ["--shape", "n=5"], ["x=[[1, 2]]", "--deterministic"]])
def test_a_later_session_needs_no_model(argand_command, model_file, cache, monkeypatch, flags):
    assert "model.onnx is prepared" in argand_command("prepare", model_file(MODEL), *flags).succeeded()
    assert all(path.stat().st_mode & stat.S_IROTH for path in (cache, *cache.iterdir()))
    monkeypatch.setattr("argand.session.shell.loading.read_model", None)
    options = argand.SessionOptions(use_deterministic_compute="--deterministic" in flags)
    session = argand.InferenceSession("model.onnx", options)
    assert session.get_outputs()[0].shape == ["n", 2]
    for rows in (5, 1, 9):
        np.testing.assert_array_equal(session(np.ones((rows, 2), np.float32)), -np.ones((rows, 2)))


def test_a_node_on_numpy_is_pointed_out(argand_command, model_file):
    outcome = argand_command("prepare", model_file("g (float[n] x) => (y) { y = Unique(x) }"))
    assert outcome.succeeded() and "must still read the model" in outcome.err and "Unique" in outcome.err


def test_a_cache_that_is_off_or_open_to_others(argand_command, model_file, cache, monkeypatch):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert "can be written by others" in argand_command("prepare", model_file(MODEL)).failed()
    monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    assert "turned off" in argand_command("prepare", "model.onnx").failed()


def test_weights_that_do_not_fit(argand_command, model_file, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_MB", "1")
    text = "g (float[400000] x) => (y) <float a = {0}, float b = {400000}, float c = {1}> "
    path = model_file(text + "{ w = Range(a, b, c) v = Sin(w) y = Mul(x, v) }")
    assert "raise ARGAND_CACHE_MB" in argand_command("prepare", path).failed()


@pytest.mark.parametrize("flags", [[], ["--shape", "x=8"]])
def test_a_streams_own_code_is_made_too(argand_command, model_file, monkeypatch, flags):
    text = "g (float[8] x, float[8000] state) => (float y, float[8000] next_state) "
    text += "<int64[1] from = {8}, int64[1] to = {8008}> { all = Concat <axis = 0> (state, x) "
    text += "next_state = Slice(all, from, to) y = ReduceSum <keepdims = 0> (all) }"
    argand_command("prepare", model_file(text), *flags).succeeded()
    monkeypatch.setattr("argand.session.shell.loading.read_model", None)
    stream = argand.InferenceSession("model.onnx").stream()
    assert [stream(np.ones(8, np.float32)) for _ in range(3)] == [8, 16, 24]


PRODUCT = "g (float[n, 64] x, float[64, 48] w) => (y) { s = MatMul(x, w) y = Softmax(s) }"


def test_the_tuned_plan_is_the_one_that_later_sessions_run(argand_command, model_file, monkeypatch):
    def timed(sessions, feeds):
        """As if every trial halved the time of each kernel."""
        return [[x._replace(seconds=1 / n) for x in each.router.work()] for n, each in enumerate(sessions, 1)]

    feeds = {"x": np.ones((24, 64), np.float32), "w": np.ones((64, 48), np.float32)}

    def code():
        session = argand.InferenceSession("model.onnx")
        np.testing.assert_allclose(session.run(None, feeds)[0], 1 / 48, rtol=1e-6)
        engine = session.router.main.engine
        assert engine.compilations == 0
        return [plan.artifact.code for plan in engine.compiled.plans if plan.artifact]

    argand_command("prepare", model_file(PRODUCT), "--shape", "n=24").succeeded()
    plain = code()
    monkeypatch.setattr("argand.cli.tuning.TUNED", ["tile"])
    monkeypatch.setattr("argand.cli.tuning._profiles", timed)
    monkeypatch.setattr("argand.cli.tuning.race", lambda calls, _: {x: 1 / (1 + int(x)) for x in calls})
    said = argand_command("prepare", "model.onnx", "--shape", "n=24", "--tune").succeeded()
    assert "from 1.00 s to 500 ms. Trials: 3." in said
    assert len(tuned := code()) == len(plain) == 1 and tuned != plain


def test_tuning_with_no_time_keeps_the_plain_plan(argand_command, model_file):
    flags = "--shape", "n=24", "--tune", "--seconds", "0"
    assert (
        "Trials: 0. Choices changed: 0." in argand_command("prepare", model_file(PRODUCT), *flags).succeeded()
    )


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "usual sizes of 'x'"), (["--shape", "n=2", "--deterministic"], "deterministic")]
)
def test_what_cannot_be_tuned(argand_command, model_file, flags, cause):
    assert cause in argand_command("prepare", model_file(PRODUCT), "--tune", *flags).failed()
