"""The machine that we run on, narrower ones that it can stand in for, and others to build for."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Literal

from numpy._core._multiarray_umath import __cpu_features__

from argand.cache import records
from argand.program.target import Target
from argand.types import interrupt
from argand.types.errors import InvalidArgument

SYSTEMS = {
    "linux": "unknown-linux-gnu",
    "windows": "w64-windows-gnu",
    "macos": "apple-macosx11.0.0",
    "wasm": "unknown-wasi",
}
"""What follows the architecture in the triple of a library for each."""

# Bytes in a vector, and vector registers.
_VECTORS = {"avx512": (64, 32), "avx2": (32, 16), "sse4": (16, 16), "neon": (16, 32), "dotprod": (16, 32)}

# The features that forcing an x86 level takes away, by how their names begin.
_ABOVE = {
    "avx2": ("avx512", "avx10", "amx", "evex", "avxvnni"),
    "sse4": ("avx", "amx", "evex", "fma", "f16c", "xop", "vaes", "vpclmulqdq", "sha512", "sm3", "sm4"),
}

# For each name, the architecture, LLVM's processor, and the features that all processors of the kind have.
_V2 = "cx16 popcnt sse2 sse3 ssse3 sse4.1 sse4.2"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_KINDS = {
    "avx512": ("x86_64", "x86-64-v4", f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"),
    "avx2": ("x86_64", "x86-64-v3", _V3),
    "sse4": ("x86_64", "x86-64-v2", _V2),
    "neon": ("aarch64", "generic", "fp-armv8 neon"),
    "dotprod": ("aarch64", "generic", "fp-armv8 neon dotprod"),
}
_ALIASES = {"aarch64": "neon", "arm64": "neon", "x86_64": "sse4", "x86-64": "sse4"}

# What every browser with SIMD has.
_WASM_FEATURES = "+simd128,+bulk-memory,+nontrapping-fptoint,+sign-ext"
_WASM = Target(f"wasm32-{SYSTEMS['wasm']}", "mvp", _WASM_FEATURES, *_VECTORS["sse4"])

# NumPy's names for features that only processors of each kind, or of a wider one, have.
_SIGNS = {"avx512": "AVX512VL AVX512BW AVX512DQ", "avx2": "AVX2 FMA3 F16C", "sse4": "SSE42", "neon": "ASIMD"}


def this_system() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


def system_of(target: Target) -> str:
    signs = {"wasm": "wasm", "windows": "windows", "mingw": "windows", "apple": "macos", "macos": "macos"}
    return next((system for sign, system in signs.items() if sign in target.triple), "linux")


def architecture_named(name: str) -> str:
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name.lower(), name)


def architecture_of(target: Target) -> str:
    return architecture_named(target.triple.partition("-")[0])


def named_target(name: str, system: str = "linux") -> Target:
    """For a library. `native` is this CPU, and any other name is a kind, which need not be this one."""
    if system == "wasm":
        if name != "simd128":
            raise InvalidArgument(f"WebAssembly has one kind of processor, simd128; so leave out {name!r}")
        return _WASM
    if name == "native":
        return replace(host := host_target(), triple=f"{architecture_of(host)}-{SYSTEMS[system]}")
    if (isa := _ALIASES.get(name, name)) not in _KINDS:
        choices = ", ".join(["native", *_KINDS, *_ALIASES])
        raise InvalidArgument(f"{name!r} is not a kind of processor; choose one of {choices}")
    architecture, cpu, features = _KINDS[isa]
    listed = ",".join(f"+{feature}" for feature in features.split())
    return Target(f"{architecture}-{SYSTEMS[system]}", cpu, listed, *_VECTORS[isa])


def host_target(isa: str | None = None) -> Target:
    """This CPU, or what it would be with the vectors of `isa`, which defaults to `ARGAND_ISA`.

    A wider one than the CPU has takes its tiles and vector width, made of the CPU's own instructions:
    slow, but it lets any machine test every width. Without one, `ARGAND_CPU` may name a kind instead.
    """
    isa, kind = (isa or os.environ.get("ARGAND_ISA", "")).lower(), os.environ.get("ARGAND_CPU", "").lower()
    return _common_target(kind) if kind not in ("", "native") and not isa else _host_target(isa)


@functools.cache
def _common_target(kind: str) -> Target:
    """What all processors of a kind share, so that one cache serves them all."""
    target = named_target(kind, this_system())
    if all(map(__cpu_features__.get, _SIGNS[_ALIASES.get(kind, kind)].split())):
        return _loadable(target)
    warnings.warn(f"ARGAND_CPU is passed over, as this is not a processor with {kind}", stacklevel=1)
    return _host_target("")


@functools.cache
def _host_target(isa: str) -> Target:
    if isa and isa not in _VECTORS:
        raise InvalidArgument(f"{isa!r} is not an instruction set; choose one of {', '.join(_VECTORS)}")
    triple, cpu, features = _processor()
    widest = "neon"
    if triple.startswith("x86"):
        widest = "avx512" if features.get("avx512vl") else "avx2" if features.get("avx2") else "sse4"
        features = {name: on and not name.startswith(_ABOVE.get(isa, ())) for name, on in features.items()}
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    return _loadable(
        Target(triple, cpu, listed, *_VECTORS[isa or widest], cache_size(2) or Target.cache_bytes)
    )


def _loadable(target: Target) -> Target:
    """Code for this process is ELF on Windows too, so that it is joined and loaded in the one way."""
    is_windows = system_of(target) == "windows"
    return replace(target, triple=f"{architecture_of(target)}-pc-windows-elf") if is_windows else target


def _processor() -> tuple[str, str, dict[str, bool]]:
    """As LLVM sees it. That is costly to load, so its answer is kept for as long as the system's holds."""
    # NumPy asks the processor itself, which under an emulator is not the one that the system describes.
    key = "processor", (described := _described()), __cpu_features__, sys.version
    if described and (known := records.note(key)):
        return known[0], known[1], known[2]
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    # Not every LLVM can ask an Apple processor, all of which have these.
    is_apple = triple.startswith(("arm64-apple", "aarch64-apple"))
    features = dict.fromkeys(_KINDS["dotprod"][2].split(), True) if is_apple else llvm.get_host_cpu_features()
    records.write(key, seen := (triple, llvm.get_host_cpu_name(), dict(features)))
    return seen


def _described() -> list[str]:
    """What the system says of the first core's make and features."""
    if sys.platform == "win32":
        return [os.environ.get("PROCESSOR_IDENTIFIER", "")]
    with interrupt.tolerating(OSError), open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        return [
            line for line in first if line.startswith(("vendor", "cpu fam", "model", "flags", "Fea", "CPU"))
        ]
    return []


def cache_size(level: Literal[1, 2]) -> int:
    """The bytes of the first core's cache for data, or 0 if the system does not say."""
    entry = Path(f"/sys/devices/system/cpu/cpu0/cache/index{2 * (level - 1)}/size")
    with interrupt.tolerating(OSError, ValueError):
        return int(entry.read_text().strip("K\n")) << 10
    return 0
