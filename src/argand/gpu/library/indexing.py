"""Gathers and scatters. No index reaches PyTorch before it is proved or forced to be in range."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import ordered, unrepeated
from argand.program.backend import Fault
from argand.program.builder import compact
from argand.program.elementwise import Map
from argand.program.graph import Step, Value
from argand.program.indexing import Gather, NonZero, Scatter
from argand.program.movement import Broadcast, Iota, Reshape, View, filling
from argand.program.reductions import ArgReduce, ArgSort
from argand.types import dims
from argand.types.dims import Dim

_REDUCTIONS = {"add": "sum", "multiply": "prod", "minimum": "amin", "maximum": "amax"}

_constant_bounds: WeakKeyDictionary[Value, Dim | None] = WeakKeyDictionary()


@kernel(Gather)
def _gather(_: Gather, step: Step, run: Run, x: Tensor, *indices: Tensor) -> Tensor:
    """Axes that are only walked in order need no index, and the rest are flattened to share one."""
    shape, values = indices[0].shape, step.inputs[1:]
    if not shape.numel():
        return x.new_empty(shape)
    walks = {axis: along for axis, value in enumerate(values) if (along := _walk(value)) is not None}
    walks = {axis: along for axis, along in walks.items() if shape[along] <= x.shape[axis]}
    picked = [axis for axis in range(x.ndim) if axis not in walks]
    flat = _flat_index([(values[axis], indices[axis], x.shape[axis]) for axis in picked], run)
    source = x.permute(*walks, *picked).reshape(*(x.shape[axis] for axis in walks), -1)
    strides = [0] * len(shape)
    for along, stride in zip(walks.values(), source.stride()):
        strides[along] += stride
    source = source.as_strided((*shape, source.shape[-1]), (*strides, source.stride(-1)))
    return source.gather(-1, flat.expand(shape).unsqueeze(-1)).squeeze(-1)


@kernel(Scatter)
def _scatter(
    primitive: Scatter, step: Step, run: Run, x: Tensor, updates: Tensor, *indices: Tensor
) -> Tensor:
    if not updates.numel():
        return x
    flat = _flat_index(list(zip(step.inputs[2:], indices, x.shape)), run).expand(updates.shape).reshape(-1)
    target, updates = x.reshape(-1), updates.reshape(-1)
    if primitive.function is None:
        # Writes to one place race, so each of them is given the last one's value.
        turns = torch.arange(len(flat), device=run.device)
        last = flat.new_empty(len(target)).scatter_reduce_(0, flat, turns, "amax", include_self=False)
        return target.scatter(0, flat, updates.gather(0, last.gather(0, flat))).view(x.shape)
    dtype, reduction = step.inputs[0].dtype, _REDUCTIONS[primitive.function]
    if x.dtype == torch.bool:
        reduction = "amax" if primitive.function in ("add", "maximum") else "amin"
        combined = target.byte().scatter_reduce(0, flat, updates.byte(), reduction).bool()
    elif primitive.function in ("minimum", "maximum"):
        combined = ordered(
            ordered(target, dtype).scatter_reduce(0, flat, ordered(updates, dtype), reduction), dtype
        )
    else:
        combined = target.scatter_reduce(0, flat, updates, reduction)
    return combined.view(x.shape)


def _flat_index(axes: Sequence[tuple[Value, Tensor, int]], run: Run) -> Tensor:
    """One index, surely in range, for axes that each have an index and a size. It may need broadcasting."""
    flat = None
    for value, index, size in axes:
        if size == 0:
            raise Fault("an index is out of range")
        index, bound = unrepeated(index), _bound(value)
        if bound is None or not 0 < run.size(bound) <= size:
            run.fault_where(index.clamp(-size, size - 1) != index)
            index = index.remainder(size)
        flat = index if flat is None else index.add(flat, alpha=size)
    return torch.zeros((), dtype=torch.int64, device=run.device) if flat is None else flat


def _walk(index: Value) -> int | None:
    """The axis along which an index counts 0, 1, 2 and on, if that is all that it does."""
    if index.step and isinstance(index.step.primitive, Broadcast):
        index = index.step.inputs[0]
    long = [axis for axis, size in enumerate(index.shape) if not dims.same(size, 1)]
    if index.step and isinstance(index.step.primitive, Reshape):
        index = index.step.inputs[0]
    return long[0] if len(long) == 1 and index.step and isinstance(index.step.primitive, Iota) else None


def _bound(index: Value) -> Dim | None:
    """A size that the index is below, if it is never negative."""
    match index.step:
        case Step(primitive=View(), inputs=(source,)):
            return _bound(source)
        case Step(primitive=Iota()):
            return index.shape[0]
        case Step(primitive=ArgSort(axis=axis) | ArgReduce(axis=axis), inputs=(source,)):
            return source.shape[axis]
        case Step(primitive=NonZero(), inputs=(mask,)):
            return mask.size
        case Step(primitive=Map("minimum"), inputs=(Value(step=Step(Map("maximum"), (_, low))), high)):
            least, most = filling(low), filling(high)
            return most + 1 if isinstance(least, int) and least >= 0 and most is not None else None
    if index.constant is not None and index not in _constant_bounds:
        table = compact(index.constant)
        _constant_bounds[index] = int(table.max()) + 1 if table.min() >= 0 else None
    return _constant_bounds.get(index)
