"""Products, norms, variances and running results along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import emit
from argand.pytorch.rules.control import running
from argand.pytorch.rules.parts import imaginary_parts
from argand.pytorch.rules.table import aten, complex_rule, prims, rule


@complex_rule(aten.prod)
def product(out: Tensor, z: Tensor, axis: int | None = None, keep: bool = False, **_: Any) -> Tensor:
    axes = list(range(z.ndim)) if axis is None else [axis]
    return emit("ReduceProd", z.to(out.dtype), axes, like=out, keepdims=keep) if z.ndim else z


@complex_rule(aten.linalg_vector_norm)
def vector_norm(
    out: Tensor, z: Tensor, order: Any = 2, axes: Any = None, keep: bool = False, **_: Any
) -> Tensor:
    return torch.linalg.vector_norm(z.abs().to(out.dtype), order, axes, keep)


@rule(prims.var)
def variance(out: Tensor, x: Tensor, axes: Sequence[int] | None, correction: Any = 1, **_: Any) -> Tensor:
    axes = list(axes or range(x.ndim))
    centred = x - x.mean(axes, keepdim=True)
    squares = centred.real**2 + centred.imag**2 if x.is_complex() else centred * centred
    count = math.prod(x.shape[axis] for axis in axes)
    return squares.sum(axes) / torch.sym_max(count - (1 if correction is None else correction), 0)


def _with_mean(spread: Callable[..., Tensor], outs: Any, z: Tensor, axes: Any = None, **settings: Any) -> Any:
    """PyTorch's decomposition divides by a complex number, which fixes a dynamic count."""
    return spread(z, axes, **settings), z.mean(axes, settings.get("keepdim", False))


complex_rule(aten.var_mean.correction)(partial(_with_mean, aten.var.correction))
complex_rule(aten.std_mean.correction)(partial(_with_mean, aten.std.correction))


def _on_truth(reduce: Callable[..., Tensor], out: Tensor, z: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return reduce(z != 0, *args, **kwargs)


for _reduction in (aten.any, aten.all, aten.nonzero, aten.count_nonzero):
    complex_rule(_reduction)(partial(_on_truth, _reduction))


def covariance(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """`torch.cov` while capturing. PyTorch's own looks at values."""
    x = torch.atleast_2d(input) * 1.0
    counts, trust = (torch.ones_like(x[0].real) if given is None else given for given in (fweights, aweights))
    weights = counts * trust
    total = weights.sum()
    centred = x - (x * weights).sum(-1, keepdim=True) / total
    freedom = (total - correction * (weights * trust).sum() / total).clamp(min=0)
    return (centred * weights @ centred.mH / freedom).squeeze()


def correlation(input: Tensor) -> Tensor:
    """`torch.corrcoef` while capturing."""
    matrix = covariance(input)
    spread = (matrix.diagonal() if matrix.ndim else matrix).real.sqrt()
    scaled = matrix / spread / (spread[:, None] if matrix.ndim else spread)
    parts = [part.clamp(-1, 1) for part in (scaled.real, *imaginary_parts(scaled))]
    return torch.complex(*parts) if scaled.is_complex() else parts[0]


@complex_rule(aten.logcumsumexp)
def cumulative_log_sum(out: Tensor, z: Tensor, axis: int) -> Tensor:
    terms = z.movedim(axis, 0)
    nothing = terms.new_full(terms.shape[1:], -math.inf)
    return running(lambda so_far, term: [torch.logaddexp(so_far, term)], [nothing], [terms])[0].movedim(
        0, axis
    )


@rule(aten.cumsum.default)
def cumulative_sum(out: Tensor, x: Tensor, axis: int, **_: Any) -> Tensor:
    """PyTorch keeps the sum in float64. ORT would not, and a phase that is summed so would drift."""
    return x.float().double().cumsum(axis).float() if out.dtype == torch.float32 else NotImplemented


@rule(aten.cumprod)
def cumulative_product(out: Tensor, x: Tensor, axis: int, **_: Any) -> Tensor:
    if not x.ndim:
        return x
    factors = x.to(out.dtype).movedim(axis, 0)
    (products,) = running(
        lambda so_far, factor: [so_far * factor], [factors.new_ones(factors.shape[1:])], [factors]
    )
    return products.movedim(0, axis)


def _cumulative_extreme(beats: Callable[..., Tensor], outs: Any, x: Tensor, axis: int) -> list[Tensor]:
    def step(best: Tensor, place: Tensor, value: Tensor, index: Tensor) -> list[Tensor]:
        wins = beats(value, best) | (value != value)
        return [torch.where(wins, value, best), torch.where(wins, index, place)]

    values = x.movedim(axis, 0)
    starts = [values[0], torch.zeros(values.shape[1:], dtype=torch.int64)]
    return [y.movedim(0, axis) for y in running(step, starts, [values, torch.arange(values.shape[0])])]


rule(aten.cummax)(partial(_cumulative_extreme, torch.ge))
rule(aten.cummin)(partial(_cumulative_extreme, torch.le))


@rule(aten.median.default)
def overall_median(out: Tensor, x: Tensor) -> Tensor:
    return x.flatten().median(0)[0]


@rule(aten.median.dim)
def median(outs: Any, x: Tensor, axis: int, keep: bool = False) -> list[Tensor]:
    values, indices = kth_smallest(outs, x, (x.shape[axis] + 1) // 2, axis, keep)
    return [
        values.masked_fill(x.isnan().any(axis, keep), math.nan) if x.is_floating_point() else values,
        indices,
    ]


@rule(aten.kthvalue)
def kth_smallest(outs: Any, x: Tensor, k: int, axis: int = -1, keep: bool = False) -> list[Tensor]:
    picked = [y.select(axis, -1) for y in x.topk(k, axis, largest=False)]
    return [y.unsqueeze(axis) for y in picked] if keep else picked
