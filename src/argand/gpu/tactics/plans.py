"""The stage or the call for each primitive that is not elementwise work or a view."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from argand.codegen.factors import points_of, radices_of, roots
from argand.gpu import ir
from argand.gpu.fusion import Fused
from argand.gpu.library import KERNELS
from argand.gpu.library.elementwise import LibraryMap
from argand.gpu.library.fourier import LibraryFFT
from argand.gpu.recurrent import RecurrentLayer
from argand.gpu.run import Run
from argand.gpu.tactics.assemblies import Choosing
from argand.gpu.tactics.sizes import typical
from argand.program.fourier import FFT
from argand.program.graph import Value
from argand.program.indexing import NonZero, Scatter
from argand.program.movement import Assemble, apart
from argand.program.products import Conv, ConvTranspose, IntegerMatMul, MatMul
from argand.program.random import Random
from argand.program.reductions import ArgSort, Reduce, Scan
from argand.program.steering import prefer
from argand.schedule.ir import (
    Assign,
    Axes,
    Buffer,
    Expr,
    Load,
    Store,
    extent_of,
    parts,
    symbols_in,
    transform,
)
from argand.schedule.layout import dense, following, order_of_reads
from argand.schedule.nests import along, axes_in, merge, new_axis, new_index, split
from argand.schedule.plans import line, plan_assembly
from argand.schedule.site import Site
from argand.schedule.storage import fresh
from argand.schedule.tactics import Tactics
from argand.types import dims, dtypes
from argand.types.dims import Symbol

_LIBRARY = (
    MatMul,
    IntegerMatMul,
    Conv,
    ConvTranspose,
    Fused,
    RecurrentLayer,
    LibraryFFT,
    LibraryMap,
    ArgSort,
    Random,
)

_MANY_RESULTS = 1 << 16
"""A reduction with so many can give each thread several, and still fill a card."""

_MOST_PARTS = 64
"""Proving that parts do not overlap takes time that grows with the square of their number."""


class Plans:
    def __init__(self) -> None:
        self.patchwork: dict[Buffer, bool] = {}
        """For the buffers of assemblies, whether no element is written twice."""
        plans: dict[type, Callable[[Site], None]] = {
            Reduce: _reduction,
            Scan: _scan,
            Scatter: _scatter,
            FFT: _transform,
            Assemble: self._assembly,
            NonZero: _nonzero,
        }
        self.tactics = Tactics(
            _loops,
            plans | dict.fromkeys(_LIBRARY, _call),
            with_epilogue=(Reduce, Scan),
            with_epilogues=(FFT,),
            merges_like_uses=True,
            from_memory=_LIBRARY,
            repeatable=(Choosing,),
        )

    def _assembly(self, site: Site) -> None:
        assert isinstance(site.step.primitive, Assemble)
        plan_assembly(site)
        buffer, regions = site.storage.placed[site.final].buffer, site.step.primitive.regions
        are_apart = len(regions) <= _MOST_PARTS and all(
            itertools.starmap(apart, itertools.combinations(regions, 2))
        )
        self.patchwork[buffer] = are_apart and self.patchwork.get(buffer, True)


def _loops(axes: Axes, stores: tuple[Store, ...]) -> ir.Loops:
    axes, stores = split(axes, stores)
    return ir.Loops(along(stores[0].offset, axes), stores)


def _largest_load(expression: Any) -> Load | None:
    loads = (part for part in parts(expression) if isinstance(part, Load))
    return max(loads, key=lambda load: typical(load.buffer.size), default=None)


def _reduction(site: Site) -> None:
    primitive, (x,), (result,) = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(primitive, Reduce)
    index = new_index(x.shape)
    kept = tuple(0 if axis in primitive.axes else at for axis, at in enumerate(index))
    source = site.at(x, index)
    store = site.finish(kept, following(source, kept, result.shape))
    inner, source = split(axes_in(tuple(index[axis] for axis in primitive.axes)), source)
    axes, (source, store) = split(axes_in(kept), (source, store))
    largest = _largest_load(source)
    inner, source = merge(along(largest.offset if largest else 0, inner), source)
    axes, sources, stores = _several_at_once(along(store.offset, axes), source, store)
    site.launch(ir.Reduction(axes, stores, primitive.function, inner, sources))


def _several_at_once(
    axes: Axes, source: Expr, store: Store
) -> tuple[Axes, tuple[Expr, ...], tuple[Store, ...]]:
    """In a product, a thread makes a few results that read the same elements of the larger operand."""
    largest = _largest_load(source)
    sharing = [axis for axis in axes if largest and axis not in symbols_in(largest)]
    axis = max(sharing, key=lambda axis: dims.same(extent_of(axis) % 4, 0), default=None)
    options = [count for count in (1, 2, 4) if count == 1 or (axis and dims.same(extent_of(axis) % count, 0))]
    count = prefer("results_per_thread", options, options[-(typical(*map(extent_of, axes)) >= _MANY_RESULTS)])
    if not axis or count == 1:
        return axes, (source,), (store,)
    # They lie far apart, so that neighbouring threads still write neighbours.
    rest = new_axis(extent_of(axis) // count)
    places: list[dict[Symbol, dims.Dim]] = [{axis: rest.dim + n * extent_of(rest)} for n in range(count)]
    sources, stores = zip(*(transform((source, store), partial(dims.substitute, values=at)) for at in places))
    return tuple(rest if each is axis else each for each in axes), sources, stores


def _scan(site: Site) -> None:
    primitive = site.step.primitive
    assert isinstance(primitive, Scan)
    outer, column, source, store = line(site, primitive.axis)
    site.launch(ir.Scan(axes_in(outer), (store(column.dim),), primitive.function, column, source))


def _scatter(site: Site) -> None:
    primitive, (x, updates, *indices) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, Scatter) and primitive.function
    site.storage.placed[site.final] = home = site.storage.materialise(x)
    index = new_index(updates.shape)
    target = site.pick(x, [site.at(at, index) for at in indices], home)
    site.launch(ir.Updates(axes_in(index), (), primitive.function, target, site.at(updates, index)))


def _transform(site: Site) -> None:
    fft, inputs, outputs = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(fft, FFT) and isinstance(fft.length, int)
    shape, axis = inputs[0].shape, fft.axis
    outer = new_index(shape[:axis] + shape[axis + 1 :])
    sample, bin_ = new_axis(shape[axis]), new_axis(outputs[0].shape[axis])
    read, written = ((*outer[:axis], at.dim, *outer[axis:]) for at in (sample, bin_))
    sources = tuple(site.at(x, read) for x in inputs)
    stores = site.finish_all(written, dense(outputs[0].shape, order_of_reads(sources, read)))
    axes, (sources, stores) = split(axes_in(outer), (sources, stores))
    radices = tuple(radices_of(points_of(fft.length, fft.kind in ("real", "hermitian"))))
    made, key = site.storage.made, (FFT, fft.length, radices, inputs[0].dtype)
    if key not in made:
        made[key] = _twiddles(*key[1:])
    results = tuple(site.given[output] for output in outputs)
    ends = sample, bin_, sources, results
    site.launch(
        ir.Transform(along(stores[0].offset, axes), stores, fft.kind, fft.length, radices, *ends, made[key])
    )


def _twiddles(length: int, radices: tuple[int, ...], dtype: dtypes.DType) -> Buffer:
    points, spans = math.prod(radices), [math.prod(radices[place:]) for place in range(len(radices))]
    tables = [roots(np.outer(range(1, r), range(span // r)), span) for r, span in zip(radices[:-1], spans)]
    table = np.concatenate([*tables, roots(np.arange(points + 1 if points != length else 1), length)])
    return Buffer(dtype, 2 * table.size, table.view(np.float64).astype(dtype))


def _call(site: Site) -> None:
    step = site.step
    operands = tuple(_strided(site, x) for x in step.inputs)
    function = partial(KERNELS[type(step.primitive)], step.primitive, step)
    results = tuple(_result(site, y) for y in step.outputs)
    site.launch(ir.Call(step.primitive.label, lambda *given: function(*given), operands, results))


def _strided(site: Site, x: Value) -> ir.Strided:
    """An operand where it lies, if PyTorch can view that, and otherwise a copy."""
    if x.constant is not None and x.ndim == 2 and x.constant.flags.f_contiguous:
        return ir.Strided(Buffer(x.dtype, x.size, x.constant.T), x.shape, (1, x.shape[0]), 0)
    index = new_index(x.shape)
    axes = axes_in(index)

    def strides(load: Load) -> list[Any]:
        return [next((dims.stride(load.offset, axis) for axis in dims.symbols(at)), 1) for at in index]

    def suits(load: Load) -> bool:
        return all(
            n is not None and dims.nonnegative(n) and dims.symbols(n).isdisjoint(axes) for n in strides(load)
        )

    place = site.storage.placement(x) if x.constant is not None else None
    load = Load(place.buffer, place.layout(index), x.dtype) if place else site.load(x, index, suits)
    return ir.Strided(
        load.buffer, x.shape, tuple(strides(load)), dims.substitute(load.offset, dict.fromkeys(axes, 0))
    )


def _result(site: Site, y: Value) -> Buffer:
    """The library finds the memory, so a result is made in its destination only if it is all of that."""
    index, home = new_index(y.shape), site.storage.home(y, dense(y.shape))
    is_whole = dims.same(home.buffer.size, y.size) and dims.same(home.layout(index), dense(y.shape)(index))
    site.storage.placed[y] = home if is_whole else fresh(y)
    return site.storage.placed[y].buffer


def _nonzero(site: Site) -> None:
    primitive, (mask,) = site.step.primitive, site.step.inputs
    assert isinstance(primitive, NonZero)

    def find(run: Run, mask: Any) -> tuple[Any, Any]:
        positions = mask.nonzero().squeeze(1)
        return positions, positions.new_full((), len(positions))

    site.storage.placed[site.final] = home = fresh(site.final)
    count = Buffer(dtypes.INT64, 1)
    site.launch(ir.Call("NonZero", find, (_strided(site, mask),), (home.buffer, count)))
    site.storage.actions.append(Assign(primitive.symbols[0], Load(count, 0, dtypes.INT64)))
