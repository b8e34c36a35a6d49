"""What a thread can ask of its machine. A card and the emulator each define these functions."""

from __future__ import annotations

from argand.llvm.language import Pointer, PointerTo, Var, call
from argand.types.dtypes import INT32, INT64


def thread_number() -> Var:
    return call("gpu_thread", returns=INT32).to(INT64)


def block_number() -> Var:
    return call("gpu_block", returns=INT32).to(INT64)


def shared_memory() -> Pointer:
    return call("gpu_shared", returns=PointerTo())


def barrier() -> None:
    """Wait for all the threads of the block, and see what they have written. All must reach this call."""
    call("gpu_barrier")
