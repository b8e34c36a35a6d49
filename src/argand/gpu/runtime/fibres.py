"""A grid of GPU threads on one thread of the CPU.

Each is a fibre with a stack of its own, which runs until its next barrier. A fibre is left and taken up by
`_setjmp` and `_longjmp`, which unlike `swapcontext` make no system call.
"""

from __future__ import annotations

import enum

from argand.llvm.language import Module, Pointer, PointerTo, Var, call, leave, literal, loop, otherwise, when
from argand.types import dims
from argand.types.dtypes import BOOL, INT32, INT64

STACK_BYTES = (1 << 16) + 64
"""A fibre's, with its `jmp_buf` at the foot. The odd line spreads the stacks over the sets of the cache."""

FOR_KERNELS = "gpu_thread", "gpu_block", "gpu_shared", "gpu_barrier"


class Word(enum.IntEnum):
    """The state of the machine, in words of 64 bits. Whoever launches sets those before `BLOCK`."""

    KERNEL = 0
    """The address of a function that is given `PARAMETERS`."""
    PARAMETERS = 1
    SHARED = 2
    SHARED_BYTES = 3
    STACKS = 4
    """One for each thread, and one more for the scheduler's `jmp_buf`."""
    BLOCKS = 5
    THREADS = 6
    BLOCK_ORDER = 7
    THREAD_ORDER = 8
    """The addresses of the numbers of all the blocks and all the threads, in the order in which they run."""
    BLOCK = 9
    THREAD = 10
    FINISHED = 11
    """How many of the block's threads have."""


def _leaving(name: str, then: str) -> str:
    """A function that notes where it is, goes on elsewhere, and returns once a jump comes back."""
    return f"""
define internal void @{name}(ptr %here, ptr %there) noinline {{
  %back = call i32 @_setjmp(ptr %here)
  switch i32 %back, label %done [i32 0, label %go]
go:
  call void {then}
  unreachable
done:
  ret void
}}"""


_SWITCHING = f"""
@machine = global [{len(Word)} x i64] zeroinitializer
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
{_leaving("jump", "@_longjmp(ptr %there, i32 1)")}
{_leaving("begin", "@begin_on(ptr %there)")}
define internal void @begin_on(ptr %stack) noinline "frame-pointer"="all" {{
  call void @llvm.stackrestore.p0(ptr %stack)
  call void @fibre()
  unreachable
}}
"""


def source() -> str:
    """It has `FOR_KERNELS`, the `machine`, and `emulate`, which says whether the threads met at barriers."""
    module, machine = Module("nounwind noinline"), Module.address_of("machine").to(INT64)

    def pointer(word: Word) -> Pointer:
        return (machine + word).load_pointer()

    def foot(number: Var) -> Pointer:
        return pointer(Word.STACKS) + number * STACK_BYTES

    for name, word in ("gpu_thread", Word.THREAD), ("gpu_block", Word.BLOCK):
        with module.function(name, [], INT32, exported=True):
            leave(machine[word].to(INT32))
    with module.function("gpu_shared", [], PointerTo(), exported=True):
        leave(pointer(Word.SHARED))
    with module.function("gpu_barrier", [], exported=True):
        call("jump", foot(machine[Word.THREAD]), foot(machine[Word.THREADS]))
    with module.function("fibre", []):
        call(pointer(Word.KERNEL), pointer(Word.PARAMETERS))
        machine[Word.FINISHED] += 1
        call("gpu_barrier")
    with module.function("run_block", [], BOOL):
        threads, machine[Word.FINISHED] = machine[Word.THREADS], 0
        with loop(dims.LARGEST) as barriers:
            with loop(threads) as turn:
                machine[Word.THREAD] = thread = pointer(Word.THREAD_ORDER).to(INT64)[turn]
                with when(barriers.equals(0)):
                    call("begin", foot(threads), foot(thread + 1))
                with otherwise():
                    call("jump", foot(threads), foot(thread))
            with when(machine[Word.FINISHED] > 0):
                leave(machine[Word.FINISHED].equals(threads))
    with module.function("emulate", [], INT32, exported=True):
        with loop(machine[Word.BLOCKS]) as turn:
            machine[Word.BLOCK] = pointer(Word.BLOCK_ORDER).to(INT64)[turn]
            call("memset", pointer(Word.SHARED), literal(0xFF, INT32), machine[Word.SHARED_BYTES])
            with when(~call("run_block", returns=BOOL)):
                leave(literal(0, INT32))
        leave(literal(1, INT32))
    return module.beside(_SWITCHING)
