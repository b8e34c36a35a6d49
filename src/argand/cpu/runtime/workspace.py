"""The state of one run in native code, and of the thread pool: arrays of 64-bit words that begin as zeros."""

from __future__ import annotations

import enum
from dataclasses import dataclass

MOST_THREADS = 256
EXPORTS = ("argand_reserve", "argand_release", "argand_now", "argand_parallel", "argand_stop_pool")
"""The runtime's functions."""

LINE = 16
"""Words that keep two others from sharing a cache line, or a pair of them."""


class Word(enum.IntEnum):
    """The first words. Whoever starts a run sets those from `THREADS` to `FLUSHES`."""

    STATUS = 0
    CHECK = 1
    """The number of the check that failed."""
    THREADS = 2
    POOL = 3
    """The address of the thread pool."""
    SEED = 4
    CONSTANTS = 5
    """The address of a table of the constants' addresses."""
    POLL = 6
    """The address of a function of the workspace that a long run calls now and then, or 0. It may set the
    status to end the run."""
    FLUSHES = 7
    """Whether `argand_enter` has the run take denormal numbers as zero."""
    HOST = 8
    """Four words that are the caller's own."""
    SCRATCH = 12
    """The slot of the threads' scratch memory. A slot is two words: an address and a capacity."""
    PORTS = 14


class Own(enum.IntEnum):
    """The words of a workspace that are the caller's, if that is Python."""

    ENTRY = Word.HOST
    THREAD_STATE = Word.HOST + 1
    NEXT_POLL = Word.HOST + 2
    STOP_CHECK = Word.HOST + 3


class Pool(enum.IntEnum):
    """The words of a pool. What threads contend for has a cache line to itself."""

    FINISHED = 16
    FUNCTION = 32
    FRAME = 33
    TASKS = 34
    CHUNKS = 35
    FLOAT_MODE = 36
    """The caller's floating-point control register, which workers take over."""
    EXECUTOR = 37
    """A function that runs tasks on a host's own threads, in place of the workers; or 0."""
    EXECUTOR_CONTEXT = 38
    BUSY = 48
    WORKERS = 49
    NUMBERED = 50
    SLEEPERS = 64
    CLOSING = 65
    MUTEX = 80
    CONDITION = 96
    HANDLES = 112
    TICKETS = 112 + MOST_THREADS
    """Each thread's share of the open job: the ends of a range of chunks, and how many threads may help."""
    SIZE = TICKETS + LINE * MOST_THREADS


class Status(enum.IntEnum):
    DONE = 0
    GUARD_FAILED = 1
    REQUIREMENT_FAILED = 2
    BAD_INDEX = 3
    DIVISION_BY_ZERO = 4
    OUT_OF_MEMORY = 5
    STOPPED = 6
    NOT_CONTIGUOUS = 7
    CALL_FAILED = 8


class CallWord(enum.IntEnum):
    """The words for each call of a C++ operator. The caller gives the first two: see `program.external`."""

    FUNCTION = 0
    FRAME = 1
    COUNT = 2
    """How often this run has made the call."""


UNSET = -(1 << 63)
"""The value of a symbol that this run has not reached."""


@dataclass(frozen=True)
class Regions:
    """Where each of the other parts begins. They follow the address of each input and output, at `PORTS`."""

    symbols: int
    """The values of the symbols. The caller gives the first ones, which are sizes of inputs."""
    shapes: int
    """The sizes of all the outputs, one after another. After them come the words of each call."""
    slots: int
    times: int
    """The nanoseconds spent in each kernel, if the program was compiled to measure them."""
    end: int
