"""The state of one run in native code: an array of 64-bit words, laid out as follows."""

from __future__ import annotations

import enum


class Word(enum.IntEnum):
    STATUS = 0
    THREADS = 1
    POOL = 2
    """The address of the thread pool."""
    STOP = 3
    """The address of a 32-bit flag that ends the run when set, or 0."""
    SEED = 4
    CHECK = 5
    """The number of the check that failed."""
    CONSTANTS = 6
    """The address of a table of the constants' addresses."""
    SCRATCH = 8
    """The first slot, which holds each thread's scratch memory. A slot is an address and a capacity."""
    SLOTS = 10
    """The schedule's slots. After them come the values of its symbols."""


class Status(enum.IntEnum):
    DONE = 0
    GUARD_FAILED = 1
    REQUIREMENT_FAILED = 2
    BAD_INDEX = 3
    DIVISION_BY_ZERO = 4
    OUT_OF_MEMORY = 5
    STOPPED = 6
    NOT_CONTIGUOUS = 7


UNSET = -(1 << 63)
"""The value of a symbol that this run has not reached."""
