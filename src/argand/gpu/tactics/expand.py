"""Saying a program in the primitives that become stages, and those that are left to the library."""

from __future__ import annotations

import math
from collections.abc import Sequence

from argand import program as p
from argand.codegen.factors import points_of, radices_of
from argand.gpu.ir import BANKS, Card
from argand.gpu.library.elementwise import LibraryMap
from argand.gpu.library.fourier import LibraryFFT
from argand.gpu.tactics.assemblies import Choosing
from argand.gpu.tactics.layers import flattened, is_generated
from argand.gpu.tactics.sizes import typical, unrepeated
from argand.program.builder import emit, emit_for
from argand.program.elementwise import BIT_FUNCTIONS, COMPARISONS, FLOAT_FUNCTIONS, Map
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.indexing import Scatter
from argand.program.movement import Iota, Reshape, Slice, Transpose, View, filling
from argand.program.products import Conv, MatMul
from argand.program.rebuild import rebuild
from argand.program.reductions import Combiner, Reduce, Scan
from argand.program.steering import pays
from argand.schedule.expressions import POSITIONAL
from argand.types import dims, dtypes
from argand.types.dims import Dim

_WITHOUT_FLOAT64_CODE = (FLOAT_FUNCTIONS | {"mod", "fmod"}) - {
    *("sqrt", "exp", "log", "log1p", "sigmoid", "floor", "ceil", "rint", "copysign")
}
"""`llvm.maths` leaves these to the C library."""

_MASKING = COMPARISONS | BIT_FUNCTIONS | {"cast"}

_LARGEST_RADIX = 13
"""A butterfly of more points would crowd a thread's registers."""

_LONG = 1 << 14
"""So many terms keep a block busy for longer than a launch takes."""


def expand(program: Program, card: Card) -> Program:
    leaving = set(map(_before_reshapes, program.outputs))

    def rule(step: Step, inputs: Sequence[Value]) -> Value | Sequence[Value] | None:
        if isinstance(step.primitive, Slice) and step.outputs[0] in leaving:
            # The scheduler would store the whole and copy the slice. With a map after it, only that is made.
            return emit_for(step, Map("cast"), emit_for(step, step.primitive, inputs))
        return _rule(step, inputs, card)

    return rebuild(program, rule)


def _before_reshapes(x: Value) -> Value:
    while x.step and isinstance(x.step.primitive, Reshape | Transpose):
        x = x.step.inputs[0]
    return x


def _rule(step: Step, inputs: Sequence[Value], card: Card) -> Value | Sequence[Value] | None:
    y = step.outputs[0] if step.outputs else None
    if y is None:
        return None
    match step.primitive, inputs:
        case MatMul() | Conv(), _ if any(dims.same(x.size, 0) for x in (*inputs, y)):
            return p.full(y.shape, 0, y.dtype)
        case MatMul(), (a, b):
            if is_generated(step):
                terms = p.widen(_matrices(a))[..., None] * p.widen(_matrices(b))[..., None, :, :]
                return p.broadcast_to(
                    p.cast(_reduced("add", terms, [terms.ndim - 2], card), y.dtype), y.shape
                )
            return p.reshape(p.matmul(*matrices), y.shape) if (matrices := flattened(a, b)) else None
        case Conv() as conv, (x, weights) if is_generated(step):
            return p.cast(_convolution(conv, p.widen(x), p.widen(weights), y.shape), y.dtype)
        case Reduce(function, axes), (x,):
            return p.reshape(_reduced(function, x, axes, card), y.shape)
        case Scan(function, axis), (x,) if _is_long(x, [axis], card):
            return p.moveaxis(_scanned(function, p.moveaxis(x, axis, -1)), -1, axis)
        case Scatter(function), (x, updates, *indices):
            return _scattered(function, x, updates, indices)
        case FFT() as fft, _ if not (fits_a_block(fft, y.dtype, card) and pays("generated_fft")):
            return _by_cufft(fft, inputs)
        case Map(function), _ if y.dtype == dtypes.FLOAT64 and function in _WITHOUT_FLOAT64_CODE:
            return emit_for(step, LibraryMap(function), inputs)
        case Map(function), _ if function in _MASKING and all(map(_is_of_positions, inputs)):
            return emit_for(step, Choosing(function), inputs)
    return None


def _is_of_positions(x: Value, depth: int = 6) -> bool:
    """Whether it takes a few instructions and no memory."""
    if not x.step or not depth:
        return filling(x) is not None
    is_light = isinstance(x.step.primitive, Iota | View | Choosing) or x.step.primitive.label in POSITIONAL
    return is_light and all(_is_of_positions(each, depth - 1) for each in x.step.inputs)


def _matrices(x: Value) -> Value:
    """A stack of matrices, less the repeats that broadcasting made of it."""
    stack = unrepeated(x)
    return p.broadcast_to(stack, (*stack.shape[:-2], *x.shape[-2:]))


