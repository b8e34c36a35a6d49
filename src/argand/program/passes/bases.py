"""Seeing a Fourier transform in the weights of a convolution or a product, as most audio models spell it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from argand import program as p
from argand.program.builder import compact, current
from argand.program.framing import overlapped
from argand.program.graph import Array, Program, Step, Value
from argand.program.products import Conv, ConvTranspose, MatMul
from argand.program.rebuild import rebuild
from argand.program.steering import pays, working_on
from argand.types import dims, dtypes

_FEWEST = 8
"""Bins and samples. A smaller basis may be of whole numbers, whose sums a model can expect to be exact."""

_ROUNDINGS = 8
"""How far a weight may lie from the basis, in units of its last place."""


@dataclass(frozen=True, eq=False)
class Basis:
    """The matrix `gains[part, bin] * window[n] * part_of(exp(-2 pi i bin n / length))`, `[part * bin, n]`."""

    length: int
    parts: tuple[str, ...]
    """`real`, `imag`, or both."""
    gains: Array
    window: Array

    def analyse(self, frames: Value) -> Value:
        """`frames @ matrix.T`."""
        bins = self.gains.shape[1]
        key = Basis, frames, id(self.window), self.length, self._is_one_sided  # Two layers may share an FFT.
        if (spectra := current().recall(key)) is None:
            x = p.pad(frames * p.constant(self.window), [(0, self.length - len(self.window))])
            spectra = p.rfft(x, -1) if self._is_one_sided else p.fft(x, p.full(x.shape, 0, x.dtype), -1)
            current().seen[key] = spectra
        named = dict(zip(("real", "imag"), spectra))
        # A sum starts from +0, so it never gives -0, which a phase would show.
        scaled = [named[x][..., :bins] * p.constant(gains) + 0.0 for x, gains in zip(self.parts, self.gains)]
        return p.concatenate(scaled, -1)

    def synthesise(self, spectra: Value) -> Value:
        """`spectra @ matrix`."""
        bins, size = self.gains.shape[1], self.length // 2 + 1 if self._is_one_sided else self.length
        mirrored = self._is_one_sided & (2 * np.arange(bins) % self.length > 0)  # These count twice.
        gains = np.where(mirrored, self.gains / 2, self.gains)
        named = {
            part: p.pad(spectra[..., at * bins : (at + 1) * bins] * p.constant(gains[at]), [(0, size - bins)])
            for at, part in enumerate(self.parts)
        }
        zeros = p.full([*spectra.shape[:-1], size], 0, spectra.dtype)
        real, imag = named.get("real", zeros), named.get("imag", zeros)
        frames = (
            p.irfft(real, imag, -1, self.length) if self._is_one_sided else p.fft(real, imag, -1, True)[0]
        )
        return frames[..., : len(self.window)] * p.constant(self.window) + 0.0

    @property
    def _is_one_sided(self) -> bool:
        return self.gains.shape[1] <= self.length // 2 + 1

    @property
    def saves_work(self) -> bool:
        return self.gains.size * len(self.window) > 6 * self.length * math.log2(self.length)


def recognise_bases(program: Program) -> Program:
    matrices = {step: matrix for step in program.walk() if (matrix := _matrix_of(step)) is not None}
    windows: list[Array] = []
    found: dict[Step, tuple[Basis, bool]] = {}  # With whether the step analyses, or else synthesises.
    # Sines alone hide parts of their window. With that of the cosines beside them, the two share an FFT.
    for layouts in ([("real", "imag"), ("real",)], [("imag",)]):
        for step, matrix in matrices.items():
            for analyses in (True, False):
                if step not in found and (
                    basis := _basis(matrix.T if analyses else matrix, layouts, windows)
                ):
                    found[step] = basis, analyses
                    windows.append(basis.window)

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if step not in found:
            return None
        basis, analyses = found[step]
        working_on(step.origin)
        if not pays("fourier_basis", basis.saves_work):
            return None
        rows = _rows(step, inputs)
        return _result(step, (basis.analyse if analyses else basis.synthesise)(rows), inputs)

    return rebuild(program, rule) if found else program


def _matrix_of(step: Step) -> Array | None:
    """For a step that multiplies rows by a constant, that constant: `[inputs, outputs]`."""
    if not isinstance(step.primitive, MatMul | Conv | ConvTranspose):
        return None
    if step.outputs[0].dtype not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return None
    match step.primitive, _constant(step.inputs[0]), _constant(step.inputs[1]):
        case MatMul(), _, np.ndarray() as right if right.size == math.prod(right.shape[-2:]):
            return right.reshape(right.shape[-2:])
        case MatMul(), np.ndarray() as left, None if left.size == math.prod(left.shape[-2:]):
            return left.reshape(left.shape[-2:]).T
        case Conv(groups=1), _, np.ndarray() as filters if (
            filters.size and filters.shape == step.inputs[1].shape
        ):
            return filters.reshape(len(filters), -1).T
        case ConvTranspose((hop,), (1,), _, 1), _, np.ndarray(shape=(_, 1, taps)) as filters if hop <= taps:
            return filters[:, 0]
    return None


def _constant(x: Value) -> Array | None:
    """The contents, less any stack that broadcasting has made of a matrix."""
    inner = x.step.inputs[0] if x.step and x.step.primitive.label == "Broadcast" else x
    if inner.constant is None or not dims.same_shape(inner.shape[-2:], x.shape[-2:]):
        return None
    return array if (array := compact(inner.constant)).shape[-2:] == inner.shape[-2:] else None


def _rows(step: Step, inputs: Sequence[Value]) -> Value:
    """What a step multiplies its matrix with: `[..., inputs]`."""
    x, weights = inputs[:2]
    if isinstance(conv := step.primitive, Conv):
        patches = p.windows(p.pad(x, conv.pads), weights.shape[2:], conv.strides, conv.dilations)
        patches = p.moveaxis(patches, 1, x.ndim - 1)
        return p.reshape(patches, [*patches.shape[: x.ndim - 1], dims.product(weights.shape[1:])])
    if isinstance(step.primitive, ConvTranspose):
        return p.moveaxis(x, 1, -1)
    return p.moveaxis(weights, -1, -2) if _constant(step.inputs[1]) is None else x


def _result(step: Step, rows: Value, inputs: Sequence[Value]) -> Value:
    """The step's result, from its rows after the multiplication."""
    if isinstance(step.primitive, Conv):
        return p.moveaxis(rows, -1, 1)
    if isinstance(step.primitive, ConvTranspose):
        hop, before = step.primitive.strides[0], step.primitive.crops[0][0]
        batch, count, taps = rows.shape
        blocks, span = overlapped(rows, hop), (count - 1) * hop + taps
        signal = p.narrow(p.reshape(blocks, [batch, 1, blocks.shape[1] * hop]), 2, 0, span)
        return p.pad(signal, [(-before, step.outputs[0].shape[2] + before - span)]) + inputs[2]
    return p.moveaxis(rows, -1, -2) if _constant(step.inputs[1]) is None else rows


