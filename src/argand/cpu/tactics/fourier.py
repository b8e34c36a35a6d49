"""The kernel of a Fourier transform: what its vectors' lanes hold, and how its result is laid out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from argand.codegen.factors import points_of
from argand.cpu.machine import Machine
from argand.cpu.tactics import recipes
from argand.cpu.tactics.loops import far_buffers, turned_parts, unrolls_squares, vector_cost
from argand.cpu.transforms import Recipe, Tabulation, Transform, in_vectors
from argand.program.fourier import FFT
from argand.program.graph import Value
from argand.program.steering import choose, pays
from argand.schedule.ir import Axes, Expr, Load, Store, extent_of, parts, transform
from argand.schedule.layout import Index, dense, order_of_reads
from argand.schedule.nests import along, axes_in, merge, new_axis, new_index, split
from argand.schedule.site import Site
from argand.schedule.storage import fresh
from argand.types import dims
from argand.types.dims import Shape, Symbol


@dataclass(frozen=True)
class _Way:
    cycles: float
    """For each sample."""
    abreast: Symbol | None = None
    reads_across: bool = False
    writes_across: bool = False
    turned: tuple[Expr, ...] = ()
    is_halved: bool = False
    """Whether its vectors are half as wide as the processor's."""


def _cheapest(name: str, options: Sequence[Any], cost: Callable[[Any], float]) -> Any:
    """Stands in for `choose` in a trial."""
    return min(options, key=cost)


def plan_transform(site: Site, machine: Machine) -> None:
    fft, inputs, outputs = site.step.primitive, site.step.inputs, site.step.outputs
    assert isinstance(fft, FFT)
    shape, axis = inputs[0].shape, fft.axis
    outer = new_index(shape[:axis] + shape[axis + 1 :])
    sample, bin_ = new_axis(shape[axis]), new_axis(outputs[0].shape[axis])
    read, written = ((*outer[:axis], at.dim, *outer[axis:]) for at in (sample, bin_))
    sources = tuple(site.at(x, read) for x in inputs)
    costs = _Costs(fft, sample, bin_, machine.lanes(inputs[0].dtype), machine)
    strided = any(turned_parts(sources, other, sample) for other in axes_in(outer))
    if strided and pays("fft_copy", costs.is_long):
        sources = tuple(_from_copy(site, x, axis, read) for x in inputs)

    order = order_of_reads(sources, read)
    first_way = costs.best(*_nest(outer, sources, ()), _cheapest)
    if first_way.abreast and not first_way.reads_across:
        if isinstance(fft.length, int):  # A square wider than the transform would be mostly empty.
            costs.lanes = min(costs.lanes, max(1 << (fft.length - 1).bit_length(), 4))
        order = _with_lanes_innermost(order, axis, shape, costs.lanes)
    stores = site.finish_all(written, dense(outputs[0].shape, order))
    axes, sources, stores = _nest(outer, sources, stores)
    way = costs.best(axes, sources, stores, choose)
    axes = tuple(sorted(axes, key=lambda each: each is way.abreast))
    recipe = _recipe(site, fft, costs.lanes >> way.is_halved, way.abreast is not None, machine)
    results = tuple(site.given[output] for output in outputs)
    prefetched = far_buffers((sources, stores), machine)
    divided = not axes and pays("fft_threads", costs.length >= machine.longest_alone)
    direct = (False, False) if divided else _direct_ends(fft, recipe, way, sample, sources, stores, machine)
    reading = (axes[-1], sample) if way.turned else axes[-1:] * (not way.reads_across)
    unrolled_read, unrolled_write = (
        bool(way.abreast and sides) and unrolls_squares(sides, recipe.lanes, body, machine)
        for sides, body in ((reading, sources), (axes[-1:] * (not way.writes_across), stores))
    )
    unrolled = unrolled_read, unrolled_write
    choices = way.reads_across, way.writes_across, way.turned, prefetched, *direct, unrolled, divided
    site.launch(Transform(fft.kind, axes, sample, bin_, sources, results, stores, recipe, *choices))


