"""Cutting a long recording or array into the chunks that a streaming model takes, in constant memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from argand.cli.conform import audio_layout, with_dtype, with_rank
from argand.cli.files.audio import Recording
from argand.cli.files.axes import free_axes_for_time
from argand.types.arrays import Array
from argand.types.specs import TensorSpec

_SLAB_VALUES = 1 << 18


@dataclass(frozen=True)
class Chunks:
    arrays: Iterator[Array]
    axis: int | None
    """The input's axis of time, or `None` if the file stacks whole inputs along an axis of its own."""
    size: int
    length: int
    """Of the whole file, in the same units as `size`."""

    @property
    def count(self) -> int:
        return math.ceil(self.length / self.size)

    def unpadded(self) -> Iterator[Array]:
        """The chunks, the last of them as short as the file leaves it, and then empty ones without end."""
        before, array = (slice(None),) * (self.axis or 0), np.empty(0)
        for number, array in enumerate(self.arrays):
            yield array[(*before, slice(self.length - number * self.size))]
        yield from itertools.repeat(array[(*before, slice(0))])


def cut(source: Recording | np.memmap, spec: TensorSpec, size: int | None, axis: int | None) -> Chunks:
    """The last chunk is padded with zeros. Raises ValueError with the cause."""
    if axis is not None and spec.shape is not None:
        if not -len(spec.shape) <= axis < len(spec.shape):
            raise ValueError(f"it has no axis {axis}")
        axis %= len(spec.shape)
    if isinstance(source, Recording):
        layout = audio_layout(source, spec, axis)
        size = _chunk_size(spec, layout.time, size)
        slabs = map(layout.arrange, source.blocks(size * math.ceil(_SLAB_VALUES / size)))
        return Chunks(_pieces(slabs, layout.time, size), layout.time, size, source.samples)
    return _cut_array(source, spec, size, axis)


def _cut_array(source: np.memmap, spec: TensorSpec, size: int | None, axis: int | None) -> Chunks:
    if not source.size or not source.ndim:
        raise ValueError("there is nothing in it to cut")
    # Complex numbers that the model takes as pairs gain an axis.
    pair = (2,) if source.dtype.kind == "c" and spec.dtype is not None and spec.dtype.kind != "c" else ()
    stacked = spec.shape is not None and source.ndim + len(pair) == len(spec.shape) + 1
    if stacked and size not in (None, 1):
        raise ValueError("its first axis counts whole inputs, so --chunk does not apply")
    shape = with_rank(np.broadcast_to(0, source.shape + pair), spec).shape
    time = 0 if stacked else _time_axis(shape, spec) if axis is None else axis % len(shape)
    step = 1 if stacked else _chunk_size(spec, time, size)
    stride = step * math.ceil(_SLAB_VALUES * shape[time] / (source.size * step))

    def slab(first: int) -> Array:
        # A map that lasted would keep every page that was ever read.
        whole = np.load(str(source.filename), mmap_mode="r").reshape(shape[: len(shape) - len(pair)])
        return with_dtype(whole[(slice(None),) * time + (slice(first, first + stride),)], spec)

    pieces = _pieces(map(slab, range(0, shape[time], stride)), time, step)
    if stacked:
        return Chunks((piece[0, ...] for piece in pieces), None, 1, shape[0])
    return Chunks(pieces, time, step, shape[time])


def _time_axis(shape: tuple[int, ...], spec: TensorSpec) -> int:
    """The axis on which the file is longer than the input, or else one of the input's of free size."""
    declared = (None,) * len(shape) if spec.shape is None else spec.shape
    unequal = [
        at for at, (have, want) in enumerate(zip(shape, declared)) if isinstance(want, int) and have != want
    ]
    free = [at for at, want in enumerate(declared) if not isinstance(want, int)]
    if len(shape) != len(declared) or len(unequal) > 1:
        raise ValueError(f"its shape, {list(shape)}, differs from that on more than the axis of time")
    if not unequal and not free:
        raise ValueError("it is just one chunk long. Name the axis of time with --axis")
    return (unequal or free_axes_for_time(declared) or free)[-1]


def _chunk_size(spec: TensorSpec, axis: int, asked: int | None) -> int:
    declared = spec.shape[axis] if spec.shape else None
    if isinstance(declared, int) and declared > 0:
        if asked not in (None, declared):
            raise ValueError(f"the model takes chunks of {declared} along axis {axis}, not of {asked}")
        return declared
    if asked is None:
        raise ValueError(f"axis {axis} may have any size, so give one with --chunk")
    return asked


def _pieces(slabs: Iterator[Array], axis: int, size: int) -> Iterator[Array]:
    for slab in slabs:
        padding = [(0, -slab.shape[axis] % size if at == axis else 0) for at in range(slab.ndim)]
        rows = np.moveaxis(np.pad(slab, padding), axis, 0)
        for first in range(0, len(rows), size):
            yield np.ascontiguousarray(np.moveaxis(rows[first : first + size], 0, axis))
