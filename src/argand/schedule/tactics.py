"""What a back end tells the scheduler, which knows only views, elementwise work and control flow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from argand.schedule.ir import Axes, Kernel, Store


@dataclass(frozen=True)
class Tactics:
    loops: Callable[[Axes, tuple[Store, ...]], Kernel]
    """The kernel for stores that may happen in any order, at every point of the axes."""
    plans: Mapping[type, Callable[[Any], None]]
    """For each heavy primitive, a function that is given a `Site` and launches its kernels."""
    with_epilogue: tuple[type, ...] = ()
    """The primitives whose kernels can finish each element with elementwise work."""
    with_epilogues: tuple[type, ...] = ()
    """Those that can store several such values."""
    merges_like_uses: bool = False
    """Whether reading a value through two views that are alike, as a complex one's parts do, is one use."""
    from_memory: tuple[type, ...] = ()
    """Those that read each element of their inputs many times, and so want them stored."""
    in_c_order: tuple[type, ...] = ()
    """Those whose results do not follow the layout of their operands."""
    in_place: tuple[type, ...] = ()
    """Those that write to the memory of their first input, and call `Storage.note_writes` before."""
    repeatable: tuple[type, ...] = ()
    """The kinds of map that cost so little that every reader works them out anew."""
