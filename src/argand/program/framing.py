"""Putting frames together again."""

from __future__ import annotations

from argand.program.graph import Value
from argand.program.movement import narrow, pad, reshape, windows
from argand.program.reductions import reduce
from argand.types import dims


def overlapped(frames: Value, hop: int) -> Value:
    """The sum of the frames, each `hop` after the last, in blocks of `hop` samples.

    Cut every frame into `depth` blocks of `hop` samples. A block of the signal is the sum of the last block
    of one frame, the last but one of the next, and so on, which lie `depth - 1` blocks apart.
    """
    *batch, count, size = frames.shape
    depth = dims.ceil_divide(size, hop)
    padded = pad(frames, [(depth - 1, depth - 1), (0, depth * hop - size)])
    blocks = reshape(padded, [*batch, padded.shape[-2] * depth, hop])
    blocks = narrow(blocks, -2, depth - 1, blocks.shape[-2] - (depth - 1))
    gap = dims.maximum(depth - 1, 1)
    terms = windows(blocks, [depth, hop], [depth, 1], [gap, 1])
    return reshape(reduce("add", terms, -2), [*batch, count + depth - 1, hop])