def _direct_ends(
    fft: FFT,
    recipe: Recipe,
    way: _Way,
    sample: Symbol,
    sources: tuple[Expr, ...],
    stores: tuple[Store, ...],
    machine: Machine,
) -> tuple[bool, bool]:
    """Whether the first step reads the sources itself, and whether the last one does the stores."""
    length, radices, given = fft.length, recipe.radices, extent_of(sample)
    is_plain = recipe.factors.contents is not None and radices and not recipe.chirp
    if not is_plain or (_is_real(fft) and not recipe.halves) or not _merges(math.prod(radices), recipe.width):
        return False, False
    if fft.kind == "hermitian":
        is_whole = dims.same(given, length // 2 + 1)
    else:
        is_whole = isinstance(given, int) and dims.same(given * radices[0] % length, 0)
    reads = is_whole and (not way.abreast or (way.reads_across and not way.turned))
    reads = reads and pays("fft_direct_read", machine.cycles(sources) <= machine.cheap_end)
    writes = not way.abreast or (way.writes_across and (len(radices) > 1 or not reads or _is_real(fft)))
    return reads, writes and pays("fft_direct_write", machine.cycles(stores) <= machine.cheap_end)


def _merges(count: int, lanes: int) -> bool:
    """Whether so many vectors of a transform can be combined with no lane idle."""
    return count >= lanes or not lanes % count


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
    def __init__(self, fft: FFT, sample: Symbol, bin_: Symbol, lanes: int, machine: Machine) -> None:
        self.sample, self.bin, self.lanes, self.machine = sample, bin_, lanes, machine
        self.length = max(dims.hint(fft.length), 1)
        self.is_fixed, self.is_real = isinstance(fft.length, int), _is_real(fft)
        self.points = points_of(self.length, self.is_real)
        self.is_long = 2 * self.points * machine.vector_bytes >= machine.cache_bytes
        """Whether transforms abreast would not fit in the core's cache."""

    def best(self, axes: Axes, sources: tuple[Expr, ...], stores: tuple[Store, ...], decide: Any) -> _Way:
        """Option 0 is a transform alone, and the others are transforms abreast on each of `axes`."""

        def way(number: int, decide: Any) -> _Way:
            if not number:
                return self._alone(sources, stores, decide)
            return self._abreast(axes[number - 1], number == len(axes), sources, stores, decide)

        ways = [way(number, _cheapest) for number in range(len(axes) + 1)]
        number = decide("fft_abreast", range(len(ways)), lambda number: ways[number].cycles)
        return ways[number] if decide is _cheapest else way(number, decide)

    def _alone(self, sources: tuple[Expr, ...], stores: tuple[Store, ...], decide: Any) -> _Way:
        machine = self.machine
        ends = self._moving(self.sample, self.sample, sources) + self._moving(self.bin, self.bin, stores)

        def cycles(is_halved: bool) -> float:
            """Narrower vectors divide more lengths, and their squares take fewer shuffles."""
            lanes = self.lanes >> is_halved
            count = -(-self.points // lanes)
            is_lean = self.is_fixed and count > 1 and _merges(count, lanes)
            rows = count if is_lean and count < lanes else -(-count // lanes) * lanes
            turning = 2 * rows * machine.transposing * math.log2(lanes) / math.log2(self.lanes)
            waiting = machine.fft_combining * (1 if not is_lean else 0.5 * self.is_real)
            whole = ends + (turning / (1 + is_halved) + waiting) / self.length + self._passes(lanes)
            return whole * (2 * machine.half_vector if is_halved else 1)

        options = (False, True) if self.is_fixed and self.lanes >= 8 else (False,)
        is_halved = decide("fft_half_vectors", options, cycles)
        return _Way(cycles(is_halved), is_halved=is_halved)

    def _abreast(
        self, axis: Symbol, nearest: bool, sources: tuple[Expr, ...], stores: tuple[Store, ...], decide: Any
    ) -> _Way:
        sample, count = self.sample, max(dims.hint(extent_of(axis)), 1)
        idle = -(-count // self.lanes) * self.lanes / count

        def by_squares(line: Symbol, body: tuple[Expr, ...] | tuple[Store, ...]) -> float:
            vectors = len(body) * dims.hint(extent_of(line)) / self.length / self.lanes
            return idle * (self._moving(line, line, body) + vectors * self.machine.transposing)

        reading = {"across": self._moving(axis, sample, sources), "squares": by_squares(sample, sources)}
        if turned := turned_parts(sources, sample, axis):
            rest = reading["across"] - self._moving(axis, sample, turned)
            reading["both"] = by_squares(sample, turned) + rest + 2 / self.lanes
        writing = {"squares": by_squares(self.bin, stores), "across": self._moving(axis, self.bin, stores)}
        read = decide("fft_read", [*reading], reading.get)
        write = decide("fft_write", [*writing], writing.get)
        cycles = reading[read] + writing[write] + idle * self._passes(1)
        cycles *= 1 if nearest else self.machine.far_apart
        return _Way(cycles, axis, read != "squares", write == "across", turned if read == "both" else ())

    def _moving(self, vectors: Symbol, line: Symbol, body: tuple[Expr, ...] | tuple[Store, ...]) -> float:
        share = dims.hint(extent_of(line)) / self.length
        if vectors is line and (both := in_vectors(line, self.lanes)):
            vector, vectors = both
            body = transform(
                body, lambda dim: dims.substitute(dim, {line: vector.dim * self.lanes + vectors.dim})
            )
        return share * vector_cost(vectors, body, self.lanes, self.machine) if body else 0

    def _passes(self, width: int) -> float:
        size, machine = recipes.size_of(self.points, width), self.machine
        held = 2 * size // width * machine.vector_bytes
        misses = machine.first_miss * (held > machine.first_cache_bytes)
        misses += machine.second_miss * (held > machine.cache_bytes // 2)
        cycles = size * (machine.fft_halving * math.log2(size) + misses) / self.lanes / self.length
        return cycles if size == self.points else machine.bluestein * cycles


def _is_real(fft: FFT) -> bool:
    return fft.kind in ("real", "hermitian")


def _recipe(site: Site, fft: FFT, lanes: int, abreast: bool, machine: Machine) -> Recipe:
    """Transforms that are alike share their tables."""
    settings = (_is_real(fft), site.step.inputs[0].dtype, lanes, abreast)
    made, key = site.storage.made, (Recipe, fft.length, settings)
    if key in made:
        return made[key]
    if isinstance(fft.length, int) and pays("fft_tables", fft.length <= machine.longest_tabulated):
        points = points_of(fft.length, _is_real(fft)) // (1 if abreast else lanes)
        is_cramped = pays("fft_fours", machine.registers < 32 and points >= 64)
        made[key] = recipes.fixed_recipe(fft.length, *settings, is_cramped)
    else:
        made[key] = recipes.open_recipe(fft.length, *settings)
        site.storage.launch(Tabulation(made[key]), [site.step.origin])
    return made[key]
