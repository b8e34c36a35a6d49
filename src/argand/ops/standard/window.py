"""The geometry of sliding windows, from the attributes that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from argand.native import require
from argand.program.movement import window_counts
from argand.types import dims
from argand.types.dims import Dim, Shape

Ints: TypeAlias = Sequence[int] | None
AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]


@dataclass(frozen=True)
class Window:
    """A window that slides over axes of the given `lengths`, padded before and after each."""

    lengths: Shape
    taps: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[Dim, Dim], ...]

    @property
    def rank(self) -> int:
        return len(self.lengths)

    @property
    def spans(self) -> Shape:
        """From the first tap to the last, along each axis."""
        return tuple(dilation * (taps - 1) + 1 for taps, dilation in zip(self.taps, self.dilations))

    def counts(self) -> Shape:
        """How many places the window takes along each axis."""
        padded = [length + before + after for length, (before, after) in zip(self.lengths, self.pads)]
        return window_counts(padded, self.taps, self.strides, self.dilations)


def window_over(
    lengths: Sequence[Dim],
    taps: Sequence[Dim],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: AutoPad = "NOTSET",
) -> Window:
    """The window that a node's attributes describe."""
    rank = len(lengths)
    require(rank >= 1, "the input needs a batch axis, a channel axis and at least one more")
    require(len(taps) == rank, f"the kernel has {len(taps)} spatial axes, and the input has {rank}")
    for count in taps:
        require(count >= 1, "the kernel is empty")
    steps, gaps = per_axis("strides", strides, rank, 1), per_axis("dilations", dilations, rank, 1)
    ends = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    widths: list[tuple[Dim, Dim]] = list(zip(ends[:rank], ends[rank:]))
    if auto_pad.startswith("SAME"):
        widths = [
            split_padding(dims.maximum(gap * (count - 1) - (length - 1) % step, 0), auto_pad)
            for length, count, step, gap in zip(lengths, taps, steps, gaps)
        ]
    return Window(tuple(lengths), tuple(taps), steps, gaps, tuple(widths))


def per_axis(name: str, given: Ints, count: int, least: int) -> tuple[int, ...]:
    """An attribute of `count` integers, which are `least` by default, and never less."""
    numbers = tuple(given or [least] * count)
    require(len(numbers) == count, f"'{name}' has {len(numbers)} elements, and should have {count}")
    require(min(numbers) >= least, f"'{name}' is {list(numbers)}, and each should be at least {least}")
    return numbers


def split_padding(total: Dim, auto_pad: AutoPad) -> tuple[Dim, Dim]:
    """Padding before and after. An odd one goes after for SAME_UPPER, and otherwise before."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)
