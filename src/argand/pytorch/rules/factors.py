"""Matrix factorisations, real and complex, and what is computed from them.

LU and QR are loops over the columns, in standard operators, with LAPACK's pivots and signs. A turn works on
whole matrices through masks, so no shape depends on the turn. The SVD rests on Eigh.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Size
from argand.pytorch.rules.control import repeated
from argand.pytorch.rules.indexing import cut
from argand.pytorch.rules.parts import imaginary_parts
from argand.pytorch.rules.table import aten, rule

_TAYLOR_TERMS = {torch.float32: 10, torch.float64: 18}
"""For a matrix of norm 1, the first term of exp's series that is left out is below the dtype's precision."""


def _line(a: Tensor, axis: int, index: Tensor) -> Tensor:
    """One row or column of each matrix, with its axis kept."""
    return a.index_select(axis, index.reshape(1))


def _numbers(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The numbers of the rows, as a column, those of the columns, and those of the diagonal's entries."""
    rows, columns = a.shape[-2:]
    return torch.arange(rows)[:, None], torch.arange(columns), torch.arange(torch.sym_min(rows, columns))


def _identity(like: Tensor, rows: Size, columns: Size) -> Tensor:
    ones = torch.arange(rows)[:, None] == torch.arange(columns)
    return ones.to(like.dtype).expand(*like.shape[:-2], rows, columns)


def _nonzero(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, x)


