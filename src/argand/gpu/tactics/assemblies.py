"""Padding and short concatenations as expressions, so that the kernel that reads one needs no copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from argand import program as p
from argand.program.builder import emit
from argand.program.elementwise import Map
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.movement import Assemble, Region, View, filling
from argand.program.rebuild import rebuild
from argand.program.reductions import Reduce, Scan
from argand.program.steering import pays
from argand.schedule.layout import Index, Remap
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape

_MOST_PARTS = 6
"""With those of the assemblies inside it. Each is read at every point."""


@dataclass(frozen=True)
class Extended(Remap):
    """The input, moved to `starts` and continued on every side by its nearest element."""

    starts: Shape

    def source(self, index: Index, shape: Shape) -> Index:
        places = zip(index, self.starts, shape)
        return tuple(dims.minimum(dims.maximum(at - start, 0), size - 1) for at, start, size in places)


@dataclass(frozen=True)
class Choosing(Map):
    """A step in choosing by position, as among the parts. It is never worth storing."""


def inline_assemblies(program: Program) -> Program:
    stored, given = _stored_anyway(program), dims.symbols(*(size for x in program.inputs for size in x.shape))
    counts: dict[Value, int] = {}

    def count(x: Value) -> int:
        if x.step and isinstance(x.step.primitive, View):
            return count(x.step.inputs[0])
        return counts.get(x, filling(x) is None)

    def is_there(size: Dim) -> bool:
        """An empty part has no nearest element. Where the inputs' sizes settle that, a guard will do."""
        return dims.nonnegative(size - 1) or (dims.symbols(size) <= given and bool(size >= 1))

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if not isinstance(step.primitive, Assemble):
            return None
        regions, (whole,), parts = step.primitive.regions, step.outputs, sum(map(count, inputs))
        if parts > _MOST_PARTS or any(set(region.steps) != {1} for region in regions):
            return None
        sizes = [size for x in inputs if filling(x) is None for size in x.shape]
        if not pays("inline_assembly", whole not in stored) or not all(map(is_there, sizes)):
            return None
        counts[chosen := _chosen(whole.shape, regions, inputs)] = parts
        return chosen

    return rebuild(program, rule) if program.holds(Assemble) else program


def _stored_anyway(program: Program) -> set[Value]:
    """The values that some reader needs in memory."""
    steps = list(program.walk())
    found = {
        *program.outputs,
        *(x for step in steps for block in step.primitive.blocks() for x in block.outputs),
    }
    for step in reversed(steps):
        if isinstance(step.primitive, View | Assemble):
            found.update(step.inputs if step.outputs[0] in found else ())
        elif not isinstance(step.primitive, Map | Reduce | Scan | FFT):
            found.update(step.inputs)
    return found


def _chosen(shape: Shape, regions: Sequence[Region], parts: Sequence[Value]) -> Value:
    """Later parts lie over earlier ones, and the first is wherever no other is."""
    result = ground = extended(parts[0], regions[0].starts, shape)
    for region, part in zip(regions[1:], parts[1:]):
        layer = extended(part, region.starts, shape)
        if not (
            result is ground and filling(part) is not None and repr(filling(part)) == repr(filling(ground))
        ):
            result = _where_inside(region, layer, result)
    return result


def extended(x: Value, starts: Shape, shape: Shape) -> Value:
    if (fill := filling(x)) is not None:
        return p.full(shape, fill, x.dtype)
    return emit(Extended(starts), [x], x.dtype, shape)


def _where_inside(region: Region, part: Value, rest: Value) -> Value:
    shape = part.shape

    def choosing(function: str, dtype: dtypes.DType, *operands: Value) -> Value:
        return emit(Choosing(function), [p.broadcast_to(x, shape) for x in operands], dtype, shape)

    for axis, (start, size) in enumerate(zip(region.starts, region.shape)):
        at, (first, last) = (
            p.positions(shape, axis),
            (p.constant(x, dtypes.INT64) for x in (start, start + size - 1)),
        )
        for is_sure, low, high in (
            (dims.same(start, 0), first, at),
            (dims.same(start + size, shape[axis]), at, last),
        ):
            if not is_sure:
                inside = choosing("less_equal", dtypes.BOOL, low, high)
                part = choosing("where", part.dtype, inside, part, rest)
    return part
