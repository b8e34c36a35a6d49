"""The kernel for each primitive that is not elementwise work or a view."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from argand.cpu import ir
from argand.cpu.machine import Machine
from argand.cpu.tactics.contraction import plan_product
from argand.cpu.tactics.expand import Padding, row_axes
from argand.cpu.tactics.external import plan_external
from argand.cpu.tactics.filters import plan_cascade
from argand.cpu.tactics.fourier import plan_transform
from argand.cpu.tactics.loops import abreast, far_buffers, plan_loops
from argand.cpu.tactics.narrow import plan_narrow_product
from argand.cpu.tactics.reduction import plan_reduction
from argand.cpu.tactics.siblings import Reduces
from argand.cpu.tactics.updates import SetAside, Update, plan_set_aside, taken_over
from argand.cpu.tactics.winograd import Evaluate, Interpolate
from argand.program.detection import Suppress
from argand.program.external import External
from argand.program.few_bits import NarrowMatMul
from argand.program.filters import Cascade
from argand.program.fourier import FFT
from argand.program.indexing import NonZero, Scatter
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble
from argand.program.products import MatMul
from argand.program.random import Random
from argand.program.reductions import ArgSort, Reduce, Scan
from argand.program.steering import pays, prefer
from argand.schedule.ir import (
    Apply,
    Assign,
    Buffer,
    Expr,
    Load,
    Position,
    Store,
    extent_of,
    parts,
    symbols_in,
)
from argand.schedule.layout import Placement, dense, regroup
from argand.schedule.nests import axes_in, merge, new_axis, new_index, split
from argand.schedule.plans import line, plan_assembly
from argand.schedule.site import Site
from argand.schedule.storage import fresh
from argand.schedule.tactics import Tactics
from argand.types import dims, dtypes
from argand.types.dims import Symbol


def _rows(site: Site, machine: Machine) -> None:
    primitive, (x,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Softmax | Normalize)
    first = row_axes(primitive)[0]
    outer, column = new_index(x.shape[:first]), new_axis(dims.product(x.shape[first:]))
    index = (*outer, *regroup((column.dim,), (dims.product(x.shape[first:]),), x.shape[first:]))
    source, store = site.at(x, index), site.finish(index, dense(x.shape))
    axes, (source, store) = merge(*split(axes_in(outer), (source, store)))
    if isinstance(primitive, Softmax):
        function, epsilon = "masked_softmax" if primitive.zero_if_masked else "softmax", 0.0
    else:
        function, epsilon = "center_and_scale" if primitive.centered else "scale", primitive.epsilon
    loads = [part for part in parts(source) if isinstance(part, Load)]
    is_plain = len(loads) == 1 and machine.cycles(source) <= 3 and _lie_side_by_side(source, column)
    choices = pays("row_rereads", is_plain), far_buffers((source, store), machine)
    vectors = abreast(extent_of(column), machine.lanes(x.dtype), is_chain=True)
    fitting = min(machine.rows_together // max(dims.hint(extent_of(column)), 1), 8)
    together = (
        prefer("rows_together", (1, 3), max(min(fitting, dims.hint(extent_of(axes[-1])) // 4), 1))
        if axes
        else 1
    )
    site.launch(ir.Rows(function, axes, column, source, store, epsilon, *choices, vectors, together))  # type: ignore[arg-type]


def _scan(site: Site, machine: Machine) -> None:
    primitive = site.step.primitive
    assert isinstance(primitive, Scan)
    outer, column, source, store = line(site, primitive.axis)
    axes = axes_in(outer)
    is_wide = bool(axes) and pays("scan_vectors", _lie_side_by_side(source, axes[-1]))
    vectors = abreast(extent_of(axes[-1]), machine.lanes(source.dtype), is_chain=True) if is_wide else 0
    site.launch(ir.Scan(primitive.function, axes, column, source, store(column.dim), vectors))


def _lie_side_by_side(expression: Expr, axis: Symbol) -> bool:
    loads = [part for part in parts(expression) if isinstance(part, Load)]
    return all(axis not in symbols_in(x.shift) and dims.stride(x.offset, axis) in (0, 1) for x in loads)


def _sort(site: Site, machine: Machine) -> None:
    primitive = site.step.primitive
    assert isinstance(primitive, ArgSort)
    outer, column, source, store = line(site, primitive.axis)
    rank = new_axis(site.step.outputs[0].shape[primitive.axis])
    site.launch(ir.Sort(axes_in(outer), column, rank, source, store(rank.dim), primitive.descending))


def _suppress(site: Site, machine: Machine) -> None:
    (corners, scores, eligible, limit), (result,) = site.step.inputs, site.step.outputs
    outer, box, rank = new_index(scores.shape[:2]), new_axis(scores.shape[2]), new_axis(result.shape[2])
    sides = tuple(site.at(corners, (outer[0], box.dim, side)) for side in range(4))
    sources = site.at(scores, (*outer, box.dim)), site.at(eligible, (*outer, box.dim)), site.at(limit, ())
    store = site.finish((*outer, rank.dim), dense(result.shape))
    site.launch(ir.Suppression(axes_in(outer), box, rank, sides, *sources, store))


def _evaluate(site: Site, machine: Machine) -> None:
    primitive, (x,), (result,) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Evaluate)
    taps, places = (tuple(map(new_axis, each.shape[: primitive.rank])) for each in (x, result))
    rest = (*new_index(x.shape[primitive.rank : -1]), new_axis(x.shape[-1]).dim)
    source = site.at(x, (*(tap.dim for tap in taps), *rest))
    store = site.finish((*(place.dim for place in places), *rest), dense(result.shape))
    site.launch(ir.Winograd(primitive.mixing, axes_in(rest), taps, places, source, store))


def _interpolate(site: Site, machine: Machine) -> None:
    primitive, (x,), (result,) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Interpolate)
    side, rank = primitive.mixing.results, result.ndim - 2
    taps = tuple(map(new_axis, x.shape[:rank]))
    batch, *tiles, channel = rest = (*new_index(x.shape[rank:-1]), new_axis(x.shape[-1]).dim)
    places, pixel = [], []
    for size, gap, tile, phase in zip(result.shape[1:], x.shape[rank + 2 :: 2], tiles[::2], tiles[1::2]):
        places.append(new_axis(dims.minimum(side, dims.ceil_divide(size - phase, gap) - side * tile)))
        pixel.append((side * tile + places[-1].dim) * gap + phase)
    source = site.at(x, (*(tap.dim for tap in taps), *rest))
    store = site.finish((batch, *pixel, channel), dense(result.shape))
    site.launch(ir.Winograd(primitive.mixing, axes_in(rest), taps, tuple(places), source, store))


def _scatter(site: Site, machine: Machine) -> None:
    primitive, (x, updates, *indices) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Scatter)
    home = taken_over(site) if isinstance(primitive, Update) else _copy_to_update(site)
    site.storage.placed[site.final] = home
    index = new_index(updates.shape)
    target = site.pick(x, [site.at(at, index) for at in indices], home)
    site.storage.note_writes(target, index, updates.shape, site.origins)
    value = site.at(updates, index)
    if primitive.function:
        value = Apply(primitive.function, (target, value), x.dtype)
    axes = axes_in(index)
    # Lanes must not update one element twice.
    distinct = bool(axes) and _lie_side_by_side(target, axes[-1]) and axes[-1] in dims.symbols(target.offset)
    site.launch(ir.Updates(axes, target, value, distinct and pays("scatter_vectors")))


def _copy_to_update(site: Site) -> Placement:
    """A copy of the step's first input, which is straight in the output if that lies as it does."""
    storage, (x, *_) = site.storage, site.step.inputs
    destination = storage.fusion.destinations.get(site.final)
    is_plain = destination and not destination.region and not destination.views
    storage.copy(x, home := storage.home(site.final, dense(x.shape)) if is_plain else fresh(x))
    return home


