"""Small models to build, and programs compiled against built folders."""

import platform
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
COMPILERS = {".c": ["gcc", "-std=c99"], ".cpp": ["g++", "-std=c++17"]}
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"]
VALGRIND += ["--fair-sched=yes"]

QUIET = "0 allocations, 0 locks, 0 system calls\n"

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="unservable: this is not an x86 machine")


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]>\n{graph}')


def execute(*command, status=0):
    """What a program prints, on both streams."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


def compile_program(source, *folders, prefix="", flags=()):
    """A program linked with the static library of each folder. Any warning is an error."""
    compiler, standard = COMPILERS[source.suffix]
    program = source.with_name(f"{source.name}.out")
    includes = [f"-I{folder / 'include'}" for folder in folders]
    libraries = [library for folder in folders for library in (folder / "lib").glob("*.a")]
    options = [standard, *STRICT, *flags, *includes]
    execute(prefix + compiler, *options, source, *libraries, "-pthread", "-lm", "-o", program)
    return program


def programs_in(folder):
    return shutil.copytree(Path(__file__).with_name("programs"), folder / "programs", dirs_exist_ok=True)


def program_for(name, folder, **options):
    """One of those in `programs`, linked with a folder's library."""
    return compile_program(programs_in(folder) / name, folder, **options)


def run_examples(folder):
    for name in ("example.c", "example.cpp"):
        assert "The library agrees" in execute(compile_program(folder / "example" / name, folder))
