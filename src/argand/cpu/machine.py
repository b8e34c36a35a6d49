"""The machine that we run on, and narrower ones that it can stand in for."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path

import llvmlite.binding as llvm

from argand.program.target import Target
from argand.types.errors import InvalidArgument

# Bytes in a vector, and vector registers.
_VECTORS = {"avx512": (64, 32), "avx2": (32, 16), "sse4": (16, 16), "neon": (16, 32)}

# The features that forcing an x86 level takes away, by how their names begin.
_ABOVE = {
    "avx2": ("avx512", "avx10", "amx", "evex", "avxvnni"),
    "sse4": ("avx", "amx", "evex", "fma", "f16c", "xop", "vaes", "vpclmulqdq", "sha512", "sm3", "sm4"),
}


def host_target(isa: str | None = None) -> Target:
    """This CPU, or what it would be with the vectors of `isa`, which defaults to `ARGAND_ISA`.

    A wider one than the CPU has takes its tiles and vector width, made of the CPU's own instructions:
    slow, but it lets any machine test every width.
    """
    return _host_target((isa or os.environ.get("ARGAND_ISA", "")).lower())


@functools.cache
def _host_target(isa: str) -> Target:
    if isa and isa not in _VECTORS:
        raise InvalidArgument(f"{isa!r} is not an instruction set; choose one of {', '.join(_VECTORS)}")
    triple = llvm.get_process_triple()
    features = dict(llvm.get_host_cpu_features())
    widest = "neon"
    if triple.startswith("x86"):
        widest = "avx512" if features.get("avx512vl") else "avx2" if features.get("avx2") else "sse4"
        features = {name: on and not name.startswith(_ABOVE.get(isa, ())) for name, on in features.items()}
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    return Target(triple, llvm.get_host_cpu_name(), listed, *_VECTORS[isa or widest], _cache_bytes())


def _cache_bytes() -> int:
    try:
        return int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip("K\n")) << 10
    except (OSError, ValueError):
        return Target.cache_bytes


def available_cores() -> int:
    """The cores that this process may use, by its affinity and its cgroup's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *_quotas(Path("/sys/fs/cgroup"))]))


def _quotas(root: Path) -> list[int]:
    quotas = []
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # The file is absent, or says "max".
            continue
        if quota > 0:
            quotas.append(math.ceil(quota / period))
    return quotas
