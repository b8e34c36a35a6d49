"""`build(ort=True)` in real releases of ORT, from C++ and from Python."""

import os
import runpy
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import argand
from argand.types import dtypes
from tests.abi.graphs import parsed
from tests.abi.test_compiled import noise
from tests.abi.test_examples import EXAMPLES
from tests.deploy.built import compile_program, execute
from tests.support import assert_close

pytestmark = pytest.mark.slow

RELEASES = ["ARGAND_TEST_ORT_FIRST_PLUGIN", "ARGAND_TEST_ORT", "ARGAND_TEST_ORT_NEWEST"]


@pytest.fixture(scope="module")
def from_cpp(headers, tmp_path_factory):
    """`from_cpp(release, plugin, model, inputs)` is what a stock `Ort::Session` gives."""
    folder = tmp_path_factory.mktemp("stock")
    source, program = Path(__file__).with_name("stock_session.cpp"), folder / "stock_session"
    execute("c++", "-std=c++17", f"-I{headers()}", source, "-pthread", "-ldl", "-o", program)

    def run(release, plugin, model, inputs):
        headers(release)
        for at, x in enumerate(inputs):
            head = np.int64([dtypes.to_onnx(x.dtype), x.ndim, *x.shape])
            (folder / f"in{at}").write_bytes(head.tobytes() + x.tobytes())
        ort = next(Path(os.environ[release], "lib").glob("libonnxruntime.so*"))
        execute("env", f"LD_LIBRARY_PATH={ort.parent}", program, ort, plugin, model, folder)
        return [_unpacked(folder / f"out{at}") for at in range(len(onnx.load(model).graph.output))]

    return run


def _unpacked(path):
    code, rank = np.fromfile(path, np.int64, 2)
    shape = np.fromfile(path, np.int64, rank, offset=16)
    return np.frombuffer(path.read_bytes()[16 + 8 * rank :], dtypes.from_onnx(code)).reshape(shape)


def opened(files, **entries):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    for key, value in entries.items():
        options.add_session_config_entry(f"argand.{key}", value)
    options.register_custom_ops_library(str(files.library))
    return onnxruntime.InferenceSession(files.model, options)


# The founding cases. Each gives a model, its feeds, what it must give, and its C++ operators.


def complex_network(request):
    exported = request.getfixturevalue("workload")("complex_linear")
    return exported.path, exported.feeds, exported.expected, None


def attribute_chooses_type(request):
    x = np.float32([0.1, -2.5, 1000.3])
    expected = [x.astype(np.float16), x, np.int8([0, -2, 127]), np.int32([0, -2, 1000])]
    names = runpy.run_path(str(EXAMPLES / "attribute_chooses_type.py"))
    return onnx.parser.parse_model(names["MODEL"]), {"x": x}, expected, "attribute_chooses_type.cc"


def inverse_real_fft(request):
    signal = noise(4, 4)
    spectrum = np.fft.rfft(signal).astype(np.complex64).view(np.float32).reshape(4, 3, 2)
    model = onnx.parser.parse_model(runpy.run_path(str(EXAMPLES / "inverse_real_fft.py"))["MODEL"])
    return model, {"signal": signal}, [spectrum, signal, signal], None


def many_types(request):
    names = runpy.run_path(str(EXAMPLES / "many_types.py"))
    expected = names["open_session"]().run(None, names["FEEDS"])  # With the operators that are in Python.
    return onnx.parser.parse_model(names["MODEL"]), names["FEEDS"], expected, "many_types.cc"


def recurrent_state(request):
    exported = request.getfixturevalue("workload")("lstm_policy")
    return exported.path, exported.feeds, exported.expected, None


@pytest.mark.parametrize(
    "case", [complex_network, attribute_chooses_type, inverse_real_fft, many_types, recurrent_state]
)
def test_a_founding_case_runs_from_cpp_as_a_library_and_in_stock_ort(
    case, build, from_cpp, request, tmp_path
):
    model, feeds, expected, source = case(request)
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        ops = build(EXAMPLES / source) if source else ()
        files = argand.build(model, tmp_path, examples=feeds, ops=ops, ort=True).ort
    assert files.is_standard == (not source) == (not any("original for its body" in str(x) for x in remarks))
    assert "The library agrees" in execute(compile_program(tmp_path / "example" / "example.cpp", tmp_path))
    for release in RELEASES:
        for plugin in [files.library, *[""] * files.is_standard]:
            assert_close(
                from_cpp(release, plugin, files.model, feeds.values()), expected, 0 if source else 1e-4
            )


PICKER = """g (float[n, 256] x, int64 at, float[1] unused, float[1] bias)
    => (float[n, n] y, float[256] row, x, two) <float[1] bias = {0.5}> {
    turned = Transpose (x)   product = MatMul (x, turned)   y = Add (product, bias)
    row = Gather (x, at)   two = Constant <value = int32 {2}> () }"""


def picker_feeds(rows, at=0):
    return {"x": noise(rows, 256), "at": np.array(at), "unused": noise(1)}


def picked(feeds):
    x = feeds["x"]
    return [x @ x.T + np.float32(0.5), x[feeds["at"]], x, np.array(2, np.int32)]


@pytest.fixture(scope="module")
def picker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picker")
    return argand.build(parsed(PICKER), folder, name="picker", examples=picker_feeds(300), ort=True).ort


