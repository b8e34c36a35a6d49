"""Losses, as a model that scores its input computes them."""

from __future__ import annotations

import torch
from torch import Tensor

from argand.pytorch.rules.table import aten, rule

_NONE, _MEAN, _SUM = range(3)


@rule(aten.cross_entropy_loss)
def cross_entropy(
    out: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Tensor:
    """PyTorch's translation leaves out the smoothing, and needs a batch."""
    axis = min(1, x.ndim - 1)
    surprise = -x.log_softmax(axis).movedim(axis, -1)
    weight = x.new_ones(x.shape[axis]) if weight is None else weight
    if target.is_floating_point():
        losses, shares = (
            (surprise * weight * target.movedim(axis, -1)).sum(-1),
            torch.ones_like(surprise[..., 0]),
        )
        counted = shares > 0
    else:
        counted = target != ignored
        classes = torch.where(counted, target, 0)
        shares = weight.take(classes)
        losses = shares * surprise.gather(-1, classes.unsqueeze(-1)).squeeze(-1)
    if smoothing:
        losses = (1 - smoothing) * losses + smoothing * (surprise * weight).mean(-1)
    losses = torch.where(counted, losses, 0)
    if reduction == _NONE:
        return losses
    return losses.sum() if reduction == _SUM else losses.sum() / (shares * counted).sum()
