"""C++ operators in a built library, which has neither Python nor ORT."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnxruntime_extensions import get_library_path

import argand
from benchmarks.library import Library, LibraryError
from tests.abi.graphs import IN_A_LOOP, parsed
from tests.abi.test_compiled import noise
from tests.abi.test_kernels import session
from tests.abi.test_library import MISTAKES
from tests.deploy.built import VALGRIND, compile_program, execute, on_x86
from tests.support import assert_close, make_model

pytestmark = pytest.mark.slow

OPERATOR_FAILED = 5

MIXED = """g (float[n] x, double[m] d) => (float[?] y, int64 calls, double[m] roots, float[n] z)
    <float[1] w = {2}> {
    same = test.Faulty <how = "throw if negative"> (x)
    kept, calls = test.Positives (same)
    scale = test.AddOptional (w, w)
    y = Mul (kept, scale)
    roots = test.Roots (d)
    negated = test.Negate (x)
    z = Add (negated, x) }"""


def feeds_of(n, m):
    return {"x": np.concatenate([np.float32([1]), noise(n - 1)]), "d": np.arange(float(m))}


@pytest.fixture(scope="module")
def mixed(features, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    assert argand.build(parsed(MIXED), folder, ops=features, cpu="avx2", examples=feeds_of(9, 500)).verified
    return folder


@on_x86
def test_it_agrees_with_ort_at_any_size_and_calls_each_kernel_once(mixed, features):
    theirs = session(onnxruntime, features, parsed(MIXED))
    with Library(mixed, threads=2) as library:
        for feeds in (feeds_of(9, 500), feeds_of(1, 1), feeds_of(300, 100_003), feeds_of(9, 500)):
            assert_close(library.run(feeds), theirs.run(None, feeds), tolerance=0)


@on_x86
def test_what_a_kernel_throws_is_a_status_that_names_the_node(mixed):
    with Library(mixed, threads=2) as library:
        for change, message in [
            ({"x": -np.ones(9, np.float32)}, r"'same' \(test::Faulty\): .*exception: the flux is negative"),
            ({"d": -np.ones(500)}, r"\(test::Roots\): .*a negative number has no root"),
        ]:
            with pytest.raises(LibraryError, match=message) as error:
                library.run(feeds_of(9, 500) | change)
            assert error.value.status == OPERATOR_FAILED
        assert library.run(feeds_of(2, 5))[2].tolist() == np.sqrt(np.arange(5.0)).tolist()


@on_x86
def test_a_c_program_links_through_cmake_and_is_clean(mixed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(model REQUIRED)\n"
        f"add_executable(app {mixed}/example/example.c)\ntarget_link_libraries(app argand::model::static)\n"
    )
    execute("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={mixed}")
    execute("cmake", "--build", tmp_path)
    # An operator library is never unloaded, so what it and its registration hold is still reachable.
    assert "The library agrees" in execute(*VALGRIND, "--errors-for-leak-kinds=definite", tmp_path / "app")
    assert not re.search("python|llvm|onnx|features", execute("readelf", "-d", mixed / "lib" / "libmodel.so"))


def test_in_a_loop_and_with_no_system_compiler(features, tmp_path):
    example = {"x": (4,), "turns": np.array(3)}
    argand.build(parsed(IN_A_LOOP), tmp_path, ops=[features], examples=example, compiler="zig")
    theirs, feeds = session(onnxruntime, features, parsed(IN_A_LOOP)), {"x": noise(7), "turns": np.array(5)}
    with Library(tmp_path) as library:
        assert_close(library.run(feeds), theirs.run(None, feeds), tolerance=0)


def test_a_later_plan_replays_the_calls_of_one_that_failed(features, tmp_path):
    text = "g (float[4] x) => (y, n) { kept, n = test.Positives (x)  y = Add (kept, x) }"
    every, one = np.float32([1, 2, 3, 4]), np.float32([-1, 2, -3, -4])
    argand.build(parsed(text), tmp_path, ops=features, examples=[{"x": every}, {"x": one}])
    with Library(tmp_path) as library:
        for count, x in enumerate([one, every, one], 1):
            assert_close(library.run({"x": x}), [x[x > 0] + x, np.array(count)])


def test_a_library_that_needs_python_is_found_out(tmp_path):
    node = helper.make_node("NegPos", ["x"], ["y", "z"], domain="ai.onnx.contrib")
    model = make_model([node], {"x": noise(4)}, ["y", "z"], domains={"ai.onnx.contrib": 1})
    with pytest.raises(
        argand.Fail, match=r"_extensions_pydll.* cannot be registered: .*undefined symbol: Py"
    ):
        argand.build(model, tmp_path, ops=get_library_path())


def test_a_mistake_at_run_time_is_named_and_never_crashes(build, tmp_path, monkeypatch):
    monkeypatch.setenv("MISTAKE", "none")
    model = parsed("g (float[1] x) => (y) { y = test.Flux (x) }")
    argand.build(model, tmp_path, ops=build(Path(__file__).with_name("mistakes.cc")))
    program = compile_program(tmp_path / "example" / "example.cpp", tmp_path)
    for mistake, message in MISTAKES:
        done = subprocess.run(
            [program], env=os.environ | {"MISTAKE": mistake}, capture_output=True, text=True
        )
        assert done.returncode == 1
        assert re.search(message, done.stdout + done.stderr), done


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y = test.Mirror (x)", {}, r"test::Mirror\): its kernel calls one of Argand's own operators"),
        ("y = test.Negate (x)", {"cpu": "aarch64"}, r"for this processor.*\n.*test::Negate"),
        ("s = Cast <to = 8> (x)  t = test.Exclaim (s)  y = Size (t)", {}, "Cast"),
    ],
)
def test_what_cannot_be_hosted_is_refused_by_name(features, text, options, message, tmp_path):
    with pytest.raises(argand.Unsupported, match=message):
        argand.build(parsed(f"g (float[3] x) => (y) {{ {text} }}"), tmp_path, ops=features, **options)
    assert list(tmp_path.iterdir()) == []


def test_each_item_of_a_sequence_keeps_its_own_output(features, tmp_path):
    text = """g (float[2] a, float[2] b) => (y) {
        both = SequenceConstruct (a, b)
        all = SequenceMap (both) <body = each (float[2] v) => (float[2] w) { w = test.Negate (v) }>
        y = ConcatFromSequence <axis = 0> (all) }"""
    argand.build(parsed(text), tmp_path, ops=features)
    with Library(tmp_path) as library:
        assert library.run({"a": np.float32([1, 2]), "b": np.float32([3, 4])})[0].tolist() == [-1, -2, -3, -4]
