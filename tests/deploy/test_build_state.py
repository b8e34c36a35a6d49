"""Libraries in real time: state in place, denormals, and steps that ask nothing of the system."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import argand
from benchmarks.library import Library, LibraryError
from tests import carried
from tests.deploy.built import QUIET, VALGRIND, execute, on_x86, program_for
from tests.support import assert_close

pytestmark = pytest.mark.slow

PAIRS = {"h": "h_next"}


@pytest.mark.parametrize("name", [*carried.CASES, "end cut off"])
def test_steps_and_runs_agree_with_ort_and_a_failed_one_changes_nothing(name, tmp_path):
    case = (carried.CASES | carried.NOT_IN_PLACE)[name]
    argand.build(case[0], tmp_path, state=PAIRS, examples=case[1](3))
    with Library(tmp_path) as plain, Library(tmp_path) as prepared:
        prepared.prepare(case[1](6))
        before = None
        for feeds, y, state in carried.on_ort(case, 50):
            for library in (plain, prepared) if "read" in feeds else ():
                with pytest.raises(LibraryError, match="out of range"):
                    library.run(feeds | {"read": np.array([0, 500])}, step=True)
            assert_close(plain.run(feeds, step=True), [y, state])
            assert_close(prepared.run(feeds, step=True)[0], y)
            if before is not None:
                assert_close(plain.run(feeds | {"h": before}), [y, state])
            before = state
        assert_close(prepared.state("h"), before)


def test_prepared_steps_ask_nothing_of_the_system(tmp_path):
    argand.build(carried.CASES["dilated"][0], tmp_path, state=PAIRS, examples=[{"n": 4}, {"n": 600}])
    program = program_for("steps.cpp", tmp_path)
    assert execute(program, "none") == QUIET
    assert execute(program, "planted") == "1 allocations, 1 locks, 1 system calls\n"
    assert not execute(program, "unprepared").startswith("0 allocations")


@pytest.mark.parametrize("cpu", ["native", "aarch64"])
def test_denormals_are_flushed_on_every_thread_and_the_callers_flags_stay(cpu, tmp_path):
    made = carried.model("g (float[n] x) => (float[n] y) { y = Mul(x, gain) }", gain=np.float32(1e10))
    argand.build(made, tmp_path, cpu=cpu)
    if cpu == "native":
        execute(program_for("denormals.c", tmp_path))
    else:
        execute(
            "qemu-aarch64",
            program_for("denormals.c", tmp_path, prefix="aarch64-linux-gnu-", flags=["-static"]),
        )


def test_a_model_with_a_denormal_epsilon_keeps_it(tmp_path):
    text = "g (float[2] x) => (float[2] y) { size = Abs(x)  more = Add(size, tiny)  y = Div(x, more) }"
    argand.build(carried.model(text, tiny=np.float32(1e-40)), tmp_path)
    with Library(tmp_path) as library:
        assert library.run({"x": np.array([0, -2], np.float32)})[0].tolist() == [0, -1]


MEMORY = carried.model(
    """g (float[8] x, int64[1] at, float[8, 1024] line, float[1024, 8] table)
    => (float[8] y, float[8, 1024] line_next, float[1024, 8] table_next) {
        row = Unsqueeze(x, zero)  place = Unsqueeze(at, zero)  table_next = ScatterND(table, place, row)
        column = Unsqueeze(x, one)  whole = Concat<axis = 1>(line, column)
        line_next = Slice(whole, one, end, one)  y = Abs(x)
    }""",
    **{"zero": [0], "one": [1], "end": [1025]},
)


@on_x86
def test_a_program_for_the_first_interface_runs_with_its_headers_and_with_todays(tmp_path):
    argand.build(MEMORY, tmp_path, name="memory", cpu="avx2")
    execute(*VALGRIND, program_for("version_1.c", tmp_path))
    shutil.copytree(
        Path(__file__).with_name("version_1"), tmp_path / "include" / "argand", dirs_exist_ok=True
    )
    execute(program_for("version_1.c", tmp_path))


def test_a_library_is_installed_and_found_by_a_project_in_c_and_by_pkg_config(tmp_path):
    built, prefix = tmp_path / "built", tmp_path / "prefix"
    argand.build(MEMORY, built, name="memory")
    execute("cmake", "-S", built, "-B", tmp_path / "cmake")
    execute("cmake", "--install", tmp_path / "cmake", "--prefix", prefix)
    source = Path(shutil.copy(Path(__file__).with_name("programs") / "version_1.c", tmp_path))
    for number, way in enumerate(["add_subdirectory(built)", "find_package(memory REQUIRED)"]):
        (tmp_path / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.16)\nproject(app C)\n{way}\nadd_executable(app version_1.c)\n"
            "target_link_libraries(app PRIVATE argand::memory::static)\n"
        )
        execute(
            "cmake",
            "-S",
            tmp_path,
            "-B",
            folder := tmp_path / f"app{number}",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        )
        execute("cmake", "--build", folder)
        execute(folder / "app")
        shutil.rmtree(built, ignore_errors=True)
    flags = execute("pkg-config", "--cflags", "--libs", prefix / "lib" / "pkgconfig" / "memory.pc").split()
    execute("gcc", source, *flags, f"-Wl,-rpath,{prefix / 'lib'}", "-o", tmp_path / "linked")
    execute(tmp_path / "linked")
