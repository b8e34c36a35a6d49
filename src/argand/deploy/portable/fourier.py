"""Fourier operators, in the form that suits a release: a matrix product, or its own forward DFT."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.deploy.portable.chirp import by_powers_of_two
from argand.deploy.portable.site import PortableSite
from argand.deploy.portable.versions import dft_axis
from argand.deploy.quirks import is_power_of_two, quirks_of
from argand.lift.fourier import fitted
from argand.lift.steps import SPELLINGS
from argand.model.draft import Draft, Term
from argand.ops import Operator
from argand.ops.domains import microsoft, own
from argand.ops.microsoft.fourier import settings_for
from argand.ops.own.fourier import FFT, HermitianFFT, RealFFT
from argand.ops.own.pair import Pair
from argand.program import Decline
from argand.types import dtypes

# Up to these lengths, a matrix is faster than the runtime's DFT, and takes at most 1 and 6 MB.
_LONGEST_POWER_OF_TWO = 512
_LONGEST_OTHER = 1200

_MATRIX, _DFT = "a matrix product", "a forward DFT in float64"

Sizes = tuple[int | None, ...] | None


@dataclass(frozen=True)
class _Transform:
    """One of Argand's three transforms, about to be applied."""

    operator: Operator
    attributes: dict[str, Any]
    shape: Sizes
    """Of each part of its input."""
    lengths: Term | None = None

    def write(self, d: Draft, parts: Sequence[Term]) -> tuple[list[Term], str]:
        """Its results, and how they are computed."""
        parts = [d.cast(part, dtypes.widened(part.dtype)) for part in parts]
        if steps := self._matrix_steps():
            for axis, function, size in steps:
                parts = _product(d, parts, axis, len(self.shape or ()), function, size)
            return list(parts), _MATRIX
        return SPELLINGS[self.operator.name](d, *parts, self.lengths, **self.attributes), _DFT

    def _matrix_steps(self) -> list[tuple[int, Callable[..., Any], int]]:
        """For each axis in turn, the transform of a last axis and the input's size; none if any is unfit."""
        axes, shape = self.attributes["axes"], self.shape
        lengths = self.lengths.constant if self.lengths else np.full(len(axes), -1)
        if shape is None or lengths is None:
            return []
        settings = {name: self.attributes[name] for name in ("inverse", "norm")}
        steps: list[tuple[int, Callable[..., Any], int]] = []
        for at, (axis, length) in enumerate(zip(axes, lengths.ravel().tolist())):
            size, is_last = shape[axis], at == len(axes) - 1
            if size is None:
                return []
            if length == -1:
                length = 2 * (size - 1) if is_last and self.operator is HermitianFFT else size
            longest = _LONGEST_POWER_OF_TWO if is_power_of_two(length) else _LONGEST_OTHER
            if not 1 <= max(size, length) <= longest:
                return []
            kernel, keywords = (self.operator, self.attributes) if is_last else (FFT, settings)
            function = functools.partial(kernel, lengths=np.array([length]), **{**keywords, "axes": [-1]})
            steps.append((axis % len(shape), function, size))
        return steps if self.operator is HermitianFFT else steps[::-1]


def _product(
    d: Draft, parts: Sequence[Term], axis: int, rank: int, function: Callable[..., Any], size: int
) -> list[Term]:
    """A transform is linear in each part, so its matrices are what it makes of the identity."""
    order = [*range(axis), rank - 1, *range(axis + 1, rank - 1), axis]
    moved = axis < rank - 2

    def term(part: Term, matrix: Any) -> Term:
        if axis == rank - 2:
            return d.op("MatMul", d.constant(matrix.T, part.dtype), part)
        return d.op("MatMul", part, d.constant(matrix, part.dtype))

    parts = [d.op("Transpose", part, perm=order) if moved else part for part in parts]
    images = (function(*(np.eye(size) * (part is other) for other in parts)) for part in parts)
    columns = zip(*(image if isinstance(image, tuple) else [image] for image in images))
    sums = [functools.reduce(operator.add, map(term, parts, matrices)) for matrices in columns]
    return [d.op("Transpose", result, perm=order) if moved else result for result in sums]


def _fixed(site: PortableSite, position: int) -> Term | None:
    """An input as a vector of int64, and as a constant if it is one."""
    if (term := site.operand(position)) is None:
        return None
    if (array := site.constant(position)) is not None:
        return site.draft.constant(array.reshape(-1), dtypes.INT64)
    return site.draft.op("Reshape", site.draft.cast(term, dtypes.INT64), [-1])


def _own(site: PortableSite) -> str:
    assert site.node.call
    kernel = site.node.call.operator
    count = 1 if kernel is RealFFT else 2
    transform = _Transform(kernel, site.attributes, site.shape(0), _fixed(site, count))
    results, how = transform.write(site.draft, site.inputs[:count])
    site.give(results)
    return how


def _components(site: PortableSite, shape: Sizes) -> list[Term]:
    """The real part of the first input, and the imaginary one unless it is known to have none."""
    d, x = site.draft, site.inputs[0]
    if shape and shape[-1] == 1:
        return [d.squeeze(x, -1)]
    return list(d.deinterleave(x if shape and shape[-1] else fitted(d, x, -1, d.constant([2]))))


def _give_stacked(site: PortableSite, transform: _Transform, parts: Sequence[Term]) -> str:
    results, how = transform.write(site.draft, parts)
    site.give([site.draft.interleave(*results)])
    return how


