"""Elements that are only ever multiplied by zero, as the first of a padded signal is by a Hann window.

A mirrored pad's first element is the last that the first frame waits for. Not waiting saves a whole hop.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from argand.program import Value
from argand.program.graph import Array, Program, Step
from argand.program.indexing import Gather
from argand.program.movement import Broadcast, Reshape, Windows
from argand.program.products import Conv
from argand.types import dims


def unread_starts(program: Program) -> dict[Value, int]:
    """For the indices of a `Gather` that is then cut into frames, how many at the start do not matter."""
    readers = program.readers()
    found: dict[Value, int] = {}
    for step in program.steps:
        for x, taper, hop in _framings(step, readers):
            length = x.shape[-1]
            while readers[x] == 1 and x.step and isinstance(x.step.primitive, Reshape):
                x = x.step.inputs[0]
            zeros = min(int(np.argmax(taper.reshape(-1, taper.shape[-1]).any(0))), hop)
            long = [size for size in x.shape if not dims.same(size, 1)]
            if zeros and readers[x] == 1 and x.step and isinstance(x.step.primitive, Gather):
                is_along = bool(long) and dims.same(long[-1], length)
                found |= {index: zeros for index in x.step.inputs[1:] if is_along and readers[index] == 1}
    return found


def _framings(step: Step, readers: dict[Value, int]) -> Iterator[tuple[Value, Array, int]]:
    """A signal with time last, the constant that multiplies each frame of it, and the hop."""
    if isinstance(conv := step.primitive, Conv) and len(conv.strides) == 1 and dims.same(conv.pads[0][0], 0):
        if (weights := step.inputs[1].constant) is not None:
            yield step.inputs[0], weights, conv.strides[0]
    elif step.primitive.label == "multiply":
        for frames, window in step.inputs, step.inputs[::-1]:
            is_spread = window.step and isinstance(window.step.primitive, Broadcast)
            taper = (window.step.inputs[0] if window.step and is_spread else window).constant
            if taper is not None and readers[frames] == 1 and frames.step:
                match frames.step.primitive:
                    case Windows((int(hop),), _):
                        yield frames.step.inputs[0], taper, hop
