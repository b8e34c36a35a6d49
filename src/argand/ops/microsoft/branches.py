"""Hyper-connections: a residual stream of several branches, as `[..., branches, width]` or flattened."""

from typing import TypeVar

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard.activations import Swish
from argand.ops.standard.helpers import scalar
from argand.ops.standard.products import broadcast_onto

Mix = TypeVar("Mix", bound=np.floating)


def _branches(x: Data, count: int) -> Data:
    """`x` widened, with an axis for the branches. A `count` says that it has none yet."""
    xp.require(x.ndim >= (1 if count else 2), "the input has too few axes")
    if not count:
        return xp.widen(x)
    xp.require(count > 0 and x.shape[-1] % count == 0, f"the last axis does not divide into {count} branches")
    return xp.reshape(xp.widen(x), [*x.shape[:-1], count, x.shape[-1] // count])


def _gates(mix: Data, branches: Data) -> Data:
    """A gate for each branch, or for each of its elements, in the shape of the branches."""
    if mix.ndim < branches.ndim:
        mix = _branches(mix, int(branches.shape[-2]))
    return broadcast_onto(xp.cast(mix, branches.dtype), branches.shape, "the mix")


@microsoft.formula
def BranchwiseRMSNorm(
    x: Tensor[Float], scale: Tensor[Mix] | None = None, *, epsilon: float = 1e-5, num_branches: int = 0
) -> Tensor[Float]:
    branches = _branches(x, num_branches)
    y = xp.normalize(branches, [branches.ndim - 1], epsilon, centered=False)
    if scale is not None:
        y = y * broadcast_onto(xp.reshape(xp.cast(scale, y.dtype), [-1, y.shape[-1]]), y.shape, "the scale")
    return xp.cast(xp.reshape(y, x.shape), x.dtype)


@microsoft.formula
def ScaledSiLU(x: Tensor[Float], scale: Tensor[Mix] | None = None, *, alpha: float = 1.0) -> Tensor[Float]:
    wide = xp.widen(x)
    return Swish(
        xp.cast(wide * (alpha if scale is None else xp.cast(scalar(scale, "scale"), wide.dtype)), x.dtype)
    )


@microsoft.formula
def HyperConnectionPreMix(
    streams: Tensor[Float], mix: Tensor[Mix], *, num_branches: int = 0, reduction_scale: float = 1.0
) -> Tensor[Float]:
    branches = _branches(streams, num_branches)
    return xp.cast(xp.reduce("add", branches * _gates(mix, branches), -2) * reduction_scale, streams.dtype)


@microsoft.formula
def HyperConnectionPostMix(
    streams: Tensor[Float],
    block_output: Tensor[Float],
    mix: Tensor[Mix],
    stream_mix: Tensor[Mix] | None = None,
    *,
    num_branches: int = 0,
) -> Tensor[Float]:
    branches = _branches(streams, num_branches)
    if stream_mix is not None:
        branches = xp.moveaxis(xp.cast(stream_mix, branches.dtype), -1, -2) @ branches
    y = branches + _gates(mix, branches) * xp.widen(block_output)[..., None, :]
    return xp.cast(xp.reshape(y, streams.shape), streams.dtype)
