"""What PyTorch's older exporters were taught to write, for want of a standard operator."""

from typing import Literal

import numpy as np

from argand.ops.annotations import Float, T, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import formula
from argand.ops.own import linalg
from argand.ops.standard import movement, warping
from argand.program import Value


@formula
@microsoft.op
def GridSample(
    x: Tensor[Float],
    grid: Tensor[Float],
    *,
    align_corners: bool = False,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor[Float]:
    return warping.GridSample(x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode)


@formula
@microsoft.op
def Trilu(x: Tensor[T], k: Tensor[np.int64] | None = None, *, upper: bool = True) -> Tensor[T]:
    return movement.Trilu(x, k, upper=upper)


@microsoft.op
def Inverse(x: Tensor[Float]) -> Tensor[Float]:
    return linalg.Inverse(x)[0]


@Inverse.lower
def _inverse(x: Value) -> Value:
    assert linalg.Inverse.lowering
    return linalg.Inverse.lowering(x, None)[0]
