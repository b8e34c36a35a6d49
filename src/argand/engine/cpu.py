"""The CPU as the engine sees it."""

from __future__ import annotations

from argand.program.backend import Executable
from argand.program.graph import Program


class CpuBackend:
    def __init__(self, threads: int = 0, isa: str | None = None) -> None:
        self.threads, self.isa = threads, isa

    def compile(self, program: Program) -> Executable:
        raise NotImplementedError
