"""The layers that PyTorch has whole."""

from __future__ import annotations

import math

from torch import Tensor
from torch.nn import functional

from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.program.graph import Step
from argand.program.layers import Normalize, Softmax


@kernel(Softmax)
def _softmax(primitive: Softmax, step: Step, run: Run, x: Tensor) -> Tensor:
    weights = x.softmax(primitive.axis)
    if primitive.zero_if_masked and x.numel():
        return weights.masked_fill(x.amax(primitive.axis, keepdim=True) == -math.inf, 0)
    return weights


@kernel(Normalize)
def _normalize(primitive: Normalize, step: Step, run: Run, x: Tensor) -> Tensor:
    if not x.numel():
        return x
    last = tuple(range(x.ndim - len(primitive.axes), x.ndim))
    x = x if primitive.axes == last else x.movedim(primitive.axes, last)
    shape = x.shape[last[0] :]
    if primitive.centered:
        y = functional.layer_norm(x, shape, eps=primitive.epsilon)
    else:
        y = functional.rms_norm(x, shape, eps=primitive.epsilon)
    return y if primitive.axes == last else y.movedim(last, primitive.axes)
