"""The runtime asks each system only for what it has."""

import numpy as np
import pytest

from argand.cpu.runtime.native import define_runtime
from argand.llvm import jit
from argand.llvm.language import Module, call, local_array
from argand.llvm.targets import named_target
from argand.program.target import Target

MSVC = Target("x86_64-pc-windows-msvc", "skylake", "+avx2", 32, 16)
POSIX = {"pthread_create", "sched_yield", "aligned_alloc", "timespec_get"}
WINDOWS = {"CreateThread", "SwitchToThread", "_aligned_malloc", "QueryPerformanceCounter"}


@pytest.mark.parametrize(
    ("target", "asked"),
    [
        (named_target("avx2"), POSIX | {"madvise"}),
        (named_target("dotprod", "macos"), POSIX),
        (named_target("simd128", "wasm"), {"aligned_alloc"}),
        (MSVC, WINDOWS),
    ],
    ids=["linux", "macos", "wasm", "windows"],
)
def test_what_the_runtime_calls(target, asked):
    define_runtime(module := Module(), target, exported=True)
    assert set(module.undefined) & (POSIX | WINDOWS | {"madvise"}) == asked
    assert b"argand_parallel" in jit.compile_object(str(module), target)


@pytest.mark.parametrize("target", [MSVC, named_target("avx2", "windows")], ids=["msvc", "mingw"])
def test_a_large_frame_on_windows_calls_its_probe(target):
    with (module := Module()).function("argand_large_frame", [], exported=True):
        call("free", local_array(np.float32, 4096))
    code = jit.compile_object(str(module), target)
    assert b"__chkstk" in code and b"inline-asm" not in code
