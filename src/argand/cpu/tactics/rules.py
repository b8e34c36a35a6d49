"""The kernel for each primitive that is not elementwise work or a view."""

from __future__ import annotations

from collections.abc import Callable

from argand.cpu.tactics.contraction import plan_product
from argand.cpu.tactics.expand import row_axes
from argand.cpu.tactics.filters import plan_cascade
from argand.cpu.tactics.fourier import plan_transform
from argand.cpu.tactics.winograd import Evaluate, Interpolate
from argand.program.filters import Cascade
from argand.program.fourier import FFT
from argand.program.indexing import NonZero, Scatter
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble, apart
from argand.program.products import MatMul
from argand.program.random import Random
from argand.program.reductions import ArgSort, Reduce, Scan
from argand.schedule.ir import (
    Apply,
    Assign,
    Buffer,
    Compaction,
    Expr,
    Load,
    Mixing,
    Position,
    Reduction,
    Rows,
    Sort,
    Store,
    Sweep,
    Updates,
    parts,
    symbols_in,
)
from argand.schedule.layout import Index, Layout, dense, in_region, order_of_reads, regroup
from argand.schedule.nests import (
    along,
    axes_in,
    merge,
    new_axis,
    new_index,
    split,
    vector_cost,
    with_best_last,
)
from argand.schedule.site import Site
from argand.schedule.steps import Padding
from argand.schedule.storage import fresh
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol

_MOST_SHARING = 8
"""How many parts of an assembly may share one loop."""


def _following(source: Expr, index: Index, shape: dims.Shape) -> Layout:
    return dense(shape, order_of_reads(source, index))


def _reduce(site: Site) -> None:
    primitive, (x,), (result,) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Reduce)
    index = new_index(x.shape)
    kept = tuple(0 if axis in primitive.axes else at for axis, at in enumerate(index))
    source = site.at(x, index)
    store = site.finish(kept, _following(source, kept, result.shape))
    inner, source = split(axes_in(tuple(index[axis] for axis in primitive.axes)), source)
    axes, (source, store) = split(axes_in(kept), (source, store))
    loads = [part for part in parts(source) if isinstance(part, Load)]
    largest = max(loads, key=lambda load: dims.hint(load.buffer.size), default=None)
    inner, source = merge(along(largest.offset if largest else 0, inner), source)
    axes, (source, store) = merge(along(store.offset, axes), (source, store))

    lanes = site.target.lanes(x.dtype)
    axes, inner = with_best_last(axes, (source,), lanes), with_best_last(inner, (source,), lanes)
    terms = max(dims.hint(dims.product(x.shape[axis] for axis in primitive.axes)), 1)
    # Vectors along the sum must be folded at its end, and leave the epilogue without any.
    within = vector_cost(inner[-1], (source,), lanes) + (8 + len(list(parts(store)))) / terms
    across = (
        bool(axes)
        and vector_cost(axes[-1], (source,), lanes) + vector_cost(axes[-1], (store,), lanes) / terms <= within
    )
    if (
        across and largest
    ):  # Rows that read the same elements of the largest operand are best summed together.
        axes = (*sorted(axes[:-1], key=lambda axis: axis not in dims.symbols(largest.offset)), axes[-1])
    if not across:  # What several results read is best read again while it is in cache.
        large = [load for load in loads if dims.hint(load.buffer.size) * 16 > site.target.cache_bytes]
        axes = tuple(sorted(axes, key=lambda axis: any(axis not in symbols_in(load) for load in large)))
    site.launch(Reduction(primitive.function, axes, inner, source, store, across))


def _rows(site: Site) -> None:
    primitive, (x,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Softmax | Normalize)
    first = row_axes(primitive)[0]
    outer, column = new_index(x.shape[:first]), new_axis(dims.product(x.shape[first:]))
    index = (*outer, *regroup((column.dim,), (dims.product(x.shape[first:]),), x.shape[first:]))
    source, store = site.at(x, index), site.finish(index, dense(x.shape))
    axes, (source, store) = merge(*split(axes_in(outer), (source, store)))
    if isinstance(primitive, Softmax):
        site.launch(
            Rows("masked_softmax" if primitive.zero_if_masked else "softmax", axes, column, source, store)
        )
    else:
        function = "center_and_scale" if primitive.centered else "scale"
        site.launch(Rows(function, axes, column, source, store, primitive.epsilon))  # type: ignore[arg-type]


def _line(site: Site, axis: int) -> tuple[Index, Symbol, Expr, Callable[[Dim], Store]]:
    """For a step along one axis: the other indices, the axis, its source, and the store at a place on it."""
    (x,), (result,) = site.step.inputs, site.step.outputs
    outer, column = new_index(x.shape[:axis] + x.shape[axis + 1 :]), new_axis(x.shape[axis])
    source = site.at(x, (*outer[:axis], column.dim, *outer[axis:]))
    return (
        outer,
        column,
        source,
        lambda at: site.finish((*outer[:axis], at, *outer[axis:]), dense(result.shape)),
    )