def _basis(matrix: Array, layouts: Sequence[tuple[str, ...]], windows: Sequence[Array]) -> Basis | None:
    """The basis that a matrix is, with one of these windows if any fits."""
    rows, samples = matrix.shape
    if min(rows, samples) < _FEWEST or not _oscillates(matrix[1:5]):
        return None
    for parts in (parts for parts in layouts if rows % len(parts) == 0):
        blocks = matrix.reshape(len(parts), -1, samples)
        bins = blocks.shape[1]
        for length in dict.fromkeys((samples, 2 * bins - 2, 2 * bins - 1, 2 * bins, bins)):
            if length >= max(samples, bins) and _fit(blocks[:, :_FEWEST], length, parts, []):
                return _fit(blocks, length, parts, windows)
    return None


def _oscillates(rows: Array) -> bool:
    """A quick test. Down a column of any sinusoid, neighbours sum to one multiple of the element between."""
    a, b, c, d = rows[:, :: -(-rows.shape[1] // 61)].astype(np.float64)
    with np.errstate(all="ignore"):
        return bool(0 <= abs((a + c) * c - (b + d) * b).max() < 1e-4 * (b * b + c * c).max())


def _fit(blocks: Array, length: int, parts: tuple[str, ...], windows: Sequence[Array]) -> Basis | None:
    """By least squares, for the window and the gains in turn. `blocks` is `[part, bin, n]`."""
    _, bins, samples = blocks.shape
    roots = np.fft.fft(np.arange(length) == 1).round(15)  # Of unity, with zeros that are exact.
    turns = np.outer(np.arange(bins), np.arange(samples)) % length
    waves = np.stack([getattr(roots, part)[turns] for part in parts])
    products, squares, precision = blocks * waves, waves * waves, np.finfo(blocks.dtype).eps

    def ratio(above: Array, below: Array) -> Array:
        return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-20 * below.max())

    def gains_for(window: Array) -> Array:
        return ratio(products @ window, squares @ (window * window))

    def fits(basis: Basis) -> bool:
        reach = abs(basis.gains).max() * (abs(basis.window) + precision * abs(basis.window).max())
        error = abs(basis.gains[..., None] * basis.window * waves - blocks)
        return bool((error <= _ROUNDINGS * precision * reach).all())

    with np.errstate(all="ignore"):
        # The first bin and the last often have gains of their own, so the search starts from others.
        window = ratio(products[0, 1:6].sum(0), squares[0, 1:6].sum(0))
        for _ in range(2):
            gains = gains_for(window)
            window = ratio(np.tensordot(gains, products), np.tensordot(gains * gains, squares))
        own = window.astype(blocks.dtype)
        for window in (*(x for x in windows if x.shape == own.shape and x.dtype == own.dtype), own):
            if fits(basis := Basis(length, parts, gains_for(window.astype(np.float64)), window)):
                return replace(basis, gains=basis.gains.astype(blocks.dtype))
    return None
