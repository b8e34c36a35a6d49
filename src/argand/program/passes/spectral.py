"""Ridding a program of the copies that surround its Fourier transforms: zero padding, and `fftshift`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from argand import program as p
from argand.program.builder import emit_for
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.movement import Assemble, Slice, filling, view
from argand.program.patterns import Op, Var, refuse_unless, rewrite, rule
from argand.types import dims
from argand.types.dtypes import DType

_X = Var("x")


def spare_copies(program: Program, lanes: Callable[[DType], int]) -> Program:
    @rule(Op("Assemble", Op("Slice", _X, name="late"), Op("Slice", _X, name="early"), name="joined"))
    def fftshift(x: Value, late: Step, early: Step, joined: Step) -> Value:
        return _swapped_halves(x, late, early, joined, lanes(x.dtype))

    return rewrite(program, _zero_padding, fftshift) if program.holds(FFT) else program


@rule(Op("FFT", Var("real"), name="step"), Op("FFT", Var("real"), Var("imag"), name="step"))
def _zero_padding(step: Step, **padded: Value) -> tuple[Value, ...] | None:
    """The kernel takes the samples that its input lacks to be zero."""
    assert isinstance(step.primitive, FFT)
    parts = [_unpadded(x, step.primitive.axis) for x in padded.values()]
    if parts == list(padded.values()):
        return None
    refuse_unless(dims.same_shape(parts[0].shape, parts[-1].shape), "the parts are padded differently")
    return emit_for(step, step.primitive, parts)


def _unpadded(x: Value, axis: int) -> Value:
    if not (x.step and isinstance(x.step.primitive, Assemble)):
        return x
    (*borders, samples), region = x.step.inputs, x.step.primitive.regions[-1]
    leads = all(dims.same(start, 0) for start in region.starts) and set(region.steps) == {1}
    others = [dims.same(a, b) for place, (a, b) in enumerate(zip(samples.shape, x.shape)) if place != axis]
    return samples if leads and all(others) and all(map(_is_zero, borders)) else x


def _is_zero(x: Value) -> bool:
    return dims.same(filling(x), 0) or (x.constant is not None and not x.constant.any())


def _swapped_halves(x: Value, late: Step, early: Step, joined: Step, lanes: int) -> Value:
    """Two slices of `x` side by side as one view, if the second comes just before the first."""
    assert isinstance(late.primitive, Slice) and isinstance(early.primitive, Slice)
    assert isinstance(joined.primitive, Assemble)
    first, second, place = late.primitive.region, early.primitive.region, joined.primitive.regions[1]
    shape = joined.outputs[0].shape
    axis = next((axis for axis, start in enumerate(place.starts) if not dims.same(start, 0)), 0)
    half, starts = place.starts[axis], list(second.starts)
    starts[axis] += half * second.steps[axis]
    alike = all(dims.same_shape(region.shape, place.shape) for region in (first, second))
    halves = alike and dims.same(2 * half, shape[axis]) and dims.same(half, place.shape[axis])
    refuse_unless(halves, "the slices are not halves")
    adjoin = first.steps == second.steps and dims.same_shape(first.starts, tuple(starts))
    refuse_unless(adjoin, "they are apart")
    refuse_unless(dims.same(half % lanes, 0), "a half is not of whole vectors")
    split = p.reshape(view(x, replace(second, shape=shape)), [*shape[:axis], 2, half, *shape[axis + 1 :]])
    return p.reshape(p.flip(split, axis), shape)
