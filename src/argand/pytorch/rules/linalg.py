"""Linear algebra, real and complex, on four operators: Solve, Inverse, Cholesky and Eigh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import OWN_DOMAIN, Form, emit_all
from argand.pytorch.rules.parts import imaginary_parts, in_parts, part_of
from argand.pytorch.rules.table import aten, if_present, rule
from argand.pytorch.sizes import same_shape


def _solve(a: Tensor, b: Tensor, left: bool = True) -> Tensor:
    if not left:
        return _solve(a.mT, b.mT).mT
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    return in_parts("Solve", a.real, b.real, *imaginary_parts(a, b), like=Form(b.dtype, shape))


@rule(aten.linalg_solve)
def solve(out: Tensor, a: Tensor, b: Tensor, *, left: bool = True, **_: Any) -> Tensor:
    if b.ndim == 1 or same_shape(b.shape, a.shape[:-1]):
        return _solve(a, b.unsqueeze(-1), left).squeeze(-1)
    return _solve(a, b, left)


@rule(aten.linalg_solve_triangular)
def solve_triangular(
    out: Tensor, a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    a = a.triu(int(unitriangular)) if upper else a.tril(-int(unitriangular))
    return _solve(a + torch.eye(a.shape[-1], dtype=a.dtype) if unitriangular else a, b, left)


@rule(aten.triangular_solve)
def triangular_solve(
    outs: Any, b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> list[Tensor]:
    matrix = a.mT if transpose else a
    solution = solve_triangular(outs[0], matrix, b, upper=upper != transpose, unitriangular=unitriangular)
    return [solution, a.expand(outs[1].shape)]


@rule(aten.linalg_inv, aten.inverse)
def inverse(out: Tensor, a: Tensor, **_: Any) -> Tensor:
    return in_parts("Inverse", a.real, *imaginary_parts(a), like=out)


@rule(aten.linalg_cholesky, *if_present("cholesky"))
def cholesky(out: Tensor, a: Tensor, upper: bool = False, **_: Any) -> Tensor:
    a = a.mT if upper else a
    factor = in_parts("Cholesky", a.real, *imaginary_parts(a), like=out)
    return factor.mT if upper else factor


@rule(aten.cholesky_solve)
def cholesky_solve(out: Tensor, b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = (factor.mH if upper else factor).tril()
    return _solve(lower.mH, _solve(lower, b))


@rule(aten.cholesky_inverse)
def cholesky_inverse(out: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    inverted = inverse(out, (factor.mH if upper else factor).tril())
    return inverted.mH @ inverted


def _with_status(function: Any) -> Any:
    """The `_ex` form of an operator. Its status marks a result that is not finite."""

    def translate(outs: Sequence[Tensor], a: Tensor, *args: Any, **kwargs: Any) -> list[Tensor]:
        result = function(outs[0], a, *args, **kwargs)
        failed = ~result.isfinite().reshape(*outs[1].shape, -1).all(-1)
        return [result, failed]

    return translate


rule(aten.linalg_solve_ex)(_with_status(solve))
rule(aten.linalg_inv_ex)(_with_status(inverse))
rule(aten.linalg_cholesky_ex)(_with_status(cholesky))


@rule(aten.linalg_eigh, aten._linalg_eigh)
def eigh(outs: Any, a: Tensor, triangle: str = "L", *_: Any) -> list[Tensor]:
    a = a.mH if triangle.upper() == "U" else a
    forms = [Form(a.dtype.to_real(), a.shape[:-1]), *[part_of(a)] * (1 + a.is_complex())]
    values, *vectors = emit_all("Eigh", a.real, *imaginary_parts(a), like=forms, domain=OWN_DOMAIN)
    return [values, torch.complex(*vectors) if a.is_complex() else vectors[0]]


@rule(aten.linalg_eigvalsh)
def eigenvalues(out: Tensor, a: Tensor, triangle: str = "L") -> Tensor:
    return eigh(None, a, triangle)[0]
