"""Matrix products, and the determinant."""

import numpy as np

from argand import native as xp
from argand.native import Turn
from argand.ops.annotations import Float, Number, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.helpers import require_all
from argand.types import dims, dtypes


@standard.formula
def MatMul(a: Tensor[Number], b: Tensor[Number]) -> Tensor[Number]:
    return xp.cast(product(a, b), a.dtype)


def product(a: Data, b: Data) -> Data:
    """`a @ b`, left in the dtype that it is computed in."""
    xp.require(min(a.ndim, b.ndim) >= 1, "a matrix product takes no scalars")
    xp.require(a.shape[-1] == b.shape[-min(b.ndim, 2)], "the rows of A and the columns of B differ in length")
    return xp.matmul(xp.widen(a), xp.widen(b))


@standard.formula
def Gemm(
    a: Tensor[Number],
    b: Tensor[Number],
    c: Tensor[Number] | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    broadcast: bool = True,
) -> Tensor[Number]:
    xp.require(b.ndim == 2, "B must be a matrix")
    y = product(xp.moveaxis(a, -1, -2) if transA and a.ndim > 1 else a, xp.moveaxis(b, 0, 1) if transB else b)
    if dtypes.is_integer(a.dtype) and (alpha, beta) not in ((1, 0), (1, 1)):
        y = xp.cast(y, np.float64)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        addend = xp.cast(c, y.dtype)
        y = y + broadcast_onto(addend if beta == 1 else addend * beta, y.shape, "C")
    return xp.cast(y, a.dtype)


def broadcast_onto(x: Data, shape: dims.Shape, name: str) -> Data:
    """`x` in a shape that may not grow to meet it."""
    try:
        return xp.broadcast_to(x, shape)
    except ValueError:
        raise ValueError(f"{name} does not broadcast to the shape {list(shape)}") from None


@standard.formula(since=29)
def GroupedMatMul(
    x: Tensor[Float],
    weights: Tensor[Float],
    group_indices: Tensor[np.int32 | np.int64],
    bias: Tensor[Float] | None = None,
    *,
    transB: bool = False,
) -> Tensor[Float]:
    """One product for each group, of the rows that chose it. ONNX's body copies a matrix for each row."""
    xp.require((x.ndim, weights.ndim, group_indices.ndim) == (2, 3, 2), "the inputs need 2, 3 and 2 axes")
    weights = xp.moveaxis(weights, 1, 2) if transB else weights
    (groups, _, width), (rows, choices) = weights.shape, group_indices.shape
    x = xp.conform(x, (rows, weights.shape[1]), "the input does not suit the weights or the group indices")
    chosen = xp.reshape(group_indices, [rows * choices])
    require_all((chosen >= 0) & (chosen < groups), "a group index is out of range")

    def serve(group: Data, y: Data) -> Turn:
        places = xp.flatnonzero(xp.equal(chosen, group))
        part = product(xp.take(x, places // dims.maximum(choices, 1), 0), weights[group])
        return Turn([xp.scatter(y, [places[:, None], xp.arange(width)], part)])

    (y,) = xp.loop(groups, [xp.full((rows * choices, width), 0, dtypes.widened(x.dtype))], serve)
    if bias is not None:
        bias = xp.conform(bias, (groups, width), "the bias needs a row for each group")
        y = y + xp.widen(xp.take(bias, chosen, 0))
    return xp.cast(xp.reshape(y, (rows, choices, width)), x.dtype)


@standard.op(since=11)
def Det(x: Tensor[Float]) -> Tensor[Float]:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError("the last two axes must make square matrices")
    return np.asarray(np.linalg.det(x.astype(np.float64))).astype(x.dtype)
