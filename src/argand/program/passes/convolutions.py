"""Finding the convolutions for which a model cannot tell a fast algorithm from the direct sum.

Winograd's form and the FFT compute a tile of results together, so each takes rounding errors from the whole
tile. A model can tell where it counts on an exact zero, a sign, a whole number, or on not hearing the future.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from argand.program.builder import compact, emit_for
from argand.program.elementwise import Map
from argand.program.graph import Array, Program, Step, Value
from argand.program.layers import Normalize
from argand.program.movement import Assemble, Broadcast, Region, Reshape, Slice, Transpose
from argand.program.products import Conv
from argand.program.rebuild import rebuild
from argand.types import dims

_NEAR = 32
"""How many elementwise steps around a convolution are searched for a delay."""

_SAMPLE = 128
"""So many of a filter's weights show whether it was learnt."""

_Readers = Mapping[Value, Sequence[Step | None]]
"""`None` stands for the world outside a block."""


def may_be_transformed(strides: Sequence[int], weights: dims.Shape) -> bool:
    """Whether a fast algorithm could gain anything."""
    return set(strides) == {1} and not any(dims.same(n, 1) for n in (weights[1], dims.product(weights[2:])))


def mark_forgiving(program: Program) -> Program:
    readers: dict[Value, list[Step | None]] = defaultdict(list)
    for step in program.walk():
        for value in step.inputs:
            readers[value].append(step)
    for block in (program, *(block for step in program.walk() for block in step.primitive.blocks())):
        for value in block.outputs:
            readers[value].append(None)
    found = {step for step in program.walk() if _forgives(step, readers)}

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if not isinstance(step.primitive, Conv) or step not in found:
            return None
        return emit_for(step, replace(step.primitive, forgiving=True), inputs)[0]

    return rebuild(program, rule) if found else program


def _forgives(step: Step, readers: _Readers) -> bool:
    conv = step.primitive
    if not isinstance(conv, Conv) or (weights := step.inputs[1].constant) is None:
        return False
    reaches = [(taps - 1) * dilation for taps, dilation in zip(weights.shape[2:], conv.dilations)]
    return (
        may_be_transformed(conv.strides, weights.shape)
        and all(dims.same(2 * pad, reach) for ends, reach in zip(conv.pads, reaches) for pad in ends)
        and _loses_its_zeros(step.outputs[0], readers)
        and not any(
            0 < reach <= 2 * abs(shift)
            for shifts in _shifts(step, readers)
            for shift, reach in zip(shifts, reaches)
        )
        and looks_learnt(weights)
    )


def looks_learnt(weights: Array) -> bool:
    """Unlike a box, a mask, an edge detector or integers, whose sums have a sign or are exact."""
    filters = weights.reshape(len(weights), -1).astype(np.float32, copy=False)
    least, most = filters.min(1, initial=0), filters.max(1, initial=0)
    sample = np.sort(abs(filters[least < most, :_SAMPLE]), 1)  # A filter of zeros gives zeros in any form.
    return bool(
        np.isfinite([least, most]).all()
        and ((least < 0) == (most > 0)).all()
        and weights.any((0, 1)).all()
        and (np.diff(sample, axis=1).astype(bool).mean(1) > 1 / 8).all()
        and (sample * 256 % 1).any(1).all()
    )


def _loses_its_zeros(value: Value, readers: _Readers) -> bool:
    """Whether it goes only into a bias or a normalisation, after which silence is not zero anyway."""

    def does(step: Step | None) -> bool:
        known = [array for x in step.inputs if (array := _constant(x)) is not None] if step else []
        match step and step.primitive:
            case Normalize(centered=True):
                return True
            case Map("add" | "subtract") if known and known[0].all():
                return True
            case Map("add" | "subtract" | "multiply") if not known:
                return False
            case Map("add" | "subtract" | "multiply" | "cast") | Reshape() | Transpose() if step:
                return _loses_its_zeros(step.outputs[0], readers)
        return False

    return all(map(does, readers[value]))


def _constant(value: Value) -> Array | None:
    while value.step and isinstance(value.step.primitive, Broadcast):
        value = value.step.inputs[0]
    return None if value.constant is None else compact(value.constant)


def _shifts(conv: Step, readers: _Readers) -> Iterator[list[int]]:
    """How lopsided each padding or cut nearby is, by axis. One may make a centred filter causal."""

    def lopsided(region: Region, whole: Value) -> list[int]:
        ends = zip(region.starts[2:], region.shape[2:], whole.shape[2:])
        return [dims.hint(2 * start + size - length) for start, size, length in ends]

    before, after = [conv.inputs[0].step], list(readers[conv.outputs[0]])
    for step in before:
        if step and isinstance(step.primitive, Assemble):
            largest = max(step.primitive.regions, key=lambda region: dims.hint(dims.product(region.shape)))
            yield lopsided(largest, step.outputs[0])
        elif step and isinstance(step.primitive, Map | Slice) and len(before) < _NEAR:
            before += [x.step for x in step.inputs]
    for step in after:
        if step and isinstance(step.primitive, Slice):
            yield lopsided(step.primitive.region, step.inputs[0])
        elif step and isinstance(step.primitive, Map | Assemble) and len(after) < _NEAR:
            after += readers[step.outputs[0]]
