"""Operators that reorder, repeat, join and cut tensors."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from argand import native as xp
from argand.native import Value, axis_of, require
from argand.ops.annotations import NodeInfo, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.helpers import scalar, zero_like
from argand.ops.standard.indexing import Indices
from argand.types import dims
from argand.types.dims import Dim

_TO_THE_END = (2**31 - 1, 2**63 - 1)
"""Exporters end a slice with the largest integer. ORT reads that as "to the end" in either direction."""


@standard.formula
def Transpose(x: Tensor[T], *, perm: list[int] | None = None) -> Tensor[T]:
    return xp.transpose(x, perm or list(reversed(range(x.ndim))))


@standard.formula
def Expand(x: Tensor[T], shape: Indices) -> Tensor[T]:
    return xp.broadcast_to(x, xp.broadcast_shapes(x.shape, xp.sizes(shape)))


@standard.formula(since=6)
def Tile(x: Tensor[T], repeats: Indices) -> Tensor[T]:
    counts = xp.sizes(repeats)
    require(len(counts) == x.ndim, "'repeats' needs one count for each axis")
    for axis, count in enumerate(counts):
        before, (size, *after) = x.shape[:axis], x.shape[axis:]
        copies = xp.broadcast_to(xp.expand_dims(x, axis), (*before, count, size, *after))
        x = xp.reshape(copies, (*before, count * size, *after))
    return x


@standard.formula
def Concat(first: Tensor[T], *others: Tensor[T], axis: int) -> Tensor[T]:
    # As in ORT, the other sizes of an empty input do not matter.
    filled = [x for x in (first, *others) if not dims.same(x.shape[axis_of(axis, x.ndim)], 0)]
    return xp.concatenate(filled or [first], axis)


@standard.formula(promoted={"split": "split"})
def Split(
    x: Tensor[T],
    split: Indices | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    node: NodeInfo,
) -> tuple[Tensor[T], ...]:
    length, count = x.shape[axis_of(axis, x.ndim)], len(node.wanted)
    require(num_outputs in (None, count), f"num_outputs is {num_outputs}, and the node has {count} outputs")
    if split is not None and split.size != 0:
        sizes = list(xp.sizes(split))
    elif num_outputs is None:
        sizes = [length // count] * count
    else:
        chunk = dims.ceil_divide(length, count)
        sizes = [dims.minimum(chunk, dims.maximum(length - at * chunk, 0)) for at in range(count - 1)]
        sizes.append(length - sum(sizes))
    require(len(sizes) == count, f"'split' has {len(sizes)} sizes, and the node has {count} outputs")
    require(sum(sizes) == length, f"the sizes of the parts do not add up to that of axis {axis}")
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(xp.narrow(x, axis, start, size) for start, size in zip(starts, sizes))


@standard.formula(promoted={"starts": "starts", "ends": "ends", "axes": "axes"})
def Slice(
    x: Tensor[T],
    starts: Indices,
    ends: Indices,
    axes: Indices | None = None,
    steps: Indices | None = None,
) -> Tensor[T]:
    firsts = xp.sizes(starts)
    places = [axis_of(axis, x.ndim) for axis in (range(len(firsts)) if axes is None else xp.integers(axes))]
    strides = [1] * len(firsts) if steps is None else xp.integers(steps)
    agree = len(firsts) == ends.size == len(places) == len(strides)
    require(agree, "'starts', 'ends', 'axes' and 'steps' differ in length")
    require(len(set(places)) == len(places), f"the axes {places} repeat")
    spans: list[Any] = [slice(None)] * x.ndim
    for axis, first, stop, stride in zip(places, firsts, _stops(ends, strides), strides):
        spans[axis] = _span(first, stop, stride, x.shape[axis])
    return x[tuple(spans)]


def _stops(ends: Data, strides: Sequence[int]) -> Sequence[Dim]:
    """Sizes read at run time are clamped, which would hide `_TO_THE_END` from `_span`."""
    if isinstance(ends, Value) and ends.known is None and min(strides, default=0) < 0:
        wide = xp.cast(xp.reshape(ends, [len(strides)]), np.int64)
        endless = xp.equal(wide, _TO_THE_END[0]) | xp.equal(wide, _TO_THE_END[1])
        ends = xp.where(endless & xp.constant([stride < 0 for stride in strides]), -dims.LARGEST, wide)
    return xp.sizes(ends)


def _span(start: Dim, stop: Dim, step: int, size: Dim) -> slice:
    """ONNX's slice in Python's terms."""
    if step < 0 and start < -1:
        start = dims.maximum(start + size, 0)  # Python would start before the first element, and take none.
    endless = isinstance(stop, int) and (stop in _TO_THE_END or stop * step > dims.LARGEST * abs(step))
    return slice(start, None if endless else stop, step)


@standard.formula
def DepthToSpace(x: Tensor[T], *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor[T]:
    batch, depth, height, width = _image_shape(x, blocksize)
    channels = depth // blocksize**2
    require(channels * blocksize**2 == depth, "the channels do not divide into blocks")
    if mode == "DCR":
        parts, order = (blocksize, blocksize, channels), (0, 3, 4, 1, 5, 2)
    else:
        parts, order = (channels, blocksize, blocksize), (0, 1, 4, 2, 5, 3)
    blocks = xp.transpose(xp.reshape(x, (batch, *parts, height, width)), order)
    return xp.reshape(blocks, (batch, channels, height * blocksize, width * blocksize))


@standard.formula
def SpaceToDepth(x: Tensor[T], *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor[T]:
    batch, channels, height, width = _image_shape(x, blocksize)
    for size in (height, width):
        require(size % blocksize == 0, "the image does not divide into blocks")
    rows, columns = height // blocksize, width // blocksize
    blocks = xp.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    blocks = xp.transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return xp.reshape(blocks, (batch, channels * blocksize**2, rows, columns))


def _image_shape(x: Tensor, blocksize: int) -> tuple[int, ...]:
    require(x.ndim == 4, "the input must be [batch, channels, height, width]")
    require(blocksize >= 1, "blocksize must be positive")
    return x.shape


@standard.formula
def Trilu(x: Tensor[T], k: Tensor[np.int64] | None = None, *, upper: bool = True) -> Tensor[T]:
    require(x.ndim >= 2, "the input must have at least two axes")
    diagonal = xp.positions(x.shape, x.ndim - 1) - xp.positions(x.shape, x.ndim - 2)
    offset = 0 if k is None else scalar(k, "k")
    return xp.where(diagonal >= offset if upper else diagonal <= offset, x, zero_like(x))


@standard.formula
def ReverseSequence(
    x: Tensor[T],
    lengths: Tensor[np.int64],
    *,
    batch_axis: Literal[0, 1] = 1,
    time_axis: Literal[0, 1] = 0,
) -> Tensor[T]:
    require(x.ndim >= 2 and batch_axis != time_axis, "the input needs a batch axis and another for time")
    lengths = xp.conform(lengths, [x.shape[batch_axis]], "'sequence_lens' needs one length for each sequence")
    indices = [xp.positions(x.shape, axis) for axis in range(x.ndim)]
    length, time = xp.reshape(lengths, indices[batch_axis].shape), indices[time_axis]
    source = xp.where(time < length, length - 1 - time, time)
    # A negative length reads past the end, and so is refused like one that is too long.
    indices[time_axis] = xp.where(length < 0, x.shape[time_axis], source)
    return xp.gather(x, indices)
