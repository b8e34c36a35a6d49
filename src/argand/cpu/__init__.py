"""The CPU back end: the kernel language, kernel generators, threads and the code cache."""

from argand.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
