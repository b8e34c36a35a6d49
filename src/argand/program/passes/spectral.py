"""Ridding a program of the copies that surround its Fourier transforms: zero padding, and `fftshift`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from argand import program as p
from argand.program.builder import compact, emit_many
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.movement import Assemble, Broadcast, Slice, view
from argand.program.rebuild import rebuild
from argand.program.target import Target
from argand.types import dims


def spare_copies(program: Program, target: Target) -> Program:
    transforms = any(isinstance(step.primitive, FFT) for step in program.walk())
    return rebuild(program, partial(_rule, target=target)) if transforms else program


def _rule(step: Step, inputs: Sequence[Value], target: Target) -> Value | Sequence[Value] | None:
    match step.primitive:
        case FFT(axis=axis):
            # The kernel takes the samples that its input lacks to be zero.
            parts = [_unpadded(x, axis) for x in inputs]
            if dims.same_shape(parts[0].shape, parts[-1].shape):
                return emit_many(step.primitive, parts, [(y.dtype, y.shape) for y in step.outputs])
        case Assemble(regions=(_, second)) if dims.same_shape(inputs[0].shape, inputs[1].shape):
            for axis, (start, size) in enumerate(zip(second.starts, step.outputs[0].shape)):
                halves = dims.same(2 * start, size) and dims.same(start, second.shape[axis])
                if halves and dims.same(start % target.lanes(inputs[0].dtype), 0):
                    return _swapped_halves(inputs[0], inputs[1], axis)
    return None


def _unpadded(x: Value, axis: int) -> Value:
    if not (x.step and isinstance(x.step.primitive, Assemble)):
        return x
    (*borders, samples), region = x.step.inputs, x.step.primitive.regions[-1]
    leads = all(dims.same(start, 0) for start in region.starts) and set(region.steps) == {1}
    others = [dims.same(a, b) for place, (a, b) in enumerate(zip(samples.shape, x.shape)) if place != axis]
    return samples if leads and all(others) and all(map(_is_zero, borders)) else x


def _is_zero(x: Value) -> bool:
    while x.step and isinstance(x.step.primitive, Broadcast):
        x = x.step.inputs[0]
    return x.constant is not None and not compact(x.constant).any()


def _swapped_halves(first: Value, second: Value, axis: int) -> Value | None:
    """The two side by side as one view, if `second` comes just before `first` in some value."""
    match first.step, second.step:
        case Step(Slice(late), (source,)), Step(Slice(early), (same,)) if source is same:
            half, starts, shape = first.shape[axis], list(early.starts), list(first.shape)
            starts[axis], shape[axis] = starts[axis] + half * early.steps[axis], 2 * half
            if late.steps == early.steps and dims.same_shape(late.starts, tuple(starts)):
                whole = view(source, replace(early, shape=tuple(shape)))
                halves = p.reshape(whole, [*shape[:axis], 2, half, *shape[axis + 1 :]])
                return p.reshape(p.flip(halves, axis), shape)
    return None
