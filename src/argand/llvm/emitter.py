"""Choosing instructions on all cores, while Python goes on writing kernels.

That is most of LLVM's time, and is safe on several threads if each has a target machine and each module a
context of its own. The other steps stay on the caller's thread: each call into LLVM lets go of the GIL, and a
helper would wait milliseconds to get it back.
"""

from __future__ import annotations

import contextlib
import ctypes
import queue
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from argand.llvm import jit
from argand.program.target import Target
from argand.types import interrupt
from argand.types.locks import compiling

_emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
"""The function itself, without the one lock that llvmlite takes around every call."""

_TEXT_FOR_A_HELPER = 20_000
"""The characters of waiting work that repay starting a thread, whose target machine must be made too."""

_WAITING_FOR_EACH_THREAD = 16
"""A parsed module is large, so past this the caller does one itself before it writes more."""

_idle_machines: defaultdict[Target, list[llvm.TargetMachine]] = defaultdict(list)


@dataclass
class _Job:
    key: str
    size: int
    module: llvm.ModuleRef
    resources: contextlib.ExitStack
    buffer: Any = None


class Emitter:
    def __init__(self, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        self._waiting: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._open: dict[str, _Job] = {}
        self._helpers: list[threading.Thread] = []

    def __enter__(self) -> Emitter:
        compiling.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        try:
            while self._take():
                pass
            for _ in self._helpers:
                self._waiting.put(None)
            for helper in filter(threading.Thread.is_alive, self._helpers):
                helper.join()
            self._open.clear()
        finally:
            compiling.release()

    def add(self, key: str, text: str) -> None:
        resources = contextlib.ExitStack()
        module = resources.enter_context(jit.parsed(text, self._target))
        self._open[key] = job = _Job(key, len(text), module, resources)
        self._waiting.put(job)
        backlog, working = sum(each.size for each in self._open.values()), len(self._helpers) + 1
        if working < self._threads and backlog > _TEXT_FOR_A_HELPER * working:
            self._hire()
        if self._waiting.qsize() > _WAITING_FOR_EACH_THREAD * working:
            self._lend_a_hand()

    def _lend_a_hand(self) -> None:
        if job := self._take():
            self._do(job)

    def finished(self, wait: bool = False) -> Iterator[tuple[str, bytes]]:
        """The key and the object file of each job that is done, or with `wait`, of every job."""
        while self._open and (wait or not self._done.empty()):
            if self._done.empty():
                self._lend_a_hand()
            job = self._open.pop(self._done.get().key)
            with job.resources:
                if not job.buffer:
                    raise RuntimeError("LLVM could not write an object file")
                job.resources.callback(ffi.lib.LLVMPY_DisposeMemoryBuffer, job.buffer)
                start, size = (
                    ffi.lib.LLVMPY_GetBufferStart(job.buffer),
                    ffi.lib.LLVMPY_GetBufferSize(job.buffer),
                )
                code = ctypes.string_at(start, size)
            yield job.key, code

    def _take(self) -> _Job | None:
        try:
            return self._waiting.get_nowait()
        except queue.Empty:
            return None

    def _do(self, job: _Job) -> None:
        idle = _idle_machines[self._target]
        try:
            machine = idle.pop()
        except IndexError:
            machine = jit.new_machine(self._target)
        try:
            job.buffer = _emit(machine, job.module, 1, ctypes.byref(ctypes.c_char_p()))
        finally:
            idle.append(machine)
            self._done.put(job)

    def _hire(self) -> None:
        self._helpers.append(threading.Thread(target=self._help, name="argand-compiler", daemon=True))
        with interrupt.tolerating(RuntimeError):  # Some Pythons start none once the main thread has ended.
            self._helpers[-1].start()

    def _help(self) -> None:
        for job in iter(self._waiting.get, None):
            self._do(job)
