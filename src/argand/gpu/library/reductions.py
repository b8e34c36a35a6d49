"""Reductions, running totals and sorting."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.gpu.tensors import NUMPY, ordered, widened
from argand.program.graph import Step
from argand.program.reductions import ArgReduce, ArgSort, Reduce, Scan
from argand.types.dtypes import DType, extremes

_SHORT_SUM = 384
"""PyTorch adds some layouts one term after another. So many stay within 1e-5 even then."""


@kernel(Reduce)
def _reduce(primitive: Reduce, step: Step, run: Run, x: Tensor) -> Tensor:
    if primitive.function == "add":
        drifts = x.dtype == torch.float32 and math.prod(x.shape[axis] for axis in primitive.axes) > _SHORT_SUM
        return x.sum(primitive.axes, keepdim=True, dtype=torch.float64 if drifts else x.dtype).to(x.dtype)
    if primitive.function == "multiply":
        product = widened(x)
        for axis in primitive.axes:
            product = product.prod(axis, keepdim=True, dtype=product.dtype)
        return product.to(x.dtype)
    dtype, largest = step.inputs[0].dtype, primitive.function == "maximum"
    if x.numel():
        extreme = (torch.amax if largest else torch.amin)(ordered(x, dtype), primitive.axes, keepdim=True)
    else:
        extreme = x.new_full(run.sizes(step.outputs[0].shape), extremes(NUMPY[x.dtype])[not largest])
    return ordered(extreme, dtype)


@kernel(ArgReduce)
def _argreduce(primitive: ArgReduce, step: Step, run: Run, x: Tensor) -> Tensor:
    find = torch.argmax if primitive.function == "maximum" else torch.argmin
    return find(_keys(x, step.inputs[0].dtype), primitive.axis, keepdim=True)


@kernel(ArgSort)
def _argsort(primitive: ArgSort, step: Step, run: Run, x: Tensor) -> Tensor:
    keys = _keys(x, step.inputs[0].dtype)
    if keys.is_floating_point():
        # A radix sort goes by the bits, which tell zeros apart and put a NaN with a sign first.
        keys = torch.where(keys.isnan(), math.nan, keys + 0)
    order = keys.argsort(dim=primitive.axis, descending=primitive.descending, stable=True)
    return order.narrow(primitive.axis, 0, run.size(step.outputs[0].shape[primitive.axis]))


def _keys(x: Tensor, dtype: DType) -> Tensor:
    return x.view(torch.uint8) if x.dtype == torch.bool else ordered(x, dtype)


@kernel(Scan)
def _scan(primitive: Scan, step: Step, run: Run, x: Tensor) -> Tensor:
    if primitive.function in ("add", "multiply"):
        wide = widened(x)
        accumulate = torch.cumsum if primitive.function == "add" else torch.cumprod
        return accumulate(wide, primitive.axis, dtype=wide.dtype).to(x.dtype)
    dtype, follow = step.inputs[0].dtype, torch.cummax if primitive.function == "maximum" else torch.cummin
    return ordered(follow(ordered(x, dtype), primitive.axis).values, dtype)