def _swapped(a: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Matrices with two rows exchanged. The rows' numbers may differ over the batch."""
    rows = _numbers(a)[0]
    sources = torch.where(rows == first, second, torch.where(rows == second, first, rows))
    return a.gather(-2, sources.expand(a.shape))


@rule(aten.linalg_lu_factor_ex)
def lu_factor(outs: Any, a: Tensor, *, pivot: bool = True, **_: Any) -> list[Tensor]:
    rows, columns, turns = _numbers(a)

    def eliminate(index: Tensor, a: Tensor, pivots: Tensor) -> list[Tensor]:
        column = _line(a, -1, index)
        sizes = sum((part.abs() for part in imaginary_parts(column)), column.real.abs())
        best = torch.where(rows >= index if pivot else rows == index, sizes, -1).argmax(-2, keepdim=True)
        a = _swapped(a, index, best)
        top = _line(a, -2, index)
        factors = torch.where(rows > index, _line(a, -1, index) / _nonzero(_line(top, -1, index)), 0)
        rest = a - factors * torch.where(columns > index, top, 0)
        packed = torch.where((columns == index) & (rows > index), factors, rest)
        return [packed, torch.where(turns == index, best[..., 0] + 1, pivots)]

    packed, pivots = repeated(_length(turns), eliminate, a, turns.expand(*a.shape[:-2], -1))
    singular = (packed.diagonal(0, -2, -1) == 0).int()
    return [packed, pivots, (singular.argmax(-1) + 1) * singular.amax(-1)]


def _length(vector: Tensor) -> Size:
    """`len` would fix a dynamic size."""
    return vector.shape[-1]


@rule(aten.lu_unpack)
def lu_unpack(
    outs: Any, packed: Tensor, pivots: Tensor, data: bool = True, order: bool = True
) -> list[Tensor]:
    size, rank = packed.shape[-2], pivots.shape[-1]

    def swap(index: Tensor, matrix: Tensor) -> list[Tensor]:
        return [_swapped(matrix, index, _line(pivots, -1, index).long().unsqueeze(-1) - 1)]

    (permutation,) = repeated(rank, swap, _identity(packed.real, size, size))
    lower = cut(packed, -1, 0, rank).tril(-1) + _identity(packed, size, rank)
    results = permutation.mT.to(packed.dtype), lower, cut(packed, -2, 0, rank).triu()
    return [x if wanted else packed.new_zeros(0) for x, wanted in zip(results, (order, data, data))]


@rule(aten.linalg_lu)
def lu(outs: Any, a: Tensor, *, pivot: bool = True) -> list[Tensor]:
    packed, pivots, _ = lu_factor(None, a, pivot=pivot)
    return lu_unpack(outs, packed, pivots, order=pivot)


@rule(aten.linalg_lu_solve)
def lu_solve(
    out: Tensor, packed: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    permutation, lower, upper = lu_unpack(None, packed, pivots)
    a = permutation @ lower @ upper
    return torch.linalg.solve(a.mH if adjoint else a, b.expand(out.shape), left=left)


def _signed_pivots(a: Tensor) -> Tensor:
    """Numbers whose product is the determinant."""
    packed, pivots, _ = lu_factor(None, a)
    diagonal = packed.diagonal(0, -2, -1)
    return torch.where(pivots == _numbers(a)[2] + 1, diagonal, -diagonal)


@rule(aten.linalg_det, aten.det)
def determinant(out: Tensor, a: Tensor) -> Tensor:
    return _signed_pivots(a).prod(-1)


@rule(aten.linalg_slogdet, aten.slogdet)
def signed_log_determinant(outs: Any, a: Tensor) -> list[Tensor]:
    pivots = _signed_pivots(a)
    return [pivots.sgn().prod(-1), pivots.abs().log().sum(-1)]


@rule(aten.logdet)
def log_determinant(out: Tensor, a: Tensor) -> Tensor:
    sign, magnitude = signed_log_determinant(None, a)
    return sign.log() + magnitude


@rule(aten.geqrf)
def reflectors(outs: Any, a: Tensor) -> list[Tensor]:
    """R, with Householder's vectors below its diagonal, and the vectors' scales."""
    rows, columns, turns = _numbers(a)

    def reflect(index: Tensor, a: Tensor, scales: Tensor) -> list[Tensor]:
        column = _line(a, -1, index)
        head, tail = _line(column, -2, index), torch.where(rows > index, column, 0)
        largest = _nonzero(torch.maximum(tail.abs(), head.abs()).amax(-2, keepdim=True))
        below = (tail.abs() / largest).square().sum(-2, keepdim=True).sqrt() * largest
        length = torch.hypot(head.abs(), below)
        idle = (below == 0) & (head == head.real)
        new_head = torch.where(idle, head.real, torch.where(head.real < 0, length, -length))
        scale = (new_head - head) / _nonzero(new_head)
        vector = torch.where(rows == index, 1, tail / _nonzero(head - new_head))
        rest = a - scale.conj() * vector * torch.where(columns > index, vector.mH @ a, 0)
        stored = torch.where(rows == index, new_head, vector)
        packed = torch.where((columns == index) & (rows >= index), stored, rest)
        return [packed, torch.where(turns == index, scale[..., 0], scales)]

    return repeated(_length(turns), reflect, a, a.new_zeros(*a.shape[:-2], _length(turns)))


def _reflected(packed: Tensor, scales: Tensor, width: Size) -> Tensor:
    """The first columns of the product of the reflections."""
    rows = _numbers(packed)[0]

    def reflect(turn: Tensor, q: Tensor) -> list[Tensor]:
        index = _length(scales) - 1 - turn
        vector = torch.where(rows > index, _line(packed, -1, index), (rows == index).to(q.dtype))
        return [q - _line(scales, -1, index).unsqueeze(-1) * vector * (vector.mH @ q)]

    return repeated(_length(scales), reflect, _identity(packed, packed.shape[-2], width))[0]


@rule(aten.linalg_householder_product)
def householder_product(out: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    return _reflected(packed, scales, packed.shape[-1])


@rule(aten.linalg_qr)
def qr(outs: Any, a: Tensor, mode: str = "reduced") -> list[Tensor]:
    packed, scales = reflectors(None, a)
    width = a.shape[-2] if mode == "complete" else _length(scales)
    q = a.new_zeros(0) if mode == "r" else _reflected(packed, scales, width)
    return [q, cut(packed, -2, 0, width).triu()]


@rule(aten._linalg_svd)
def svd(outs: Any, a: Tensor, full: bool = False, vectors: bool = True, **_: Any) -> list[Tensor]:
    """V holds the eigenvectors of AᴴA, which squares the condition number and so is formed in float64.

    AV is then US, and its QR factors give a whole U even where S has zeros.
    """
    if a.shape[-2] < a.shape[-1]:
        v, values, uh = svd(None, a.mT, full, vectors)
        return [uh.mT, values, v.mT] if vectors else [v, values, uh]
    wide = a.to(torch.promote_types(a.dtype, torch.float64))
    unit = wide / _nonzero(wide.abs().amax((-2, -1), keepdim=True))
    v = torch.linalg.eigh(unit.mH @ unit)[1].flip(-1)
    q, r = qr(None, wide @ v, "complete" if full else "reduced")
    diagonal = r.diagonal(0, -2, -1)
    values = diagonal.abs().to(a.dtype.to_real())
    if not vectors:
        return [a.new_zeros(0), values, a.new_zeros(0)]
    return [q.to(a.dtype), values, (_nonzero(diagonal.sgn()).unsqueeze(-1) * v.mH).to(a.dtype)]


@rule(aten.linalg_pinv.atol_rtol_tensor)
def pseudo_inverse(
    out: Tensor, a: Tensor, *, atol: Any = None, rtol: Any = None, hermitian: bool = False
) -> Tensor:
    u, values, vh = svd(None, a.tril() + a.tril(-1).mH if hermitian else a)
    if rtol is None:
        default = torch.scalar_tensor(torch.sym_max(*a.shape[-2:])) * torch.finfo(a.dtype).eps
        rtol = default if atol is None else torch.where(atol > 0, 0, default)
    floor = rtol * values[..., 0] if atol is None else torch.maximum(atol, rtol * values[..., 0])
    return vh.mH * torch.where(values > floor.unsqueeze(-1), 1 / values, 0).unsqueeze(-2) @ u.mH


def least_squares(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """`torch.linalg.lstsq` while capturing. PyTorch's own has results whose shapes depend on the rank."""
    is_vector = b.ndim == 1 or (b.ndim == input.ndim - 1 and b.shape == input.shape[:-1])
    sides = b.unsqueeze(-1) if is_vector else b
    solution = torch.linalg.pinv(input, rtol=rcond) @ sides
    nothing, driver = input.real.new_zeros(0), driver or "gelsy"
    has_residuals = driver != "gelsy" and input.shape[-2] > input.shape[-1]
    fields = (
        solution.squeeze(-1) if is_vector else solution,
        (input @ solution - sides).abs().square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else torch.linalg.matrix_rank(input, rtol=rcond),
        torch.linalg.svdvals(input) if driver in ("gelsd", "gelss") else nothing,
    )
    return torch.return_types.linalg_lstsq(fields)  # type: ignore[attr-defined]


@rule(aten.linalg_matrix_exp)
def matrix_exp(out: Tensor, a: Tensor) -> Tensor:
    """Halve each matrix until its norm is at most 1, sum Taylor's series, and square as many times."""
    norm = a.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = torch.where(norm.isfinite() & (norm > 1), (norm.log() / math.log(2)).ceil(), 0)
    small, identity = a / 2**halvings, _identity(a, *a.shape[-2:])
    terms = _TAYLOR_TERMS.get(a.dtype.to_real(), _TAYLOR_TERMS[torch.float32])
    (series,) = repeated(terms, lambda turn, rest: [identity + small @ rest / (terms - turn)], identity)
    return repeated(halvings.max(), lambda turn, x: [torch.where(turn < halvings, x @ x, x)], series)[0]
