"""The CPU as the engine sees it."""

from __future__ import annotations

from argand.program.backend import Backend, Executable
from argand.program.builder import Decline
from argand.program.graph import Program


class CpuBackend(Backend):
    def __init__(self, threads: int = 0, isa: str | None = None, timed: bool = False) -> None:
        self.threads, self.isa = threads, isa

    def compile(self, program: Program) -> Executable:
        raise Decline("the CPU has no kernels")
