"""The CPU as the engine sees it: the planner, the code generator and the disk cache, joined."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from argand.cpu.artifact import Artifact
from argand.cpu.cache import Cache, shared
from argand.cpu.donation import DonatingExecutable
from argand.cpu.executable import CpuExecutable
from argand.cpu.guarded import GuardedExecutable, guarded_side
from argand.cpu.runtime.cores import available_cores
from argand.cpu.runtime.workspace import MOST_THREADS
from argand.llvm.targets import host_target
from argand.program.target import Target

if TYPE_CHECKING:
    from argand.llvm.jit import Renaming
    from argand.program.graph import Program


class CpuBackend:
    """0 threads means one for each core. A `timed` one measures each kernel, and so bypasses the cache.

    A `direct` one takes no fast algorithm whose rounding differs from the plain sum's, and no timing
    bears on its plans. For `bfloat16`, see `Target.rounds_products`.
    """

    rounds_halves = False
    flushes_denormals = False

    def __init__(
        self,
        threads: int = 0,
        isa: str | None = None,
        timed: bool = False,
        direct: bool = False,
        bfloat16: bool = False,
    ) -> None:
        self.threads = min(threads if threads > 0 else available_cores(), MOST_THREADS)
        self.target, self.timed, self.direct = (
            replace(host_target(isa), rounds_products=bfloat16),
            timed,
            direct,
        )
        self._guarded = guarded_side()
        self.cache = None if timed or self._guarded else Cache(f"{self.target} {direct}")
        self.knows_programs = False
        """Whether the cache is asked for each program. That serves graphs whose meaning no file fixes."""
        self._met: set[str] = set()

    def compile(self, program: Program) -> CpuExecutable:
        from argand.program.external import callees_of

        executable = self.load(self.artifact(program))
        if callees := callees_of(program):
            executable.link(callees)
        return executable

    def artifact(self, program: Program) -> Artifact:
        """Its constants lie in the cache, if they can."""
        if not (self.cache and self.knows_programs):
            return self._compiled(program)
        from argand.program.digest import digests

        plain, hinted = digests(program)
        # One that comes again has failed a guard that was made by its hints, so now those count.
        key = hinted if plain in self._met else plain
        self._met.add(plain)
        if not (artifact := self.cache.read(key)):
            self.cache.write(key, artifact := self._compiled(program))
        return artifact

    def _compiled(self, program: Program) -> Artifact:
        from argand.cpu.calibration import calibrated
        from argand.cpu.compiler import compile_schedule
        from argand.cpu.tactics import schedule

        apart, target = bool(self._guarded), self.target if self.direct else calibrated(self.target)
        artifact = compile_schedule(
            schedule(program, target, apart, self.direct), target, self.timed, apart=apart
        )
        return artifact if apart else shared(artifact, stored=bool(self.cache))

    def load(self, artifact: Artifact) -> CpuExecutable:
        kind = DonatingExecutable if artifact.manifest.donations else CpuExecutable
        executable = (
            GuardedExecutable(artifact, self.threads, self._guarded)
            if self._guarded
            else kind(artifact, self.threads)
        )
        executable.flushes_denormals = self.flushes_denormals
        return executable

    @property
    def takes_donations(self) -> bool:
        """Guarded inputs cannot be written."""
        return not self._guarded


def object_code(program: Program, target: Target, rename: Renaming) -> Artifact:
    """To be linked, for any processor. Each constant is a block, so that plans can share the least."""
    from argand.cpu.compiler import compile_schedule
    from argand.cpu.tactics import schedule

    return shared(compile_schedule(schedule(program, target), target, rename=rename, apart=True))
