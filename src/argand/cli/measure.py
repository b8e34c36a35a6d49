"""Comparing runtimes fairly, on a machine whose speed drifts."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping

_ROUNDS = 7
_FEWEST_CALLS = 2


def bursts(contenders: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, list[list[float]]]:
    """The time of every call, burst by burst. Contenders take turns, for about `seconds` each in all."""
    times: dict[str, list[list[float]]] = {name: [] for name in contenders}
    for done in range(_ROUNDS):
        for name, call in contenders.items():
            # A contender that is far slower than the budget allows drops out after three rounds.
            if done < 3 or sum(map(sum, times[name])) < 2 * seconds:
                wait_until_idle()
                times[name].append(_burst(call, seconds / _ROUNDS))
    return times


def race(contenders: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Each contender's seconds per call: the median of its best burst, since noise only ever adds time."""
    return {name: min(map(statistics.median, times)) for name, times in bursts(contenders, seconds).items()}


def _burst(call: Callable[[], object], seconds: float) -> list[float]:
    call()  # Wakes its threads, and takes the processor's caches back from the contender before it.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < _FEWEST_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return times


def wait_until_idle() -> None:
    """Let spinning worker threads park, so that they take no core from the next contender."""
    nap = 0.01
    for _ in range(100):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 10:
            return


def duration(seconds: float) -> str:
    """Three digits, in the unit that suits: `41.2 ms`."""
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds:.2f} s"
