"""The kinds of processor that a library serves, and how it tells them apart when it runs."""

from __future__ import annotations

from dataclasses import dataclass

from argand.llvm.targets import SYSTEMS, architecture_of, named_target, this_system
from argand.program.target import Target
from argand.types.errors import InvalidArgument

_ELSEWHERE = {"linux": "avx2", "windows": "avx2", "macos": "dotprod", "wasm": "simd128"}
"""The default for a system other than this one."""

_BITS = [
    {"ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29}
    | {"dotprod": 0},
    {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    {"avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12},
    {"avxvnni": 4, "avx512bf16": 5},
    {"lzcnt": 5},
    {"avx": 2, "avx512f": 7},
]
"""Where each feature is in the words that `system.h` reads. On x86, those are ECX of CPUID's leaf 1, EBX and
ECX of leaf 7, EAX of 7.1, ECX of 0x80000001, and XCR0, which says what registers the system preserves."""

FEATURE_WORDS = len(_BITS)


@dataclass(frozen=True)
class Kind:
    name: str
    target: Target

    @property
    def features(self) -> list[int]:
        """The bits that it needs in each word."""
        return [sum(1 << bit for name, bit in word.items() if self.target.has(name)) for word in _BITS]


def kinds_for(system: str | None, cpu: str | None) -> list[Kind]:
    """Those that `cpu` lists, the most able first."""
    if (system := system or this_system()) not in SYSTEMS:
        raise InvalidArgument(f"{system!r} is not a system to build for; choose one of {', '.join(SYSTEMS)}")
    if cpu is None:
        cpu = "native" if system == this_system() else _ELSEWHERE[system]
    names = {named_target(name := each.strip(), system): name for each in cpu.split(",")}
    if len(architectures := sorted(set(map(architecture_of, names)))) > 1:
        raise InvalidArgument(
            f"one library serves one architecture, and {cpu!r} has {' and '.join(architectures)}. Build each"
        )
    kinds = [Kind(target.cpu if name == "native" else name, target) for target, name in names.items()]
    return sorted(kinds, key=lambda kind: -kind.target.features.count("+"))
