"""What a valid program is."""

from __future__ import annotations

from collections.abc import Iterator

from argand.program.builder import Check, Sizing
from argand.program.control import GrowingLoop, If, Loop
from argand.program.elementwise import COMPARISONS, Map
from argand.program.graph import Block, Program, Step, Value
from argand.program.indexing import Gather
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble, Broadcast, Region, Reshape, Slice, Transpose, View
from argand.program.products import MatMul
from argand.program.reductions import Reduce, Scan
from argand.types import dims, dtypes
from argand.types.dims import Shape, Symbol, same_shape


def faults(program: Program) -> Iterator[str]:
    return _faults(program, set(dims.symbols(*(size for x in program.inputs for size in x.shape))))


def _faults(block: Block, outer: set[Value | Symbol]) -> Iterator[str]:
    """`outer` has the values and symbols that are defined around the block."""
    defined = outer | set(block.inputs)
    for step in block.steps:
        primitive, where = step.primitive, f"{step.primitive.label} of {step.origin!r}"
        for inner in primitive.blocks():
            own = [primitive.index, *getattr(primitive, "symbols", ())] if isinstance(primitive, Loop) else []
            yield from _faults(inner, defined.union(own))
        if any(x.known is None and x not in defined for x in step.inputs):
            yield f"{where} reads a value before it is made, or outside its block"
        if any(x in defined or x.step is not step for x in step.outputs):
            yield f"{where} gives a value that another step makes"
        defined.update(step.outputs, primitive.symbols if isinstance(primitive, Sizing) else ())
        sizes = [size for x in step.outputs for size in x.shape]
        if isinstance(primitive, Check) and primitive.condition is not None:
            sizes.append(primitive.condition.dim)
        if unset := dims.symbols(*sizes) - defined:
            yield f"{where} uses {sorted(unset)}, which nothing has set"
        if not _is_well_typed(step):
            yield f"{where} cannot make {list(step.outputs)} from {list(step.inputs)}"
    if any(x.known is None and x not in defined for x in block.outputs):
        yield "a block gives a value that is not made"


def _is_well_typed(step: Step) -> bool:
    """Sizes must be spelt alike, and not merely be equal: back ends compare them as expressions."""
    xs, ys = step.inputs, step.outputs
    match step.primitive, xs, ys:
        case Map(function), _, (y,):
            *flags, last = (x.dtype for x in xs)
            expected = [dtypes.BOOL, last] if function == "where" else [last] * len(flags)
            result = y.dtype if function == "cast" else dtypes.BOOL if function in COMPARISONS else last
            return flags == expected and y.dtype == result and all(same_shape(x.shape, y.shape) for x in xs)
        case View() | Assemble() | Reduce() | Scan() | Softmax() | Normalize(), _, (y,) if any(
            x.dtype != y.dtype for x in xs
        ):
            return False
        case Reshape(), (x,), (y,):
            return not dims.is_static([x.size, y.size]) or x.size == y.size
        case Transpose(order), (x,), (y,):
            return sorted(order) == [*range(x.ndim)] and same_shape(tuple(x.shape[n] for n in order), y.shape)
        case Broadcast(), (x,), (y,):
            repeated = tuple(b if dims.same(a, 1) else a for a, b in zip(x.shape, y.shape))
            return x.ndim == y.ndim and same_shape(repeated, y.shape)
        case Slice(region), (x,), (y,):
            return _fits(region, y, x.shape)
        case Assemble(regions), _, (y,):
            return len(regions) == len(xs) and all(_fits(at, x, y.shape) for at, x in zip(regions, xs))
        case Reduce(_, axes), (x,), (y,):
            return same_shape(tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)), y.shape)
        case Scan() | Softmax() | Normalize(), (x,), (y,):
            return same_shape(x.shape, y.shape)
        case MatMul(), (a, b), (y,):
            rows, columns = y.shape[:-1], (*y.shape[:-2], a.shape[-1], y.shape[-1])
            alike = a.dtype == b.dtype or (a.dtype, b.dtype, y.dtype) == ("u1", "i1", "i4")
            return alike and same_shape(a.shape[:-1], rows) and same_shape(b.shape, columns)
        case Gather(), (x, *indices), (y,):
            return len(indices) == x.ndim and all(_is(at, dtypes.INT64, y.shape) for at in indices)
        case If(), (condition,), _:
            arms = step.primitive.blocks()
            return _is(condition, dtypes.BOOL, ()) and all(len(arm.outputs) in (0, len(ys)) for arm in arms)
        case GrowingLoop(body=body), _, _:
            return all(_is(y, x.dtype, x.shape) for x, y in zip(body.inputs, ys))
        case Loop(_, body, conditional), _, _:
            carried = (pair for values in (body.inputs, body.outputs, ys) for pair in zip(values, xs))
            steady = all(_is(a, x.dtype, x.shape) for a, x in carried)
            return steady and len(body.outputs) == len(ys) + conditional
    return True


def _is(x: Value, dtype: dtypes.DType, shape: Shape) -> bool:
    return x.dtype == dtype and same_shape(x.shape, shape)


def _fits(region: Region, part: Value, whole: Shape) -> bool:
    """Whether a region has the shape of `part`, and is not provably outside `whole`."""
    spans = zip(region.starts, region.steps, region.shape, whole)
    ends = [(at, size) for start, step, n, size in spans for at in (start, start + step * (n - 1))]
    outside = any(dims.nonnegative(-1 - at) or dims.nonnegative(at - size) for at, size in ends)
    return same_shape(region.shape, part.shape) and not (outside and dims.nonnegative(part.size - 1))
