"""All that the runtime asks of an operating system, as generated calls."""

from __future__ import annotations

from argand.cpu.runtime.workspace import Pool
from argand.llvm.language import Pointer, PointerTo, Var, call, literal, local_array, when
from argand.llvm.targets import system_of
from argand.program.allocation import ALIGNMENT, HUGE_PAGE
from argand.program.target import Target
from argand.types import limits
from argand.types.dtypes import FLOAT64, INT32, INT64

_NULL = Pointer("null")
_STACK_BYTES = 1 << 22
_SECOND = 1_000_000_000


class System:
    """What C itself offers."""

    most_bytes = limits.TENSOR_BYTES
    large_alignment = ALIGNMENT

    def allocate(self, alignment: Var, size: Var) -> Pointer:
        return call("aligned_alloc", alignment, size, returns=PointerTo())

    def free(self, memory: Pointer) -> None:
        call("free", memory)

    def nanoseconds(self) -> Var:
        time = local_array(INT64, 2)
        call("timespec_get", time, literal(1, INT32), returns=INT32)
        return time[0] * _SECOND + time[1]


class WebAssembly(System):
    """Sizes have 32 bits. There are no threads and no clock, so a module needs nothing of its host."""

    most_bytes = 1 << 30

    def allocate(self, alignment: Var, size: Var) -> Pointer:
        return super().allocate(alignment.to(INT32), size.to(INT32))

    def nanoseconds(self) -> Var:
        return literal(0)


class Posix(System):
    """Threads, and a lock and a condition that lie in the words of a pool."""

    def begin(self, pool: Pointer) -> None:
        _posix("mutex_init", pool + Pool.MUTEX, _NULL)
        _posix("cond_init", pool + Pool.CONDITION, _NULL)

    def lock(self, pool: Pointer) -> None:
        _posix("mutex_lock", pool + Pool.MUTEX)

    def unlock(self, pool: Pointer) -> None:
        _posix("mutex_unlock", pool + Pool.MUTEX)

    def sleep(self, pool: Pointer) -> None:
        _posix("cond_wait", pool + Pool.CONDITION, pool + Pool.MUTEX)

    def wake_all(self, pool: Pointer) -> None:
        _posix("cond_broadcast", pool + Pool.CONDITION)

    def start(self, handle: Pointer, function: Pointer, argument: Pointer) -> Var:
        """Whether a thread was started. If so, it is stored at `handle`."""
        attributes = local_array(INT64, 16)
        _posix("attr_init", attributes)
        _posix("attr_setstacksize", attributes, literal(_STACK_BYTES))
        failure = _posix("create", handle, attributes, function, argument)
        _posix("attr_destroy", attributes)
        return failure.equals(0)

    def join(self, handle: Var) -> None:
        _posix("join", handle, _NULL)

    def give_way(self) -> None:
        call("sched_yield", returns=INT32)


def _posix(name: str, *arguments: Pointer | Var) -> Var:
    return call(f"pthread_{name}", *arguments, returns=INT32)


class Linux(Posix):
    large_alignment = HUGE_PAGE
    _ADVISE_HUGE_PAGES = 14

    def allocate(self, alignment: Var, size: Var) -> Pointer:
        memory = super().allocate(alignment, size)
        with when(alignment.equals(HUGE_PAGE) & memory.address.differs(0)):
            call("madvise", memory, size, literal(self._ADVISE_HUGE_PAGES, INT32), returns=INT32)
        return memory


class Windows(System):
    """As `Posix`."""

    _FOR_EVER = -1
    _RESERVE_THE_STACK = 0x10000  # STACK_SIZE_PARAM_IS_A_RESERVATION

    def allocate(self, alignment: Var, size: Var) -> Pointer:
        return call("_aligned_malloc", size, alignment, returns=PointerTo())

    def free(self, memory: Pointer) -> None:
        call("_aligned_free", memory)

    def nanoseconds(self) -> Var:
        words = local_array(INT64, 2)
        call("QueryPerformanceCounter", words, returns=INT32)
        call("QueryPerformanceFrequency", words + 1, returns=INT32)
        return (words[0].to(FLOAT64) * _SECOND / words[1].to(FLOAT64)).to(INT64)

    def begin(self, pool: Pointer) -> None:
        """Its locks and conditions begin as zeros."""

    def lock(self, pool: Pointer) -> None:
        call("AcquireSRWLockExclusive", pool + Pool.MUTEX)

    def unlock(self, pool: Pointer) -> None:
        call("ReleaseSRWLockExclusive", pool + Pool.MUTEX)

    def sleep(self, pool: Pointer) -> None:
        time, flags = literal(self._FOR_EVER, INT32), literal(0, INT32)
        call(
            "SleepConditionVariableSRW", pool + Pool.CONDITION, pool + Pool.MUTEX, time, flags, returns=INT32
        )

    def wake_all(self, pool: Pointer) -> None:
        call("WakeAllConditionVariable", pool + Pool.CONDITION)

    def start(self, handle: Pointer, function: Pointer, argument: Pointer) -> Var:
        flags = literal(self._RESERVE_THE_STACK, INT32)
        thread = call("CreateThread", _NULL, _STACK_BYTES, function, argument, flags, _NULL, returns=INT64)
        handle.store(thread)
        return thread.differs(0)

    def join(self, handle: Var) -> None:
        call("WaitForSingleObject", handle, literal(self._FOR_EVER, INT32), returns=INT32)
        call("CloseHandle", handle, returns=INT32)

    def give_way(self) -> None:
        call("SwitchToThread", returns=INT32)


Threaded = Posix | Windows


def system_for(target: Target) -> System:
    return {"linux": Linux, "macos": Posix, "windows": Windows, "wasm": WebAssembly}[system_of(target)]()
