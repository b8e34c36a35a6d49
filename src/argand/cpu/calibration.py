"""Timing this processor for the costs in which processors differ most. It is done once, and kept.

Each figure is a ratio of two loops that take turns, rounded to one of two values. So the clock's rate has no
say in a plan, and a busy neighbour seldom has.
"""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from argand.cache import records
from argand.cpu.machine import Machine, machine_of
from argand.llvm import access, jit, loader
from argand.llvm.language import Module, Pointer, PointerTo, Variable, fma, loop
from argand.llvm.targets import cache_size
from argand.program.allocation import aligned_zeros
from argand.program.target import Target
from argand.types.dtypes import FLOAT32, INT64

_SUMS, _STEPS = 12, 2048
"""Enough sums to keep every pipe busy, and steps to hide the cost of a call."""

_PLACES = 1024
_ROUNDS = 9


@functools.cache
def calibrated(target: Target) -> Machine:
    """For a target whose code this processor runs."""
    nominal = machine_of(target)
    if not (costs := records.note(key := ("calibration", target))):
        records.write(key, costs := costs_from(timings(nominal), nominal))
    return replace(nominal, first_cache_bytes=cache_size(1) or nominal.first_cache_bytes, **costs)


def costs_from(seconds: dict[str, float], nominal: Machine) -> dict[str, Any]:
    cycle = seconds["whole"] * nominal.issue / (_SUMS * _STEPS)
    rate = _beyond_the_core(nominal) / (seconds["read"] / cycle)
    is_slow = rate < nominal.last_cache_rate * 0.75
    return {
        "half_vector": 0.5 if seconds["half"] < 0.75 * seconds["whole"] else 1,
        "gathers": seconds["gather"] < 1.1 * seconds["by_lane"],
        "last_cache_rate": nominal.last_cache_rate / (1 + is_slow),
        "streamed_bytes": nominal.streamed_bytes / (1 + is_slow),
    }


def timings(machine: Machine) -> dict[str, float]:
    """The least time of each loop."""
    lanes, count = machine.lanes(FLOAT32), _beyond_the_core(machine) // FLOAT32.itemsize
    loops: dict[str, Callable[[Pointer, Pointer], None]] = {
        "whole": partial(_multiply_add, lanes=lanes),
        "half": partial(_multiply_add, lanes=lanes // 2),
        "gather": partial(_gather, lanes=lanes, at_once=True),
        "by_lane": partial(_gather, lanes=lanes, at_once=False),
        "read": partial(_read, lanes=lanes, count=count),
    }
    module = Module()
    for name, write in loops.items():
        with module.function(f"argand_{name}", [PointerTo(FLOAT32), PointerTo(INT64)]) as parameters:
            write(*parameters)
    library = loader.load(jit.compile_object(str(module), machine), {})
    data, places = aligned_zeros((count,), FLOAT32), np.arange(_PLACES) * 389 % _PLACES
    data.fill(0)  # Pages that were never written are all one page.
    least = dict.fromkeys(loops, math.inf)
    for name in [*loops] * _ROUNDS:
        call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library.address(f"argand_{name}"))
        call(*(addresses := (data.ctypes.data, places.ctypes.data)))
        start = time.perf_counter()
        call(*addresses)
        least[name] = min(least[name], time.perf_counter() - start)
    return least


def _beyond_the_core(machine: Machine) -> int:
    """Bytes that overflow the core's own cache, and fit in the one that it shares."""
    return 3 * machine.cache_bytes


def _multiply_add(data: Pointer, _: Pointer, lanes: int) -> None:
    factor, *starts = ((data + place * lanes).load(lanes) for place in range(_SUMS + 1))
    sums = list(map(Variable, starts))
    with loop(_STEPS):
        for each in sums:
            each.value = fma(factor, factor, each.value)
    for place, each in enumerate(sums):
        (data + place * lanes).store(each.value)


def _gather(data: Pointer, places: Pointer, lanes: int, at_once: bool) -> None:
    with loop(16), loop(0, _PLACES, lanes) as at:
        (data + _PLACES + at).store(access.gathered(data, (places + at).load(lanes), at_once))


def _read(data: Pointer, _: Pointer, lanes: int, count: int) -> None:
    sums = [Variable(data.zeros(lanes)) for _ in range(8)]
    with loop(0, count, lanes * len(sums)) as at:
        for place, each in enumerate(sums):
            each.value += (data + at + place * lanes).load(lanes)
    data.store(functools.reduce(lambda a, b: a + b, (each.value for each in sums)))