@pytest.mark.parametrize("release", RELEASES)
def test_odd_wiring_other_sizes_and_errors_in_each_release(picker, from_cpp, release):
    feeds = picker_feeds(211, at=-1)
    for plugin in (picker.library, ""):
        assert_close(from_cpp(release, plugin, picker.model, feeds.values()), picked(feeds), 1e-4)
    for feeds, message in [
        (picker_feeds(3, at=3), "status 2: .*an index that is out of range"),
        (picker_feeds(0), "status 9: .*not built for these sizes"),
    ]:
        with pytest.raises(AssertionError, match=message):
            from_cpp(release, picker.library, picker.model, feeds.values())


def test_many_threads_share_a_session(picker):
    session, calls = opened(picker), [picker_feeds(rows, rows // 2) for rows in range(1, 400, 7)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds), calls))
    assert_close(results, list(map(picked, calls)), 1e-4)


@pytest.mark.parametrize(("entries", "started"), [({}, 0), ({"threads": "1"}, 0), ({"threads": "3"}, 2)])
def test_it_starts_threads_of_its_own_only_if_told_to(picker, entries, started):
    session, feeds = opened(picker, **entries), picker_feeds(300)
    before = set(os.listdir("/proc/self/task"))
    assert_close(session.run(None, feeds), picked(feeds), 1e-4)
    assert len(set(os.listdir("/proc/self/task")) - before) == started


def test_a_bad_entry_is_refused(picker):
    with pytest.raises(ort_errors.InvalidArgument, match=r"argand\.threads is a whole number"):
        opened(picker, threads="many")


def test_the_file_is_valid_and_runs_on_argand_too(picker):
    onnx.checker.check_model(picker.model)
    feeds = picker_feeds(5)
    assert_close(argand.InferenceSession(picker.model).run(None, feeds), picked(feeds), 1e-4)


def test_a_plugin_answers_only_for_its_own_model_and_two_serve_one_session(picker, tmp_path):
    other = parsed(PICKER.replace("0.5", "1.5"))
    files = argand.build(
        other, tmp_path, name="picker", examples=picker_feeds(3), sizes={"n": 3}, ort=True
    ).ort
    options, feeds = onnxruntime.SessionOptions(), picker_feeds(3, at=3)
    options.register_custom_ops_library(str(picker.library))
    with pytest.raises(ort_errors.InvalidArgument, match="Gather"):
        onnxruntime.InferenceSession(files.model, options).run(None, feeds)
    options.register_custom_ops_library(str(files.library))
    for model in (files.model, picker.model):
        with pytest.raises(ort_errors.InvalidArgument, match="these inputs lead to an index"):
            onnxruntime.InferenceSession(model, options).run(None, feeds)
    assert onnxruntime.InferenceSession(files.model).get_inputs()[0].shape == [3, 256]


FALLING_BACK = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
feeds = {"x": numpy.ones((0, 256), "f"), "at": numpy.array(0), "unused": numpy.ones(1, "f")}
onnxruntime.InferenceSession(sys.argv[2], options).run(None, feeds)
"""


def test_before_1_16_the_standard_body_runs(picker):
    if not (python := os.environ.get("ARGAND_TEST_ORT_OLDEST_PYTHON")):
        pytest.skip("ARGAND_TEST_ORT_OLDEST_PYTHON does not name a Python that has onnxruntime 1.14.1")
    command = [python, "-c", FALLING_BACK, picker.library, picker.model]
    assert "running Gather node" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_model_of_an_old_opset_keeps_a_valid_body(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 6, opset_import: ["": 11]>
        g (float[6] x) => (float[2, 3] y) <int64[2] sizes = {2, 3}> { y = Reshape (x, sizes) }""")
    session = onnxruntime.InferenceSession(argand.build(model, tmp_path, ort=True).ort.model)
    assert_close(session.run(None, {"x": (x := noise(6))}), [x.reshape(2, 3)])


def test_the_body_of_a_model_with_cpp_operators_runs_on_their_own_library(features, tmp_path):
    text = (
        "g (float[n] x) => (float[n] y, int64[1] kernels) { y = test.Negate (x)  kernels = test.Census (x) }"
    )
    with pytest.warns(UserWarning, match=r"original for its body(.|\n)*test::Negate"):
        files = argand.build(parsed(text), tmp_path, ops=features, ort=True).ort
    sessions, x = [], noise(5)
    for libraries in ([features], [features, files.library]):
        options = onnxruntime.SessionOptions()
        for library in libraries:
            options.register_custom_ops_library(str(library))
        sessions.append(onnxruntime.InferenceSession(files.model, options))
    # Each counts one kernel, as the plug-in has a copy of the library to itself.
    for session in sessions * 2:
        assert_close(session.run(None, {"x": x}), [-x, np.int64([1])])


@pytest.mark.parametrize(("target", "name"), [("windows", "model_ort.dll"), ("macos", "libmodel_ort.dylib")])
def test_it_links_for_other_systems(target, name, tmp_path):
    model = parsed("g (float[2] x) => (float[2] y) { y = Relu (x) }")
    files = argand.build(model, tmp_path, target=target, ort=True).ort
    assert files.library.name == name
    assert b"RegisterCustomOps" in files.library.read_bytes()