def _dft(site: PortableSite) -> str:
    axis, shape, lengths = dft_axis(site), site.shape(0), _fixed(site, 1)
    inverse, onesided = (bool(site.attributes[name]) for name in ("inverse", "onesided"))
    size = shape[axis] if shape else None
    length = size if lengths is None else None if lengths.constant is None else int(lengths.constant[0])
    is_slow = "dft_quadratic" in site.release.quirks and not (length and is_power_of_two(length))
    axis += axis < 0
    if is_slow and not (inverse or lengths) and site.inputs[0].dtype == dtypes.FLOAT64:
        site.give([by_powers_of_two(site, axis, onesided, may_be_power=length is None)])
        return "Bluestein's transform, whose lengths are powers of two"
    is_misread = lengths is not None and lengths.constant is None
    if not (is_slow or is_misread or quirks_of(site.typed, site.release)):
        return ""
    parts = _components(site, shape)
    settings = {"axes": [axis], "inverse": inverse, "norm": "backward"}
    transform = _Transform(FFT, settings, shape and shape[:-1], lengths)
    if onesided and inverse:
        transform = replace(transform, operator=HermitianFFT)
    elif onesided or len(parts) == 1:
        transform = replace(transform, operator=RealFFT, attributes={**settings, "onesided": onesided})
        parts = parts[:1]
    return _give_stacked(site, transform, parts)


def _stft(site: PortableSite) -> str:
    d, shape, window = site.draft, site.shape(0), site.operand(2)
    hop, length = _fixed(site, 1), _fixed(site, 3)
    if length is None:
        position, axis = (2, 0) if window else (0, 1)
        size = (site.shape(position) or (None, None))[axis]
        length = d.constant([size], dtypes.INT64) if size else d.size(site.inputs[position], axis)
    size = None if length.constant is None else int(length.constant[0])
    is_slow = "dft_quadratic" in site.release.quirks and not (size and is_power_of_two(size))
    if not (is_slow or quirks_of(site.typed, site.release)):
        return ""
    signals = site.inputs[:1] if shape and len(shape) == 2 else _components(site, shape)
    count = (d.size(signals[0], 1) - length) / hop + 1
    positions = d.expand_dims(d.arange(count) * hop, -1) + d.arange(length)
    frames = [d.op("Gather", signal, positions, axis=1) for signal in signals]
    frames = [frame * window for frame in frames] if window else frames
    settings = {"axes": [-1], "inverse": False, "norm": "backward"}
    onesided, sizes = site.attributes["onesided"], (None, None, size)
    if len(frames) == 1:
        return _give_stacked(site, _Transform(RealFFT, {**settings, "onesided": onesided}, sizes), frames)
    results, how = _Transform(FFT, settings, sizes).write(d, frames)
    kept = [d.op("Slice", part, [0], length / 2 + 1, [-1]) if onesided else part for part in results]
    site.give([d.interleave(*kept)])
    return how


def _rfft(site: PortableSite) -> str:
    given = site.attributes
    settings = settings_for(given["signal_ndim"], given["normalized"])
    settings |= {"inverse": False, "onesided": given["onesided"]}
    return _give_stacked(site, _Transform(RealFFT, settings, site.shape(0)), site.inputs)


def _irfft(site: PortableSite) -> str:
    d, shape, lengths = site.draft, site.shape(0), _fixed(site, 1)
    parts, count = d.deinterleave(site.inputs[0]), site.attributes["signal_ndim"]
    if lengths is None and not site.attributes["onesided"]:
        lengths = d.constant([shape[-2]], dtypes.INT64) if shape and shape[-2] else d.size(parts[0], -1)
    if lengths and lengths.constant is not None:
        lengths = d.constant([*[-1] * count, *lengths.constant][-count:], dtypes.INT64)
    elif lengths:
        lengths = d.op("Slice", d.concatenate([[-1] * count, lengths], 0), [-count], [2 * count])
    settings = {**settings_for(count, site.attributes["normalized"]), "inverse": True}
    results, how = _Transform(HermitianFFT, settings, shape and shape[:-1], lengths).write(d, parts)
    site.give(results)
    return how


def _complex_product(site: PortableSite) -> str:
    left, right = (Pair(*site.draft.deinterleave(x)) for x in site.inputs)
    product = left * (right.conj() if site.node.op_type == "ComplexMulConj" else right)
    site.give([site.draft.interleave(*product.parts)])
    return "real arithmetic"


_RULES: dict[str, Callable[[PortableSite], str]] = {
    **{f"{own.name}::{name}": _own for name in ("FFT", "RealFFT", "HermitianFFT")},
    **{f"{microsoft.name}::{name}": _complex_product for name in ("ComplexMul", "ComplexMulConj")},
    f"{microsoft.name}::Rfft": _rfft,
    f"{microsoft.name}::Irfft": _irfft,
    "DFT": _dft,
    "STFT": _stft,
}


def replace_transform(site: PortableSite) -> str:
    """Replace a Fourier node that the release lacks, gets wrong or is slow at."""
    if not (rule := site.node.call and _RULES.get(str(site.node.call.operator))):
        return ""
    if site.inputs[0].dtype is None:
        raise Decline("the dtype of its input is not known. Declare it in value_info")
    how = rule(site)
    return how and f"replaced {site.node.op_type} by {how}"
