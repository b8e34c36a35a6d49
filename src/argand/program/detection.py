"""Non-maximum suppression."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from argand.program.builder import emit
from argand.program.control import Turn, loop
from argand.program.elementwise import equal, maximum, minimum, where
from argand.program.graph import Composite, Value
from argand.program.indexing import gather
from argand.program.movement import full, positions
from argand.program.reductions import argreduce, reduce
from argand.types import dtypes
from argand.types.dims import Dim


def overlap_of(one: Any, other: Any, smaller: Any, larger: Any) -> Any:
    """The intersection over the union of boxes that are each `(low y, low x, high y, high x)`."""
    sides = [larger(smaller(one[n + 2], other[n + 2]) - larger(one[n], other[n]), 0) for n in (0, 1)]
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)]
    return sides[0] * sides[1] / (areas[0] + areas[1] - sides[0] * sides[1])


@dataclass(frozen=True)
class Suppress(Composite):
    """Takes boxes by falling score, but for those that overlap an earlier one by more than a limit.

    The inputs are the corners `[batch, boxes, 4]`, the scores `[batch, classes, boxes]`, which of those are
    eligible, and the limit. The result is `[batch, classes, most]`: the int64 boxes taken, and then -1.
    """

    most: Dim

    def decompose(self, corners: Value, scores: Value, eligible: Value, limit: Value) -> Value:
        every = [corners[:, None, :, n] for n in range(4)]
        shape = (*scores.shape[:2], self.most)

        def take(turn: Dim, taken: Value, alive: Value) -> Turn:
            left = where(alive, scores, -math.inf)
            # A living box may score -inf too, so the best is sought among the living alone.
            is_best = alive & equal(left, reduce("maximum", left, 2, True))
            best = argreduce("maximum", is_best, 2, True)
            any_left = reduce("maximum", alive, 2, True)
            box = [gather(corners[..., n], [positions(best.shape, 0), best]) for n in range(4)]
            is_covered = overlap_of(box, every, minimum, maximum) > limit
            alive &= ~is_covered & ~equal(positions(alive.shape, 2), best)
            taken = where(equal(positions(shape, 2), turn) & any_left, best, taken)
            return Turn([taken, alive], proceed=reduce("maximum", alive))

        return loop(self.most, [full(shape, -1, dtypes.INT64), eligible], take)[0]


def suppress(corners: Value, scores: Value, eligible: Value, limit: Value, most: Dim) -> Value:
    """See `Suppress`."""
    return emit(Suppress(most), [corners, scores, eligible, limit], dtypes.INT64, [*scores.shape[:2], most])
