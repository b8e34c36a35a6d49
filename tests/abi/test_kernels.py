"""A library's operators give on Argand what they give on ORT, in the same process."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import argand
from argand.types.errors import InvalidGraph, RuntimeException, Unsupported
from tests.support import assert_close, one_node, value_info

pytestmark = pytest.mark.slow

X = np.array([1.5, -2, 4], np.float32)
INTEGERS = np.array([[1, 2], [3, -4]], np.int32)
TEXTS = np.array([["ab", "", "naïve"], ["x y", "z", "long " * 50]], object)
ATTRIBUTES = {"i": 7, "f": 2.5, "s": "text", "ints": [1, 2, 3], "floats": [0.5, 6.0]}


@pytest.fixture(scope="module", params=["ARGAND_TEST_ORT", "ARGAND_TEST_ORT_NEWEST"])
def library(request, build):
    return build(Path(__file__).with_name("features.cc"), request.param)


def session(runtime, library, model, threads=2, compiled=True):
    options = runtime.SessionOptions()
    if not compiled:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.register_custom_ops_library(library)
    return runtime.InferenceSession(model.SerializeToString(), options)


def node(name, inputs, outputs=1, **details):
    return one_node(name, inputs, outputs, domain="test", **details)


def declaring(dtype, model, feeds):
    for output in model.graph.output:
        output.CopyFrom(value_info(output.name, np.zeros(1, dtype), dynamic=True))
    return model, feeds


CASES = {
    "optional left out": node("AddOptional", [X]),
    "optional given": node("AddOptional", [X, X * 3], 2),
    "overload for float": node("Negate", [X]),
    "overload for int32": node("Negate", [INTEGERS]),
    "scalar": node("Negate", [np.float32(2)]),
    "strings": node("Exclaim", [TEXTS]),
    "strings one by one": node("Reverse", [np.array(["ab", "", "xyz", "hello"], object)]),
    "mixed variadics": declaring(np.int64, *node("Sizes", [X, INTEGERS, np.zeros(5)], 3)),
    "variadic of one type": declaring(np.int32, *node("Sum", [INTEGERS[0], INTEGERS[1], INTEGERS[0]])),
    "ParallelFor and the allocator": node("Roots", [np.arange(1_000_003.0)]),
    "ParallelFor of a few": node("Roots", [np.arange(3.0)]),
    "a built-in operator within": node("Mirror", [X]),
    "attributes and node": node(
        "Describe", [X, X + 1], constant=[1], t=numpy_helper.from_array(INTEGERS), **ATTRIBUTES
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_ort(library, case):
    model, feeds = CASES[case]
    expected = session(onnxruntime, library, model).run(None, feeds)
    for compiled in (True, False):
        assert_close(
            session(argand, library, model, compiled=compiled).run(None, feeds), expected, tolerance=0
        )


def test_what_only_the_newest_headers_ask(build):
    library = build(Path(__file__).with_name("features.cc"), "ARGAND_TEST_ORT_NEWEST")
    model, feeds = node("WhoAmI", [X])
    assert session(argand, library, model).run(None, feeds)[0].tolist() == ["test WhoAmI 1", "1", "3"]


def test_inference_reads_every_kind_of_attribute_and_keeps_names(library):
    model, _ = node("Shaped", [X], dynamic=True, strings=["a", "three"], **ATTRIBUTES)
    assert session(argand, library, model).get_outputs()[0].shape == ["x0_0", 7, 2, 4, 3, 6, 5]


@pytest.mark.parametrize(("imported", "expected"), [(1, 1), (2, 2), (3, 2)])
def test_the_version_ranges_choose_a_kernel(library, imported, expected):
    model, feeds = node("Version", [X], version=imported)
    assert session(argand, library, model).run(None, feeds)[0].item() == expected


def test_empty_and_strided_inputs(library):
    opened = session(argand, library, node("Negate", [X], dynamic=True)[0])
    for x in (X[:0], X[::-2]):
        assert_close(opened.run(None, {"x0": x}), [-x])


def test_one_kernel_serves_many_threads(library):
    opened = session(argand, library, node("Negate", [X])[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda step: opened.run(None, {"x0": X + step})[0], range(200)))
    assert_close(results, [-(X + step) for step in range(200)])


def test_a_kernel_is_made_once_for_a_node_and_destroyed_with_its_session(library):
    model, feeds = node("Census", [X])
    first, second = session(argand, library, model), session(argand, library, model)
    assert [first.run(None, feeds)[0].item() for _ in range(2)] == [2, 2]
    del second
    gc.collect()
    assert first.run(None, feeds)[0].item() == 1


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (node("Negate", [np.zeros(2)]), InvalidGraph, r"-> float32.*features.*\n.*-> int32.*features"),
        (node("Sum", [INTEGERS]), InvalidGraph, "has 1 inputs, and the least is 2"),
        (node("Sum", [INTEGERS, X]), InvalidGraph, r"is float32\[3\], and should be int32"),
        (node("Sizes", [INTEGERS, X], 2), InvalidGraph, "nothing tells the type of output 'y0'"),
        (node("Version", [X], version=4), InvalidGraph, "ends at version 3"),
        (node("Faulty", [X]), InvalidGraph, r"test::Faulty.*no attribute 'how'"),
        (node("OnGpu", [X]), Unsupported, "unknown operator"),
    ],
)
def test_a_bad_node_is_refused_at_load(library, case, error, message):
    with pytest.raises(error, match=message):
        session(argand, library, case[0])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("Faulty", [X], how="throw"), "threw an exception: the flux is reversed"),
        (node("Faulty", [X], how="throw a number"), "not a std::exception"),
        (node("Faulty", [X], how="negative size"), r"\[-3\] is not a possible shape"),
        (node("Faulty", [X], how="open a session"), "CreateSessionOptions is a part of ORT's C API that"),
        (node("Faulty", [X], how="huge"), r"\[4611686018427387904, 8\] is not a possible shape"),
        (node("Faulty", [X], how="null tensor"), "GetTensorMutableData: its tensor is null"),
        (node("Faulty", [X], how="wrong handle"), "its tensor is no longer valid, or is something else"),
        (node("Faulty", [X], how="two shapes"), r"made as \[2, 3\], and is now asked for as \[6\]"),
        (node("Sum", [X, X]), "returned an error: only int32 is summed"),
        (node("Roots", [np.arange(1e6, -2, -1)]), "a negative number has no root"),
    ],
)
def test_a_failure_names_the_node_and_the_cause(library, case, message):
    model, feeds = case
    with pytest.raises(RuntimeException, match=rf"node .*\(test::\w+\).*{message}"):
        session(argand, library, model).run(None, feeds)


def test_an_output_has_room_for_a_small_overrun(library):
    model, feeds = node("Faulty", [X], how="overrun")
    assert session(argand, library, model).run(None, feeds)[0].tolist() == [1, 1, 1]


def test_a_kernel_logs_to_pythons_logger(library, caplog):
    model, feeds = node("Faulty", [X], how="log")
    session(argand, library, model).run(None, feeds)
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("argand.abi", "ERROR")
    assert re.search(r"features.cc:\d+: the flux is low", record.getMessage())


def test_ctrl_c_waits_for_the_kernel_to_return(library):
    model, feeds = node("Faulty", [X], how="interrupt")
    with pytest.raises(KeyboardInterrupt):
        session(argand, library, model).run(None, feeds)


@pytest.mark.parametrize("variable", ["ARGAND_TEST_ORT", "ARGAND_TEST_ORT_NEWEST"])
@pytest.mark.parametrize("gain", ["7", None, "12"])
def test_entries_allocators_and_alignment_are_as_in_ort(build, variable, gain):
    text = "g (int64[n] x) => (int64[7] y) { h = Neg(x)  y = test.Report(h) }"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "test": 1]> {text}')
    reports = []
    for runtime in (onnxruntime, argand):
        options = runtime.SessionOptions()
        if gain:
            options.add_session_config_entry("custom_op.Report.gain", gain)
        options.register_custom_ops_library(build(Path(__file__).with_name("settings.cc"), variable))
        options.add_session_config_entry("late", "20")
        opened = runtime.InferenceSession(model.SerializeToString(), options)
        reports.append([opened.run(None, {"x": np.arange(300)})[0].tolist() for _ in range(8)])
    assert reports[0] == reports[1]
    assert reports[0][0][0] == int(gain or -1)
