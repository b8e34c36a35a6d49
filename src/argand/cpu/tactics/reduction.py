"""Planning a reduction: what its vectors hold, and how many sums it keeps going at once."""

from __future__ import annotations

from collections.abc import Sequence

from argand.cpu.ir import Reduction
from argand.cpu.machine import Machine
from argand.cpu.tactics.loops import abreast, vector_cost, with_best_last
from argand.cpu.tactics.siblings import Reduces
from argand.program.reductions import Reduce
from argand.program.steering import choose, prefer
from argand.schedule.ir import Axes, Expr, Load, extent_of, parts, symbols_in
from argand.schedule.layout import following, typical_stride
from argand.schedule.nests import along, axes_in, merge, new_index, split
from argand.schedule.site import Site
from argand.types import dims
from argand.types.dims import Dim, Symbol


def plan_reduction(site: Site, machine: Machine) -> None:
    primitive, (x, *_), (result, *_) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Reduce | Reduces)
    functions = primitive.functions if isinstance(primitive, Reduces) else (primitive.function,)
    index, lanes = new_index(x.shape), machine.lanes(x.dtype)
    kept = tuple(0 if axis in primitive.axes else at for axis, at in enumerate(index))
    sources = tuple(site.at(each, index) for each in site.step.inputs)
    stores = site.finish_all(kept, following(sources, kept, result.shape))
    inner, sources = split(axes_in(tuple(index[axis] for axis in primitive.axes)), sources)
    axes, (sources, stores) = split(axes_in(kept), (sources, stores))
    loads = [part for part in parts(sources) if isinstance(part, Load)]
    largest = max(loads, key=lambda load: dims.hint(load.buffer.size), default=None)
    inner, sources = merge(along(largest.offset if largest else 0, inner), sources)
    axes, (sources, stores) = merge(along(stores[0].offset, axes), (sources, stores))
    axes, inner = (with_best_last(nest, sources, lanes, machine) for nest in (axes, inner))
    terms = max(dims.hint(dims.product(x.shape[axis] for axis in primitive.axes)), 1)

    def cycles(held: str) -> float:
        if held == "terms":  # They must be folded at the end, which leaves the epilogue without vectors.
            ending = machine.folding_lanes * len(sources) + len(list(parts(stores)))
            return vector_cost(inner[-1], sources, lanes, machine) + ending / terms
        reading, writing = (vector_cost(axes[-1], end, lanes, machine) for end in (sources, stores))
        return reading + writing / terms

    across = choose("reduction_lanes", ("results", "terms")[not axes :], cycles) == "results"
    if (
        across and largest
    ):  # Rows that read the same elements of the largest operand are best summed together.
        axes = (*sorted(axes[:-1], key=lambda axis: axis not in dims.symbols(largest.offset)), axes[-1])
    if not across:  # What several results read is best read again while it is in cache.
        large = [load for load in loads if dims.hint(load.buffer.size) * 16 > machine.cache_bytes]
        axes = tuple(sorted(axes, key=lambda axis: any(axis not in symbols_in(load) for load in large)))
    if across and len(axes) > 1 and largest:
        inner = _with_shared_last(inner, axes[-2], largest, machine.cycles(sources), machine)
    shape = (_across if across else _within)(axes, inner, sources, machine)
    results = tuple(site.given[output] for output in site.step.outputs)
    site.launch(Reduction(functions, axes, inner, sources, results, stores, across, *shape))


def _with_shared_last(inner: Axes, row: Symbol, load: Load, cycles: int, machine: Machine) -> Axes:
    """If not all the terms are written out, they should be those that neighbouring rows have in common."""
    if dims.hint(dims.product(map(extent_of, inner))) * cycles <= machine.unrolled:
        return inner
    step = typical_stride(load.offset, row)
    return tuple(
        sorted(
            inner, key=lambda axis: step and step in (n * typical_stride(load.offset, axis) for n in (1, 2))
        )
    )


def _within(
    axes: Axes, inner: Axes, sources: Sequence[Expr], machine: Machine
) -> tuple[int, tuple[int, ...], int]:
    """Results go together along each of the last axes where some operand stays the same."""
    reads = [symbols_in(part) for part in parts(sources) if isinstance(part, Load)]
    cheap = machine.cycles(sources) < machine.cheap_term * len(sources)
    block, room = dict.fromkeys(axes, 1), (machine.registers // 2 + 1) // len(sources)
    for axis in reversed(axes[-2:]):
        fitting = [n for n in (1, 2, 3, 4) if n <= room and dims.same(extent_of(axis) % n, 0)]
        shared = any(inner[-1] in symbols and axis not in symbols for symbols in reads)
        block[axis] = prefer("reduction_block", fitting, fitting[-1] if cheap and shared else 1)
        room //= block[axis]
    extent, lanes = extent_of(inner[-1]), machine.lanes(sources[0].dtype)
    narrow = min(lanes, max(extent, 1)) if isinstance(extent, int) else lanes
    if machine.waits_on_itself(sources):
        vectors = abreast(extent, lanes, is_chain=True)
        return narrow if vectors == 1 else lanes * vectors, tuple(block.values()), 0
    wide = lanes * (1 if max(block.values(), default=1) > 1 else max(machine.latency // len(sources), 1))
    is_long = dims.hint(extent) >= wide * (2 if dims.same(extent % wide, 0) else 8)
    vectors = prefer("reduction_vectors", (1, wide // lanes), wide // lanes if cheap and is_long else 1)
    return narrow if vectors == 1 else wide, tuple(block.values()), 0


def _across(
    axes: Axes, inner: Axes, sources: Sequence[Expr], machine: Machine
) -> tuple[int, tuple[int, ...], int]:
    """A few rows go together, each a few vectors wide."""
    cycles, lanes, block = machine.cycles(sources), machine.lanes(sources[0].dtype), [1] * len(axes)
    if len(axes) > 1:
        rows = (
            _rows_together(extent_of(axes[-2]), machine)
            if cycles <= machine.cheap_term and len(sources) <= 2
            else 1
        )
        block[-2] = prefer("reduction_block", (1, 2, 3, 4), rows)
    vectors, width = 1, extent_of(axes[-1])
    if cycles <= machine.cheap_term and dims.hint(dims.product(map(extent_of, inner))) > machine.unrolled:
        while max(block) * vectors * len(sources) < machine.issue * machine.latency and (
            dims.same(width % (2 * vectors * lanes), 0) or dims.hint(width) >= 16 * vectors * lanes
        ):
            vectors *= 2
    tails = (dims.product(map(extent_of, inner[-count:])) for count in range(1, len(inner) + 1))
    short = [at for at, n in enumerate(tails, 1) if isinstance(n, int) and n * cycles <= machine.unrolled]
    unrolled = prefer("reduction_unroll", (0, *short), max(short, default=0))
    return lanes * prefer("reduction_vectors", (1, 2), vectors), tuple(block), unrolled


def _rows_together(height: Dim, machine: Machine) -> int:
    """Enough to keep the adders busy, with the fewest rows done twice at the end."""
    if dims.hint(height) <= machine.latency or not isinstance(height, int):
        return max(min(dims.hint(height), machine.latency), 1)
    most = min(height, machine.registers // 2 - 1, 7)
    return min(range(machine.latency, most + 1), key=lambda rows: -height % rows)
