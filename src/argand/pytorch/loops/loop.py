"""A rolled loop while it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, fx

from argand.pytorch.nodes import Size
from argand.pytorch.rules.indexing import cut


class Feed(NamedTuple):
    """Columns of an array that no turn changes: `width` of them, from `start + stride * index`."""

    array: Tensor
    axis: int
    start: Size
    stride: int
    width: int

    def at(self, index: Size) -> Tensor:
        start = self.start + self.stride * index
        if self.width == 1:  # Unlike a slice, this has one shape whatever the index.
            return self.array.select(self.axis, start).unsqueeze(self.axis)
        return cut(self.array, self.axis, start, self.width)


class Loop(NamedTuple):
    body: fx.Graph
    """From the index, the variables and what it captures, to the next variables and the rows to stack."""
    index: Size
    count: Size
    turn: Callable[..., list[Tensor]]
    """`turn(run, fed, state)` gives the next state and the rows, where `run(*variables)` runs the body."""
    feeds: Sequence[Feed]
    starts: Sequence[Tensor]
    captured: Sequence[Any]
