"""The kernel of a Fourier transform: what its vectors' lanes hold, and how its result is laid out."""

from __future__ import annotations

import math
from dataclasses import dataclass

from argand.cpu.tactics import recipes
from argand.program.fourier import FFT
from argand.program.graph import Value
from argand.schedule.ir import Axes, Expr, Load, Store, extent_of, parts, transform
from argand.schedule.layout import Index, dense, order_of_reads
from argand.schedule.nests import along, axes_in, merge, new_axis, new_index, split, vector_cost
from argand.schedule.site import Site
from argand.schedule.storage import fresh
from argand.schedule.tiles import turned_parts
from argand.schedule.transforms import Recipe, Tabulation, Transform, in_vectors
from argand.types import dims
from argand.types.dims import Shape, Symbol

# Cycles for one vector.
_PER_HALVING = 2.5
_PER_TRANSPOSED = 6
_PER_TRANSFORM = 150

_FAR_APART = 1.25
"""What it costs to put transforms abreast that are not neighbours in memory, as a factor."""

_FIRST_CACHE = 1 << 15

_LONGEST_TABULATED = 1 << 22
"""The tables of a longer transform are made by each run, rather than kept with the plan."""


@dataclass(frozen=True)
class _Way:
    cycles: float
    """For each sample."""
    abreast: Symbol | None = None
    reads_across: bool = False
    writes_across: bool = False
    turned: tuple[Expr, ...] = ()


def plan_transform(site: Site) -> None:
    fft, inputs, outputs = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(fft, FFT)
    shape, axis = inputs[0].shape, fft.axis
    outer = new_index(shape[:axis] + shape[axis + 1 :])
    sample, bin_ = new_axis(shape[axis]), new_axis(outputs[0].shape[axis])
    read, written = ((*outer[:axis], at.dim, *outer[axis:]) for at in (sample, bin_))
    sources = tuple(site.at(x, read) for x in inputs)
    costs = _Costs(site, fft, sample, bin_)
    if costs.is_long and any(turned_parts(sources, other, sample) for other in axes_in(outer)):
        sources = tuple(_from_copy(site, x, axis, read) for x in inputs)

    order = order_of_reads(sources, read)
    first_way = costs.best(*_nest(outer, sources, ()))
    if first_way.abreast and not first_way.reads_across:
        if isinstance(fft.length, int):  # A square wider than the transform would be mostly empty.
            costs.lanes = min(costs.lanes, max(1 << (fft.length - 1).bit_length(), 4))
        order = _with_lanes_innermost(order, axis, shape, costs.lanes)
    stores = site.finish_all(written, dense(outputs[0].shape, order))
    axes, sources, stores = _nest(outer, sources, stores)
    way = costs.best(axes, sources, stores)
    axes = tuple(sorted(axes, key=lambda each: each is way.abreast))
    recipe = _recipe(site, fft, costs.lanes, way.abreast is not None)
    results = tuple(site.given[output] for output in outputs)
    ends = way.reads_across, way.writes_across, way.turned
    site.launch(Transform(fft.kind, axes, sample, bin_, sources, results, stores, recipe, *ends))


def _from_copy(site: Site, x: Value, axis: int, index: Index) -> Load:
    """An element of a copy of `x` that has `axis` innermost."""
    copy = fresh(x, dense(x.shape, sorted(range(x.ndim), key=axis.__eq__)))
    site.storage.copy(x, copy)
    return Load(copy.buffer, copy.layout(index), x.dtype)


def _nest(
    outer: Index, sources: tuple[Expr, ...], stores: tuple[Store, ...]
) -> tuple[Axes, tuple[Expr, ...], tuple[Store, ...]]:
    axes, body = split(axes_in(outer), (sources, stores))
    loads = [part for part in parts(body[0]) if isinstance(part, Load)]
    largest = max(loads, key=lambda load: dims.hint(load.buffer.size), default=None)
    axes, body = merge(along(largest.offset if largest else 0, axes), body)
    return axes, *body


def _with_lanes_innermost(order: list[int], axis: int, shape: Shape, lanes: int) -> list[int]:
    """`order`, with enough of the other axes inside the transformed one to fill vectors."""
    others, inside = [each for each in order if each != axis], 1
    place = len(others)
    while place and inside % lanes and inside < 8 * lanes:
        place -= 1
        inside *= dims.hint(shape[others[place]])
    return [*others[:place], axis, *others[place:]]


