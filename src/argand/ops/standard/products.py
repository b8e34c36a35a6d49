"""Matrix products, and the determinant."""

import numpy as np

from argand.ops.annotations import Float, Number, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data, formula, namespace
from argand.types import dims, dtypes


@formula
@standard.op
def MatMul(a: Tensor[Number], b: Tensor[Number]) -> Tensor[Number]:
    return namespace(a).cast(product(a, b), a.dtype)


def product(a: Data, b: Data) -> Data:
    """`a @ b`, left in the dtype that it is computed in."""
    xp = namespace(a)
    xp.require(min(a.ndim, b.ndim) >= 1, "a matrix product takes no scalars")
    xp.require(a.shape[-1] == b.shape[-min(b.ndim, 2)], "the rows of A and the columns of B differ in length")
    return xp.widen(a) @ xp.widen(b)


@formula
@standard.op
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
    xp = namespace(a)
    xp.require(b.ndim == 2, "B must be a matrix")
    y = product(xp.moveaxis(a, -1, -2) if transA and a.ndim > 1 else a, xp.moveaxis(b, 0, 1) if transB else b)
    if dtypes.is_integer(a.dtype) and (alpha, beta) not in ((1, 0), (1, 1)):
        y = xp.cast(y, np.float64)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        addend = xp.cast(c, y.dtype)
        y = y + broadcast_onto(addend if beta == 1 else addend * beta, y, "C")
    return xp.cast(y, a.dtype)


def broadcast_onto(x: Data, target: Data, name: str) -> Data:
    """`x` in the shape of `target`, which may not grow to meet it."""
    xp = namespace(x)
    try:
        return xp.broadcast_to(x, target.shape)
    except ValueError:
        shape = [dims.hint(size) for size in target.shape]
        raise ValueError(f"{name} does not broadcast to the shape {shape}") from None


@standard.op(since=11)
def Det(x: Tensor[Float]) -> Tensor[Float]:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError("the last two axes must make square matrices")
    return np.asarray(np.linalg.det(x.astype(np.float64))).astype(x.dtype)
