"""Views, and the writing of regions."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.program.graph import Step
from argand.program.movement import Assemble, Broadcast, Iota, Region, Reshape, Slice, Transpose, Windows


@kernel(Reshape)
def _reshape(_: Reshape, step: Step, run: Run, x: Tensor) -> Tensor:
    return x.reshape(run.sizes(step.outputs[0].shape))


@kernel(Transpose)
def _transpose(primitive: Transpose, step: Step, run: Run, x: Tensor) -> Tensor:
    return x.permute(primitive.order)


@kernel(Broadcast)
def _broadcast(_: Broadcast, step: Step, run: Run, x: Tensor) -> Tensor:
    return x.expand(run.sizes(step.outputs[0].shape))


@kernel(Iota)
def _iota(_: Iota, step: Step, run: Run) -> Tensor:
    return torch.arange(run.size(step.outputs[0].shape[0]), device=run.device)


@kernel(Slice)
def _slice(primitive: Slice, step: Step, run: Run, x: Tensor) -> Tensor:
    return _reversed(_rising(x, primitive.region, run), primitive.region)


def _rising(x: Tensor, region: Region, run: Run) -> Tensor:
    """A view of the region, from its lowest position on each axis: PyTorch has no negative strides."""
    shape = run.sizes(region.shape)
    if 0 in shape:
        return x.new_empty(shape)
    offset, strides = x.storage_offset(), []
    for start, step, count, stride in zip(run.sizes(region.starts), region.steps, shape, x.stride()):
        offset += min(start, start + step * (count - 1)) * stride
        strides.append(abs(step) * stride if count > 1 else stride)
    return x.as_strided(shape, strides, offset)


def _reversed(x: Tensor, region: Region) -> Tensor:
    axes = [axis for axis, step in enumerate(region.steps) if step < 0]
    return x.flip(axes) if axes else x


@kernel(Windows)
def _windows(primitive: Windows, step: Step, run: Run, x: Tensor) -> Tensor:
    shape, rank = run.sizes(step.outputs[0].shape), len(primitive.strides)
    outer, inner = x.stride()[: x.ndim - rank], x.stride()[x.ndim - rank :]
    gaps = zip(run.sizes(primitive.strides + primitive.dilations), inner * 2, shape[len(outer) :])
    return x.as_strided(
        shape, [*outer, *(gap * stride if count > 1 else stride for gap, stride, count in gaps)]
    )


@kernel(Assemble)
def _assemble(primitive: Assemble, step: Step, run: Run, *parts: Tensor) -> Tensor:
    shape = run.sizes(step.outputs[0].shape)
    if (axis := _joined_along(primitive.regions, shape, run)) is not None:
        if len(parts) == 2 == shape[axis] and axis == len(shape) - 1:
            pairs = interleaved(parts[0], parts[1])
            if pairs is not None:
                return pairs.squeeze(-2)
        return torch.cat(parts, axis)
    whole = parts[0].new_empty(shape)
    for region, part in zip(primitive.regions, parts):
        _rising(whole, region, run).copy_(_reversed(part, region))
    return whole


def _joined_along(regions: Sequence[Region], shape: list[int], run: Run) -> int | None:
    """The axis along which the regions follow each other, if that is all that they do."""
    shapes = [run.sizes(region.shape) for region in regions]
    axes = {axis for part in shapes for axis, size in enumerate(part) if size != shape[axis]}
    if len(axes) != 1 or any(step != 1 for region in regions for step in region.steps):
        return None
    (axis,), end = axes, 0
    for region, part in zip(regions, shapes):
        if run.size(region.starts[axis]) != end:
            return None
        end += part[axis]
    return axis


def interleaved(first: Tensor, second: Tensor) -> Tensor | None:
    """The two stacked on a new last axis, if memory holds them so, as it does the parts of a transform."""
    neighbours = (
        first.untyped_storage() is second.untyped_storage()
        and second.storage_offset() == first.storage_offset() + 1
        and (first.shape, first.stride()) == (second.shape, second.stride())
    )
    return first.as_strided((*first.shape, 2), (*first.stride(), 1)) if neighbours else None