class _Costs:
    def __init__(self, site: Site, fft: FFT, sample: Symbol, bin_: Symbol) -> None:
        self.fft, self.sample, self.bin, self.target = fft, sample, bin_, site.target
        self.lanes, self.length = site.target.lanes(site.step.inputs[0].dtype), max(dims.hint(fft.length), 1)
        self.points = recipes.points_of(self.length, _is_real(fft))
        self.is_long = 2 * self.points * self.target.vector_bytes >= self.target.cache_bytes
        """Whether transforms abreast would not fit in the core's cache."""

    def best(self, axes: Axes, sources: tuple[Expr, ...], stores: tuple[Store, ...]) -> _Way:
        abreast = [self._abreast(axis, axis is axes[-1], sources, stores) for axis in axes]
        return min([self._alone(sources, stores), *abreast], key=lambda way: way.cycles)

    def _alone(self, sources: tuple[Expr, ...], stores: tuple[Store, ...]) -> _Way:
        squares = -(-self.points // self.lanes**2)
        combining = 2 * _PER_TRANSPOSED * self.lanes * squares + _PER_TRANSFORM
        ends = self._moving(self.sample, self.sample, sources) + self._moving(self.bin, self.bin, stores)
        return _Way(ends + combining / self.length + self._passes(self.lanes))

    def _abreast(
        self, axis: Symbol, nearest: bool, sources: tuple[Expr, ...], stores: tuple[Store, ...]
    ) -> _Way:
        sample, count = self.sample, max(dims.hint(extent_of(axis)), 1)
        idle = -(-count // self.lanes) * self.lanes / count

        def by_squares(line: Symbol, body: tuple[Expr, ...] | tuple[Store, ...]) -> float:
            turning = len(body) * _PER_TRANSPOSED * dims.hint(extent_of(line)) / self.length / self.lanes
            return idle * (self._moving(line, line, body) + turning)

        turned = turned_parts(sources, sample, axis)
        rest = self._moving(axis, sample, sources) - self._moving(axis, sample, turned)
        reading, reads_across, turned = min(
            (self._moving(axis, sample, sources), True, ()),
            (by_squares(sample, sources), False, ()),
            (by_squares(sample, turned) + rest + 2 / self.lanes, True, turned),
            key=lambda option: option[0],
        )
        writing, writes_across = min(
            (self._moving(axis, self.bin, stores), True), (by_squares(self.bin, stores), False)
        )
        cycles = (reading + writing + idle * self._passes(1)) * (1 if nearest else _FAR_APART)
        return _Way(cycles, axis, reads_across, writes_across, turned)

    def _moving(self, vectors: Symbol, line: Symbol, body: tuple[Expr, ...] | tuple[Store, ...]) -> float:
        share = dims.hint(extent_of(line)) / self.length
        if vectors is line and (both := in_vectors(line, self.lanes)):
            vector, vectors = both
            body = transform(
                body, lambda dim: dims.substitute(dim, {line: vector.dim * self.lanes + vectors.dim})
            )
        return share * vector_cost(vectors, body, self.lanes) if body else 0

    def _passes(self, width: int) -> float:
        size = recipes.size_of(self.points, width)
        held = 2 * size // width * self.target.vector_bytes
        misses = 3 * (held > _FIRST_CACHE) + 12 * (held > self.target.cache_bytes // 2)
        cycles = size * (_PER_HALVING * math.log2(size) + misses) / self.lanes / self.length
        return cycles if size == self.points else 2.5 * cycles


def _is_real(fft: FFT) -> bool:
    return fft.kind in ("real", "hermitian")


def _recipe(site: Site, fft: FFT, lanes: int, abreast: bool) -> Recipe:
    """Transforms that are alike share their tables."""
    settings = (_is_real(fft), site.step.inputs[0].dtype, lanes, abreast)
    made, key = site.storage.made, (Recipe, fft.length, settings)
    if key not in made and isinstance(fft.length, int) and fft.length <= _LONGEST_TABULATED:
        made[key] = recipes.fixed_recipe(fft.length, *settings)
    elif key not in made:
        made[key] = recipes.open_recipe(fft.length, *settings)
        site.storage.launch(Tabulation(made[key]), [site.step.origin])
    return made[key]