def _nonzero(site: Site, machine: Machine) -> None:
    primitive, (mask,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, NonZero)
    column, count = new_axis(mask.size), Buffer(dtypes.INT64, 1)
    site.storage.placed[site.final] = home = fresh(site.final)
    home.buffer.size = mask.size  # The most that there can be.
    site.launch(ir.Compaction(column, site.at(mask, (column.dim,)), home.buffer, count))
    site.storage.actions.append(Assign(primitive.symbols[0], Load(count, 0, dtypes.INT64)))


def _random(site: Site, machine: Machine) -> None:
    index = new_index(site.final.shape)
    site.storage.placed[site.final] = home = site.storage.home(site.final, dense(site.final.shape))
    noise = Apply("noise", (Position(dense(site.final.shape)(index)),), dtypes.FLOAT32)
    site.storage.loops(index, [Store(home.buffer, home.layout(index), noise)], site.origins)


_PLANS: dict[type, Callable[..., None]] = {
    MatMul: plan_product,
    NarrowMatMul: plan_narrow_product,
    Evaluate: _evaluate,
    Interpolate: _interpolate,
    FFT: plan_transform,
    Cascade: plan_cascade,
    Reduce: plan_reduction,
    Reduces: plan_reduction,
    Softmax: _rows,
    Normalize: _rows,
    Scan: _scan,
    ArgSort: _sort,
    Suppress: _suppress,
    Scatter: _scatter,
    Update: _scatter,
    SetAside: plan_set_aside,
    NonZero: _nonzero,
    Random: _random,
    External: plan_external,
}


def tactics(machine: Machine) -> Tactics:
    return Tactics(
        partial(plan_loops, machine=machine),
        {kind: partial(plan, machine=machine) for kind, plan in _PLANS.items()}
        | dict.fromkeys([Assemble, Padding], plan_assembly),
        with_epilogue=(MatMul, NarrowMatMul, Interpolate, Reduce, Softmax, Normalize, Scan, ArgSort),
        with_epilogues=(FFT, Reduces),
        from_memory=(External, MatMul, NarrowMatMul),
        in_c_order=(Padding,),
        in_place=(Update,),
    )