def _convolution(conv: Conv, x: Value, weights: Value, shape: dims.Shape) -> Value:
    (batch, filters, *space), (_, width, *taps), groups = shape, weights.shape, conv.groups
    patches = p.windows(p.pad(x, conv.pads), taps, conv.strides, conv.dilations)
    patches = p.conform(patches, [*x.shape[:2], *space, *taps], "the windows do not fit")
    # Both are [batch, groups, filters, channels, *space, *taps], counted within a group.
    patches = p.reshape(patches, [batch, groups, 1, width, *space, *taps])
    weights = p.reshape(weights, [1, groups, filters // groups, width, *[1] * len(space), *taps])
    return p.reshape(p.reduce("add", patches * weights, [3, *range(-len(taps), 0)]), shape)


def _is_long(x: Value, axes: Sequence[int], card: Card) -> bool:
    """Whether a block for each result would leave most of the card idle for long."""
    terms, results = (
        typical(*(n for at, n in enumerate(x.shape) if (at in axes) == side)) for side in (True, False)
    )
    return pays("two_levels", terms > _LONG and results < 2 * card.processors)


def _reduced(function: Combiner, x: Value, axes: Sequence[int], card: Card) -> Value:
    """A long reduction leaves its longest axis for a second stage, or else is cut into pieces."""
    if not _is_long(x, axes, card):
        return p.reduce(function, x, axes)
    longest = max(axes, key=lambda axis: typical(x.shape[axis]))
    others = [axis for axis in axes if axis != longest]
    wide = p.moveaxis(p.reduce(function, p.widen(x), others, keepdims=True), longest, -1)
    if not others or typical(wide.shape[-1]) > _LONG:
        wide = p.reduce(function, _in_pieces(function, wide), -1)
    whole = p.moveaxis(p.reduce(function, wide, -1, keepdims=True), -1, longest)
    return p.cast(p.squeeze(whole, axes), x.dtype)


def _in_pieces(function: Combiner, x: Value) -> Value:
    """The last axis as two of about the same length, filled up with what changes no result."""
    piece = max(1 << typical(x.shape[-1]).bit_length() // 2, 2)
    count = dims.ceil_divide(x.shape[-1], piece)
    filled = p.pad(x, [(0, count * piece - x.shape[-1])], _neutral(function, x.dtype))
    return p.reshape(filled, [*x.shape[:-1], count, piece])


def _neutral(function: Combiner, dtype: dtypes.DType) -> Value:
    low, high = dtypes.extremes(dtype)
    return p.constant({"add": -0.0, "multiply": 1, "minimum": high, "maximum": low}[function], dtype)


def _scanned(function: Combiner, x: Value) -> Value:
    """Along the last axis: within each piece, and then on from the totals of the pieces before it."""
    wide = p.cast(x, dtypes.FLOAT64) if function == "add" and dtypes.is_float(x.dtype) else p.widen(x)
    pieces = _in_pieces(function, wide)
    totals = p.scan(function, p.reduce(function, pieces, -1), -1)
    before = p.narrow(p.pad(totals, [(1, 0)], _neutral(function, wide.dtype)), -1, 0, totals.shape[-1])
    running = p.apply(function, before[..., None], p.scan(function, pieces, -1))
    flat = p.reshape(running, [*x.shape[:-1], dims.product(pieces.shape[-2:])])
    return p.cast(p.narrow(flat, -1, 0, x.shape[-1]), x.dtype)


def _scattered(function: Combiner | None, x: Value, updates: Value, indices: Sequence[Value]) -> Value:
    """In atomic updates, of which a card has none below 32 bits."""
    if dims.same(updates.size, 0):
        return x
    if function is None:  # Writes to one place would race, so each place learns the number of its last.
        turns = p.reshape(p.arange(updates.size), updates.shape)
        last = p.scatter(p.full(x.shape, -1, dtypes.INT64), indices, turns, "maximum")
        spared = p.pad(p.reshape(updates, [updates.size]), [(0, int(not dims.nonnegative(updates.size - 1)))])
        return p.where(last < 0, x, p.take(spared, p.clip(last, 0, spared.shape[0] - 1), 0))
    wide = x.dtype if x.dtype.itemsize >= 4 else dtypes.FLOAT32 if dtypes.is_float(x.dtype) else dtypes.INT32
    return p.cast(p.scatter(p.cast(x, wide), indices, p.cast(updates, wide), function), x.dtype)


def fits_a_block(fft: FFT, dtype: dtypes.DType, card: Card) -> bool:
    if not isinstance(fft.length, int):
        return False
    points = points_of(fft.length, fft.kind in ("real", "hermitian"))
    is_smooth = math.prod(radix for radix in radices_of(points) if radix <= _LARGEST_RADIX) == points
    return is_smooth and 2 * -(-points // BANKS) * BANKS * dtype.itemsize <= card.shared_bytes


def _by_cufft(fft: FFT, inputs: Sequence[Value]) -> list[Value]:
    length, hermitian = fft.length, fft.kind == "hermitian"
    bins = length // 2 + 1
    parts = [p.moveaxis(x, fft.axis, -1) for x in inputs]
    parts = [p.pad(x, [(0, (bins if hermitian else length) - x.shape[-1])]) for x in parts]
    *batch, _ = parts[0].shape
    if hermitian:  # cuFFT does not ignore the imaginary parts that a real signal cannot have.
        twice = 2 * p.arange(bins)
        parts[1] = p.where(p.equal(twice, 0) | p.equal(twice, length), 0, parts[1])
    shape: list[Dim] = [*batch, length] if hermitian else [*batch, bins if fft.kind == "real" else length, 2]
    y = emit(LibraryFFT(fft.kind), [p.stack(parts, -1) if parts[1:] else parts[0]], parts[0].dtype, shape)
    return [p.moveaxis(part, -1, fft.axis) for part in ([y] if hermitian else [y[..., 0], y[..., 1]])]
