"""Libraries for other systems, without the system's compiler, and for a fleet of processors."""

import struct
import sys
from pathlib import Path

import pytest

import argand
from benchmarks.models import MODELS
from tests import every_kernel
from tests.carried import model, normal
from tests.deploy.built import VALGRIND, compile_program, execute, on_x86, parsed
from tests.deploy.test_build import DOUBLER
from tests.deploy.test_build_signals import ECHO
from tests.wine import FOR_WINDOWS, ZIG, under_wine, windows_folder

pytestmark = pytest.mark.slow

AGREES = "The library agrees with the recording."


def example_on_two_threads(folder):
    source = folder / "example" / "example.c"
    before, after = source.read_text().split("(&session, 0)")
    source.write_text(f"{before}(&session, 2){after}")
    return source


@on_x86
@pytest.mark.parametrize("name", ["every_kernel", "gtcrn", "silero"])
def test_a_dll_passes_its_recording_under_wine(name, model_path, tmp_path):
    windows_folder()
    if name == "every_kernel":
        with every_kernel.every_generator():
            report = argand.build(
                every_kernel.MODEL, tmp_path, name=name, target="windows", examples=every_kernel.FEEDS
            )
    else:
        options = {"cpu": "avx2,sse4"} if name == "gtcrn" else {"examples": MODELS[name].feeds()}
        report = argand.build(model_path(name), tmp_path, name=name, target="windows", **options)
    assert not report.verified and f"{name}.dll" in str(report)
    source, program = example_on_two_threads(tmp_path), tmp_path / "lib" / "example.exe"
    execute(
        *ZIG,
        *FOR_WINDOWS,
        "-I",
        tmp_path / "include",
        source,
        tmp_path / "lib" / f"{name}.lib",
        "-o",
        program,
    )
    assert f"{name}.dll".encode() in program.read_bytes()
    assert AGREES in under_wine(program)


@on_x86
def test_cmake_links_a_windows_program_with_either_library(tmp_path):
    windows_folder()
    argand.streamable(ECHO, tmp_path / "echo.onnx", time={"x": 2})
    argand.build(tmp_path / "echo.onnx", tmp_path / "echo", target="windows")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(app C)\nadd_subdirectory(echo)\n"
        "foreach(kind static shared)\nadd_executable(${kind} echo/example/example.c)\n"
        "target_link_libraries(${kind} argand::echo::${kind})\nendforeach()\n"
    )
    settings = "SYSTEM_NAME=Windows", f"C_COMPILER={';'.join([*ZIG, *FOR_WINDOWS])}"
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "cmake", *(f"-DCMAKE_{each}" for each in settings))
    execute("cmake", "--build", tmp_path / "cmake")
    assert AGREES in under_wine(tmp_path / "cmake" / "static.exe")
    assert AGREES in under_wine(tmp_path / "cmake" / "shared.exe", cwd=tmp_path / "echo" / "lib")


@pytest.mark.parametrize(("cpu", "architecture"), [(None, 0x0100000C), ("avx2", 0x01000007)])
def test_a_library_for_macos_links_with_nothing_left_undefined(cpu, architecture, tmp_path):
    made, examples = (parsed(DOUBLER), ()) if cpu else (every_kernel.MODEL, every_kernel.FEEDS)
    argand.build(made, tmp_path, target="macos", cpu=cpu, examples=examples)
    code = (tmp_path / "lib" / "libmodel.dylib").read_bytes()
    assert struct.unpack_from("<2I", code) == (0xFEEDFACF, architecture)
    assert b"@rpath/libmodel.dylib" in code and b"_pthread_create" in code
    options = ["-target", f"{'x86_64' if cpu else 'aarch64'}-macos.11.0", "-O2", "-I", tmp_path / "include"]
    for library in ("libmodel.a", "libmodel.dylib"):
        files = tmp_path / "example" / "example.c", tmp_path / "lib" / library
        execute(*ZIG, *options, *files, "-o", tmp_path / "example" / "example")


def test_no_system_compiler_is_needed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        for weight in (2, 3):  # The same source with other weights, which a compiler's cache could miss.
            made = model("g (float[64] x) => (float[64] y) { y = Pow(w, x) }", w=weight + abs(normal(64)))
            assert argand.build(made, tmp_path, ort=True).verified
        patch.setitem(sys.modules, "ziglang", None)
        with pytest.raises(argand.Fail, match=r"needs a C compiler for windows .* `build` extra"):
            argand.build(made, tmp_path, target="windows")
    assert AGREES in execute(compile_program(tmp_path / "example" / "example.c", tmp_path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "amiga"}, "'amiga' is not a system"),
        ({"target": "wasm", "cpu": "avx2"}, "leave out 'avx2'"),
        ({"target": "wasm", "ort": True}, "no plug-in"),
        ({"cpu": "avx2,dotprod"}, "has aarch64 and x86_64"),
        ({"cpu": "avx2,"}, "'' is not a kind of processor"),
        ({"target": "windows", "compiler": "gcc"}, "and the library is for windows"),
    ],
)
def test_a_target_that_cannot_be_is_refused(options, message, tmp_path):
    with pytest.raises(argand.ArgandError, match=message):
        argand.build(parsed(DOUBLER), tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


@on_x86
def test_one_binary_serves_a_fleet(model_path, tmp_path, monkeypatch):
    monkeypatch.delenv("ARGAND_CPU", raising=False)
    assert argand.build(model_path("gtcrn"), tmp_path, cpu="sse4,avx512,avx2").cpu == "avx512,avx2,sse4"
    program = compile_program(example_on_two_threads(tmp_path), tmp_path)
    best = "avx512" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "avx2"
    hosts = [([], best), (VALGRIND, "avx2"), (["qemu-x86_64", "-cpu", "Nehalem"], "sse4")]
    hosts += [(["env", "ARGAND_CPU=sse4"], "sse4"), (["env", "ARGAND_CPU=avx512", *VALGRIND], "avx2")]
    hosts += [
        (["qemu-x86_64", "-cpu", "max,-xsave"], "sse4")
    ]  # A system that does not preserve AVX's registers.
    for host, kind in hosts:
        printed = execute(*host, program)
        assert f"The code for {kind} runs here" in printed and AGREES in printed
    assert "this processor lacks" in execute("qemu-x86_64", "-cpu", "core2duo", program, status=77)


def test_arm_chooses_the_dot_product_where_there_is_one(tmp_path):
    made = model("g (int8[4, 64] x) => (y) { y = MatMulInteger(x, w) }", w=(9 * normal(64, 32)).astype("i1"))
    execute("aarch64-linux-gnu-gcc", "--version")
    argand.build(made, tmp_path, cpu="aarch64,dotprod")
    source = tmp_path / "example" / "example.c"
    program = compile_program(source, tmp_path, prefix="aarch64-linux-gnu-", flags=["-static"])
    for core, kind in {"cortex-a53": "aarch64", "cortex-a76": "dotprod"}.items():
        printed = execute("qemu-aarch64", "-cpu", core, program)
        assert f"The code for {kind} runs here" in printed and AGREES in printed


def test_kinds_of_processor_share_what_they_pack_alike(tmp_path):
    table = normal(1000, 100)
    made = model("g (int64[3] i) => (y) { y = Gather(t, i) }", t=table)
    argand.build(made, tmp_path, target="linux", cpu="avx512,avx2,sse4", compiler="zig")
    assert table.nbytes < (tmp_path / "lib" / "libmodel.so").stat().st_size < 1.5 * table.nbytes
