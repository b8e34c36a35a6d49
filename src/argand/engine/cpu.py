"""The CPU as the engine sees it: the planner, the code generator and the disk cache, joined."""

from __future__ import annotations

from argand.cpu.artifact import Artifact, compile_schedule
from argand.cpu.cache import Cache, shared
from argand.cpu.executable import CpuExecutable
from argand.cpu.guarded import GuardedExecutable, guarded_side
from argand.cpu.runtime.cores import available_cores
from argand.cpu.runtime.native import MOST_THREADS
from argand.cpu.tactics import schedule
from argand.llvm.jit import Renaming
from argand.llvm.targets import host_target
from argand.program.graph import Program
from argand.program.target import Target


class CpuBackend:
    """0 threads means one for each core. A `timed` one measures each kernel, and so bypasses the cache.

    A `direct` one takes no fast algorithm whose rounding differs from the plain sum's.
    """

    rounds_halves = False

    def __init__(
        self, threads: int = 0, isa: str | None = None, timed: bool = False, direct: bool = False
    ) -> None:
        self.threads = min(threads if threads > 0 else available_cores(), MOST_THREADS)
        self.target, self.timed, self.direct = host_target(isa), timed, direct
        self._guarded = guarded_side()
        self.cache = None if timed or self._guarded else Cache(f"{self.target} {direct}")

    def compile(self, program: Program) -> CpuExecutable:
        apart = bool(self._guarded)
        artifact = compile_schedule(
            schedule(program, self.target, apart, self.direct), self.target, self.timed, apart=apart
        )
        if self._guarded:
            return GuardedExecutable(artifact, self.threads, self._guarded)
        return self.load(shared(artifact))

    def load(self, artifact: Artifact) -> CpuExecutable:
        return CpuExecutable(artifact, self.threads)


def object_code(program: Program, target: Target, rename: Renaming) -> Artifact:
    """To be linked, for any processor. Each constant is a block, so that plans can share the least."""
    return shared(compile_schedule(schedule(program, target), target, rename=rename, apart=True))
