"""An inverse transform and the overlap-add after it, said so that one team can do both.

A stretch of the signal needs a few frames that the stretch before needs too. Here each transforms those
for itself, so that no block waits for another, and no frame is ever written to memory.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from argand import program as p
from argand.gpu.ir import Card
from argand.gpu.tactics.expand import fits_a_block
from argand.gpu.tactics.sizes import typical
from argand.program.builder import emit
from argand.program.elementwise import Map
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.movement import Assemble, Region, Slice, Windows, filling
from argand.program.patterns import Op, Var, refuse_unless, rewrite, rule
from argand.program.reductions import Reduce
from argand.schedule.layout import Index, Remap
from argand.types import dims
from argand.types.dims import Shape

_MOST_MAPS = 8

_SLIDING = Op("Windows", Op("Slice", Op("Reshape", Var("padded")), name="cut"), name="sliding")


@dataclass(frozen=True)
class Stretches(Remap):
    """`[..., rows, size]` as `[..., stretches, rows, size]`, each `step` rows after the last. Ends repeat."""

    step: int
    before: int

    def source(self, index: Index, shape: Shape) -> Index:
        *batch, stretch, row, column = index
        return (
            *batch,
            dims.minimum(dims.maximum(stretch * self.step + row - self.before, 0), shape[-2] - 1),
            column,
        )


def overlap_in_kernels(program: Program, card: Card) -> Program:
    @rule(Op("Reduce", _SLIDING, name="step"))
    def overlap_add(step: Step, sliding: Step, cut: Step, padded: Value) -> Value:
        *_, depth, hop = sliding.outputs[0].shape
        refuse_unless(dims.is_static(padded.shape[-2:]) and isinstance(depth, int), "its sizes are open")
        refuse_unless(_is_overlap_add(step, sliding, cut, padded), "it is no overlap-add")
        return p.reshape(
            _by_stretches(_unpadded(padded, int(depth) - 1), int(depth), int(hop), card),
            step.outputs[0].shape,
        )

    return rewrite(program, overlap_add) if program.holds(FFT) else program


def _is_overlap_add(step: Step, sliding: Step, cut: Step, padded: Value) -> bool:
    """Whether the sum is of the last block of one row, the last but one of the next, and so on."""
    *batch, _, one, depth, hop = sliding.outputs[0].shape if sliding.outputs[0].ndim >= 4 else (0,) * 4
    if padded.ndim != len(batch) + 2 or not dims.same(one, 1):
        return False
    rows = padded.shape[-2] * depth
    kept = Region((*[0] * len(batch), depth - 1, 0), (1,) * padded.ndim, (*batch, rows - depth + 1, hop))
    expected = Reduce("add", (padded.ndim,)), Windows((depth, 1), (depth - 1, 1)), Slice(kept)
    is_cut_whole = dims.same_shape(cut.inputs[0].shape, (*batch, rows, hop))
    is_in_blocks = dims.same_shape(padded.shape, (*batch, padded.shape[-2], depth * hop))
    return is_cut_whole and is_in_blocks and (step.primitive, sliding.primitive, cut.primitive) == expected


def _unpadded(padded: Value, margin: int) -> Value:
    refuse_unless(padded.step and isinstance(padded.step.primitive, Assemble), "the frames are not padded")
    assert padded.step and isinstance(padded.step.primitive, Assemble)
    (*borders, frames), region = padded.step.inputs, padded.step.primitive.regions[-1]
    shape = (*padded.shape[:-2], padded.shape[-2] - 2 * margin, frames.shape[-1])
    is_centred = region == Region((*[0] * (padded.ndim - 2), margin, 0), (1,) * padded.ndim, shape)
    refuse_unless(is_centred and all(dims.same(filling(x), 0) for x in borders), "they are padded otherwise")
    return frames


def _by_stretches(frames: Value, depth: int, hop: int, card: Card) -> Value:
    *batch, count, size = frames.shape
    # A frame takes its own room, as much again while it is transformed, and its share of the sums.
    rows = card.shared_bytes // ((2 * depth + 1) * hop * frames.dtype.itemsize)
    blocks = int(count) + depth - 1
    step = min(rows - (depth - 1), max(typical(*batch, blocks) // card.processors, depth), blocks)
    refuse_unless(step >= depth, "half of the frames or more would be transformed twice")
    lead = (*batch, -(-blocks // step), step + depth - 1)
    maps: list[Step] = []
    transforms: list[Step] = []

    def viewed(x: Value) -> Value:
        return emit(Stretches(step, depth - 1), [x], x.dtype, (*lead, x.shape[-1]))

    @functools.cache
    def stretched(x: Value) -> Value:
        """The view goes up through the window and the scale, to the spectra."""
        shape = (*lead, x.shape[-1])
        if x.step and isinstance(x.step.primitive, Map) and len(maps) < _MOST_MAPS:
            maps.append(x.step)
            return emit(x.step.primitive, list(map(stretched, x.step.inputs)), x.dtype, shape)
        if x.step and isinstance(fft := x.step.primitive, FFT) and fft == FFT("hermitian", x.ndim - 1, size):
            refuse_unless(fits_a_block(fft, x.dtype, card), "its transform is cuFFT's")
            transforms.append(x.step)
            return emit(replace(fft, axis=x.ndim), list(map(viewed, x.step.inputs)), x.dtype, shape)
        return viewed(x)

    stretches = stretched(frames)
    refuse_unless(transforms, "no inverse transform makes the frames")
    row = p.positions(stretches.shape, len(batch)) * step + p.positions(stretches.shape, len(batch) + 1)
    stretches = p.pad(p.where((row >= depth - 1) & (row < blocks), stretches, 0), [(0, depth * hop - size)])
    pieces = p.reshape(stretches, [*lead[:-1], lead[-1] * depth, hop])[..., depth - 1 :, :]
    sums = p.reduce("add", p.windows(pieces, [depth, hop], [depth, 1], [depth - 1, 1]), -2)
    return p.narrow(p.reshape(sums, [*batch, lead[-2] * step, hop]), -2, 0, blocks)
