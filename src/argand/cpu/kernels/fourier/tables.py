"""The tables for a length that only the run knows. `plan.recipes` makes the same for a fixed one."""

from __future__ import annotations

import math
from collections.abc import Callable

from argand.codegen.butterflies import Complex
from argand.cpu.kernels.fourier.scratch import Scratch, scratch_size
from argand.cpu.kernels.nests import thread_memory
from argand.cpu.kernels.point import Point
from argand.cpu.transforms import ODD_PARTS, RUN_TIME_RADICES, Tabulation
from argand.llvm.access import store_interleaved
from argand.llvm.language import (
    Pointer,
    Var,
    Variable,
    fma,
    intrinsic,
    lane_numbers,
    literal,
    loop,
    maximum,
    minimum,
    repeat,
    select,
    when,
)
from argand.types.dtypes import FLOAT32, FLOAT64, INT64, DType


def tabulation(kernel: Tabulation, root: Point) -> None:
    recipe = kernel.recipe
    scratch = Scratch(recipe, root, thread_memory(root, recipe.twiddles.dtype, scratch_size(recipe))(root))
    factors, width, points, lanes = scratch.table(recipe.factors), recipe.width, scratch.points, recipe.lanes
    factors[0] = points
    with when((points % width).differs(0) | _factorise(points // width, factors + 1).differs(1)):
        factors[0] = width * (count := _smooth_from((2 * points - 1 + width - 1) // width))
        _factorise(count, factors + 1)
    size = scratch.size
    _tabulate_passes(scratch, size // width)

    def fill(table: Pointer, count: Var, numerator: Callable[[Var], Var], denominator: Var) -> None:
        with loop(0, count, lanes) as index:
            _store(
                table, index, _root(numerator(index + lane_numbers(lanes)), denominator, table.dtype), width
            )

    if recipe.crossing:
        shift = lanes.bit_length() - 1
        count = maximum(size, lanes * lanes)
        fill(scratch.table(recipe.crossing), count, lambda n: (n >> shift) * (n & lanes - 1), size)
    if recipe.halves:
        length = scratch.length
        fill(scratch.table(recipe.halves), length // 4 + 1, lambda n: 4 * n + length, 4 * length)
    with when(size > points):
        fill(scratch.table(recipe.chirp), points, lambda n: n * n, 2 * points)
        _tabulate_filter(scratch)


def _factorise(count: Var, radices: Pointer) -> Var:
    """List the small factors of `count`, and give what is left of it."""
    left, found = Variable(count), Variable(0)
    for radix in RUN_TIME_RADICES:
        with repeat() as stop_if:
            stop_if((left.value < radix) | (left.value % radix).differs(0))
            radices[found.value] = radix
            found.value += 1
            left.value //= radix
    return left.value


def _smooth_from(least: Var) -> Var:
    best = literal(1 << 62)
    for odd in ODD_PARTS:
        candidate = Variable(odd)
        with repeat() as stop_if:
            stop_if(candidate.value >= least)
            candidate.value *= 2
        best = minimum(best, candidate.value)
    return best


def _tabulate_passes(scratch: Scratch, count: Var) -> None:
    recipe = scratch.recipe
    radices, order, twiddles = map(scratch.table, (recipe.factors, recipe.order, recipe.twiddles))
    span, ordered, done, used = Variable(count), Variable(1), Variable(1), Variable(0)
    order[0] = 0
    with repeat() as stop_if:
        stop_if(span.value <= 1)
        radix = radices[done.value]
        gap = span.value // radix
        with loop(gap) as place:
            roots = _root((lane_numbers(max(RUN_TIME_RADICES)) + 1) * place, span.value, twiddles.dtype)
            _store(twiddles, used.value, roots, 1)
            used.value += radix - 1
        with loop(ordered.value, ordered.value * radix) as index:
            order[index] = order[index - ordered.value] + gap
        span.value, ordered.value, done.value = gap, ordered.value * radix, done.value + 1
    with loop(count, count + recipe.lanes + 1) as index:
        order[index] = count


def _tabulate_filter(scratch: Scratch) -> None:
    row, size, width = scratch.first, scratch.size, scratch.width
    with loop(0, scratch.points, width) as index:
        row.store(index, scratch.factor(scratch.recipe.chirp, index).conj(), width)
    scratch.clear(row.real, scratch.points, size)
    scratch.clear(row.imag, scratch.points, size)
    with loop(1, scratch.points) as index:
        row.store(size - index, row.load(index))
    spectrum, table = scratch.smooth(row, scratch.second), scratch.table(scratch.recipe.filter)
    scale = (1 / size.to(FLOAT64)).to(table.dtype)
    with loop(0, size, width) as index:
        start = spectrum.offset(index)
        z = Complex((spectrum.real + start).load(width), (spectrum.imag + start).load(width))
        _store(table, index, z.scaled(scale), width)


def _store(table: Pointer, index: Var, z: Complex, width: int) -> None:
    if z.real.lanes == width:
        (table + 2 * index).store(z.real)
        (table + 2 * index + width).store(z.imag)
    else:
        store_interleaved(table + 2 * index, [z.real, z.imag])


def _root(numerator: Var, denominator: Var, dtype: DType) -> Complex:
    """`exp(-2 pi i numerator / denominator)`, worked out in float64. Quarter turns are taken off exactly."""
    step = 1 / denominator.to(FLOAT64)
    quarters = intrinsic("rint", numerator.to(FLOAT64) * (4 * step)).to(INT64)
    angle = (4 * numerator - quarters * denominator).to(FLOAT64) * (step * (-math.pi / 2))
    terms = 6 if dtype == FLOAT32 else 9
    cosine, sine = (_series(angle * angle, first, terms) for first in (0, 1))
    z = Complex(cosine.to(dtype), (sine * angle).to(dtype))
    turned = (quarters & 1).differs(0)
    z = Complex(select(turned, z.imag, z.real), select(turned, -z.real, z.imag))
    return z.scaled(select((quarters & 2).differs(0), literal(-1, dtype), 1))


def _series(square: Var, first: int, terms: int) -> Var:
    """The Taylor series of the cosine if `first` is 0, and of the sine over its angle if it is 1."""
    total = literal(0, FLOAT64)
    for term in reversed(range(terms)):
        total = fma(total, square, (-1) ** term / math.factorial(first + 2 * term))
    return total
