"""The CPU as the engine sees it: the planner, the code generator and the disk cache, joined."""

from __future__ import annotations

from typing import Any

from argand.cpu.artifact import compile_schedule
from argand.cpu.cache import Cache, shared
from argand.cpu.executable import CpuExecutable
from argand.cpu.guarded import GuardedExecutable, guarded_side
from argand.cpu.runtime.native import MOST_THREADS
from argand.cpu.tactics import schedule
from argand.llvm.targets import available_cores, host_target
from argand.program.backend import Backend, Executable
from argand.program.graph import Program


class CpuBackend(Backend):
    """0 threads means one for each core. A `timed` one measures each kernel, and so bypasses the cache.

    A `direct` one takes no fast algorithm whose rounding differs from the plain sum's.
    """

    def __init__(
        self, threads: int = 0, isa: str | None = None, timed: bool = False, direct: bool = False
    ) -> None:
        self.threads = min(threads if threads > 0 else available_cores(), MOST_THREADS)
        self.target, self.timed, self.direct = host_target(isa), timed, direct
        self._guarded = guarded_side()
        self._cache = None if timed or self._guarded else Cache(f"{self.target} {direct}")

    def compile(self, program: Program) -> Executable:
        apart = bool(self._guarded)
        artifact = compile_schedule(
            schedule(program, self.target, apart, self.direct), self.target, self.timed, apart=apart
        )
        if self._guarded:
            return GuardedExecutable(artifact, self.threads, self._guarded)
        return CpuExecutable(shared(artifact), self.threads)

    def keep(self, key: str, note: Any, executable: Executable | None) -> None:
        if self._cache:
            self._cache.write(
                key, note, executable.artifact if isinstance(executable, CpuExecutable) else None
            )

    def recall_note(self, key: str) -> Any:
        return self._cache and self._cache.note(key)

    def recall(self, key: str, note: Any) -> Executable | None:
        artifact = self._cache and self._cache.read(key, note)
        return CpuExecutable(artifact, self.threads) if artifact else None