def _sweep(site: Site) -> None:
    primitive = site.step.primitive
    assert isinstance(primitive, Scan)
    outer, column, source, store = _line(site, primitive.axis)
    site.launch(Sweep(primitive.function, axes_in(outer), column, source, store(column.dim)))


def _sort(site: Site) -> None:
    primitive = site.step.primitive
    assert isinstance(primitive, ArgSort)
    outer, column, source, store = _line(site, primitive.axis)
    rank = new_axis(site.step.outputs[0].shape[primitive.axis])
    site.launch(Sort(axes_in(outer), column, rank, source, store(rank.dim), primitive.descending))


def _evaluate(site: Site) -> None:
    primitive, (x,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Evaluate)
    taps, places = (tuple(map(new_axis, x.shape[: primitive.rank])) for _ in range(2))
    rest = (*new_index(x.shape[primitive.rank : -1]), new_axis(x.shape[-1]).dim)
    source = site.at(x, (*(tap.dim for tap in taps), *rest))
    store = site.finish((*(place.dim for place in places), *rest), dense(x.shape))
    site.launch(Mixing(primitive.matrix, axes_in(rest), taps, places, source, store))


def _interpolate(site: Site) -> None:
    primitive, (x,), (result,) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Interpolate)
    side, rank = len(primitive.matrix), result.ndim - 2
    taps = tuple(map(new_axis, x.shape[:rank]))
    batch, *tiles, channel = rest = (*new_index(x.shape[rank:-1]), new_axis(x.shape[-1]).dim)
    places, pixel = [], []
    for size, gap, tile, phase in zip(result.shape[1:], x.shape[rank + 2 :: 2], tiles[::2], tiles[1::2]):
        places.append(new_axis(dims.minimum(side, dims.ceil_divide(size - phase, gap) - side * tile)))
        pixel.append((side * tile + places[-1].dim) * gap + phase)
    source = site.at(x, (*(tap.dim for tap in taps), *rest))
    store = site.finish((batch, *pixel, channel), dense(result.shape))
    site.launch(Mixing(primitive.matrix, axes_in(rest), taps, tuple(places), source, store))


def _assemble(site: Site) -> None:
    primitive, whole, storage = site.step.primitive, site.final, site.storage
    assert isinstance(primitive, Assemble)
    largest = max(site.step.inputs, key=lambda part: dims.hint(part.size))
    probe = new_index(largest.shape)
    home = storage.home(whole, _following(site.at(largest, probe), probe, whole.shape))
    pending = list(zip(primitive.regions, site.step.inputs))
    while pending:
        # Neighbours of one shape, such as real and imaginary parts, share a loop and so their operands.
        group = [pending.pop(0)]
        shape = group[0][0].shape
        while pending and len(group) < _MOST_SHARING and dims.same_shape(pending[0][0].shape, shape):
            if not all(apart(pending[0][0], region) for region, _ in group):
                break
            group.append(pending.pop(0))
        index = new_index(shape)
        stores = [
            Store(home.buffer, home.layout(in_region(region, index)), site.at(part, index))
            for region, part in group
        ]
        if stores := [store for store in stores if not store.changes_nothing]:
            storage.loops(index, stores, site.origins)
    storage.placed[whole] = home


def _scatter(site: Site) -> None:
    primitive, (x, updates, *indices) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Scatter)
    site.storage.placed[site.final] = home = site.storage.materialise(x)
    index = new_index(updates.shape)
    target = site.pick(x, [site.at(at, index) for at in indices], home)
    value = site.at(updates, index)
    if primitive.function:
        value = Apply(primitive.function, (target, value), x.dtype)
    site.launch(Updates(axes_in(index), target, value))


def _nonzero(site: Site) -> None:
    primitive, (mask,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, NonZero)
    column, count = new_axis(mask.size), Buffer(dtypes.INT64, 1)
    site.storage.placed[site.final] = home = fresh(site.final)
    home.buffer.size = mask.size  # The most that there can be.
    site.launch(Compaction(column, site.at(mask, (column.dim,)), home.buffer, count))
    site.storage.actions.append(Assign(primitive.symbols[0], Load(count, 0, dtypes.INT64)))


def _random(site: Site) -> None:
    index = new_index(site.final.shape)
    site.storage.placed[site.final] = home = site.storage.home(site.final, dense(site.final.shape))
    noise = Apply("noise", (Position(dense(site.final.shape)(index)),), dtypes.FLOAT32)
    site.storage.loops(index, [Store(home.buffer, home.layout(index), noise)], site.origins)


RULES: dict[type, Callable[[Site], None]] = {
    MatMul: plan_product,
    Evaluate: _evaluate,
    Interpolate: _interpolate,
    FFT: plan_transform,
    Cascade: plan_cascade,
    Reduce: _reduce,
    Softmax: _rows,
    Normalize: _rows,
    Scan: _sweep,
    ArgSort: _sort,
    Assemble: _assemble,
    Padding: _assemble,
    Scatter: _scatter,
    NonZero: _nonzero,
    Random: _random,
}
