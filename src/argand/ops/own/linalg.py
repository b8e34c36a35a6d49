"""Linear algebra on batches of real or complex matrices. Imaginary parts are the trailing operands.

A singular matrix, or one that is not positive definite, has a result that is not finite. The rest of its
batch is not affected.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import own
from argand.ops.own.complex import join, parts
from argand.ops.own.elimination import cholesky, gauss_jordan
from argand.ops.own.jacobi import diagonalise
from argand.ops.own.pair import Pair
from argand.types import dims, dtypes
from argand.types.dims import Shape

Matrices: TypeAlias = tuple[Tensor[Float], Tensor[Float]]

_LARGEST_ELIMINATED = 128
_LARGEST_ROTATED = 32
"""The native forms pass over the whole matrix in each turn. Beyond these fixed sizes LAPACK is left to it."""


def _check_square(a: Any) -> None:
    xp.require(a.ndim >= 2, "a matrix needs two axes")
    xp.require(a.shape[-1] == a.shape[-2], "the matrix is not square")


def _check_system(a: Any, b: Any, a_imag: Any, b_imag: Any) -> None:
    _check_square(a)
    xp.require((a_imag is None) == (b_imag is None), "give both imaginary parts or neither")
    xp.require(b.ndim >= 2, "the right-hand side needs two axes")
    xp.require(b.shape[-2] == a.shape[-1], "the right-hand side needs as many rows as the matrix")


def _or_nan(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """A function of `np.linalg`, whose result has the last operand's shape, with NaN where it fails."""
    with suppress(np.linalg.LinAlgError):
        return function(*operands)
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in operands))
    spread = [np.broadcast_to(x, batch + x.shape[-2:]) for x in operands]
    result = np.full_like(spread[-1], np.nan)
    for index in np.ndindex(batch):
        with suppress(np.linalg.LinAlgError):
            result[index] = function(*(x[index] for x in spread))
    return result


@own.op
def Solve(
    a: Tensor[Float],
    b: Tensor[Float],
    a_imag: Tensor[Float] | None = None,
    b_imag: Tensor[Float] | None = None,
) -> Matrices:
    _check_system(a, b, a_imag, b_imag)
    return parts(_or_nan(np.linalg.solve, join(a, a_imag), join(b, b_imag)), a.dtype)


@own.op
def Inverse(a: Tensor[Float], a_imag: Tensor[Float] | None = None) -> Matrices:
    _check_square(a)
    return parts(_or_nan(np.linalg.inv, join(a, a_imag)), a.dtype)


@own.op
def Cholesky(a: Tensor[Float], a_imag: Tensor[Float] | None = None) -> Matrices:
    _check_square(a)
    return parts(_or_nan(np.linalg.cholesky, join(a, a_imag)), a.dtype)


@own.op
def Eigh(
    a: Tensor[Float], a_imag: Tensor[Float] | None = None
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Float]]:
    _check_square(a)
    values, vectors = np.linalg.eigh(join(a, a_imag))
    first = vectors[..., :1, :]
    vectors = vectors * np.where(first == 0, 1, np.sign(first).conj())
    return values.astype(a.dtype), *parts(vectors, a.dtype)


def _batch_last(real: Value, imag: Value | None, batch: Shape) -> Pair:
    """Matrices as [rows, columns, batch], so that each lane of a vector works on a matrix of its own."""

    def arranged(part: Value) -> Value:
        spread = xp.broadcast_to(xp.widen(part), batch + real.shape[-2:])
        return xp.transpose(xp.reshape(spread, [dims.product(batch), *real.shape[-2:]]), [1, 2, 0])

    return Pair(real, imag).map(arranged)


def _batch_first(x: Value, batch: Shape, dtype: dtypes.DType) -> Value:
    return xp.cast(xp.reshape(xp.moveaxis(x, -1, 0), batch + x.shape[:-1]), dtype)


def _results(z: Pair, batch: Shape, dtype: dtypes.DType) -> list[Value]:
    imag = xp.full(z.real.shape, 0, dtype) if z.imag is None else z.imag
    return [_batch_first(part, batch, dtype) for part in (z.real, imag)]


def _limit(matrix: Pair, largest: int) -> None:
    size = matrix.real.shape[0]
    if isinstance(size, int) and not 0 < size <= largest:
        raise xp.Decline(f"the native form is for matrices of 1 to {largest} rows")


def _eliminated(matrix: Pair, step: Callable[[Pair, Any], Pair]) -> Pair:
    _limit(matrix, _LARGEST_ELIMINATED)
    shape = matrix.real.shape

    def turn(index: Any, *carried: Value) -> xp.Turn:
        after = step(Pair(*carried), index)
        return xp.Turn([xp.broadcast_to(part, shape) for part in after.parts])

    return Pair(*xp.loop(shape[0], matrix.parts, turn))


@Solve.lower
def _solve(a: Value, b: Value, a_imag: Value | None, b_imag: Value | None) -> list[Value]:
    _check_system(a, b, a_imag, b_imag)
    batch = xp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sides = zip(_batch_last(a, a_imag, batch).parts, _batch_last(b, b_imag, batch).parts)
    solved = _eliminated(Pair(*(xp.concatenate(side, 1) for side in sides)), gauss_jordan)
    return _results(solved.map(lambda part: xp.narrow(part, 1, a.shape[-1], b.shape[-1])), batch, a.dtype)


@Inverse.lower
def _inverse(a: Value, a_imag: Value | None) -> list[Value]:
    _check_square(a)
    shape = a.shape[-2:]
    identity = xp.cast(xp.equal(xp.positions(shape, 0), xp.positions(shape, 1)), a.dtype)
    return _solve(a, identity, a_imag, None if a_imag is None else xp.full(shape, 0, a.dtype))


@Cholesky.lower
def _cholesky(a: Value, a_imag: Value | None) -> list[Value]:
    _check_square(a)
    batch = a.shape[:-2]
    return _results(_eliminated(_batch_last(a, a_imag, batch), cholesky), batch, a.dtype)


@Eigh.lower
def _eigh(a: Value, a_imag: Value | None) -> list[Value]:
    _check_square(a)
    batch = a.shape[:-2]
    matrix = _batch_last(a, a_imag, batch)
    _limit(matrix, _LARGEST_ROTATED)
    values, vectors = diagonalise(matrix)
    return [_batch_first(values, batch, a.dtype), *_results(vectors, batch, a.dtype)]
