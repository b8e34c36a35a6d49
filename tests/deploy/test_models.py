"""Real models on real releases: what `check` predicts, and what the portable files compute."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import argand
from argand.deploy.check import check
from benchmarks.agreement import CLOSE
from benchmarks.models import MODELS
from tests.exported import NAMES, TOLERANCE
from tests.support import assert_close, interpreted

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:ONNX Runtime .* is not known")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "ort_session.cc"


def assert_predicted(path, *releases):
    for ort in releases:
        refusals = [finding for finding in check(path, ort.version) if finding.effect == "refuses"]
        attempt = ort.attempt(path)
        assert bool(refusals) == bool(attempt.stage), (ort.version, refusals, attempt.error)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", NAMES)
def test_a_workload_runs_on_the_oldest_release(name, dynamic, workload, oldest_ort, newest_ort, tmp_path):
    exported = workload(name, dynamic)
    path = argand.portable(exported.path, tmp_path / "old.onnx").path
    attempt = oldest_ort.attempt(path, exported.feeds)
    assert not attempt.stage, attempt.error
    assert_close(attempt.outputs, exported.expected, TOLERANCE)
    assert_predicted(exported.path, oldest_ort, newest_ort)


def test_a_transform_of_an_exported_file_becomes_a_matrix(workload, tmp_path):
    report = argand.portable(workload("logmel", dynamic=True).path, tmp_path / "old.onnx")
    assert "replaced RealFFT by a matrix product" in report.changes


@pytest.mark.parametrize("name", MODELS)
def test_which_published_models_load(name, model_path, oldest_ort, newest_ort):
    assert_predicted(model_path(name), oldest_ort, newest_ort)


@pytest.mark.parametrize("name", ["silero", "gtcrn", "whisper_mel"])
def test_a_published_model_runs_on_the_oldest_release(name, model_path, oldest_ort, tmp_path):
    feeds = MODELS[name].feeds()
    attempt = oldest_ort.attempt(argand.portable(model_path(name), tmp_path / "old.onnx").path, feeds)
    assert not attempt.stage, attempt.error
    assert_close(attempt.outputs, interpreted(model_path(name), feeds), CLOSE)


@pytest.fixture
def complex_linear(outside_models):
    return outside_models / "complex_linear_torch251.onnx"


def test_the_complex_layer_of_pytorch_2_5(complex_linear, oldest_ort, newest_ort, tmp_path):
    finding, *_ = check(complex_linear, "onnxruntime==1.14.1")
    assert "never reads 'fc.fc_r.weight' and 'fc.fc_i.weight'" in finding.cause
    assert "!(it.GetName().empty())" in oldest_ort.attempt(complex_linear).error
    assert_predicted(complex_linear, oldest_ort, newest_ort)
    feeds = {"l_x_": np.random.default_rng(0).standard_normal((1, 128, 2), np.float32)}
    path = argand.portable(complex_linear, tmp_path / "old.onnx").path
    assert_close(oldest_ort.attempt(path, feeds).outputs, newest_ort.attempt(complex_linear, feeds).outputs)


@pytest.fixture(scope="module")
def cpp_session(tmp_path_factory):
    """Runs the C++ example, and gives the numbers of each line that it prints."""
    if not os.environ.get("ARGAND_TEST_ORT"):
        pytest.skip("ARGAND_TEST_ORT does not name an installation of onnxruntime-cpp")
    prefix, program = Path(os.environ["ARGAND_TEST_ORT"]), tmp_path_factory.mktemp("cpp") / "ort_session"
    headers = next((prefix / "include").rglob("onnxruntime_cxx_api.h")).parent
    flags = [f"-I{headers}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime"]
    subprocess.run(["c++", "-std=c++17", "-Wall", "-Werror", EXAMPLE, *flags, "-o", program], check=True)

    def run(*arguments):
        printed = subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout
        return [np.array(line.split()[1:], np.float32) for line in printed.splitlines()]

    return run


def observation(shape, step):
    return np.sin(np.arange(np.prod(shape)) + step).astype(np.float32).reshape(shape)


def test_cpp_runs_the_complex_layer(cpp_session, complex_linear, tmp_path):
    (expected,) = interpreted(complex_linear, {"l_x_": observation((1, 128, 2), 0)})
    assert_close(cpp_session(argand.portable(complex_linear, tmp_path / "old.onnx").path), [expected.ravel()])


def test_cpp_steps_the_policy_by_its_named_inputs(cpp_session, workload, tmp_path):
    path = argand.portable(workload("lstm_policy").path, tmp_path / "old.onnx").path
    stream = argand.InferenceSession(workload("lstm_policy").path).stream()
    expected = [stream(observation((1, 22), step)).ravel() for step in range(4)]
    assert_close(cpp_session(path, "4", "state.h=next_state.h", "state.c=next_state.c"), expected)
