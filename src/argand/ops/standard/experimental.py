"""Operators that ONNX has dropped or never had, and that ORT still runs in the default domain."""

from collections.abc import Sequence

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, T, Tensor
from argand.ops.domains import standard
from argand.ops.standard.activations import Softplus
from argand.ops.standard.convolution import per_channel
from argand.ops.standard.helpers import in_floats
from argand.ops.standard.indexing import Indices
from argand.ops.standard.movement import Slice
from argand.ops.standard.normalization import RMSNormalization, Scale


@standard.formula
@in_floats
def Affine(x: Tensor[Float], *, alpha: float = 1.0, beta: float = 0.0) -> Tensor[Float]:
    return x * alpha + beta


@standard.formula(name="Scale")
@in_floats
def Scaling(x: Tensor[Float], *, scale: float = 1.0) -> Tensor[Float]:
    return x * scale


@standard.formula
@in_floats
def ScaledTanh(x: Tensor[Float], *, alpha: float, beta: float) -> Tensor[Float]:
    return alpha * xp.tanh(x * beta)


@standard.formula
@in_floats
def ParametricSoftplus(x: Tensor[Float], *, alpha: float, beta: float) -> Tensor[Float]:
    return alpha * Softplus(x * beta)


@standard.formula
@in_floats
def ImageScaler(x: Tensor[Float], *, bias: Sequence[float], scale: float = 1.0) -> Tensor[Float]:
    return x * scale + per_channel(xp.constant(bias, x.dtype), x, "the bias")


@standard.formula
def Crop(x: Tensor[T], *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor[T]:
    """`border` is left, top, right and bottom. `scale`, a height and a width, overrides the last two."""
    xp.require(x.ndim == len(border) == 4, "it takes an input of four axes, and four borders")
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return xp.narrow(xp.narrow(x, 2, top, height), 3, left, width)


@standard.formula
def DynamicSlice(x: Tensor[T], starts: Indices, ends: Indices, axes: Indices | None = None) -> Tensor[T]:
    return Slice(x, starts, ends, axes)


def _copy(x: Tensor[T]) -> Tensor[T]:
    """ORT puts these between devices, and leaves them in a model that it saves."""
    return x


MemcpyFromHost = standard.formula(name="MemcpyFromHost")(_copy)
MemcpyToHost = standard.formula(name="MemcpyToHost")(_copy)


@standard.formula
def SimplifiedLayerNormalization(
    x: Tensor[Float], scale: Tensor[Scale], *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor[Scale], Tensor[np.float32]]:
    squares = xp.mean(xp.widen(x) * xp.widen(x), range(xp.axis_of(axis, x.ndim), x.ndim), keepdims=True)
    inverse = xp.cast(1 / xp.sqrt(squares + epsilon), np.float32)
    return RMSNormalization(x, scale, axis=axis, epsilon=epsilon), inverse
