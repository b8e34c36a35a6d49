"""The state of one run in native code: an array of 64-bit words, which begins as zeros."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Word(enum.IntEnum):
    """The first words. Whoever starts a run sets those from `THREADS` to `POLL`."""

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
    HOST = 7
    """Four words that are the caller's own."""
    SCRATCH = 11
    """The slot of the threads' scratch memory. A slot is two words: an address and a capacity."""
    PORTS = 13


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


@dataclass(frozen=True)
class Regions:
    """Where each of the other parts begins. They follow the address of each input and output, at `PORTS`."""

    symbols: int
    """The values of the symbols. The caller gives the first ones, which are sizes of inputs."""
    shapes: int
    """The sizes of all the outputs, one after another."""
    slots: int
    times: int
    """The nanoseconds spent in each kernel, if the program was compiled to measure them."""
    end: int
